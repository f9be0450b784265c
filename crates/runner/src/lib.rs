//! Places to run things. A [`Runner`] starts, watches and ends runs in one kind of place, and a
//! [`Registry`] picks the runner for a [`Resource`] by its scheme.
//!
//! ```
//! use soloist_runner::{Env, Error, Registry, Resource, RunSpec, Secrets};
//!
//! async fn greet(runners: &Registry, term: soloist_lease::Term) -> Result<bool, Error> {
//!     let resource: Resource = "exec://".parse()?;
//!     let runner = runners.for_resource(&resource).await?;
//!     let mut spec = RunSpec::new("greeting", ["echo", "hello"]);
//!     spec.term = Some(term);
//!     let mut run = runner.run_async(&resource, &Env::new(), &Secrets::new(), &spec).await?;
//!     runner.until_ended(&mut run).await?;
//!     runner.cleanup(&run).await?;
//!     Ok(runner.is_success(&run))
//! }
//! ```

#[cfg(feature = "conformance")]
pub mod conformance;
mod context;
mod ledger;
mod placement;
mod quantity;
mod registry;
mod resource;
mod secrets;
mod spec;
mod transcript;

use std::time::Duration;

use async_trait::async_trait;
pub use context::{EventKind, RunEnd, RunEvent, RunState, RunnerContext};
use futures::stream::BoxStream;
pub use ledger::{Ledger, Reporter};
pub use placement::{
    Attachment, Mount, Placement, Port, PullPolicy, Resources, Sidecar, Toleration, is_dns_label,
};
pub use quantity::Quantity;
pub use registry::{Habitat, Registry, RunnerOptions, RunnerSource};
pub use resource::Resource;
pub use secrets::Secrets;
use serde_json::Value;
pub use spec::{Check, Env, Lines, OutputSink, Progress, RunSpec, Stdio, Stream, Test};

/// One kind of place to run things. It knows nothing of restarts.
#[async_trait]
pub trait Runner: Send + Sync {
    /// Starts a run and returns without waiting for it. `secrets` reach it as one read-only JSON
    /// file, whose path is in `_CREDENTIALS`.
    async fn run_async(
        &self,
        resource: &Resource,
        env: &Env,
        secrets: &Secrets,
        context: &RunSpec,
    ) -> Result<RunnerContext, Error>;

    /// The Kubernetes object that such a run would be under a term, if it would be one.
    fn render(
        &self,
        _resource: &Resource,
        _env: &Env,
        _has_secrets: bool,
        _spec: &RunSpec,
    ) -> Result<Option<Value>, Error> {
        Ok(None)
    }

    /// Refreshes the run's state.
    async fn status(&self, run: &mut RunnerContext) -> Result<(), Error>;

    /// Whether the run had not ended when it was last refreshed.
    fn is_running(&self, run: &RunnerContext) -> bool {
        run.end().is_none()
    }

    /// Whether the run had ended with exit code 0 when it was last refreshed.
    fn is_success(&self, run: &RunnerContext) -> bool {
        run.end().is_some_and(|end| end.exit_code == 0)
    }

    /// Waits until the run and all that it started have ended, and refreshes it. Safe to cancel.
    async fn until_ended(&self, run: &mut RunnerContext) -> Result<(), Error> {
        self.status(run).await?;
        while self.is_running(run) {
            self.until_changed(run).await?;
        }
        Ok(())
    }

    /// Waits until the run is no longer as `run` has it, and refreshes that. Safe to cancel.
    async fn until_changed(&self, run: &mut RunnerContext) -> Result<(), Error>;

    /// The result of a run that has ended: the JSON after the last line that reads
    /// `__FLOE_OUTPUT__`, or without one the last line of stdout, if that is JSON.
    async fn output(&self, run: &RunnerContext) -> Result<Option<Value>, Error>;

    /// Runs a command inside a container, and gives its exit code.
    async fn execute(&self, run: &RunnerContext, _command: &[&str]) -> Result<i32, Error> {
        Err(Error::Unavailable(format!("no command can be run inside `{}`", run.resource)))
    }

    /// Lets go of a run whose term has ended, for a successor to adopt. `false` means that it cannot
    /// be left, and must be stopped.
    fn detach(&self, _run: &RunnerContext) -> bool {
        false
    }

    /// Ends the runs of this workload that earlier terms have left, and that were not adopted.
    async fn clear(&self, _workload: &str) -> Result<(), Error> {
        Ok(())
    }

    /// Sends the stop signal, kills after the run's grace period, and returns when it has ended.
    async fn stop(&self, run: &mut RunnerContext) -> Result<(), Error>;

    /// The end of what the run has printed so far.
    async fn logs(&self, run: &RunnerContext) -> Result<Vec<Lines>, Error>;

    /// Kills the run if need be, and removes every trace of it. Doing so twice is no error.
    async fn cleanup(&self, run: &RunnerContext) -> Result<(), Error>;

    /// Events of these kinds for this runner's own runs, from now until `timeout` has passed.
    /// The stream ends early if its reader falls too far behind.
    fn wait(&self, timeout: Option<Duration>, events: &[EventKind])
    -> BoxStream<'static, RunEvent>;
}

/// Why a runner could not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not of the form `SCHEME://TARGET`.
    #[error("{0:?} is not a resource; write one like `exec://` or `docker://IMAGE`")]
    BadResource(String),
    /// No runner is registered for the scheme.
    #[error("nothing here runs `{scheme}://`; use one of: {}", known.iter().map(|known| format!("{known}://")).collect::<Vec<_>>().join(", "))]
    UnknownScheme {
        /// The scheme that was asked for.
        scheme: String,
        /// The schemes that are registered.
        known: Vec<String>,
    },
    /// The run's term has ended, so it may not start.
    #[error("the term has ended")]
    TermOver,
    /// The start was cancelled, and has left nothing running.
    #[error("the start was cancelled")]
    Cancelled,
    /// The run printed a result that is too large to keep.
    #[error("its output is larger than 1 MiB; store it elsewhere, and print where")]
    OutputTooLarge,
    /// The run could not be started.
    #[error("{message}")]
    NotStarted {
        /// What failed, and why.
        message: String,
        /// What a shell would exit with: 127 if the program was not found, otherwise 126.
        exit_code: i32,
    },
    /// The runner does not know the run with this id.
    #[error("the run `{0}` is not known here; it may have been cleaned up")]
    UnknownRun(String),
    /// The place where runs happen cannot be reached or used.
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    /// A run that could not be started, for a reason other than a missing program.
    pub fn not_started(message: impl Into<String>) -> Self {
        Self::NotStarted { message: message.into(), exit_code: 126 }
    }
}
