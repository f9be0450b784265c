//! The fields of a `process`. Their doc comments are the schema's descriptions.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use soloist_runner::Resource;
use soloist_workload::{Command, Period, Problem, Variables, WorkloadConfig, decode};

use crate::ProcessFactory;
use crate::probe::Probe;
use crate::restarts::{Backoff, Restart};
use crate::secrets::SecretSource;
use crate::signal::StopSignal;

/// The variables that Soloist sets.
pub(crate) const RESERVED: [&str; 3] =
    ["SOLOIST_WORKLOAD", "SOLOIST_FENCING_TOKEN", "SOLOIST_LEADER_ID"];

/// A command that runs until it is stopped.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ProcessConfig {
    /// What to run. A string runs under /bin/sh -c; a list runs as it is.
    pub(crate) command: Option<Command>,
    /// Where to run it.
    #[schemars(with = "String")]
    pub(crate) resource: Resource,
    /// Variables to add to its environment.
    pub(crate) env: Variables,
    /// Secrets, which it reads from the JSON file named in _CREDENTIALS.
    pub(crate) secrets: BTreeMap<String, SecretSource>,
    /// Where it starts. The manifest's folder by default.
    pub(crate) working_dir: Option<PathBuf>,
    /// Whom it runs as: USER or USER:GROUP, by name or number. The agent's user by default.
    #[schemars(extend("type" = ["string", "integer", "null"]))]
    pub(crate) user: Option<String>,
    /// Workloads that must be ready before it starts, and that stop after it.
    #[schemars(extend("type" = ["array", "string"]))]
    pub(crate) depends_on: Vec<String>,
    /// Notes for people and tools, shown with its status.
    pub(crate) labels: Variables,
    /// The signal that asks it to stop.
    #[schemars(with = "String", extend("type" = ["string", "integer"]))]
    pub(crate) stop_signal: StopSignal,
    /// How long it gets between that signal and the kill. The agent's --grace by default.
    pub(crate) grace_period: Option<Period>,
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
    ) -> Result<Self, Vec<Problem>> {
        let mut config: Self = decode(&entry.config, |config: &Self| config.problems(factory))?;
        config.grace_period.get_or_insert(factory.grace.into());
        if config.on_unhealthy == OnUnhealthy::StepDown {
            config.cool_down.get_or_insert(factory.cool_down.into());
        }
        if let Some(folder) = &entry.folder {
            let absolute = |path: &Path| folder.join(path).components().collect();
            config.working_dir = Some(absolute(&config.working_dir.unwrap_or_default()));
            for source in config.secrets.values_mut() {
                if let SecretSource::File(path) = source {
                    *path = absolute(path);
                }
            }
        }
        Ok(config)
    }

    fn problems(&self, factory: &ProcessFactory) -> Vec<Problem> {
        let never_restarts = self.restart == Restart::Never;
        let steps_down = self.on_unhealthy == OnUnhealthy::StepDown;
        let second = Period::from(Duration::from_secs(1));
        let rules = [
            (self.backoff.reset_after < second, "backoff", "`resetAfter` must be at least 1s"),
            (self.cool_down.is_some_and(|pause| pause < second), "coolDown", "must be at least 1s"),
            (self.command.is_none(), "command", "is missing; name a program to run"),
            (
                self.resource.scheme() == "exec" && !self.resource.target().is_empty(),
                "resource",
                "`exec://` takes nothing after it; name the program in `command`",
            ),
            (
                self.user.as_ref().is_some_and(|user| {
                    user.split(':').count() > 2 || user.split(':').any(str::is_empty)
                }),
                "user",
                "write USER or USER:GROUP",
            ),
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
        ];
        let mut problems: Vec<_> = rules
            .into_iter()
            .filter(|rule| rule.0)
            .map(|(_, key, message)| Problem::at(&[key], message))
            .collect();
        problems.extend(
            factory
                .runners
                .check(&self.resource)
                .err()
                .map(|error| Problem::at(&["resource"], error)),
        );
        let secrets_variable = (!self.secrets.is_empty()).then_some("_CREDENTIALS");
        let reserved = RESERVED
            .into_iter()
            .chain(secrets_variable)
            .filter(|name| self.env.0.contains_key(*name));
        problems.extend(
            reserved
                .map(|name| Problem::at(&["env", name], "is set by Soloist; choose another name")),
        );
        for (key, probe) in [("readiness", &self.readiness), ("liveness", &self.liveness)] {
            problems
                .extend(probe.iter().flat_map(Probe::problems).map(|problem| problem.under(key)));
        }
        problems
    }
}
