//! The `process` type: a command that is kept running, on any runner.
//!
//! ```
//! use soloist_process::ProcessFactory;
//! use std::sync::Arc;
//!
//! let runners = Arc::new(soloist_runner::Registry::new());
//! let mut types = soloist_workload::Catalog::new();
//! types.register(ProcessFactory::new(runners));
//! ```

mod config;
mod probe;
mod restarts;
mod secrets;
mod signal;
mod supervisor;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use soloist_lease::Term;
use soloist_runner::{Registry, Stdio};
use soloist_workload::{
    Error, Phase, Problem, Workload, WorkloadConfig, WorkloadFactory, WorkloadStatus,
};
use tokio::sync::{Mutex, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::config::ProcessConfig;
use crate::supervisor::Supervisor;

const TYPE: &str = "process";

/// Validates and builds `process` workloads.
#[derive(Clone)]
pub struct ProcessFactory {
    runners: Arc<Registry>,
    grace: Duration,
    cool_down: Duration,
    stdio: Stdio,
    on_finish: Option<Arc<dyn Fn(i32) + Send + Sync>>,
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
}

impl WorkloadFactory for ProcessFactory {
    fn workload_type(&self) -> &str {
        TYPE
    }

    fn schema(&self) -> Value {
        let settings = schemars::generate::SchemaSettings::draft07().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        settings.into_generator().into_root_schema_for::<ProcessConfig>().into()
    }

    fn validate(&self, config: &WorkloadConfig) -> Result<Value, Vec<Problem>> {
        serde_json::to_value(ProcessConfig::read(config, self)?)
            .map_err(|error| vec![Problem::at(&[], error)])
    }

    fn build(&self, config: &WorkloadConfig) -> Result<Arc<dyn Workload>, Error> {
        let invalid = |problems: Vec<Problem>| {
            Error::new(problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("; "))
        };
        let definition = Definition {
            name: config.name.clone(),
            config: ProcessConfig::read(config, self).map_err(invalid)?,
            factory: self.clone(),
            status: watch::Sender::default(),
        };
        Ok(Arc::new(Process { definition: Arc::new(definition), supervision: Mutex::new(None) }))
    }
}

/// What a workload is, in any term.
struct Definition {
    name: String,
    config: ProcessConfig,
    factory: ProcessFactory,
    status: watch::Sender<WorkloadStatus>,
}

struct Process {
    definition: Arc<Definition>,
    /// Locked through a whole start or stop, so that the two never cross.
    supervision: Mutex<Option<Supervision>>,
}

struct Supervision {
    stop: CancellationToken,
    task: JoinHandle<Result<(), Error>>,
}

#[async_trait]
impl Workload for Process {
    fn name(&self) -> &str {
        &self.definition.name
    }

    fn workload_type(&self) -> &str {
        TYPE
    }

    async fn start(&self, term: Term) -> Result<(), Error> {
        self.supervision.lock().await.get_or_insert_with(|| {
            let stop = CancellationToken::new();
            self.definition.status.send_modify(|status| {
                status.restarts = 0;
                status.enter(Phase::Pending);
            });
            let supervisor = Supervisor::new(self.definition.clone(), term, stop.clone());
            Supervision { stop, task: tokio::spawn(supervisor.run()) }
        });
        Ok(())
    }

    async fn stop(&self) -> Result<(), Error> {
        let mut supervision = self.supervision.lock().await;
        let Some(Supervision { stop, task }) = supervision.as_mut() else { return Ok(()) };
        stop.cancel();
        let outcome = task.await;
        *supervision = None;
        self.definition.status.send_modify(|status| status.enter(Phase::Stopped));
        outcome.map_err(Error::new)?
    }

    fn watch(&self) -> watch::Receiver<WorkloadStatus> {
        self.definition.status.subscribe()
    }
}
