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
}

impl WorkloadConfig {
    /// An entry with these three fields.
    pub fn new(workload_type: impl Into<String>, name: impl Into<String>, config: Value) -> Self {
        Self { workload_type: workload_type.into(), name: name.into(), config, folder: None }
    }

    /// The names in `dependsOn`, a field that every type has.
    pub fn depends_on(&self) -> Vec<String> {
        self.config
            .get("dependsOn")
            .and_then(|names| crate::decode(names, |_| Vec::new()).ok())
            .unwrap_or_default()
    }
}
