//! Keeps one process running for one term.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::Value;
use soloist_lease::{StepDown, Term};
use soloist_runner::{
    Env, Error as RunnerError, Habitat, RunEnd, RunSpec, RunState, Runner, RunnerContext,
};
use soloist_workload::{Error, Halt, Period, Phase, Routine, WorkloadStatus};
use tokio::sync::watch;
use tracing::{error, info, warn};

use crate::config::{OnUnhealthy, ProcessConfig};
use crate::launcher::Launcher;
use crate::probe::{Illness, Probe};
use crate::restarts::Restarts;
use crate::setup::{Setup, unless_term_over, variables_of};
use crate::{OnFinish, progress_in};

/// What a process is, in any term.
pub(crate) struct Process {
    pub(crate) setup: Arc<Setup>,
    pub(crate) config: ProcessConfig,
    pub(crate) on_finish: Option<OnFinish>,
}

#[async_trait]
impl Routine for Process {
    async fn run(
        &self,
        term: Term,
        halt: Halt,
        status: watch::Sender<WorkloadStatus>,
    ) -> Result<(), Error> {
        Supervisor { process: self, name: &self.setup.name, term, halt, status }.run().await
    }

    async fn objects(&self) -> Result<Vec<Value>, Error> {
        self.setup.objects(&self.spec(None), Env::new()).await
    }

    async fn clear(&self) -> Result<(), Error> {
        self.setup.clear().await
    }
}

impl Process {
    fn spec(&self, term: Option<&Term>) -> RunSpec {
        let (mut spec, config) = (self.setup.spec(term), &self.config);
        (spec.stop_signal, spec.has_output) = (config.stop_signal.0.clone(), false);
        if self.setup.habitat == Habitat::Pod {
            [spec.readiness, spec.liveness] =
                [&config.readiness, &config.liveness].map(|probe| probe.as_ref()?.to_check());
        }
        spec
    }
}

struct Supervisor<'a> {
    process: &'a Process,
    name: &'a str,
    term: Term,
    halt: Halt,
    status: watch::Sender<WorkloadStatus>,
}

impl Supervisor<'_> {
    /// Returns when nothing runs and nothing will. An error means that a run was not seen to end.
    async fn run(self) -> Result<(), Error> {
        let (name, config, stop) = (self.name, &self.process.config, self.halt.token());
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
                self.process.on_finish.iter().for_each(|on_finish| on_finish(end.exit_code));
                return Ok(());
            };
            warn!(name: "workload.exited", workload = %name, "{}; restarting in {}", end.reason, Period::from(pause));
            if !pause.is_zero() {
                stop.run_until_cancelled(tokio::time::sleep(pause)).await;
            }
            self.update(|status| {
                status.restarts = status.restarts.saturating_add((!stop.is_cancelled()).into())
            });
        }
    }

    async fn start(&self) -> Result<Launcher, RunnerError> {
        let setup = &self.process.setup;
        let prepared = self
            .halt
            .token()
            .run_until_cancelled(async { Ok((setup.runner().await?, setup.secrets().await?)) });
        let (runner, secrets) = prepared.await.unwrap_or(Err(RunnerError::Cancelled))?;
        let (mut spec, env) =
            (self.process.spec(Some(&self.term)), setup.env(variables_of(&self.term)));
        (spec.cancel, spec.on_progress) =
            (self.halt.token().clone(), progress_in(&self.status, self.name));
        if setup.habitat != Habitat::Host {
            self.update(|status| status.enter(Phase::Pending));
        }
        // A start is never abandoned halfway, or nobody would stop what it started.
        let run = runner.run_async(&setup.launch.resource, &env, &secrets, &spec).await?;
        Ok(Launcher { setup: setup.clone(), term: self.term.clone(), runner, env, secrets, run })
    }

    /// How one run ended and how long it was well, or `None` if it was stopped or its term is over.
    async fn run_once(&self) -> Result<Option<(RunEnd, Duration)>, RunnerError> {
        let launcher = match Box::pin(self.start()).await {
            Ok(launcher) => launcher,
            Err(RunnerError::TermOver | RunnerError::Cancelled) => return Ok(None),
            Err(error) => return Ok(Some((RunEnd::from(error), Duration::ZERO))),
        };
        let (name, runner, mut run) = (self.name, launcher.runner.as_ref(), launcher.run.clone());
        let mut began = None;
        let unhealthy = tokio::select! {
            biased;
            ended = self.follow(runner, &mut run, &mut began) => ended.map(|()| None)?,
            () = self.halt.token().cancelled() => None,
            illness = self.until_unhealthy(&launcher) => Some(illness),
            never = self.follow_readiness(&launcher) => never,
        };
        let began = began.unwrap_or_else(Instant::now);
        if self.halt.detaches() && runner.detach(&run) {
            info!(name: "workload.detached", workload = %name, "left running, for the next leader to adopt");
            return Ok(None);
        }
        if runner.is_running(&run) {
            self.update(|status| status.enter(Phase::Stopping));
            unless_term_over(runner.stop(&mut run).await)?;
        }
        unless_term_over(runner.cleanup(&run).await)?;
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

    /// Keeps the status as the run is, until it has ended.
    async fn follow(
        &self,
        runner: &dyn Runner,
        run: &mut RunnerContext,
        began: &mut Option<Instant>,
    ) -> Result<(), RunnerError> {
        let Process { setup, config, .. } = self.process;
        loop {
            match &run.state {
                RunState::Pending(reason) => progress_in(&self.status, self.name)(reason),
                RunState::Running => {
                    if began.is_none() {
                        info!(name: "workload.started", workload = %self.name, run = %format!("{:.80}", run.id), "started");
                    }
                    began.get_or_insert_with(Instant::now);
                    self.update(|status| {
                        status.enter(Phase::Running);
                        status.healthy = run
                            .details
                            .get("ready")
                            .map_or(config.readiness.is_none(), |ready| ready == true);
                        status.details =
                            run.details.clone().into_iter().chain([setup.labels()]).collect();
                    });
                }
                _ => return Ok(()),
            }
            runner.until_changed(run).await?;
        }
    }

    /// A Pod's probes are its kubelet's to make.
    fn own<'a>(&self, probe: &'a Option<Probe>) -> Option<&'a Probe> {
        probe.as_ref().filter(|_| self.process.setup.habitat != Habitat::Pod)
    }

    async fn until_unhealthy(&self, launcher: &Launcher) -> Illness {
        let Some(probe) = self.own(&self.process.config.liveness) else { return pending().await };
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
        let name = self.name;
        let Some(probe) = self.own(&self.process.config.readiness) else { return pending().await };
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
        let (name, config) = (self.name, &self.process.config);
        let asked = config.on_unhealthy == OnUnhealthy::StepDown;
        if asked {
            let request = StepDown::because(format!("`{name}` {what_happened}"));
            self.term.step_down(request.cool_down(config.cool_down.unwrap_or_default().get()));
        }
        asked
    }

    fn update(&self, change: impl FnOnce(&mut WorkloadStatus)) {
        self.status.send_modify(change);
    }
}
