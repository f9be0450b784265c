//! The volumes of a `persistent`. Their doc comments are the schema's descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use soloist_runner::{Quantity, is_dns_label};
use soloist_workload::Problem;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Volumes {
    /// Its volumes. Their claims are never deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) volumes: Vec<Volume>,
}

/// A volume claim, and where it is mounted.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Volume {
    /// Its name, with which its claims' names begin.
    pub(super) name: String,
    /// Where it is mounted.
    pub(super) mount_path: String,
    /// How large it is, such as 10Gi.
    size: Quantity,
    /// Its storage class. The cluster's default class by default.
    storage_class_name: Option<String>,
    /// Who can mount it. All Pods share a ReadWriteMany claim, unless it is perPod.
    #[serde(default)]
    access_mode: AccessMode,
    /// Each Pod has a claim of its own, so a standby does not see the others' data.
    #[serde(default)]
    per_pod: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
enum AccessMode {
    #[default]
    #[serde(rename = "ReadWriteOnce")]
    OneNode,
    #[serde(rename = "ReadWriteOncePod")]
    OnePod,
    #[serde(rename = "ReadWriteMany")]
    Many,
}

impl Volumes {
    pub(super) fn problems(&self, has_standbys: bool) -> Vec<Problem> {
        let problems = self.volumes.iter().enumerate().flat_map(|(index, volume)| {
            let earlier = &self.volumes[..index];
            let is_taken = volume.name == "soloist" || volume.name.starts_with("volume-");
            let found = Problem::among([
                (!is_dns_label(&volume.name), "name", "write lower-case letters, digits and `-`"),
                (is_taken || earlier.iter().any(|other| other.name == volume.name), "name", "is taken; choose another"),
                (!volume.mount_path.starts_with('/'), "mountPath", "write an absolute path"),
                (earlier.iter().any(|other| other.mount_path == volume.mount_path), "mountPath", "has another volume; choose another"),
                (volume.size.amount() < 1e6, "size", "is less than a megabyte; write a unit, as in 10Gi"),
                (has_standbys && !volume.is_shared() && !volume.per_pod, "name", "a standby on another node could not mount this volume; give it `accessMode: ReadWriteMany`, or `perPod: true` for separate data"),
            ]);
            found.into_iter().map(move |problem| problem.under(index).under("volumes"))
        });
        problems.collect()
    }
}

impl Volume {
    pub(super) fn is_shared(&self) -> bool {
        self.access_mode == AccessMode::Many && !self.per_pod
    }

    /// The first Pod's claim, which is also the shared one, so that data is kept when `perPod` changes.
    pub(super) fn claim_name(&self, controller: &str) -> String {
        format!("{}-{controller}-0", self.name)
    }

    pub(super) fn claim_spec(&self) -> Value {
        json!({
            "accessModes": [self.access_mode],
            "storageClassName": self.storage_class_name,
            "resources": {"requests": {"storage": self.size}},
        })
    }

    /// The field in which a claim with this spec falls short.
    pub(super) fn unmet_by(&self, spec: &Value) -> Option<&'static str> {
        let size =
            serde_json::from_value::<Quantity>(spec["resources"]["requests"]["storage"].clone());
        [
            ("size", size.is_ok_and(|size| size.amount() < self.size.amount() - 1.0)),
            ("accessMode", spec["accessModes"] != json!([self.access_mode])),
            (
                "storageClassName",
                self.storage_class_name
                    .as_ref()
                    .is_some_and(|class| spec["storageClassName"] != *class),
            ),
        ]
        .into_iter()
        .find_map(|(field, differs)| differs.then_some(field))
    }
}
