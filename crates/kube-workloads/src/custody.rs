//! Accounts for the objects that earlier terms have left.

use async_trait::async_trait;
use futures::future::join_all;
use soloist_kube_fence::{Error, Lodging};
use soloist_lease::Term;
use soloist_workload::{Custodian, Wanted, namespace_of};

use crate::kind::Kind;
use crate::removal::Extent;
use crate::{KubeWorkloads, batch};

impl KubeWorkloads {
    async fn lodgings(&self, term: &Term) -> Result<Vec<Lodging>, Error> {
        let all = self.site.lodgings(term).await?;
        Ok(all.iter().filter(|lodging| lodging.kind != Lodging::POD).cloned().collect())
    }

    /// How much of it is not wanted.
    async fn surplus(&self, lodging: &Lodging, wanted: &Wanted) -> Option<Extent> {
        let Some(config) = wanted.configs.get(&lodging.workload) else {
            return (!wanted.is_undecided(&lodging.workload)).then_some(Extent::Everything);
        };
        let is_its_type = |kind: &Kind| {
            kind.name() == lodging.kind && kind.workload_type() == config.workload_type
        };
        // Without a client nothing can be made here, so the namespace does not matter.
        let namespace = self.namespace(config.config["namespace"].as_str()).await;
        let is_its_job = config.workload_type == batch::TYPE
            && batch::lodging_kind(&config.config) == lodging.kind;
        if (is_its_job || Kind::CONTROLLERS.iter().any(is_its_type))
            && namespace.ok().is_none_or(|namespace| namespace == lodging.namespace)
        {
            wanted.stopped.contains(&lodging.workload).then_some(Extent::Pods)
        } else {
            Some(Extent::Everything)
        }
    }

    async fn remove_unwanted(&self, term: &Term, wanted: &Wanted) -> Result<(), Error> {
        let mut outcome = Ok(());
        for lodging in self.lodgings(term).await? {
            let Some(extent) = self.surplus(&lodging, wanted).await else { continue };
            let is_inherited =
                |home: &Self, lodging: &Lodging, term: &Term| !home.site.is_own(lodging, term);
            if namespace_of(&lodging.workload).is_some() || extent == Extent::Pods {
                // It cannot be another workload under an earlier name, so it holds up none.
                let (home, term) = (self.clone(), term.clone());
                tokio::spawn(async move {
                    home.remove(&lodging, extent, &term, || is_inherited(&home, &lodging, &term))
                        .await
                });
            } else {
                let _turn = self.site.turn(&lodging.workload).await;
                if is_inherited(self, &lodging, term) {
                    outcome = outcome.and(self.try_to_remove(&lodging, extent, term).await);
                }
            }
        }
        outcome
    }
}

#[async_trait]
impl Custodian for KubeWorkloads {
    async fn take_over(&self, term: &Term, wanted: &Wanted) -> Result<(), soloist_workload::Error> {
        self.remove_unwanted(term, wanted).await.map_err(|error| {
            soloist_workload::Error::new(format!(
                "objects of an earlier term must go first: {error}"
            ))
        })
    }

    async fn hand_over(&self, term: &Term) {
        if !self.site.ends_objects_of(term) {
            return;
        }
        let lodgings = self.lodgings(term).await.unwrap_or_default();
        // Those of another cluster are not ours to wait for.
        if !lodgings.is_empty() && self.site.check_cluster(term).await.is_ok() {
            join_all(
                lodgings
                    .iter()
                    .map(|lodging| self.remove(lodging, Extent::Everything, term, || true)),
            )
            .await;
        }
    }
}
