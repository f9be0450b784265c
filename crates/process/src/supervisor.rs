//! Keeps one process running for one term.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use soloist_lease::{StepDown, Term};
use soloist_runner::{Error as RunnerError, RunEnd, RunSpec, Runner, RunnerContext, Secrets};
use soloist_workload::{Command, Error, Period, Phase, WorkloadStatus};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use crate::config::{OnUnhealthy, RESERVED};
use crate::probe::Illness;
use crate::restarts::Restarts;
use crate::{Definition, secrets};

/// Starts a workload's command, and its probes' commands, in the same surroundings.
#[derive(Clone)]
pub(crate) struct Launcher {
    definition: Arc<Definition>,
    term: Term,
    runner: Arc<dyn Runner>,
    secrets: Secrets,
}

impl Launcher {
    async fn new(definition: Arc<Definition>, term: Term) -> Result<Self, RunnerError> {
        let runner = definition.factory.runners.for_resource(&definition.config.resource).await?;
        let secrets = secrets::read_all(&definition.config.secrets)
            .await
            .map_err(RunnerError::not_started)?;
        Ok(Self { definition, term, runner, secrets })
    }

    pub(crate) fn term(&self) -> &Term {
        &self.term
    }

    async fn start(&self, mut spec: RunSpec) -> Result<RunnerContext, RunnerError> {
        let Definition { name, config, .. } = self.definition.as_ref();
        let mut env = config.env.0.clone();
        let values =
            [name.clone(), self.term.token().to_string(), self.term.leader_id().to_owned()];
        env.extend(RESERVED.map(str::to_owned).into_iter().zip(values));
        spec.term = Some(self.term.clone());
        spec.working_dir.clone_from(&config.working_dir);
        spec.user.clone_from(&config.user);
        self.runner.run_async(&config.resource, &env, &self.secrets, &spec).await
    }

    async fn start_workload(&self) -> Result<RunnerContext, RunnerError> {
        let Definition { name, config, factory, .. } = self.definition.as_ref();
        let mut spec = RunSpec::new(name, config.command.iter().flat_map(Command::argv));
        spec.stop_signal.clone_from(&config.stop_signal.0);
        spec.grace = config.grace_period.map_or(factory.grace, Period::get);
        spec.stdio = factory.stdio.clone();
        self.start(spec).await
    }

    /// Runs a probe's command. `None` means that it took too long.
    pub(crate) async fn probe(
        &self,
        command: &Command,
        limit: Duration,
    ) -> Option<Result<(), String>> {
        let mut spec = RunSpec::new(&self.definition.name, command.argv());
        spec.grace = Duration::ZERO;
        let launcher = self.clone();
        // A task of its own, so that it is cleaned up even if nobody waits for it any more.
        let probe = tokio::spawn(async move {
            let mut run = launcher.start(spec).await?;
            let _ = tokio::time::timeout(limit, launcher.runner.until_ended(&mut run)).await;
            launcher.runner.cleanup(&run).await?;
            Ok::<_, RunnerError>(run.end().cloned())
        });
        match probe.await.ok()? {
            Ok(end) => end.map(|end| {
                if end.exit_code == 0 { Ok(()) } else { Err(format!("its command {}", end.reason)) }
            }),
            Err(error) => Some(Err(error.to_string())),
        }
    }
}

pub(crate) struct Supervisor {
    definition: Arc<Definition>,
    term: Term,
    stop: CancellationToken,
}

impl Supervisor {
    pub(crate) fn new(definition: Arc<Definition>, term: Term, stop: CancellationToken) -> Self {
        Self { definition, term, stop }
    }

    /// Returns when nothing runs and nothing will. An error means that a run was not seen to end.
    pub(crate) async fn run(self) -> Result<(), Error> {
        let Definition { name, config, factory, .. } = self.definition.as_ref();
        let mut restarts = Restarts::new(config.restart, config.backoff, config.max_restarts);
        loop {
            let Some((end, lasted)) = self.run_once().await.map_err(Error::new)? else {
                self.update(|status| status.enter(Phase::Stopped));
                return Ok(());
            };
            let succeeded = end.exit_code == 0;
            let pause = restarts.after_run(succeeded, lasted);
            self.update(|status| {
                status.details.insert("exitCode".to_owned(), end.exit_code.into());
                status.last_error =
                    (!succeeded).then(|| end.reason.clone()).or(status.last_error.take());
                status.enter(
                    pause.map_or(if succeeded { Phase::Succeeded } else { Phase::Failed }, |_| {
                        Phase::Backoff
                    }),
                );
            });
            let Some(pause) = pause else {
                if succeeded {
                    info!(name: "workload.succeeded", workload = %name, "{}", end.reason);
                } else {
                    error!(name: "workload.failed", workload = %name, "{}", end.reason);
                    self.step_down_if_asked("has failed");
                }
                factory.on_finish.iter().for_each(|on_finish| on_finish(end.exit_code));
                return Ok(());
            };
            warn!(name: "workload.exited", workload = %name, "{}; restarting in {}", end.reason, Period::from(pause));
            if !pause.is_zero() {
                self.stop.run_until_cancelled(tokio::time::sleep(pause)).await;
            }
            self.update(|status| {
                status.restarts = status.restarts.saturating_add((!self.stop.is_cancelled()).into())
            });
        }
    }

