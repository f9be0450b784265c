//! Removes a workload's objects, and sees that its Pods have gone. Volume claims always stay.

use std::time::Duration;

use kube::api::DynamicObject;
use kube::{Api, ResourceExt};
use soloist_kube_fence::{Error, Fence, Lodging};
use soloist_lease::{Group, Term};
use tracing::warn;

use crate::kind::{Kind, is_of, object_name, selector, standbys_lease};
use crate::{KubeWorkloads, batch};

/// How long a handover waits for Pods to go.
pub(crate) const TIME_TO_CLEAR: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    /// The Service stays, and so keeps its address.
    Pods,
    Everything,
}

impl KubeWorkloads {
    /// One attempt, which fails with [`Error::Waiting`] until the Pods have gone.
    pub(crate) async fn try_to_remove(
        &self,
        lodging: &Lodging,
        extent: Extent,
        term: &Term,
    ) -> Result<(), Error> {
        if !self.site.lodgings(term).await?.contains(lodging) {
            return Ok(());
        }
        self.site.check_cluster(term).await?;
        let _calling = self.callers.acquire().await;
        if let Some(controller) =
            Kind::CONTROLLERS.into_iter().find(|kind| kind.name() == lodging.kind)
        {
            self.delete(controller, lodging, term).await?;
            if extent == Extent::Everything {
                self.delete(Kind::Service, lodging, term).await?;
            }
        } else if let Some(gvk) = batch::gvk_of(lodging) {
            self.remove_job(&gvk, lodging, term).await?;
        }
        self.until_nothing_is_left(lodging, term).await?;
        if extent == Extent::Everything {
            // Most workloads have none, and then the agent need not be allowed to look.
            let _ = self.delete_standbys_records(lodging, term).await;
            self.site.strike(lodging, term).await?;
        }
        Ok(())
    }

    /// Keeps trying for as long as the term lasts. What is left then is the next leader's to remove.
    pub(crate) async fn remove(
        &self,
        lodging: &Lodging,
        extent: Extent,
        term: &Term,
        is_due: impl Fn() -> bool,
    ) {
        let attempts = async {
            let (mut pause, mut has_warned) = (Duration::from_millis(50), false);
            loop {
                let turn = self.site.turn(&lodging.workload).await;
                if !is_due() {
                    return;
                }
                match self.try_to_remove(lodging, extent, term).await {
                    Ok(()) | Err(Error::TermOver) => return,
                    Err(error)
                        if pause == LONGEST_PAUSE && !std::mem::replace(&mut has_warned, true) =>
                    {
                        warn!(name: "workload.waiting", workload = %lodging.workload, "it has not gone yet: {error}");
                    }
                    Err(_) => {}
                }
                drop(turn);
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause + pause / 4);
            }
        };
        self.site.within(term, TIME_TO_CLEAR, attempts).await;
    }

    /// Deletes the workload's object of this kind, if the one of that name is its own.
    pub(crate) async fn delete(
        &self,
        kind: Kind,
        lodging: &Lodging,
        term: &Term,
    ) -> Result<(), Error> {
        let fence = self.fence(kind, &lodging.namespace, term).await?;
        match fence.get(&object_name(self.site.group()?, &lodging.workload)).await {
            Ok(Some(own)) if is_of(&own, &lodging.workload) && !is_deleted(&own) => {
                fence.delete(&own, None).await
            }
            Ok(_) | Err(Error::Foreign(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Fails while a Pod of an earlier controller runs, or a ReplicaSet could still make one.
    pub(crate) async fn until_nothing_is_left(
        &self,
        lodging: &Lodging,
        term: &Term,
    ) -> Result<(), Error> {
        let sets = (lodging.kind == Kind::Deployment.name()).then_some(Kind::ReplicaSet);
        for kind in sets.into_iter().chain([Kind::Pod]) {
            let fence = self.fence(kind, &lodging.namespace, term).await?;
            let mut left = fence.list(&selector(&lodging.workload)).await?;
            left.retain(|object| {
                !matches!(object.data["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
            });
            // Kubernetes collects the others.
            for orphan in left
                .iter()
                .filter(|object| object.owner_references().is_empty() && !is_deleted(object))
            {
                fence.delete(orphan, None).await?;
            }
            if let Some(first) = left.first() {
                return Err(Error::Waiting(format!(
                    "the earlier {} {} to end",
                    kind.name(),
                    first.name_any()
                )));
            }
        }
        Ok(())
    }

    async fn delete_standbys_records(&self, lodging: &Lodging, term: &Term) -> Result<(), Error> {
        let Ok(standbys) =
            Group::new(standbys_lease(&object_name(self.site.group()?, &lodging.workload)))
        else {
            return Ok(());
        };
        let leases = Api::<DynamicObject>::namespaced_with(
            self.site.client().await?,
            &lodging.namespace,
            &Kind::Lease.resource(),
        );
        let leases = Fence::new(leases, &standbys, term);
        for lease in leases.list("").await? {
            leases.delete(&lease, None).await?;
        }
        Ok(())
    }
}

pub(crate) fn is_deleted(object: &DynamicObject) -> bool {
    object.metadata.deletion_timestamp.is_some()
}
