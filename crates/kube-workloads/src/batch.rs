//! A `batch`: a job that is created once for each version of its config, whoever leads.

mod config;
mod course;
mod object;
mod record;
mod removal;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use soloist_kube_fence::Lodging;
use soloist_lease::Term;
use soloist_workload::{
    Error, Halt, Output, OutputRequest, Problem, Routine, Supervised, Workload, WorkloadConfig,
    WorkloadFactory, WorkloadStatus, namespace_of,
};
use tokio::sync::{Mutex, oneshot, watch};

use self::config::Config;
use self::record::Record;
pub(crate) use self::removal::{gvk_of, lodging_kind};
use crate::KubeWorkloads;
use crate::kind::object_name;
use crate::removal::Extent;

pub(crate) const TYPE: &str = "batch";

pub(crate) struct Factory(pub(crate) KubeWorkloads);

impl WorkloadFactory for Factory {
    fn workload_type(&self) -> &str {
        TYPE
    }

    fn schema(&self) -> Value {
        Config::schema()
    }

    fn validate(&self, entry: &WorkloadConfig) -> Result<Value, Vec<Problem>> {
        Ok(Config::read(&entry.config, &self.0.adapters)?.to_value())
    }

    fn build(&self, entry: &WorkloadConfig) -> Result<Arc<dyn Workload>, Error> {
        let (home, config) = (self.0.clone(), Config::read(&entry.config, &self.0.adapters)?);
        let usual_name = object_name(home.site.group().map_err(Error::new)?, &entry.name);
        let batch = Batch {
            name: entry.name.clone(),
            object_name: config.object.metadata.name.clone().unwrap_or(usual_name),
            kind: lodging_kind(&entry.config),
            home,
            config,
            idle: Mutex::default(),
        };
        Ok(Arc::new(Supervised::new(entry, batch)))
    }
}

struct Batch {
    home: KubeWorkloads,
    name: String,
    /// The same for every version, so that Kubernetes itself refuses a second object.
    object_name: String,
    /// As its lodging has it.
    kind: String,
    config: Config,
    /// Set while it has ended, and a trigger would run it again.
    idle: Mutex<Option<oneshot::Sender<()>>>,
}

impl Batch {
    async fn lodging(&self) -> Result<Lodging, soloist_kube_fence::Error> {
        let namespace = self.home.namespace(self.config.namespace.as_deref()).await?;
        Ok(Lodging::new(&self.name, &namespace, &self.kind))
    }

    /// Without a term or a cluster, it has made nothing.
    async fn take_down(&self) -> Option<Term> {
        let (term, lodging) = self.home.site.term().zip(self.lodging().await.ok())?;
        self.home.remove(&lodging, Extent::Everything, &term, || true).await;
        Some(term)
    }
}

#[async_trait]
impl Routine for Batch {
    async fn run(
        &self,
        term: Term,
        halt: Halt,
        status: watch::Sender<WorkloadStatus>,
    ) -> Result<(), Error> {
        self.see_through(&term, &halt, &status).await;
        if halt.detaches() && self.home.site.ends_objects_of(&term) {
            self.take_down().await;
        }
        Ok(())
    }

    async fn clear(&self) -> Result<(), Error> {
        // If this is lost, the failure stands until a trigger.
        if let Some(term) = self.take_down().await.filter(Term::is_active) {
            let _ = Record::change(&self.name, &term, Record::forgive).await;
        }
        Ok(())
    }

    /// A resource that is created anew is expected to run anew, as a Job would.
    async fn remove(&self) -> Result<(), Error> {
        if let Some(term) = self
            .home
            .site
            .term()
            .filter(|term| term.is_active() && namespace_of(&self.name).is_some())
        {
            let _ = Record::remove(&self.name, &term).await;
        }
        Ok(())
    }

    fn is_adopted_by(&self, next: &WorkloadConfig) -> bool {
        next.workload_type == TYPE
            && lodging_kind(&next.config) == self.kind
            && next.config["namespace"].as_str() == self.config.namespace.as_deref()
    }

    fn output(&self, request: OutputRequest) -> Option<Output> {
        Some(self.home.output(&self.name, self.config.namespace.clone(), true, request))
    }

    async fn objects(&self) -> Result<Vec<Value>, Error> {
        let adapter =
            self.config.object.offline_adapter(&self.home.adapters).map_err(Error::new)?;
        Ok(vec![
            self.object(adapter.as_ref(), self.config.namespace.as_deref(), 0)
                .map_err(Error::new)?,
        ])
    }

    async fn trigger(&self) -> Result<String, Error> {
        let sent = self.idle.lock().await.take().and_then(|trigger| trigger.send(()).ok());
        sent.map(|()| "a run has begun".to_owned())
            .ok_or_else(|| Error::new("it has not ended; use `soloist restart` to begin it anew"))
    }
}
