//! The record `pods`: which cluster has the group's objects, and which workloads may have any.
//!
//! A workload is booked before its first object is created, and struck off only when none is left. So a
//! leader whose record is empty needs no Kubernetes at all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use soloist_lease::{Key, Term};

use crate::{Error, Site};

static PODS: Key = Key::fixed("pods");

/// A workload's objects in one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Lodging {
    /// The workload's name.
    pub workload: String,
    /// Where they are.
    pub namespace: String,
    /// The kind of the object that runs it, such as `Deployment`.
    pub kind: String,
}

impl Lodging {
    /// The kind of a workload that runs as bare Pods.
    pub const POD: &str = "Pod";

    /// A lodging with these three fields.
    pub fn new(workload: &str, namespace: &str, kind: &str) -> Self {
        Self {
            workload: workload.to_owned(),
            namespace: namespace.to_owned(),
            kind: kind.to_owned(),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The UID of its `kube-system`.
    cluster: String,
    /// By namespace, and then by kind.
    workloads: BTreeMap<String, BTreeMap<String, BTreeSet<String>>>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl Record {
    fn is_of(&self, cluster: &str) -> bool {
        self.workloads.is_empty() || self.cluster == cluster
    }

    fn set(&mut self, lodging: &Lodging, is_booked: bool) {
        let kinds = self.workloads.entry(lodging.namespace.clone()).or_default();
        let names = kinds.entry(lodging.kind.clone()).or_default();
        _ = if is_booked {
            names.insert(lodging.workload.clone())
        } else {
            names.remove(&lodging.workload)
        };
        kinds.retain(|_, names| !names.is_empty());
        self.workloads.retain(|_, kinds| !kinds.is_empty());
    }

    fn lodgings(&self) -> Arc<BTreeSet<Lodging>> {
        let lodgings = self.workloads.iter().flat_map(|(namespace, kinds)| {
            kinds.iter().flat_map(move |(kind, names)| {
                names.iter().map(move |name| Lodging::new(name, namespace, kind))
            })
        });
        Arc::new(lodgings.collect())
    }
}

/// Changes that come together share one write, so a thousand workloads cost a few.
#[derive(Default)]
pub(crate) struct Register {
    state: Mutex<State>,
    writing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    term: Option<Term>,
    /// The record, while it is known to be this cluster's.
    stored: Option<Arc<BTreeSet<Lodging>>>,
    /// What this term has booked itself.
    own: BTreeSet<Lodging>,
    unwritten: BTreeMap<Lodging, bool>,
}

impl Site {
    fn state(&self, term: &Term) -> Result<MutexGuard<'_, State>, Error> {
        let mut state = self.shared.register.state.lock().unwrap_or_else(PoisonError::into_inner);
        match state.term.as_ref().map(Term::token) {
            Some(latest) if latest > term.token() => return Err(Error::TermOver),
            Some(latest) if latest == term.token() => {}
            _ => *state = State { term: Some(term.clone()), ..State::default() },
        }
        Ok(state)
    }

    /// The latest term that has looked at the register.
    pub fn term(&self) -> Option<Term> {
        self.shared.register.state.lock().unwrap_or_else(PoisonError::into_inner).term.clone()
    }

    /// The workloads that may have objects, in whichever cluster.
    pub async fn lodgings(&self, term: &Term) -> Result<Arc<BTreeSet<Lodging>>, Error> {
        if let Some(stored) = self.state(term)?.stored.clone() {
            return Ok(stored);
        }
        let record = self.read(term).await?;
        Ok(record.lodgings())
    }

    /// Fails if the group has objects in another cluster.
    pub async fn check_cluster(&self, term: &Term) -> Result<(), Error> {
        if self.state(term)?.stored.is_some() {
            return Ok(());
        }
        let (cluster, record) = (self.cluster().await?, self.read(term).await?);
        if !record.is_of(cluster) {
            return Err(Error::Elsewhere(record.cluster));
        }
        self.state(term)?.stored.get_or_insert(record.lodgings());
        Ok(())
    }

    async fn read(&self, term: &Term) -> Result<Record, Error> {
        let record: Record = term.records().read(&PODS).await?.unwrap_or_default();
        if record.workloads.is_empty() {
            self.state(term)?.stored.get_or_insert_default();
        }
        Ok(record)
    }

    /// Whether this term has booked it, and so has taken it over.
    pub fn is_own(&self, lodging: &Lodging, term: &Term) -> bool {
        self.state(term).is_ok_and(|state| state.own.contains(lodging))
    }

    /// Notes that a workload may have objects from now on. It fails while the group has any in another
    /// cluster, or while a controller that this workload had before could still make Pods.
    pub async fn book(&self, lodging: &Lodging, term: &Term) -> Result<(), Error> {
        if self.is_own(lodging, term) {
            return Ok(());
        }
        self.check_cluster(term).await?;
        let lodgings = self.lodgings(term).await?;
        let mut namesakes = lodgings
            .range(Lodging::new(&lodging.workload, "", "")..)
            .take_while(|other| other.workload == lodging.workload);
        match namesakes.find(|other| *other != lodging && other.kind != Lodging::POD) {
            Some(earlier) => Err(Error::Waiting(format!("its earlier {} to go", earlier.kind))),
            None => self.write(lodging, true, term).await,
        }
    }

    /// Notes that a workload has no objects left.
    pub async fn strike(&self, lodging: &Lodging, term: &Term) -> Result<(), Error> {
        self.write(lodging, false, term).await
    }

    async fn write(&self, lodging: &Lodging, is_booked: bool, term: &Term) -> Result<(), Error> {
        let cluster = self.cluster().await?;
        self.state(term)?.own.remove(lodging);
        self.state(term)?.unwritten.insert(lodging.clone(), is_booked);
        let _writing = self.shared.register.writing.lock().await;
        let batch = self.state(term)?.unwritten.clone();
        if !batch.contains_key(lodging) {
            return Ok(());
        }
        let enter = |record: Option<Record>| {
            let mut record = record.unwrap_or_default();
            if record.is_of(cluster) {
                cluster.clone_into(&mut record.cluster);
                batch.iter().for_each(|(lodging, is_booked)| record.set(lodging, *is_booked));
            }
            record
        };
        // Until the answer comes, nobody knows what the store has.
        self.state(term)?.stored.iter_mut().for_each(|stored| {
            let booked = batch.iter().filter(|(_, is_booked)| **is_booked);
            Arc::make_mut(stored).extend(booked.map(|(lodging, _)| lodging.clone()));
        });
        let record = term.records().update(&PODS, enter).await?;
        let mut state = self.state(term)?;
        state.stored = record.is_of(cluster).then(|| record.lodgings());
        if state.stored.is_none() {
            return Err(Error::Elsewhere(record.cluster));
        }
        for (lodging, is_booked) in batch {
            if state.unwritten.get(&lodging) == Some(&is_booked) {
                state.unwritten.remove(&lodging);
                state.own.extend(is_booked.then_some(lodging));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_keeps_unknown_fields() {
        let fixture = include_str!("../fixtures/pods-v1.json");
        let mut record: Record = serde_json::from_str(fixture).unwrap();
        assert!(!record.is_of("another"));
        assert!(record.lodgings().contains(&Lodging::new("poller", "jobs", Lodging::POD)));
        for is_booked in [true, false] {
            record.set(&Lodging::new("db", "data", "StatefulSet"), is_booked);
        }
        assert_eq!(serde_json::json!(record).to_string(), fixture.trim());
    }
}
