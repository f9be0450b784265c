//! The Pod for a run.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use soloist_kube_fence::{TOKEN_ANNOTATION, label_value};
use soloist_runner::{Check, Env, Error, Placement, PullPolicy, Resources, RunSpec, Secrets, Test};

use crate::PodOptions;

pub(crate) const MAIN: &str = "main";
pub(crate) const WORKLOAD_LABEL: &str = "soloist.dev/workload";
pub(crate) const HASH_ANNOTATION: &str = "soloist.dev/spec-hash";
pub(crate) const SECRET_ANNOTATION: &str = "soloist.dev/secret";
pub(crate) const SECRETS_FILE: &str = "credentials.json";
const LEADER_ANNOTATION: &str = "soloist.dev/leader";
const SECRETS_FOLDER: &str = "/soloist-secrets";
/// These come from annotations, so that the spec is the same under every leader.
const OF_THE_TERM: [(&str, &str); 2] =
    [("SOLOIST_FENCING_TOKEN", TOKEN_ANNOTATION), ("SOLOIST_LEADER_ID", LEADER_ANNOTATION)];

fn hash(text: &str, bytes: usize) -> String {
    Sha256::digest(text).iter().take(bytes).map(|byte| format!("{byte:02x}")).collect()
}

/// Readable, and with a hash so that names that Kubernetes would spell alike stay apart.
fn name(group: &str, spec: &RunSpec) -> String {
    let plain =
        |text: &str| text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let instance = spec
        .instance
        .as_ref()
        .map(|instance| format!("{:.14}-", plain(instance)))
        .unwrap_or_default();
    let unique = hash(
        &json!([group, spec.name, spec.instance, spec.term.is_none().then(|| fastrand::u64(..))])
            .to_string(),
        4,
    );
    format!("{:.38}-{instance}{unique}", plain(&format!("{group}-{}", spec.name)))
}

