//! Accounts for the Pods that earlier terms have left.

use std::time::Duration;

use async_trait::async_trait;
use kube::ResourceExt;
use soloist_kube_fence::{Lodging, WORKLOAD_LABEL, label_value};
use soloist_lease::Term;
use soloist_runner::Error;
use soloist_workload::{Custodian, Wanted, WorkloadConfig, namespace_of};
use tracing::{debug, warn};

use crate::{KubeRunner, Trouble, insist, lock};

/// How long a handover waits for Pods that no workload has stopped itself.
const TIME_TO_CLEAR: Duration = Duration::from_secs(60);

pub(crate) fn selector(workload: &str) -> String {
    format!("{WORKLOAD_LABEL}={}", label_value(workload))
}

impl KubeRunner {
    async fn lodgings(
        &self,
        term: &Term,
        chosen: impl Fn(&Lodging) -> bool,
    ) -> Result<Vec<Lodging>, Trouble> {
        let all = self.0.site.lodgings(term).await?;
        Ok(all
            .iter()
            .filter(|lodging| lodging.kind == Lodging::POD && chosen(lodging))
            .cloned()
            .collect())
    }

    pub(crate) async fn unbook_if_empty(&self, workload: &str, term: &Term) -> Result<(), Trouble> {
        for lodging in self.lodgings(term, |lodging| lodging.workload == workload).await? {
            self.tidy(&lodging, term, false).await?;
        }
        Ok(())
    }

    async fn clear_all(
        &self,
        term: &Term,
        chosen: impl Fn(&Lodging) -> bool,
    ) -> Result<(), Trouble> {
        for lodging in self.lodgings(term, chosen).await? {
            self.tidy(&lodging, term, true).await?;
        }
        Ok(())
    }

    /// Strikes a workload off if it has no Pods, and with `evicts`, first deletes its strays.
    async fn tidy(&self, lodging: &Lodging, term: &Term, evicts: bool) -> Result<(), Trouble> {
        let site = &self.0.site;
        site.check_cluster(term).await?;
        let fence = self.fence(&lodging.namespace, term).await?;
        let bare_pods = async || {
            let mut pods = fence.list(&selector(&lodging.workload)).await?;
            pods.retain(|pod| pod.owner_references().is_empty());
            Ok::<_, Trouble>(pods)
        };
        if evicts {
            let mut strays = bare_pods().await?;
            strays.retain(|pod| !self.is_own(pod));
            self.evict(&strays, term, &|_| {}).await?;
        }
        let _turn = site.turn(&lodging.workload).await;
        let is_in_use = lock(&self.0.own).values().any(|workload| *workload == lodging.workload);
        if !is_in_use && bare_pods().await?.is_empty() {
            site.strike(lodging, term).await?;
        }
        Ok(())
    }

    pub(crate) async fn clear_strays(&self, workload: &str) -> Result<(), Error> {
        let Some(term) = self.0.site.term() else { return Ok(()) };
        let cleared = insist(
            || self.clear_all(&term, |lodging| lodging.workload == workload),
            |reason| warn!(%workload, "{reason}"),
        );
        self.within(&term, TIME_TO_CLEAR, cleared).await
    }

    /// What one tenant has left holds up no other, so nobody waits for this.
    fn clear_in_the_background(&self, lodging: Lodging, term: &Term) {
        let (runner, term) = (self.clone(), term.clone());
        tokio::spawn(async move {
            let site = &runner.0.site;
            let clear =
                || runner.clear_all(&term, |own| *own == lodging && !site.is_own(own, &term));
            let cleared = insist(clear, |reason| debug!("{reason}"));
            if let Some(Err(error)) = site.within(&term, Duration::ZERO, cleared).await {
                warn!(workload = %lodging.workload, "its Pods may be left: {error}");
            }
        });
    }

    async fn remove_unwanted(&self, term: &Term, wanted: &Wanted) -> Result<(), Trouble> {
        let site = &self.0.site;
        let is_inherited = |lodging: &Lodging| {
            !site.is_own(lodging, term) && !wanted.is_undecided(&lodging.workload)
        };
        for lodging in self.lodgings(term, is_inherited).await? {
            // Without a client no Pod can be started here, so the namespace does not matter.
            let client = site.client().await.ok();
            let is_wanted = wanted.running(&lodging.workload).is_some_and(
                |WorkloadConfig { config, .. }| {
                    let namespace = config["namespace"]
                        .as_str()
                        .or(client.as_ref().map(kube::Client::default_namespace));
                    config["resource"]
                        .as_str()
                        .is_some_and(|resource| resource.starts_with("k8s://"))
                        && namespace.is_none_or(|namespace| namespace == lodging.namespace)
                },
            );
            match namespace_of(&lodging.workload) {
                _ if is_wanted => {}
                Some(_) => self.clear_in_the_background(lodging, term),
                None => self.tidy(&lodging, term, true).await?,
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Custodian for KubeRunner {
    async fn take_over(&self, term: &Term, wanted: &Wanted) -> Result<(), soloist_workload::Error> {
        self.remove_unwanted(term, wanted).await.map_err(|trouble| {
            let error = Error::from(trouble);
            soloist_workload::Error::new(format!("Pods of an earlier term must go first: {error}"))
        })
    }

    async fn hand_over(&self, term: &Term) {
        if self.0.site.ends_objects_of(term) {
            let cleared = async {
                // Those of another cluster are not ours to wait for.
                if !self.lodgings(term, |_| true).await?.is_empty()
                    && self.0.site.check_cluster(term).await.is_ok()
                {
                    insist(|| self.clear_all(term, |_| true), |reason| debug!("{reason}")).await?;
                }
                Ok(())
            };
            if let Err(error) = self.within(term, TIME_TO_CLEAR, cleared).await {
                warn!("some Pods may be left for the next leader: {error}");
            }
        }
    }
}
