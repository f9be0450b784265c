//! Makes the cluster's objects what the config asks for.
//!
//! An object is written whole. What the API server makes of it, with defaults and whatever webhooks add,
//! is remembered as a fingerprint, and any other fingerprint is drift.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;
use soloist_kube_fence::{Error, Fence, Lodging, TOKEN_ANNOTATION, call};
use soloist_kube_pod::{HASH_ANNOTATION, latest_event};
use soloist_lease::Term;
use tracing::{info, warn};

use super::Served;
use super::objects::LABELS_ANNOTATION;
use super::standbys::INSTALLER_ANNOTATION;
use crate::kind::{Kind, is_of};
use crate::removal::is_deleted;
use crate::view::{Digest, Seen, fingerprint};

/// `kubectl rollout restart` sets this, and taking it off would restart the Pods a second time.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// How one term has left a workload's objects.
pub(super) struct Repairs<'a> {
    served: &'a Served,
    term: &'a Term,
    lodging: Lodging,
    /// `None` for an object that is rightly absent.
    settled: BTreeMap<Kind, Option<Digest>>,
    /// Changes that Kubernetes will not make.
    pub(super) refusals: BTreeMap<Kind, String>,
    pub(super) controller_uid: String,
}

impl<'a> Repairs<'a> {
    pub(super) fn new(served: &'a Served, lodging: Lodging, term: &'a Term) -> Self {
        Self {
            served,
            term,
            lodging,
            settled: BTreeMap::new(),
            refusals: BTreeMap::new(),
            controller_uid: String::new(),
        }
    }

    fn has_drifted(&self, kind: Kind, seen: &Seen) -> bool {
        self.settled
            .get(&kind)
            .is_none_or(|settled| settled.as_ref() != seen.get(kind, &self.served.object_name))
    }

    fn missing_claims(&self, seen: &Seen) -> Vec<DynamicObject> {
        self.served
            .claims()
            .filter(|claim| seen.get(Kind::PersistentVolumeClaim, &claim.name_any()).is_none())
            .collect()
    }

    pub(super) fn is_due(&self, seen: &Seen) -> bool {
        [Kind::Service, self.served.kind].into_iter().any(|kind| self.has_drifted(kind, seen))
            || !self.missing_claims(seen).is_empty()
    }

    /// Says whether it has had to undo another's change. The view may lag, so only what is read now counts.
    pub(super) async fn make(&mut self, seen: &Seen) -> Result<bool, Error> {
        let (served, mut due) = (self.served, Vec::new());
        // The controller first, as the Service must not change without it.
        for kind in
            [served.kind, Kind::Service].into_iter().filter(|kind| self.has_drifted(*kind, seen))
        {
            let found = match self.find(kind, &served.object_name).await {
                Err(Error::Foreign(_)) if kind == Kind::Service && served.service().is_none() => {
                    None
                }
                found => found?,
            };
            if self.settled.get(&kind) != Some(&found.as_ref().map(fingerprint)) {
                due.push((kind, found));
            }
        }
        if !self.settled.contains_key(&served.kind) {
            self.check_mounts().await?;
        }
        // After the reads, so that a workload that is not allowed them has nothing to clear.
        let turn = served.home.site.turn(&served.name).await;
        served.home.site.book(&self.lodging, self.term).await?;
        drop(turn);
        for claim in self.missing_claims(seen) {
            if self.find(Kind::PersistentVolumeClaim, &claim.name_any()).await?.is_none() {
                self.fence(Kind::PersistentVolumeClaim).await?.create(claim).await?;
            }
        }
        let mut has_repaired = false;
        for (kind, found) in due {
            let written = self.write(kind, found).await?;
            if self.settled.insert(kind, written.as_ref().map(fingerprint)).is_some() {
                has_repaired = true;
                warn!(name: "workload.repaired", workload = %served.name, "its {} had been changed or deleted, and is restored", kind.name());
            }
            self.controller_uid = written
                .filter(|_| kind == served.kind)
                .and_then(|written| written.uid())
                .unwrap_or(self.controller_uid.clone());
        }
        Ok(has_repaired)
    }

    /// What Kubernetes has to say of a Pod or of the controller, by its UID.
    pub(super) async fn ask_about(&self, uid: &str) -> Option<String> {
        let Served { home, kind, object_name, .. } = self.served;
        let _calling = home.callers.acquire().await;
        if *kind != Kind::Deployment || uid != self.controller_uid {
            return latest_event(home.site.client().await.ok()?, &self.lodging.namespace, uid)
                .await;
        }
        // The events are its ReplicaSet's.
        let deployment = self.find(*kind, object_name).await.ok()??;
        let mut conditions = deployment.data["status"]["conditions"].as_array()?.iter();
        let failure = conditions.find(|condition| condition["type"] == "ReplicaFailure")?;
        Some(format!("{:.600}", failure["message"].as_str()?))
    }

    async fn fence(&self, kind: Kind) -> Result<Fence<DynamicObject>, Error> {
        self.served.home.fence(kind, &self.lodging.namespace, self.term).await
    }

    async fn find(&self, kind: Kind, name: &str) -> Result<Option<DynamicObject>, Error> {
        match self.fence(kind).await?.get(name).await {
            Ok(Some(own)) if is_of(&own, &self.served.name) && is_deleted(&own) => {
                Err(Error::Waiting(format!("its earlier {} to go", kind.name())))
            }
            Ok(found) if found.as_ref().is_none_or(|found| is_of(found, &self.served.name)) => {
                Ok(found)
            }
            Ok(_) | Err(Error::Foreign(_)) => {
                Err(Error::Foreign(format!("{} {name}", kind.name())))
            }
            Err(error) => Err(error),
        }
    }

