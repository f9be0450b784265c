//! Whoever may create a custom resource must not gain the agent's rights by it.

mod embedded;

use serde_json::Value;
use soloist_workload::{Catalog, Problem, WorkloadConfig};

use crate::resource::Resource;

/// Annotations that would loosen a container's confinement.
const LOOSENING: [&str; 3] = ["container.apparmor.", "seccomp.security.", "container.seccomp."];

const ACCOUNT_REFUSAL: &str =
    "is not among the agent's --allow-service-accounts; remove it, or have it added";

#[derive(Clone, Default)]
pub(crate) struct Limits {
    /// Each as `NAME` or `NAMESPACE/NAME`.
    pub(crate) service_accounts: Vec<String>,
}

impl Limits {
    /// The config that a resource with this spec stands for. The limits are checked on its validated
    /// form, in which each thing has one spelling.
    pub(crate) fn config(
        &self,
        workload_type: &str,
        resource: &Resource,
        spec: &Value,
        catalog: &Catalog,
    ) -> Result<WorkloadConfig, Vec<Problem>> {
        let namespace = resource.namespace.as_str();
        let entry =
            WorkloadConfig::new(workload_type, &resource.name, spec.clone()).within(namespace);
        let validated = catalog.validate(&[entry]);
        let mut entry = validated
            .map_err(|problems| {
                problems.into_iter().map(|(_, problem)| problem).collect::<Vec<_>>()
            })?
            .remove(0);
        let problems = self.problems(&entry, namespace);
        if !problems.is_empty() {
            return Err(problems.into_iter().map(|problem| problem.under("config")).collect());
        }
        entry.config["dependsOn"] =
            entry.depends_on().iter().map(|name| format!("{namespace}/{name}")).collect();
        entry.config["namespace"] = namespace.into();
        Ok(entry)
    }

    fn problems(&self, entry: &WorkloadConfig, namespace: &str) -> Vec<Problem> {
        let config = &entry.config;
        let texts =
            |key: &str| config[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        let keys = |key: &str| config[key].as_object().into_iter().flatten().map(|(key, _)| key);
        let is_allowed = |account: &str| {
            self.service_accounts.iter().any(|allowed| {
                allowed == account || allowed.split_once('/') == Some((namespace, account))
            })
        };
        let is_a_pod = config["resource"]
            .as_str()
            .map_or(config["image"].is_string() || config["object"].is_object(), |resource| {
                resource.starts_with("k8s://")
            });
        let mut problems = Problem::among([
            (!is_a_pod, "resource", "a custom resource runs only as Pods; write k8s://IMAGE"),
            (
                config["namespace"].as_str().is_some_and(|named| named != namespace),
                "namespace",
                "a custom resource runs only in its own namespace; remove this",
            ),
            (
                keys("secrets").next().is_some(),
                "secrets",
                "a custom resource cannot read the agent's files or variables; use `secretRefs`",
            ),
            (
                texts("mounts").any(|mount| mount.starts_with(['/', '.'])),
                "mounts",
                "a custom resource cannot mount a path of the node; name a volume claim",
            ),
            (
                config.get("resource").is_some() && texts("ports").any(|port| port.contains(':')),
                "ports",
                "a custom resource cannot take a port of the node; write just the Pod's",
            ),
            (
                keys("annotations")
                    .any(|key| LOOSENING.iter().any(|prefix| key.starts_with(prefix))),
                "annotations",
                "a custom resource cannot choose an AppArmor or seccomp profile; remove it",
            ),
            (
                config["serviceAccount"].as_str().is_some_and(|account| !is_allowed(account)),
                "serviceAccount",
                ACCOUNT_REFUSAL,
            ),
            (
                entry.depends_on().iter().any(|name| name.contains('/')),
                "dependsOn",
                "a custom resource depends only on those of its own namespace; write just their names",
            ),
        ]);
        problems.extend(embedded::problems(&config["object"], &is_allowed));
        problems
    }
}
