//! The runner for `exec://`: host processes, started and ended by the guard.
//!
//! A run needs a term, lives no longer than it, and is known only to the runner that started it.
//! It gets this process's environment without the `SOLOIST_*` variables, and then its own.
//!
//! ```no_run
//! # fn register(guard: soloist_guard::Guard) {
//! let mut runners = soloist_runner::Registry::new();
//! runners.register_scheme("exec", soloist_runner_exec::ExecRunner::new(guard));
//! # }
//! ```

mod account;
mod output;
mod program;
mod secrets;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use nix::sys::signal::Signal;
use soloist_guard::{Child, Ending, Exit, Guard};
use soloist_runner::{
    Env, Error, EventKind, Lines, Resource, RunEnd, RunEvent, RunSpec, RunState, Runner,
    RunnerContext, Secrets,
};
use tokio::sync::{broadcast, watch};

use crate::output::{Capture, Tail};
use crate::secrets::SecretFiles;

/// Runs host processes.
pub struct ExecRunner {
    guard: Guard,
    secret_files: Arc<SecretFiles>,
    runs: Mutex<HashMap<String, Run>>,
    runs_started: AtomicU64,
    events: broadcast::Sender<RunEvent>,
}

#[derive(Clone)]
struct Run {
    child: Child,
    state: watch::Receiver<RunState>,
    tail: Tail,
}

impl ExecRunner {
    /// A runner whose processes are children of `guard`.
    pub fn new(guard: Guard) -> Self {
        Self {
            guard,
            secret_files: Arc::new(SecretFiles::new(std::env::temp_dir())),
            runs: Mutex::default(),
            runs_started: AtomicU64::new(0),
            events: broadcast::Sender::new(1024),
        }
    }

    /// Sets where secrets files go if `/dev/shm` cannot be written; the temporary folder by default.
    #[must_use]
    pub fn secrets_fallback(self, folder: impl Into<PathBuf>) -> Self {
        Self { secret_files: Arc::new(SecretFiles::new(folder.into())), ..self }
    }

    fn runs(&self) -> MutexGuard<'_, HashMap<String, Run>> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, run: &RunnerContext) -> Result<Run, Error> {
        self.runs().get(&run.id).cloned().ok_or_else(|| Error::UnknownRun(run.id.clone()))
    }
}

#[async_trait]
impl Runner for ExecRunner {
    async fn run_async(
        &self,
        resource: &Resource,
        env: &Env,
        secrets: &Secrets,
        spec: &RunSpec,
    ) -> Result<RunnerContext, Error> {
        if !resource.target().is_empty() {
            return Err(Error::not_started(
                "`exec://` takes nothing after it; name the program in the command",
            ));
        }
        let term = spec
            .term
            .as_ref()
            .ok_or_else(|| Error::not_started("a host process needs a term to run under"))?;
        let (program, secrets_file) =
            program::prepare(spec, env, secrets, &self.secret_files).await?;
        let (capture, pipes) = Capture::open(spec)
            .map_err(|error| Error::not_started(format!("cannot make a pipe: {error}")))?;
        let child = self.guard.spawn(term, program, pipes).await.map_err(|error| match error {
            soloist_guard::Error::TermOver => Error::TermOver,
            soloist_guard::Error::Spawn { message, exit_code, .. } => {
                Error::NotStarted { message, exit_code }
            }
            other => Error::Unavailable(other.to_string()),
        })?;

        let number = self.runs_started.fetch_add(1, Ordering::Relaxed);
        let mut context =
            RunnerContext::new(resource.clone(), format!("{}-{}-{number}", spec.name, child.pid()));
        context.details.insert("pid".to_owned(), child.pid().into());
        let (report, state) = watch::channel(RunState::Running);
        self.runs()
            .insert(context.id.clone(), Run { child: child.clone(), state, tail: capture.tail() });
        let _ = self.events.send(RunEvent::new(EventKind::Create, context.clone()));

        let (events, mut ended) = (self.events.clone(), context.clone());
        tokio::spawn(async move {
            ended.state = RunState::Ended(describe(capture.until(child.ended()).await));
            drop(secrets_file);
            let _ = events.send(RunEvent::new(EventKind::Update, ended.clone()));
            report.send_replace(ended.state);
        });
        Ok(context)
    }

    async fn status(&self, run: &mut RunnerContext) -> Result<(), Error> {
        run.state = self.find(run)?.state.borrow().clone();
        Ok(())
    }

    async fn until_ended(&self, run: &mut RunnerContext) -> Result<(), Error> {
        let mut state = self.find(run)?.state;
        let ended = state.wait_for(|state| *state != RunState::Running).await;
        run.state = ended.map_err(|_| Error::UnknownRun(run.id.clone()))?.clone();
        Ok(())
    }

    async fn stop(&self, run: &mut RunnerContext) -> Result<(), Error> {
        self.find(run)?.child.stop();
        self.until_ended(run).await
    }

    async fn logs(&self, run: &RunnerContext) -> Result<Vec<Lines>, Error> {
        Ok(self.find(run)?.tail.lines())
    }

    async fn cleanup(&self, run: &RunnerContext) -> Result<(), Error> {
        let Ok(found) = self.find(run) else { return Ok(()) };
        if *found.state.borrow() == RunState::Running {
            found.child.kill();
        }
        let mut run = run.clone();
        self.until_ended(&mut run).await?;
        self.runs().remove(&run.id);
        let _ = self.events.send(RunEvent::new(EventKind::Delete, run));
        Ok(())
    }

    fn wait(
        &self,
        timeout: Option<Duration>,
        events: &[EventKind],
    ) -> BoxStream<'static, RunEvent> {
        let wanted = events.to_vec();
        stream::unfold(self.events.subscribe(), |mut all| async {
            Some((all.recv().await.ok()?, all))
        })
        .filter(move |event| future::ready(wanted.contains(&event.kind)))
        .take_until(tokio::time::sleep(timeout.unwrap_or(Duration::MAX)))
        .boxed()
    }
}

fn describe(ending: Ending) -> RunEnd {
    let mut end = match ending.exit {
        Exit::Code(code) => RunEnd::new(code, format!("exited with code {code}")),
        Exit::Signal(number) => {
            let name = Signal::try_from(number)
                .map_or_else(|_| format!("signal {number}"), |signal| signal.to_string());
            RunEnd::new(128 + number, format!("was ended by {name}"))
        }
    };
    end.interrupted = ending.interrupted;
    end
}
