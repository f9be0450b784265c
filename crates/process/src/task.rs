//! The `task` type: a job that runs to success once for each version, whoever leads.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use soloist_lease::{Key, Term};
use soloist_workload::{
    Error, Halt, Parts, Phase, Problem, Routine, Supervised, Workload, WorkloadConfig,
    WorkloadFactory, WorkloadStatus,
};
use tokio::sync::{Mutex, oneshot, watch};
use tracing::{error, info};

use crate::{Errand, Finish, Job, ProcessFactory, Underway, progress_in};

const MOST_VERSIONS: usize = 2000;

/// Validates and builds `task` workloads. [`ProcessFactory::tasks`] makes one.
#[derive(Clone)]
pub struct TaskFactory(pub(crate) ProcessFactory);

/// A command that runs to success once for each version, across leaders.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Fields {
    /// It runs once for each of these. By default, a hash of the fields that say what it does.
    #[schemars(extend("type" = ["string", "number", "null"]))]
    version: Option<String>,
}

/// The record `tasks/NAME`.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The versions that have succeeded, oldest first.
    done: Vec<String>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl TaskFactory {
    fn read(&self, entry: &WorkloadConfig) -> Result<(Job, String), Vec<Problem>> {
        let mut parts = Parts::of(&entry.config);
        let job = Job::read(&mut parts, entry, self);
        let fields = parts.take(|fields: &Fields| {
            Problem::among([(
                fields.version.as_ref().is_some_and(|version| !(1..=64).contains(&version.len())),
                "version",
                "write 1 to 64 characters",
            )])
        });
        let (job, fields) = parts.finish(job.zip(fields))?;
        let version = fields.version.unwrap_or_else(|| job.fingerprint().to_owned());
        Ok((job, version))
    }
}

impl WorkloadFactory for TaskFactory {
    fn workload_type(&self) -> &str {
        "task"
    }

    fn schema(&self) -> Value {
        Job::schema(Parts::schema::<Fields>())
    }

    fn validate(&self, config: &WorkloadConfig) -> Result<Value, Vec<Problem>> {
        let (job, version) = self.read(config)?;
        job.to_value(json!(Fields { version: Some(version) }))
    }

    fn build(&self, config: &WorkloadConfig) -> Result<Arc<dyn Workload>, Error> {
        let (job, version) = self.read(config)?;
        let key = Key::new(format!("tasks/{}", config.name)).map_err(Error::new)?;
        Ok(Arc::new(Supervised::new(
            config,
            Task { name: config.name.clone(), job, version, key, idle: Mutex::default() },
        )))
    }
}

struct Task {
    name: String,
    job: Job,
    version: String,
    key: Key,
    /// Set while it has finished, and a trigger would run it again.
    idle: Mutex<Option<oneshot::Sender<()>>>,
}

#[async_trait]
impl Routine for Task {
    async fn run(
        &self,
        term: Term,
        halt: Halt,
        status: watch::Sender<WorkloadStatus>,
    ) -> Result<(), Error> {
        let errand = Errand::new(halt.clone(), progress_in(&status, &self.name)).under(&term);
        status.send_modify(|status| {
            status.details = [self.job.labels(), ("version".to_owned(), json!(self.version))]
                .into_iter()
                .collect()
        });
        let records = term.records();
        let Some(record) = errand.insist(|| records.claim::<Record>(&self.key)).await else {
            return Ok(());
        };
        let mut is_due = !record.is_some_and(|record| record.done.contains(&self.version));
        // A run that was triggered may still be under way.
        let mut adopted = if is_due { None } else { self.job.adopt(&errand).await };
        is_due |= adopted.is_some();
        if !is_due {
            // The last leader may have died before it had cleaned up.
            self.job.clear().await?;
            status.send_modify(|status| status.enter(Phase::Succeeded));
        }
        loop {
            if is_due && !self.run_once(&term, &errand, adopted.take(), &status).await? {
                return Ok(());
            }
            let (trigger, triggered) = oneshot::channel();
            *self.idle.lock().await = Some(trigger);
            is_due = halt.token().run_until_cancelled(triggered).await.is_some();
            if !is_due {
                return Ok(());
            }
        }
    }

    async fn objects(&self) -> Result<Vec<Value>, Error> {
        self.job.objects().await
    }

    async fn clear(&self) -> Result<(), Error> {
        self.job.clear().await
    }

    async fn trigger(&self) -> Result<String, Error> {
        let sent = self.idle.lock().await.take().and_then(|trigger| trigger.send(()).ok());
        sent.map(|()| "a run has begun".to_owned())
            .ok_or_else(|| Error::new("it is running, stopped, or waiting for its dependencies"))
    }
}

impl Task {
    /// Says whether it ran to its end.
    async fn run_once(
        &self,
        term: &Term,
        errand: &Errand,
        adopted: Option<Underway>,
        status: &watch::Sender<WorkloadStatus>,
    ) -> Result<bool, Error> {
        let (mut errand, shown) = (errand.clone(), status.clone());
        let show_reason = errand.on_progress.clone();
        errand.on_progress = Arc::new(move |reason| {
            shown.send_modify(|status| {
                status.enter(if reason.is_empty() { Phase::Running } else { Phase::Pending })
            });
            show_reason(reason);
        });
        status.send_modify(|status| status.enter(Phase::Pending));
        info!(name: "workload.started", workload = %self.name, version = %self.version, "started");
        let Finish::Done(outcome, remains) = self.job.run(&errand, adopted).await? else {
            return Ok(false);
        };
        if outcome.success {
            let note = |record: Option<Record>| {
                let mut record = record.unwrap_or_default();
                record.done.retain(|version| *version != self.version);
                record.done.push(self.version.clone());
                record.done.drain(..record.done.len().saturating_sub(MOST_VERSIONS));
                record
            };
            let records = term.records();
            if errand.insist(|| records.update(&self.key, note)).await.is_none() {
                return remains.clean_up().await.map(|()| false);
            }
            info!(name: "workload.succeeded", workload = %self.name, "succeeded");
        } else {
            error!(name: "workload.failed", workload = %self.name, "{}", outcome.summary);
        }
        remains.clean_up().await?;
        status.send_modify(|status| {
            status.enter(if outcome.success { Phase::Succeeded } else { Phase::Failed });
            status.details.insert("exitCode".to_owned(), json!(outcome.exit_code));
            status.details.insert("error".to_owned(), json!(outcome.error));
            status.last_error = Some(outcome.summary).filter(|_| !outcome.success);
        });
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_keeps_unknown_fields() {
        let fixture = include_str!("../fixtures/task-v1.json");
        let record: Record = serde_json::from_str(fixture).unwrap();
        assert_eq!((record.done.len(), json!(record).to_string().as_str()), (1, fixture.trim()));
    }
}
