//! Has each Pod run its command under a lease of its own, so that a lost node costs only that lease.

use std::time::Duration;

use serde_json::{Value, json};
use soloist_kube_pod::{literal, without_blanks};
use soloist_workload::Command;

use super::Served;
use super::objects::push;
use crate::kind::standbys_lease;

/// The image that a controller's Pods copy the program from. Only one with standbys has it.
pub(super) const INSTALLER_ANNOTATION: &str = "soloist.dev/installer";
/// Names the lease that a Pod competes for, and so the only leader label that it may bear.
const STANDBYS_LABEL: &str = "soloist.dev/standbys";
const FOLDER: &str = "/.soloist";
/// For the wrapper to release its lease, after the command has had its grace period.
const TIME_TO_RELEASE: Duration = Duration::from_secs(5);

impl Served {
    pub(super) fn wrap(&self, template: &mut Value, installer: &str) {
        let (fields, lease) = (&self.config.fields, standbys_lease(&self.object_name));
        let grace = fields.grace_period.unwrap_or_default();
        let mut wrapper = vec![
            format!("{FOLDER}/soloist"),
            "run".to_owned(),
            lease.clone(),
            "--lease=k8s://".to_owned(),
            format!("--lease-duration={}", fields.lease_duration.unwrap_or_default()),
            format!("--grace={grace}"),
            format!("--state-dir={FOLDER}/state"),
            format!("--workload-name={}", self.name),
            "--label-pod".to_owned(),
        ];
        for (flag, probe) in [("readiness", &fields.readiness), ("liveness", &fields.liveness)] {
            wrapper.extend(probe.iter().map(|probe| format!("--{flag}={}", json!(probe))));
        }
        let words = wrapper
            .iter()
            .map(String::as_str)
            .chain(["--"])
            .chain(fields.command.iter().flat_map(Command::argv));

        template["metadata"]["labels"][STANDBYS_LABEL] = json!(lease);
        let (spec, mount) =
            (&mut template["spec"], json!({"name": "soloist", "mountPath": FOLDER}));
        spec["containers"][0]["command"] = words.map(literal).collect();
        push(&mut spec["containers"][0]["volumeMounts"], mount.clone());
        push(&mut spec["volumes"], json!({"name": "soloist", "emptyDir": {}}));
        let install = without_blanks(json!({
            "name": "soloist-install",
            "image": installer,
            "imagePullPolicy": "IfNotPresent",
            "command": ["soloist", "install", FOLDER],
            "volumeMounts": [mount],
            // They take nothing more of a node, and a quota wants them of every container.
            "resources": spec["containers"][0]["resources"],
        }));
        push(&mut spec["initContainers"], install);
        // As PID 1, the wrapper cannot be outlived by anything that it has started.
        spec["shareProcessNamespace"] = json!(false);
        spec["automountServiceAccountToken"] = json!(true);
        // A Service named `soloist` would set variables that the wrapper takes for its settings.
        spec["enableServiceLinks"] = json!(false);
        spec["terminationGracePeriodSeconds"] = json!((grace.get() + TIME_TO_RELEASE).as_secs());
        let apart = json!({"labelSelector": {"matchLabels": self.selector()}, "topologyKey": "kubernetes.io/hostname"});
        spec["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
    }
}
