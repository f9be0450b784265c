//! The Pod for a run.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::json;
use soloist_kube_fence::{Site, WORKLOAD_LABEL, label_value, short_hash};
use soloist_kube_pod::{HASH_ANNOTATION, LEADER_ANNOTATION, pod_spec};
use soloist_runner::{Env, Error, RunSpec};

pub(crate) const SECRET_ANNOTATION: &str = "soloist.dev/secret";

/// Readable, and with a hash so that names that Kubernetes would spell alike stay apart.
fn name(group: &str, spec: &RunSpec, is_under_a_term: bool) -> String {
    let plain =
        |text: &str| text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let instance = spec
        .instance
        .as_ref()
        .map(|instance| format!("{:.14}-", plain(instance)))
        .unwrap_or_default();
    let own = spec.name.rsplit('/').next().unwrap_or_default();
    let unique = short_hash(
        &json!([group, spec.name, spec.instance, (!is_under_a_term).then(|| fastrand::u64(..))])
            .to_string(),
        8,
    );
    format!("{:.38}-{instance}{unique}", plain(&format!("{group}-{own}")))
}

pub(crate) fn build(
    image: &str,
    env: &Env,
    has_secrets: bool,
    spec: &RunSpec,
    is_under_a_term: bool,
    site: &Site,
) -> Result<Pod, Error> {
    let name = name(site.group().map_or("soloist", |group| group.as_str()), spec, is_under_a_term);
    let labels =
        json!({"app.kubernetes.io/managed-by": "soloist", WORKLOAD_LABEL: label_value(&spec.name)});
    let described = |secret: Option<&str>| {
        json!({
            "metadata": {"name": name, "labels": labels, "annotations": spec.placement.annotations},
            "spec": pod_spec(image, env, secret, spec, site.service_account()),
        })
    };
    // Unique, so that it is deleted without being read, and never mixed up with an earlier Pod's.
    let secret = has_secrets.then(|| format!("{name}-{:08x}", fastrand::u32(..)));
    let mut pod: Pod = serde_json::from_value(described(secret.as_deref()))
        .map_err(|error| Error::not_started(error.to_string()))?;
    let plain = described(has_secrets.then_some("")).to_string();
    let marks = [
        (HASH_ANNOTATION, Some(short_hash(&plain, 16))),
        (SECRET_ANNOTATION, secret),
        (LEADER_ANNOTATION, spec.term.as_ref().map(|term| term.leader_id().to_owned())),
    ];
    pod.annotations_mut()
        .extend(marks.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    Ok(pod)
}
