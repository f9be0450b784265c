//! A `service` or a `persistent`: a controller and its Service, kept as the config has them.

mod config;
mod health;
mod objects;
mod repair;
mod standbys;
mod upkeep;
mod volume;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use soloist_kube_fence::Lodging;
use soloist_lease::{Group, Term};
use soloist_workload::{
    Error, Halt, Output, OutputRequest, Problem, Routine, Supervised, Workload, WorkloadConfig,
    WorkloadFactory, WorkloadStatus,
};
use tokio::sync::watch;

use self::config::Config;
use crate::KubeWorkloads;
use crate::kind::{Kind, object_name};
use crate::removal::Extent;

pub(crate) struct Factory {
    pub(crate) home: KubeWorkloads,
    pub(crate) kind: Kind,
}

impl WorkloadFactory for Factory {
    fn workload_type(&self) -> &str {
        self.kind.workload_type()
    }

    fn schema(&self) -> Value {
        Config::schema(self.kind)
    }

    fn validate(&self, entry: &WorkloadConfig) -> Result<Value, Vec<Problem>> {
        Ok(Config::read(&entry.config, self.kind, self.home.grace)?.to_value())
    }

    fn build(&self, entry: &WorkloadConfig) -> Result<Arc<dyn Workload>, Error> {
        let group = self.home.site.group().map_err(Error::new)?.clone();
        let served = Served {
            home: self.home.clone(),
            kind: self.kind,
            name: entry.name.clone(),
            object_name: object_name(&group, &entry.name),
            group,
            config: Config::read(&entry.config, self.kind, self.home.grace)?,
        };
        Ok(Arc::new(Supervised::new(entry, served)))
    }
}

struct Served {
    home: KubeWorkloads,
    kind: Kind,
    group: Group,
    name: String,
    object_name: String,
    config: Config,
}

impl Served {
    async fn lodging(&self) -> Result<Lodging, soloist_kube_fence::Error> {
        let namespace = self.home.namespace(self.config.placement.namespace.as_deref()).await?;
        Ok(Lodging::new(&self.name, &namespace, &self.kind.name()))
    }

    /// Without a term or a cluster, it has made nothing.
    async fn take_down(&self, extent: Extent) -> Result<(), Error> {
        if let Some((term, lodging)) = self.home.site.term().zip(self.lodging().await.ok()) {
            self.home.remove(&lodging, extent, &term, || true).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Routine for Served {
    async fn run(
        &self,
        term: Term,
        halt: Halt,
        status: watch::Sender<WorkloadStatus>,
    ) -> Result<(), Error> {
        self.keep_up(&term, &halt, &status).await;
        if halt.detaches() && self.home.site.ends_objects_of(&term) {
            self.take_down(Extent::Everything).await?;
        }
        Ok(())
    }

    async fn clear(&self) -> Result<(), Error> {
        self.take_down(Extent::Pods).await
    }

    async fn remove(&self) -> Result<(), Error> {
        self.take_down(Extent::Everything).await
    }

    fn is_adopted_by(&self, next: &WorkloadConfig) -> bool {
        next.workload_type == self.kind.workload_type()
            && next.config["namespace"] == json!(self.config.placement.namespace)
    }

    fn output(&self, request: OutputRequest) -> Option<Output> {
        let has_several = self.config.fields.replicas + self.config.fields.standbys > 1;
        Some(self.home.output(
            &self.name,
            self.config.placement.namespace.clone(),
            has_several,
            request,
        ))
    }

    async fn objects(&self) -> Result<Vec<Value>, Error> {
        let objects =
            self.claims().chain(self.service()).chain([self.controller(&self.home.standby_image)]);
        Ok(objects.map(|object| json!(object)).collect())
    }
}
