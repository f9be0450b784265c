//! The record `pods`: which cluster has the group's Pods, and which workloads may have any.
//!
//! A workload is entered before its first Pod is created, and struck off only when none is left. So a
//! leader whose record is empty needs no Kubernetes at all.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use soloist_kube_fence::{call, label_value};
use soloist_lease::{Key, RecordError, Term};
use soloist_runner::Error;
use soloist_workload::{Custodian, WorkloadConfig};
use tracing::{debug, warn};

use crate::pod::WORKLOAD_LABEL;
use crate::{KubeRunner, Trouble, insist, lock};

static PODS: Key = Key::fixed("pods");
/// How long a handover waits for Pods that no workload has stopped itself.
const TIME_TO_CLEAR: Duration = Duration::from_secs(60);

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The UID of its `kube-system`.
    cluster: String,
    workloads: BTreeSet<Lodging>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Lodging {
    pub(crate) workload: String,
    pub(crate) namespace: String,
}

impl Lodging {
    pub(crate) async fn is_booked(&self, term: &Term) -> Result<bool, Trouble> {
        Ok(Record::read(term).await?.workloads.contains(self))
    }
}

pub(crate) fn selector(workload: &str) -> String {
    format!("{WORKLOAD_LABEL}={}", label_value(workload))
}

impl From<RecordError> for Trouble {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::Fenced(..) => Self::Lasting(Error::TermOver),
            other => Self::Passing(format!("waiting for the lease store: {other}")),
        }
    }
}

impl Record {
    async fn read(term: &Term) -> Result<Self, Trouble> {
        Ok(term.records().read(&PODS).await?.unwrap_or_default())
    }

    fn check(&self, own: &str) -> Result<(), Trouble> {
        if self.workloads.is_empty() || self.cluster == own {
            return Ok(());
        }
        Err(Trouble::Passing(format!(
            "the group's Pods are in another cluster, whose kube-system has the UID {}; have a member there lead, and hand over with --on-handover stop",
            self.cluster
        )))
    }
}

impl KubeRunner {
    async fn cluster(&self) -> Result<&str, Trouble> {
        let find = async || {
            Ok::<_, Trouble>(
                call(Api::<Namespace>::all(self.client().await?).get("kube-system"))
                    .await?
                    .uid()
                    .unwrap_or_default(),
            )
        };
        Ok(self.0.cluster.get_or_try_init(find).await?)
    }

    pub(crate) async fn book(&self, lodging: &Lodging, term: &Term) -> Result<(), Trouble> {
        let cluster = self.cluster().await?;
        let _booking = self.0.booking.lock().await;
        let enter = |record: Option<Record>| {
            let mut record = record.unwrap_or_default();
            if record.check(cluster).is_ok() {
                cluster.clone_into(&mut record.cluster);
                record.workloads.insert(lodging.clone());
            }
            record
        };
        term.records().update(&PODS, enter).await?.check(cluster)
    }

    pub(crate) async fn unbook_if_empty(&self, workload: &str, term: &Term) -> Result<(), Trouble> {
        self.tidy(term, false, |lodging| lodging.workload == workload).await
    }

    /// Strikes the chosen workloads off if they have no Pods, and with `evicts`, first deletes their strays.
    async fn tidy(
        &self,
        term: &Term,
        evicts: bool,
        chosen: impl Fn(&Lodging) -> bool,
    ) -> Result<(), Trouble> {
        let record = Record::read(term).await?;
        for lodging in record.workloads.iter().filter(|lodging| chosen(lodging)) {
            record.check(self.cluster().await?)?;
            let (fence, selector) =
                (self.fence(&lodging.namespace, term).await?, selector(&lodging.workload));
            if evicts {
                let strays: Vec<_> = fence
                    .list(&selector)
                    .await?
                    .into_iter()
                    .filter(|pod| !self.is_own(pod))
                    .collect();
                self.evict(&strays, term, &|_| {}).await?;
            }
            let _booking = self.0.booking.lock().await;
            let is_in_use =
                lock(&self.0.own).values().any(|workload| *workload == lodging.workload);
            if !is_in_use && fence.list(&selector).await?.is_empty() {
                let strike = |record: Option<Record>| {
                    let mut record = record.unwrap_or_default();
                    record.workloads.remove(lodging);
                    record
                };
                term.records().update(&PODS, strike).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn clear_strays(&self, workload: &str) -> Result<(), Error> {
        let Some(term) = lock(&self.0.term).clone() else { return Ok(()) };
        let cleared = insist(
            || self.tidy(&term, true, |lodging| lodging.workload == workload),
            |reason| warn!(%workload, "{reason}"),
        );
        self.within(&term, TIME_TO_CLEAR, cleared).await
    }
}

#[async_trait]
impl Custodian for KubeRunner {
    async fn take_over(
        &self,
        term: &Term,
        wanted: &[WorkloadConfig],
    ) -> Result<(), soloist_workload::Error> {
        *lock(&self.0.term) = Some(term.clone());
        let taken_over = async {
            if Record::read(term).await?.workloads.is_empty() {
                return Ok(());
            }
            // Without a client no Pod can be started here, so the namespace does not matter.
            let client = self.client().await.ok();
            let is_wanted = |lodging: &Lodging| {
                wanted.iter().filter(|config| config.name == lodging.workload).any(
                    |WorkloadConfig { config, .. }| {
                        let namespace = config["namespace"]
                            .as_str()
                            .or(client.as_ref().map(kube::Client::default_namespace));
                        config["resource"]
                            .as_str()
                            .is_some_and(|resource| resource.starts_with("k8s://"))
                            && namespace.is_none_or(|namespace| namespace == lodging.namespace)
                    },
                )
            };
            self.tidy(term, true, |lodging| !is_wanted(lodging)).await
        };
        taken_over.await.map_err(|trouble| {
            soloist_workload::Error::new(format!(
                "Pods of an earlier term must go first: {}",
                Error::from(trouble)
            ))
        })
    }

    async fn hand_over(&self, term: &Term) {
        if self.ends_pods_of(term) {
            let cleared = async {
                // Those of another cluster are not ours to wait for.
                let record = Record::read(term).await?;
                if !record.workloads.is_empty() && record.check(self.cluster().await?).is_ok() {
                    insist(|| self.tidy(term, true, |_| true), |reason| debug!("{reason}")).await?;
                }
                Ok(())
            };
            if let Err(error) = self.within(term, TIME_TO_CLEAR, cleared).await {
                warn!("some Pods may be left for the next leader: {error}");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn format_1_opens_and_keeps_unknown_fields() {
        let fixture = include_str!("../fixtures/pods-v1.json");
        let record: super::Record = serde_json::from_str(fixture).unwrap();
        assert!(record.check("another").is_err());
        assert_eq!(serde_json::json!(record).to_string(), fixture.trim());
    }
}
