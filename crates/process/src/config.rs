//! The fields of a `process`. Their doc comments are the schema's descriptions.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use soloist_runner::Habitat;
use soloist_workload::{Parts, Period, Problem, WorkloadConfig};

use crate::ProcessFactory;
use crate::probe::Probe;
use crate::restarts::{Backoff, Restart};
use crate::setup::Setup;
use crate::signal::StopSignal;

/// A command that runs until it is stopped.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ProcessConfig {
    /// The signal that asks it to stop.
    #[schemars(with = "String", extend("type" = ["string", "integer"]))]
    pub(crate) stop_signal: StopSignal,
    /// When it is started again.
    pub(crate) restart: Restart,
    /// The pauses between restarts.
    pub(crate) backoff: Backoff,
    /// How many restarts in a row, with no stable run between them, before it is given up.
    pub(crate) max_restarts: Option<u32>,
    /// Tells when it is ready, for its dependents and its status.
    pub(crate) readiness: Option<Probe>,
    /// Tells when it has become unhealthy.
    pub(crate) liveness: Option<Probe>,
    /// What to do when its liveness probe fails, or it fails and will not be restarted.
    pub(crate) on_unhealthy: OnUnhealthy,
    /// How long the agent stays out of the election after stepping down. One lease by default.
    pub(crate) cool_down: Option<Period>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OnUnhealthy {
    /// Stop it, and let `restart` decide.
    #[default]
    Restart,
    /// Hand the whole group to another agent.
    StepDown,
}

impl ProcessConfig {
    /// Reads and checks a config, and fills in what depends on the agent and the manifest's folder.
    pub(crate) fn read(
        entry: &WorkloadConfig,
        factory: &ProcessFactory,
    ) -> Result<(Setup, Self), Vec<Problem>> {
        let mut parts = Parts::of(&entry.config);
        let (setup, habitat) = Setup::read(&mut parts, &entry.name, factory);
        let config = parts.take(|config: &Self| config.problems(habitat == Some(Habitat::Pod)));
        let (setup, mut config) = parts.finish(setup.zip(config))?;
        if config.on_unhealthy == OnUnhealthy::StepDown {
            config.cool_down.get_or_insert(factory.cool_down.into());
        }
        Ok((setup.settle(entry.folder.as_deref()), config))
    }

    fn problems(&self, is_pod: bool) -> Vec<Problem> {
        let never_restarts = self.restart == Restart::Never;
        let steps_down = self.on_unhealthy == OnUnhealthy::StepDown;
        let second = Period::from(Duration::from_secs(1));
        let mut problems = Problem::among([
            (self.backoff.reset_after < second, "backoff", "`resetAfter` must be at least 1s"),
            (self.cool_down.is_some_and(|pause| pause < second), "coolDown", "must be at least 1s"),
            (
                never_restarts && self.max_restarts.is_some(),
                "maxRestarts",
                "has no effect with `restart: never`; remove one",
            ),
            (
                never_restarts && self.backoff != Backoff::default(),
                "backoff",
                "has no effect with `restart: never`; remove one",
            ),
            (
                self.backoff.initial.get().is_zero() || self.backoff.initial > self.backoff.max,
                "backoff",
                "`initial` must be above zero, and no more than `max`",
            ),
            (
                !steps_down && self.cool_down.is_some(),
                "coolDown",
                "has no effect without `onUnhealthy: step-down`; add that or remove this",
            ),
            (
                steps_down
                    && self.liveness.is_none()
                    && self.max_restarts.is_none()
                    && !never_restarts,
                "onUnhealthy",
                "nothing could set it off; add `liveness` or `maxRestarts`",
            ),
            (
                is_pod && steps_down,
                "onUnhealthy",
                "the next leader would only adopt the same Pod; remove it",
            ),
            (
                is_pod && self.stop_signal.0 != StopSignal::default().0,
                "stopSignal",
                "a Pod gets its image's STOPSIGNAL; set it there, and remove this",
            ),
        ]);
        for (key, probe) in [("readiness", &self.readiness), ("liveness", &self.liveness)] {
            problems.extend(
                probe
                    .iter()
                    .flat_map(|probe| probe.problems(is_pod))
                    .map(|problem| problem.under(key)),
            );
        }
        problems
    }
}
