//! Finds and removes a `batch`'s object, which needs only its lodging, as its config may be gone.

use kube::api::DynamicObject;
use serde_json::{Value, json};
use soloist_adapter::Gvk;
use soloist_kube_fence::{Error, Lodging};
use soloist_lease::Term;

use super::record::Record;
use crate::KubeWorkloads;
use crate::blueprint::resource_of;
use crate::kind::selector;
use crate::removal::is_deleted;

/// As kubectl takes it, such as `Job.v1.batch`.
pub(crate) fn lodging_kind(config: &Value) -> String {
    let text = |key: &str| config["object"][key].as_str().unwrap_or_default();
    let Gvk { group, version, kind, .. } = Gvk::new(text("apiVersion"), text("kind"));
    format!("{kind}.{version}.{group}")
}

/// `None` for a lodging of another type.
pub(crate) fn gvk_of(lodging: &Lodging) -> Option<Gvk> {
    let (kind, rest) = lodging.kind.split_once('.')?;
    rest.split_once('.').map(|(version, group)| Gvk::new(&format!("{group}/{version}"), kind))
}

impl KubeWorkloads {
    /// Fails with [`Error::Waiting`] until the object has gone, which it does after its Pods.
    pub(crate) async fn remove_job(
        &self,
        gvk: &Gvk,
        lodging: &Lodging,
        term: &Term,
    ) -> Result<(), Error> {
        let fence = self.fence_for(&resource_of(gvk), &lodging.namespace, term).await?;
        let found: Vec<DynamicObject> = match fence.list(&selector(&lodging.workload)).await {
            // Its CRD has gone, and has taken it along.
            Err(Error::Refused { code: 404, .. }) => Vec::new(),
            found => found?,
        };
        for object in found.iter().filter(|object| !is_deleted(object)) {
            let status =
                self.adapters.for_gvk(gvk).ok().map(|adapter| adapter.status(&json!(object)));
            let close = |record: &mut Record| {
                if record.is_about(object) {
                    status.iter().for_each(|status| record.note(status));
                    record.withdraw();
                }
            };
            Record::change(&lodging.workload, term, close).await?;
            fence.delete_with_dependents(object).await?;
        }
        found
            .is_empty()
            .then_some(())
            .ok_or_else(|| Error::Waiting(format!("its earlier {} to go", gvk.kind)))
    }
}