    /// A standby that cannot mount its claim would look like a safeguard, and be none.
    async fn check_mounts(&self) -> Result<(), Error> {
        let config = &self.served.config;
        for mount in
            config.placement.mounts.iter().filter(|mount| config.has_standbys() && !mount.is_path())
        {
            let client = self.served.home.site.client().await?;
            let claims = kube::Api::<DynamicObject>::namespaced_with(
                client,
                &self.lodging.namespace,
                &Kind::PersistentVolumeClaim.resource(),
            );
            let claim = call(claims.get(&mount.source)).await?;
            if !claim.data["spec"]["accessModes"].to_string().contains("Many") {
                return Err(Error::Waiting(format!(
                    "the claim {} to be ReadWriteMany, as a standby on another node could not mount it",
                    mount.source
                )));
            }
        }
        Ok(())
    }

    async fn write(
        &mut self,
        kind: Kind,
        found: Option<DynamicObject>,
    ) -> Result<Option<DynamicObject>, Error> {
        let (served, fence) = (self.served, self.fence(kind).await?);
        self.refusals.remove(&kind);
        let wanted = if kind == Kind::Service {
            served.service()
        } else {
            Some(served.controller(self.installer(found.as_ref())))
        };
        let has_standbys =
            |object: &DynamicObject| object.annotations().contains_key(INSTALLER_ANNOTATION);
        match (wanted, found) {
            (_, Some(found)) if kind == Kind::Service && !self.refusals.is_empty() => {
                fence.stamp(&found).await
            }
            (None, None) => Ok(None),
            (None, Some(found)) => fence.delete(&found, None).await.map(|()| None),
            // In a rollout, Pods that take no lease would run beside those that do, or beside each other.
            (Some(wanted), Some(found)) if has_standbys(&wanted) != has_standbys(&found) => {
                if let Err(error) = fence.rehearse(&wanted).await {
                    return self.keep(kind, &found, error).await;
                }
                fence.delete(&found, None).await?;
                Err(Error::Waiting("its earlier Pods to end".to_owned()))
            }
            (Some(wanted), Some(found)) => self.update(kind, &wanted, &found).await,
            (Some(wanted), None) => {
                if kind == served.kind {
                    served.home.until_nothing_is_left(&self.lodging, self.term).await?;
                }
                let created = fence.create(wanted).await?;
                if kind == served.kind {
                    info!(name: "workload.started", workload = %served.name, "created the {} {}", kind.name(), served.object_name);
                }
                Ok(Some(created))
            }
        }
    }

    async fn update(
        &mut self,
        kind: Kind,
        wanted: &DynamicObject,
        found: &DynamicObject,
    ) -> Result<Option<DynamicObject>, Error> {
        let (name, fence) = (&self.served.name, self.fence(kind).await?);
        if kind != Kind::Service
            && found.annotations().get(TOKEN_ANNOTATION) != Some(&self.term.token().to_string())
        {
            info!(name: "workload.adopted", workload = %name, "adopted its {}", kind.name());
        }
        match fence.update(found, |latest| overwrite(latest, wanted)).await {
            Ok(None) => Err(Error::Waiting(format!("its earlier {} to go", kind.name()))),
            Err(error) => self.keep(kind, found, error).await,
            written => written,
        }
    }

    /// Adopts an object as it is, if the error is that Kubernetes will not have its next version.
    async fn keep(
        &mut self,
        kind: Kind,
        found: &DynamicObject,
        error: Error,
    ) -> Result<Option<DynamicObject>, Error> {
        let Error::Refused { code: 400 | 422, message, .. } = error else { return Err(error) };
        let refusal = if message.contains("updates to statefulset spec") {
            format!(
                "the volumes of a StatefulSet cannot change, so it runs as it was; undo that, or have it made anew on the same claims with `soloist restart {}`",
                self.served.name
            )
        } else {
            format!("its {} stays as it was, as Kubernetes says: {message}", kind.name())
        };
        self.refusals.insert(kind, refusal);
        let stamped = self.fence(kind).await?.stamp(found).await?;
        stamped
            .map(Some)
            .ok_or_else(|| Error::Waiting(format!("its earlier {} to go", kind.name())))
    }

    /// Pods that are as they should be keep the program that they have.
    fn installer<'b>(&'b self, found: Option<&'b DynamicObject>) -> &'b str {
        let same = found.filter(|found| {
            found.annotations().get(HASH_ANNOTATION) == Some(&self.served.template_hash())
        });
        same.and_then(|same| same.annotations().get(INSTALLER_ANNOTATION))
            .unwrap_or(&self.served.home.standby_image)
    }
}

/// Others' labels, annotations and finalizers stay.
fn overwrite(object: &mut DynamicObject, wanted: &DynamicObject) {
    let earlier = object.annotations_mut().remove(LABELS_ANNOTATION).unwrap_or_default();
    object.labels_mut().retain(|key, _| !earlier.split(',').any(|earlier| earlier == key));
    object.labels_mut().extend(wanted.labels().clone());
    object.annotations_mut().extend(wanted.annotations().clone());
    let restarted_at =
        object.data["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT].take();
    object.data = json!({"spec": wanted.data["spec"]});
    if !restarted_at.is_null() {
        object.data["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT] = restarted_at;
    }
}