pub(crate) fn build(
    image: &str,
    env: &Env,
    has_secrets: bool,
    spec: &RunSpec,
    options: &PodOptions,
) -> Result<Pod, Error> {
    let name = name(options.group.as_ref().map_or("soloist", |group| group.as_str()), spec);
    let mut labels = BTreeMap::from([("app.kubernetes.io/managed-by", "soloist".to_owned())]);
    labels.insert(WORKLOAD_LABEL, label_value(&spec.name));
    let described = |secret: Option<&str>| {
        json!({
            "metadata": {"name": name, "labels": labels, "annotations": spec.placement.annotations},
            "spec": pod_spec(image, env, secret, spec, options),
        })
    };
    // Unique, so that it is deleted without being read, and never mixed up with an earlier Pod's.
    let secret = has_secrets.then(|| format!("{name}-{:08x}", fastrand::u32(..)));
    let mut pod: Pod = serde_json::from_value(described(secret.as_deref()))
        .map_err(|error| Error::not_started(error.to_string()))?;
    // Without the unset fields, of which a later release may have more.
    let plain = serde_json::from_value::<Pod>(described(has_secrets.then_some("")))
        .and_then(|pod| serde_json::to_string(&pod));
    let marks = [
        (HASH_ANNOTATION, plain.ok().map(|plain| hash(&plain, 8))),
        (SECRET_ANNOTATION, secret),
        (LEADER_ANNOTATION, spec.term.as_ref().map(|term| term.leader_id().to_owned())),
    ];
    pod.annotations_mut()
        .extend(marks.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    Ok(pod)
}

fn pod_spec(
    image: &str,
    env: &Env,
    secret: Option<&str>,
    spec: &RunSpec,
    options: &PodOptions,
) -> Value {
    let placement = &spec.placement;
    let (mut volumes, shared_mounts) = volumes(placement);
    let (mut variables, mut mounts) = (variables(env, spec.term.is_some()), shared_mounts.clone());
    if let Some(secret) = secret {
        volumes.push(
            json!({"name": "secrets", "secret": {"secretName": secret, "defaultMode": 0o444}}),
        );
        mounts.push(json!({"name": "secrets", "mountPath": SECRETS_FOLDER, "readOnly": true}));
        variables.push(
            json!({"name": Secrets::VARIABLE, "value": format!("{SECRETS_FOLDER}/{SECRETS_FILE}")}),
        );
    }
    let as_variables =
        [("configMapRef", &placement.config_maps), ("secretRef", &placement.secret_refs)]
            .into_iter()
            .flat_map(|(kind, attachments)| {
                attachments
                    .iter()
                    .filter(|attachment| attachment.folder.is_none())
                    .map(move |attachment| json!({kind: {"name": attachment.name}}))
            });
    let ports = placement.ports.iter().map(|port| json!({"containerPort": port.container, "hostPort": port.host, "hostIP": port.host_ip, "protocol": port.protocol.to_uppercase()}));
    let mut ids =
        spec.user.iter().flat_map(|user| user.split(':')).map(|id| id.parse::<i64>().ok());
    let pull_policy = match placement.pull_policy.unwrap_or_default() {
        PullPolicy::Always => "Always",
        PullPolicy::Never => "Never",
        _ => "IfNotPresent",
    };
    let sidecars = placement.sidecars.iter().map(|sidecar| {
        json!({
            "name": sidecar.name,
            "image": sidecar.image,
            "imagePullPolicy": pull_policy,
            "restartPolicy": "Always",
            "command": sidecar.command.as_ref().map(|command| command.argv().into_iter().map(literal).collect::<Value>()),
            "env": self::variables(&sidecar.env.0, false),
            "resources": sidecar.resources.as_ref().map(resources),
            "volumeMounts": shared_mounts,
        })
    });
    json!({
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": seconds(spec.grace).max(1),
        // As PID 1 a plain program would ignore its stop signal. An image's own may need to be PID 1.
        "shareProcessNamespace": !spec.command.is_empty(),
        "serviceAccountName": placement.service_account.as_ref().or(options.service_account.as_ref()),
        "nodeSelector": placement.node_selector,
        "tolerations": placement.tolerations,
        "imagePullSecrets": placement.image_pull_secrets.iter().map(|name| json!({"name": name})).collect::<Value>(),
        "volumes": volumes,
        "initContainers": sidecars.collect::<Value>(),
        "containers": [{
            "name": MAIN,
            "image": image,
            "imagePullPolicy": pull_policy,
            "command": spec.command.iter().map(|word| literal(&word.to_string_lossy())).collect::<Value>(),
            "workingDir": spec.working_dir.as_ref().map(|folder| folder.to_string_lossy()),
            "env": variables,
            "envFrom": as_variables.collect::<Value>(),
            "ports": ports.collect::<Value>(),
            "resources": placement.resources.as_ref().map(resources),
            "volumeMounts": mounts,
            "securityContext": {"runAsUser": ids.next().flatten(), "runAsGroup": ids.next().flatten()},
            "readinessProbe": spec.readiness.as_ref().map(probe),
            "livenessProbe": spec.liveness.as_ref().map(probe),
        }],
    })
}

/// Kubernetes would expand `$(NAME)`, and halve `$$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

fn seconds(duration: Duration) -> u32 {
    duration.as_secs_f64().ceil() as u32
}

fn variables(env: &Env, has_term: bool) -> Vec<Value> {
    let variable = |(name, value): (&String, &String)| match OF_THE_TERM
        .iter()
        .find(|(own, _)| has_term && own == name)
    {
        Some((_, annotation)) => {
            json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": format!("metadata.annotations['{annotation}']")}}})
        }
        None => json!({"name": name, "value": literal(value)}),
    };
    env.iter().map(variable).collect()
}

fn resources(resources: &Resources) -> Value {
    json!({"limits": resources.limits(), "requests": resources.requests})
}

/// The volumes, and their mounts.
fn volumes(placement: &Placement) -> (Vec<Value>, Vec<Value>) {
    let mounts = placement.mounts.iter().map(|mount| {
        let source = if mount.is_path() {
            json!({"hostPath": {"path": mount.source}})
        } else {
            json!({"persistentVolumeClaim": {"claimName": mount.source}})
        };
        (source, &mount.target, mount.is_read_only)
    });
    let config_maps = placement.config_maps.iter().filter_map(|map| {
        Some((json!({"configMap": {"name": map.name}}), map.folder.as_ref()?, true))
    });
    let secrets = placement.secret_refs.iter().filter_map(|secret| {
        Some((json!({"secret": {"secretName": secret.name}}), secret.folder.as_ref()?, true))
    });
    let named = mounts.chain(config_maps).chain(secrets).enumerate().map(
        |(index, (mut volume, target, is_read_only))| {
            volume["name"] = format!("volume-{index}").into();
            let mount =
                json!({"name": volume["name"], "mountPath": target, "readOnly": is_read_only});
            (volume, mount)
        },
    );
    named.unzip()
}

fn probe(check: &Check) -> Value {
    let mut probe = match &check.test {
        Test::Exec(command) => {
            json!({"exec": {"command": command.iter().map(|word| literal(word)).collect::<Value>()}})
        }
        Test::Http(port, path) => json!({"httpGet": {"port": port, "path": path}}),
        Test::Tcp(port) => json!({"tcpSocket": {"port": port}}),
        _ => json!({}),
    };
    for (key, duration) in [
        ("initialDelaySeconds", check.initial_delay),
        ("periodSeconds", check.interval),
        ("timeoutSeconds", check.timeout),
    ] {
        probe[key] = seconds(duration).into();
    }
    probe["failureThreshold"] = check.failure_threshold.into();
    probe
}