    /// How one run ended and how long it was well, or `None` if it was stopped or its term is over.
    async fn run_once(&self) -> Result<Option<(RunEnd, Duration)>, RunnerError> {
        let prepared = self
            .stop
            .run_until_cancelled(Launcher::new(self.definition.clone(), self.term.clone()));
        let Some(launcher) = prepared.await else { return Ok(None) };
        // A start is never abandoned halfway, or nobody would stop what it started.
        let started = async { Ok((launcher.clone()?.start_workload().await?, launcher?)) };
        let (mut run, launcher) = match started.await {
            Ok(started) => started,
            Err(RunnerError::TermOver) => return Ok(None),
            Err(RunnerError::NotStarted { message, exit_code }) => {
                return Ok(Some((RunEnd::new(exit_code, message), Duration::ZERO)));
            }
            Err(other) => return Ok(Some((RunEnd::new(126, other.to_string()), Duration::ZERO))),
        };
        let Definition { name, config, .. } = self.definition.as_ref();
        info!(name: "workload.started", workload = %name, run = %run.id, "started");
        self.update(|status| {
            status.enter(Phase::Running);
            status.healthy = config.readiness.is_none();
            status.details.clone_from(&run.details);
            status.details.insert("labels".to_owned(), serde_json::json!(config.labels));
        });

        let began = Instant::now();
        let unhealthy = tokio::select! {
            ended = launcher.runner.until_ended(&mut run) => ended.map(|()| None)?,
            () = self.stop.cancelled() => None,
            illness = self.until_unhealthy(&launcher) => Some(illness),
            never = self.follow_readiness(&launcher) => never,
        };
        if launcher.runner.is_running(&run) {
            self.update(|status| status.enter(Phase::Stopping));
            launcher.runner.stop(&mut run).await?;
        }
        launcher.runner.cleanup(&run).await?;
        self.update(|status| status.details.retain(|key, _| !run.details.contains_key(key)));
        Ok(match (run.end(), unhealthy) {
            (Some(end), Some(Illness { reason, last_well })) => Some((
                RunEnd::new(end.exit_code.max(1), reason),
                last_well.unwrap_or(began) - began,
            )),
            (Some(end), None) if !end.interrupted => Some((end.clone(), began.elapsed())),
            (end, _) => {
                end.inspect(|end| info!(name: "workload.stopped", workload = %name, "stopped: it {}", end.reason));
                None
            }
        })
    }

    async fn until_unhealthy(&self, launcher: &Launcher) -> Illness {
        let Some(probe) = &self.definition.config.liveness else { return pending().await };
        probe.initial_delay().await;
        let illness = Box::pin(probe.until_failing(launcher)).await;
        let reason = format!("failed its liveness probe: {}", illness.reason);
        if self.step_down_if_asked(&reason) {
            // The handover stops it, in dependency order.
            self.update(|status| (status.healthy, status.last_error) = (false, Some(reason)));
            return pending().await;
        }
        Illness { reason, ..illness }
    }

    async fn follow_readiness<Never>(&self, launcher: &Launcher) -> Never {
        let Definition { name, config, .. } = self.definition.as_ref();
        let Some(probe) = &config.readiness else { return pending().await };
        let not_ready = |reason| {
            let reason = format!("is failing its readiness probe: {reason}");
            warn!(name: "workload.not-ready", workload = %name, "{reason}");
            self.update(|status| (status.healthy, status.last_error) = (false, Some(reason)));
        };
        probe.initial_delay().await;
        loop {
            Box::pin(probe.until_passing(launcher, not_ready)).await;
            info!(name: "workload.ready", workload = %name, "ready");
            self.update(|status| status.healthy = true);
            not_ready(Box::pin(probe.until_failing(launcher)).await.reason);
        }
    }

    fn step_down_if_asked(&self, what_happened: &str) -> bool {
        let Definition { name, config, .. } = self.definition.as_ref();
        let asked = config.on_unhealthy == OnUnhealthy::StepDown;
        if asked {
            let request = StepDown::because(format!("`{name}` {what_happened}"));
            self.term.step_down(request.cool_down(config.cool_down.unwrap_or_default().get()));
        }
        asked
    }

    fn update(&self, change: impl FnOnce(&mut WorkloadStatus)) {
        self.definition.status.send_modify(change);
    }
}
