//! Keeps a group's workloads as their sources describe them: it starts each when its dependencies
//! are ready, stops it before them, and touches only what has changed.
//!
//! ```
//! use soloist_manager::{Error, Manager, Source};
//! use soloist_workload::{Catalog, WorkloadConfig};
//!
//! async fn lead(types: Catalog, configs: &[WorkloadConfig], term: soloist_lease::Term) -> Result<(), Error> {
//!     let manager = Manager::new(types);
//!     manager.apply(&Source::Files, configs)?;
//!     manager.start_all(&term);
//!     term.ended().await;
//!     manager.stop_all().await
//! }
//! ```

mod feed;
mod of_type;
mod roster;
mod slot;
mod steering;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

pub use feed::{Feed, Sight};
pub use of_type::WorkloadManager;
use soloist_lease::Term;
use soloist_workload::{
    Catalog, Problem, Workload, WorkloadConfig, WorkloadStatus, dependency_cycles,
};

use tokio::sync::watch;

use crate::roster::{Parting, Roster, SharedRoster};
use crate::slot::Slot;

/// Where configs come from. A workload's name belongs to one source at a time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// The manifest files.
    Files,
    /// What a hub has pushed.
    Hub,
    /// [`Manager::add_workload`].
    Direct,
    /// One custom resource, as `KIND NAMESPACE/NAME`.
    Resource(String),
}

impl Source {
    fn is_resource(&self) -> bool {
        matches!(self, Self::Resource(_))
    }
}

/// The names that an [`apply`](Manager::apply) touched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Changes {
    /// New workloads.
    pub added: Vec<String>,
    /// Workloads whose config differs, which restart.
    pub changed: Vec<String>,
    /// Workloads that the source no longer has.
    pub removed: Vec<String>,
}

/// Why the manager could not do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configs were refused, and nothing has changed. Each problem comes with a workload's name.
    #[error("{}", .0.iter().map(|(name, problem)| format!("{name:?}: {problem}")).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<(String, Problem)>),
    /// There is no workload of this name.
    #[error("there is no workload named {0:?}")]
    Unknown(String),
    /// The workload of this name was not seen to stop, and may still be running.
    #[error("`{0}` could not be stopped: {1}")]
    NotStopped(String, soloist_workload::Error),
}

/// All the workloads of a group. Clones share them. Its methods need a Tokio runtime.
#[derive(Clone)]
pub struct Manager {
    catalog: Catalog,
    roster: SharedRoster,
}

impl Manager {
    /// A manager for the types in `catalog`, with no workloads.
    pub fn new(catalog: Catalog) -> Self {
        Self { catalog, roster: SharedRoster::default() }
    }

    /// The types that it knows.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Makes `configs` the whole of what `source` asks for. If any is refused, nothing changes.
    ///
    /// It does not wait for stops and starts. Nothing starts before all that is stopping is gone, as
    /// a workload may just have been renamed. A custom resource cannot be, and stands alone.
    pub fn apply(&self, source: &Source, configs: &[WorkloadConfig]) -> Result<Changes, Error> {
        let configs = self.validate(configs)?;
        let mut roster = self.roster.lock();
        let wanted: HashSet<_> = configs.iter().map(|config| &config.name).collect();
        let unwanted = roster
            .slots
            .values()
            .filter(|slot| slot.source == *source && !wanted.contains(&slot.config.name));
        let removed = unwanted.map(|slot| slot.config.name.clone()).collect();
        self.change(&mut roster, source, configs, removed)
    }

    /// Adds a workload, or replaces one that was added this way.
    pub fn add_workload(&self, config: WorkloadConfig) -> Result<(), Error> {
        let configs = self.validate(&[config])?;
        self.change(&mut self.roster.lock(), &Source::Direct, configs, Vec::new()).map(drop)
    }

    /// Removes a workload, and waits until it has stopped.
    pub async fn remove_workload(&self, name: &str) -> Result<(), Error> {
        let stopped = {
            let mut roster = self.roster.lock();
            roster.slots.get(name).ok_or_else(|| Error::Unknown(name.to_owned()))?;
            roster.remove(&[name.to_owned()], &[])
        };
        stopped.await
    }

    /// Starts every workload under `term`, as it will those added later. A failure to start shows
    /// in that workload's status, and harms no other.
    pub fn start_all(&self, term: &Term) {
        let mut roster = self.roster.lock();
        roster.begin(term);
        roster.launch(&self.roster, term, |_| true);
    }

    /// Ends the term's work, dependents first, and waits. What a successor can adopt is detached.
    pub async fn stop_all(&self) -> Result<(), Error> {
        let stopped = {
            let mut roster = self.roster.lock();
            roster.term = None;
            drop(roster.halt(Parting::Detach, |_| true));
            roster.all_stops()
        };
        stopped.await
    }

    /// Stops and removes every workload, those that a successor could adopt too, and waits.
    pub async fn cleanup(&self) -> Result<(), Error> {
        let stopped = {
            let mut roster = self.roster.lock();
            let names: Vec<_> = roster.slots.keys().cloned().collect();
            drop(roster.remove(&names, &[]));
            roster.all_stops()
        };
        stopped.await
    }

