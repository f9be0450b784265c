//! The types `process`, a command that is kept running, and `task`, one that runs to success once.
//! Both run on any runner.
//!
//! ```
//! use soloist_process::ProcessFactory;
//! use std::sync::Arc;
//!
//! let runners = Arc::new(soloist_runner::Registry::new());
//! let mut types = soloist_workload::Catalog::new();
//! let processes = ProcessFactory::new(runners);
//! types.register(processes.tasks());
//! types.register(processes);
//! ```

mod config;
mod job;
mod launcher;
mod probe;
mod progress;
mod restarts;
mod secrets;
mod setup;
mod signal;
mod supervisor;
mod task;

use std::sync::Arc;
use std::time::Duration;

pub use job::{Errand, Finish, Job, Outcome, Remains, Underway};
pub use probe::Probe;
pub use progress::progress_in;
use serde_json::{Value, json};
pub use setup::is_reserved;
use soloist_runner::{Registry, Stdio};
use soloist_workload::{
    Error, Parts, Problem, Supervised, Workload, WorkloadConfig, WorkloadFactory,
};
pub use task::TaskFactory;

use crate::config::ProcessConfig;
use crate::setup::Setup;
use crate::supervisor::Process;

type OnFinish = Arc<dyn Fn(i32) + Send + Sync>;

/// Validates and builds `process` workloads.
#[derive(Clone)]
pub struct ProcessFactory {
    runners: Arc<Registry>,
    grace: Duration,
    cool_down: Duration,
    stdio: Stdio,
    on_finish: Option<OnFinish>,
}

impl ProcessFactory {
    /// A factory whose workloads run on these runners.
    pub fn new(runners: Arc<Registry>) -> Self {
        Self {
            runners,
            grace: Duration::from_secs(10),
            cool_down: Duration::from_secs(15),
            stdio: Stdio::Captured,
            on_finish: None,
        }
    }

    /// Sets the `gracePeriod` of workloads that name none; 10 s by default.
    #[must_use]
    pub fn default_grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Sets the `coolDown` of workloads that name none; 15 s by default.
    #[must_use]
    pub fn default_cool_down(self, cool_down: Duration) -> Self {
        Self { cool_down, ..self }
    }

    /// Sets where workloads' output goes.
    #[must_use]
    pub fn stdio(self, stdio: Stdio) -> Self {
        Self { stdio, ..self }
    }

    /// Calls `on_finish` with the exit code whenever a workload ends by itself and will not restart.
    #[must_use]
    pub fn on_finish(self, on_finish: impl Fn(i32) + Send + Sync + 'static) -> Self {
        Self { on_finish: Some(Arc::new(on_finish)), ..self }
    }

    /// A factory for `task` workloads, with the same runners and settings.
    pub fn tasks(&self) -> TaskFactory {
        TaskFactory(self.clone())
    }
}

impl WorkloadFactory for ProcessFactory {
    fn workload_type(&self) -> &str {
        "process"
    }

    fn schema(&self) -> Value {
        Setup::schema(Parts::schema::<ProcessConfig>())
    }

    fn validate(&self, config: &WorkloadConfig) -> Result<Value, Vec<Problem>> {
        let (setup, own) = ProcessConfig::read(config, self)?;
        setup.to_value(json!(own))
    }

    fn build(&self, config: &WorkloadConfig) -> Result<Arc<dyn Workload>, Error> {
        let (setup, own) = ProcessConfig::read(config, self)?;
        Ok(Arc::new(Supervised::new(
            config,
            Process { setup: Arc::new(setup), config: own, on_finish: self.on_finish.clone() },
        )))
    }
}
