use std::collections::BTreeMap;
use std::sync::Arc;

use soloist_lease::Term;
use soloist_workload::{Problem, Workload, WorkloadConfig, WorkloadFactory, WorkloadStatus};

use crate::roster::Parting;
use crate::slot::Slot;
use crate::{Error, Manager};

/// A [`Manager`]'s workloads of one type.
#[derive(Clone)]
pub struct WorkloadManager {
    manager: Manager,
    factory: Arc<dyn WorkloadFactory>,
}

impl WorkloadManager {
    pub(crate) fn new(manager: Manager, factory: Arc<dyn WorkloadFactory>) -> Self {
        Self { manager, factory }
    }

    /// A name for logs, such as `process-manager`.
    pub fn name(&self) -> String {
        format!("{}-manager", self.workload_type())
    }

    /// The type that it manages.
    pub fn workload_type(&self) -> &str {
        self.factory.workload_type()
    }

    /// Starts those of its workloads that are not started.
    pub fn start(&self, term: &Term) {
        self.manager.roster.lock().launch(&self.manager.roster, term, |slot| self.owns(slot));
    }

    /// Stops its workloads, dependents first, and waits.
    pub async fn stop(&self) -> Result<(), Error> {
        let stopped = self.manager.roster.lock().halt(Parting::Stop, |slot| self.owns(slot));
        stopped.await
    }

    /// The status of each of its workloads.
    pub fn status(&self) -> BTreeMap<String, WorkloadStatus> {
        let roster = self.manager.roster.lock();
        roster
            .slots
            .iter()
            .filter(|(_, slot)| self.owns(slot))
            .map(|(name, slot)| (name.clone(), slot.status()))
            .collect()
    }

    /// As [`Manager::add_workload`], for a config of its type.
    pub fn add_workload(&self, config: WorkloadConfig) -> Result<(), Error> {
        if config.workload_type == self.workload_type() {
            return self.manager.add_workload(config);
        }
        Err(Error::Invalid(vec![(
            config.name,
            Problem::at(&["type"], format!("expected `{}`", self.workload_type())),
        )]))
    }

    /// As [`Manager::remove_workload`], for a workload of its type.
    pub async fn remove_workload(&self, name: &str) -> Result<(), Error> {
        self.workload(name).ok_or_else(|| Error::Unknown(name.to_owned()))?;
        self.manager.remove_workload(name).await
    }

    /// Its workload of this name.
    pub fn workload(&self, name: &str) -> Option<Arc<dyn Workload>> {
        self.manager
            .workload(name)
            .filter(|workload| workload.workload_type() == self.workload_type())
    }

    /// Those of its workloads that came from a custom resource.
    pub fn workloads_with_crd(&self) -> Vec<Arc<dyn Workload>> {
        let roster = self.manager.roster.lock();
        let own = roster.slots.values().filter(|slot| self.owns(slot) && slot.source.is_resource());
        own.map(|slot| slot.workload.clone()).collect()
    }

    fn owns(&self, slot: &Slot) -> bool {
        slot.config.workload_type == self.workload_type()
    }
}
