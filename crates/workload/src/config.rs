use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One entry of a manifest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorkloadConfig {
    /// The name of its type.
    #[serde(rename = "type")]
    pub workload_type: String,
    /// Its name, unique within the group.
    pub name: String,
    /// The fields of its type.
    pub config: Value,
    /// Where relative paths start; the current folder by default. Validation uses it up.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
    /// A manifest cannot set this, and so cannot pass a workload off as a custom resource's.
    #[serde(skip)]
    pub(crate) is_namespaced: bool,
}

/// The namespace in the name of a custom resource's workload.
pub fn namespace_of(workload: &str) -> Option<&str> {
    workload.split_once('/').map(|(namespace, _)| namespace)
}

impl WorkloadConfig {
    /// An entry with these three fields.
    pub fn new(workload_type: impl Into<String>, name: impl Into<String>, config: Value) -> Self {
        let (workload_type, name) = (workload_type.into(), name.into());
        Self { workload_type, name, config, folder: None, is_namespaced: false }
    }

    /// The same entry as a custom resource's, named `NAMESPACE/NAME`.
    #[must_use]
    pub fn within(self, namespace: &str) -> Self {
        Self { name: format!("{namespace}/{}", self.name), is_namespaced: true, ..self }
    }

    /// The names in `dependsOn`, a field that every type has.
    pub fn depends_on(&self) -> Vec<String> {
        self.config
            .get("dependsOn")
            .and_then(|names| crate::decode(names, |_| Vec::new()).ok())
            .unwrap_or_default()
    }
}
