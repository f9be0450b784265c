//! The usual shape of a workload: one async function for each term.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde_json::Value;
use soloist_lease::Term;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{Error, Output, OutputRequest, Phase, Workload, WorkloadConfig, WorkloadStatus};

/// Tells work when to end, and whether what a successor can adopt may be left running.
#[derive(Clone, Debug, Default)]
pub struct Halt {
    asked: CancellationToken,
    detaches: Arc<AtomicBool>,
}

impl Halt {
    /// Fires when the work must end. Cancelling it asks for that.
    pub fn token(&self) -> &CancellationToken {
        &self.asked
    }

    /// Whether the workload is still wanted, by the next term or as its own next version.
    pub fn detaches(&self) -> bool {
        self.detaches.load(Ordering::SeqCst)
    }

    /// For a piece of the work, which ends with the whole and can also be ended alone.
    #[must_use]
    pub fn child(&self) -> Self {
        Self { asked: self.asked.child_token(), detaches: self.detaches.clone() }
    }
}

/// What a workload does.
#[async_trait]
pub trait Routine: Send + Sync + 'static {
    /// Works until it is done or halted. An error means that something of it was not seen to end.
    async fn run(
        &self,
        term: Term,
        halt: Halt,
        status: watch::Sender<WorkloadStatus>,
    ) -> Result<(), Error>;

    /// Ends what earlier terms have left running. Called at each stop, even if it was never started.
    async fn clear(&self) -> Result<(), Error>;

    /// Removes what [`Self::clear`] keeps for the next start. Called after it, when none will come.
    async fn remove(&self) -> Result<(), Error> {
        Ok(())
    }

    /// As [`Workload::is_adopted_by`].
    fn is_adopted_by(&self, _next: &WorkloadConfig) -> bool {
        false
    }

    /// As [`Workload::output`].
    fn output(&self, _request: OutputRequest) -> Option<Output> {
        None
    }

    /// As [`Workload::objects`].
    async fn objects(&self) -> Result<Vec<Value>, Error> {
        Ok(Vec::new())
    }

    /// As [`Workload::trigger`].
    async fn trigger(&self) -> Result<String, Error> {
        Err(Error::untriggerable())
    }
}

/// A [`Routine`] as a [`Workload`].
pub struct Supervised {
    name: String,
    workload_type: String,
    routine: Arc<dyn Routine>,
    status: watch::Sender<WorkloadStatus>,
    /// Locked through a whole start or stop, so that the two never cross.
    started: Mutex<Option<Started>>,
}

struct Started {
    halt: Halt,
    task: JoinHandle<Result<(), Error>>,
}

impl Supervised {
    /// A workload with the name and type of `config`.
    pub fn new(config: &WorkloadConfig, routine: impl Routine) -> Self {
        Self {
            name: config.name.clone(),
            workload_type: config.workload_type.clone(),
            routine: Arc::new(routine),
            status: watch::Sender::default(),
            started: Mutex::new(None),
        }
    }

    async fn end(&self, detaches: bool) -> Result<(), Error> {
        let mut started = self.started.lock().await;
        let mut outcome = Ok(());
        if let Some(Started { halt, task }) = started.as_mut() {
            halt.detaches.store(detaches, Ordering::SeqCst);
            halt.asked.cancel();
            outcome = task.await.unwrap_or_else(|error| Err(Error::new(error)));
            *started = None;
        }
        if !detaches {
            outcome = outcome.and(self.routine.clear().await);
        }
        self.status.send_modify(|status| status.enter(Phase::Stopped));
        outcome
    }
}

#[async_trait]
impl Workload for Supervised {
    fn name(&self) -> &str {
        &self.name
    }

    fn workload_type(&self) -> &str {
        &self.workload_type
    }

    async fn start(&self, term: Term) -> Result<(), Error> {
        self.started.lock().await.get_or_insert_with(|| {
            self.status.send_modify(|status| {
                status.restarts = 0;
                status.enter(Phase::Pending);
            });
            let halt = Halt::default();
            let (routine, own_halt, status, name) =
                (self.routine.clone(), halt.clone(), self.status.clone(), self.name.clone());
            let work = async move {
                routine.run(term, own_halt, status.clone()).await.inspect_err(|error| {
                    tracing::error!(name: "workload.failed", workload = %name, "{error}");
                    status.send_modify(|status| {
                        status.enter(Phase::Failed);
                        status.last_error = Some(error.to_string());
                    });
                })
            };
            Started { halt, task: tokio::spawn(work) }
        });
        Ok(())
    }

    async fn stop(&self) -> Result<(), Error> {
        self.end(false).await
    }

    async fn detach(&self) -> Result<(), Error> {
        self.end(true).await
    }

    async fn remove(&self) -> Result<(), Error> {
        self.end(false).await?;
        self.routine.remove().await
    }

    fn is_adopted_by(&self, next: &WorkloadConfig) -> bool {
        self.routine.is_adopted_by(next)
    }

    fn output(&self, request: OutputRequest) -> Option<Output> {
        self.routine.output(request)
    }

    async fn objects(&self) -> Result<Vec<Value>, Error> {
        self.routine.objects().await
    }

    async fn trigger(&self) -> Result<String, Error> {
        self.routine.trigger().await
    }

    fn watch(&self) -> watch::Receiver<WorkloadStatus> {
        self.status.subscribe()
    }
}
