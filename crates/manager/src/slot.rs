//! One workload in the manager, and the task that starts it when its turn comes.

use std::sync::Arc;

use serde_json::{Value, json};
use soloist_lease::Term;
use soloist_workload::{Phase, Workload, WorkloadConfig, WorkloadStatus};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::{error, info};

use crate::Source;
use crate::roster::{SharedRoster, Stop};

pub(crate) struct Slot {
    pub(crate) source: Source,
    /// With only `dependsOn` of its fields.
    pub(crate) config: WorkloadConfig,
    /// All its fields, as text, which takes a tenth of the memory.
    fields: Box<str>,
    pub(crate) depends_on: Vec<String>,
    pub(crate) workload: Arc<dyn Workload>,
    pub(crate) launch: Option<Launch>,
    /// Restarts in this term before the present launch.
    pub(crate) earlier_restarts: u32,
}

pub(crate) struct Launch {
    pub(crate) cancel: CancellationToken,
    pub(crate) task: JoinHandle<()>,
    progress: watch::Receiver<Progress>,
}

#[derive(Clone)]
enum Progress {
    Queued,
    WaitingFor(String),
    Started,
    Failed(String),
}

impl Slot {
    pub(crate) fn new(
        source: Source,
        mut config: WorkloadConfig,
        workload: Arc<dyn Workload>,
    ) -> Self {
        let (depends_on, fields) = (config.depends_on(), config.config.to_string().into());
        config.config =
            if depends_on.is_empty() { Value::Null } else { json!({"dependsOn": depends_on}) };
        Self { source, depends_on, fields, config, workload, launch: None, earlier_restarts: 0 }
    }

    pub(crate) fn whole_config(&self) -> WorkloadConfig {
        let mut config = self.config.clone();
        config.config = serde_json::from_str(&self.fields).unwrap_or_default();
        config
    }

    pub(crate) fn runs(&self, config: &WorkloadConfig) -> bool {
        self.config.workload_type == config.workload_type
            && *self.fields == *config.config.to_string()
    }

    /// Starts the workload once `earlier` has succeeded and its dependencies are ready.
    pub(crate) fn launch(&mut self, roster: SharedRoster, term: Term, earlier: Stop) {
        let (report, progress) = watch::channel(Progress::Queued);
        let cancel = CancellationToken::new();
        let (workload, depends_on, cancelled) =
            (self.workload.clone(), self.depends_on.clone(), cancel.clone());
        let task = tokio::spawn(async move {
            let its_turn = async {
                earlier.await.map_err(|error| error.to_string())?;
                // One may fall ill while another is awaited.
                while let Some(dependency) = depends_on.iter().find(|name| !roster.is_ready(name)) {
                    info!(name: "workload.waiting", workload = %workload.name(), "waiting for {dependency:?}");
                    report.send_replace(Progress::WaitingFor(dependency.clone()));
                    roster.until_ready(dependency).await;
                }
                Ok(())
            };
            let started = match cancelled.run_until_cancelled(its_turn).await {
                Some(Ok(())) => workload.start(term).await.map_err(|error| error.to_string()),
                Some(refusal) => refusal,
                None => return,
            };
            let started = started
                .inspect_err(|error| error!(name: "workload.failed", workload = %workload.name(), "not started: {error}"));
            report.send_replace(started.map_or_else(Progress::Failed, |()| Progress::Started));
        });
        self.launch = Some(Launch { cancel, task, progress });
    }

    pub(crate) fn take_launch(&mut self) -> Option<Launch> {
        self.earlier_restarts = self.status().restarts;
        self.launch.take()
    }

    pub(crate) fn status(&self) -> WorkloadStatus {
        let progress = self.launch.as_ref().map(|launch| launch.progress.borrow().clone());
        let mut status = self.workload.status();
        let recent = if matches!(progress, Some(Progress::Started)) { status.restarts } else { 0 };
        status.restarts = self.earlier_restarts.saturating_add(recent);
        match progress {
            Some(Progress::Queued) if status.phase == Phase::Stopped => {
                status.phase = Phase::Pending
            }
            Some(Progress::WaitingFor(dependency)) => {
                status.phase = Phase::Pending;
                status.details.insert("waitingFor".to_owned(), dependency.into());
            }
            Some(Progress::Failed(error)) => {
                (status.phase, status.last_error) = (Phase::Failed, Some(error))
            }
            _ => {}
        }
        status
    }
}
