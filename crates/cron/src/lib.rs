//! The `cronjob` type: a job on a schedule. Each slot is claimed in the lease store before it starts,
//! so none starts twice, whoever leads.
//!
//! ```
//! use soloist_cron::CronFactory;
//! use soloist_process::ProcessFactory;
//! use std::sync::Arc;
//!
//! let runners = Arc::new(soloist_runner::Registry::new());
//! let mut types = soloist_workload::Catalog::new();
//! types.register(CronFactory::new(ProcessFactory::new(runners).tasks()));
//! ```

mod config;
mod history;
mod planner;
mod schedule;
mod scheduler;

use std::sync::Arc;

use serde_json::{Value, json};
use soloist_process::{Job, TaskFactory};
use soloist_workload::{
    Error, Parts, Problem, Supervised, Workload, WorkloadConfig, WorkloadFactory,
};

use crate::config::CronConfig;
use crate::scheduler::CronJob;

/// Validates and builds `cronjob` workloads.
#[derive(Clone)]
pub struct CronFactory(TaskFactory);

impl CronFactory {
    /// A factory whose jobs run as these tasks do.
    pub fn new(tasks: TaskFactory) -> Self {
        Self(tasks)
    }

    fn read(&self, entry: &WorkloadConfig) -> Result<(Job, CronConfig), Vec<Problem>> {
        let mut parts = Parts::of(&entry.config);
        let job = Job::read(&mut parts, entry, &self.0);
        let config = parts.take(|config: &CronConfig| config.schedule().err().unwrap_or_default());
        parts.finish(job.zip(config))
    }
}

impl WorkloadFactory for CronFactory {
    fn workload_type(&self) -> &str {
        "cronjob"
    }

    fn schema(&self) -> Value {
        Job::schema(Parts::schema::<CronConfig>())
    }

    fn validate(&self, config: &WorkloadConfig) -> Result<Value, Vec<Problem>> {
        let (job, own) = self.read(config)?;
        job.to_value(json!(own))
    }

    fn build(&self, config: &WorkloadConfig) -> Result<Arc<dyn Workload>, Error> {
        let (job, own) = self.read(config)?;
        Ok(Arc::new(Supervised::new(config, CronJob::new(&config.name, job, own)?)))
    }
}
