use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use soloist_lease::Term;

use crate::{Error, WorkloadConfig, namespace_of};

/// Looks after what outlives terms, such as Pods.
#[async_trait]
pub trait Custodian: Send + Sync {
    /// Removes what earlier terms have left and `wanted` does not account for. No workload starts
    /// until this has succeeded, as it may be one of those under another name. It is tried again,
    /// and is called again later in the term if more becomes known.
    async fn take_over(&self, term: &Term, wanted: &Wanted) -> Result<(), Error>;

    /// Called when the term has ended and its workloads have been stopped or detached.
    async fn hand_over(&self, term: &Term);
}

/// What a leader is asked to run, as far as it knows.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Wanted {
    /// The validated configs, by name.
    pub configs: BTreeMap<String, WorkloadConfig>,
    /// The names that an operator has stopped.
    pub stopped: BTreeSet<String>,
    /// The namespaces whose custom resources have not been read, or [`Self::EVERYWHERE`].
    pub unread: BTreeSet<String>,
}

impl Wanted {
    /// Stands for every namespace.
    pub const EVERYWHERE: &str = "*";

    /// The config of this name, unless it is stopped.
    pub fn running(&self, name: &str) -> Option<&WorkloadConfig> {
        self.configs.get(name).filter(|_| !self.stopped.contains(name))
    }

    /// Whether a config of this name may yet turn up, so that what it has left must be spared.
    pub fn is_undecided(&self, name: &str) -> bool {
        let is_unread = |own| self.unread.contains(own) || self.unread.contains(Self::EVERYWHERE);
        !self.configs.contains_key(name) && namespace_of(name).is_some_and(is_unread)
    }
}
