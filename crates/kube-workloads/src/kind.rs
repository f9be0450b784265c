//! The kinds of object that these workloads are made of, and their names and labels.

use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use soloist_kube_fence::{WORKLOAD_LABEL, label_value, short_hash};
use soloist_lease::Group;
use soloist_runner::is_dns_label;
use soloist_workload::{Problem, Variables};

/// A StatefulSet adds 11 characters, and puts the whole in a label.
const LONGEST_NAME: usize = 52;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    Deployment,
    StatefulSet,
    ReplicaSet,
    Service,
    PersistentVolumeClaim,
    Pod,
    Lease,
}

impl Kind {
    pub(crate) const CONTROLLERS: [Self; 2] = [Self::Deployment, Self::StatefulSet];

    pub(crate) fn name(self) -> String {
        format!("{self:?}")
    }

    /// The type of workload that a controller of this kind runs.
    pub(crate) fn workload_type(self) -> &'static str {
        if self == Self::StatefulSet { "persistent" } else { "service" }
    }

    pub(crate) fn resource(self) -> ApiResource {
        let group = match self {
            Self::Deployment | Self::StatefulSet | Self::ReplicaSet => "apps",
            Self::Lease => "coordination.k8s.io",
            Self::Service | Self::PersistentVolumeClaim | Self::Pod => "",
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", &self.name()))
    }
}

pub(crate) fn short_name(workload: &str) -> &str {
    workload.rsplit('/').next().unwrap_or(workload)
}

/// The name of a workload's controller and Service, which is what clients look up.
pub(crate) fn object_name(group: &Group, workload: &str) -> String {
    let name = match group.as_str() {
        "default" => short_name(workload).to_owned(),
        group => format!("{group}-{}", short_name(workload)),
    };
    let plain = name.to_ascii_lowercase().replace(['.', '_'], "-");
    let start = if plain.starts_with(|first: char| first.is_ascii_digit()) { "w" } else { "" };
    if plain == name && start.is_empty() && !name.ends_with('-') && name.len() <= LONGEST_NAME {
        return name;
    }
    format!("{start}{plain:.42}-{}", short_hash(&name, 8))
}

/// The lease, and the group, for which a workload's standbys compete.
pub(crate) fn standbys_lease(object_name: &str) -> String {
    format!("{object_name}.standbys")
}

pub(crate) fn selector(workload: &str) -> String {
    format!("{WORKLOAD_LABEL}={}", label_value(workload))
}

pub(crate) fn is_of(object: &DynamicObject, workload: &str) -> bool {
    object.labels().get(WORKLOAD_LABEL) == Some(&label_value(workload))
}

/// The problems of a field `labels`.
pub(crate) fn label_problems(labels: &Variables) -> impl Iterator<Item = Problem> {
    labels
        .0
        .iter()
        .filter_map(|(key, value)| Some(Problem::at(&["labels", key], label_problem(key, value)?)))
}

fn label_problem(key: &str, value: &str) -> Option<&'static str> {
    let is_word = |text: &str| {
        let inner = text.trim_matches(['-', '_', '.']);
        (1..=63).contains(&text.len())
            && inner == text
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let (prefix, name) = key.split_once('/').unwrap_or(("none", key));
    if prefix == "soloist.dev" {
        Some("those under soloist.dev/ are set by Soloist; choose another prefix")
    } else if !prefix.split('.').all(is_dns_label)
        || !is_word(name)
        || !(value.is_empty() || is_word(value))
    {
        Some(
            "Kubernetes takes up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end",
        )
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_kept_where_kubernetes_takes_them_and_stay_apart_where_not() {
        let name = |group: &str, workload: &str| object_name(&group.parse().unwrap(), workload);
        assert_eq!([name("default", "shop/web"), name("eu", "web")], ["web", "eu-web"]);
        let long = "a".repeat(62);
        let odd = ["Web", "web_", "web-", "we.b", "we_b", "9web", &long, &format!("{long}b")];
        let names: std::collections::HashSet<_> =
            odd.iter().map(|odd| name("default", odd)).collect();
        assert_eq!(names.len(), odd.len());
        for name in names {
            assert!(
                name.len() <= LONGEST_NAME && name.starts_with(|c: char| c.is_ascii_lowercase())
            );
            assert!(name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')));
        }
    }
}