    /// Between terms, forgets the workloads of custom resources, which the next leader reads afresh.
    pub fn forget_resources(&self) {
        let mut roster = self.roster.lock();
        roster.slots.retain(|_, slot| slot.launch.is_some() || !slot.source.is_resource());
        roster.replaced.send_replace(());
    }

    /// The workload of this name.
    pub fn workload(&self, name: &str) -> Option<Arc<dyn Workload>> {
        self.roster.lock().slots.get(name).map(|slot| slot.workload.clone())
    }

    /// Every workload, in order of name.
    pub fn workloads(&self) -> Vec<Arc<dyn Workload>> {
        self.roster.lock().slots.values().map(|slot| slot.workload.clone()).collect()
    }

    /// Every workload's status. One that waits for a dependency names it in the detail `waitingFor`.
    pub fn statuses(&self) -> BTreeMap<String, WorkloadStatus> {
        self.roster.lock().slots.iter().map(|(name, slot)| (name.clone(), slot.status())).collect()
    }

    /// The status of the workload of this name, as in [`Self::statuses`].
    pub fn status(&self, name: &str) -> Option<WorkloadStatus> {
        self.roster.lock().slots.get(name).map(Slot::status)
    }

    /// Every workload's validated config, in order of name.
    pub fn configs(&self) -> Vec<WorkloadConfig> {
        self.roster.lock().slots.values().map(Slot::whole_config).collect()
    }

    /// Tells when the configs may have changed.
    pub fn watch_configs(&self) -> watch::Receiver<()> {
        self.roster.lock().replaced.subscribe()
    }

    /// The manager of each type.
    pub fn workload_managers(&self) -> Vec<WorkloadManager> {
        self.catalog
            .factories()
            .map(|factory| WorkloadManager::new(self.clone(), factory.clone()))
            .collect()
    }

    /// The manager of this type.
    pub fn workload_manager(&self, workload_type: &str) -> Option<WorkloadManager> {
        self.workload_managers()
            .into_iter()
            .find(|manager| manager.workload_type() == workload_type)
    }

    fn validate(&self, configs: &[WorkloadConfig]) -> Result<Vec<WorkloadConfig>, Error> {
        let named = |(index, problem): (usize, _)| (configs[index].name.clone(), problem);
        self.catalog
            .validate(configs)
            .map_err(|problems| Error::Invalid(problems.into_iter().map(named).collect()))
    }

    fn change(
        &self,
        roster: &mut Roster,
        source: &Source,
        mut configs: Vec<WorkloadConfig>,
        removed: Vec<String>,
    ) -> Result<Changes, Error> {
        let problems = conflicts(roster, source, &configs, &removed);
        if !problems.is_empty() {
            return Err(Error::Invalid(problems));
        }
        configs
            .retain(|config| roster.slots.get(&config.name).is_none_or(|slot| !slot.runs(config)));
        let names = configs.iter().map(|config| config.name.clone());
        let (changed, added) = names.partition(|name| roster.slots.contains_key(name));
        let slots: Vec<_> = configs
            .into_iter()
            .map(|config| self.build(source, config))
            .collect::<Result<_, _>>()?;
        roster.replace(&self.roster, &removed, slots);
        Ok(Changes { added, changed, removed })
    }

    fn build(&self, source: &Source, config: WorkloadConfig) -> Result<Slot, Error> {
        let factory = self
            .catalog
            .factories()
            .find(|factory| factory.workload_type() == config.workload_type);
        let factory = factory.ok_or_else(|| Error::Unknown(config.name.clone()))?;
        match factory.build(&config) {
            Ok(workload) => Ok(Slot::new(source.clone(), config, workload)),
            Err(error) => Err(Error::Invalid(vec![(config.name, Problem::at(&[], error))])),
        }
    }
}

/// What is wrong with `configs` only in the company of the workloads that stay.
fn conflicts(
    roster: &Roster,
    source: &Source,
    configs: &[WorkloadConfig],
    removed: &[String],
) -> Vec<(String, Problem)> {
    let leaving: HashSet<_> = configs.iter().map(|config| &config.name).chain(removed).collect();
    // A new cycle runs through one of these.
    let may_close_a_cycle = configs.iter().any(|config| !config.depends_on().is_empty());
    let staying = roster
        .slots
        .values()
        .filter(|slot| may_close_a_cycle && !slot.depends_on.is_empty())
        .map(|slot| &slot.config)
        .filter(|config| !leaving.contains(&config.name));
    let together: Vec<_> = configs.iter().chain(staying).collect();
    let cycles = dependency_cycles(&together)
        .into_iter()
        .map(|(index, cycle)| (together[index].name.clone(), cycle));
    let held = configs
        .iter()
        .filter(|config| roster.slots.get(&config.name).is_some_and(|slot| slot.source != *source));
    let held = held.map(|config| {
        (
            config.name.clone(),
            Problem::at(&["name"], "another source has a workload of this name; rename one"),
        )
    });
    held.chain(cycles).collect()
}

#[cfg(test)]
mod tests;
