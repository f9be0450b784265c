//! The fields of a `service` and of a `persistent`. Their doc comments are the schema's descriptions.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use soloist_process::{Probe, is_reserved};
use soloist_runner::{Habitat, Placement};
use soloist_workload::{Command, Parts, Period, Problem, Variables};

use super::volume::Volumes;
use crate::kind::{Kind, label_problems};

const MOST_PODS: u32 = 1000;
const DEFAULT_LEASE: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Fields {
    /// The image that it runs.
    pub(super) image: String,
    /// What to run. A string runs under /bin/sh -c; a list runs as it is. The image's own by default.
    pub(super) command: Option<Command>,
    /// Variables to add to its environment.
    pub(super) env: Variables,
    /// Where it starts. The image's folder by default.
    pub(super) working_dir: Option<PathBuf>,
    /// Whom it runs as: UID or UID:GID. The image's user by default.
    #[schemars(extend("type" = ["string", "integer", "null"]))]
    pub(super) user: Option<String>,
    /// Workloads that must be ready before it starts, and that stop after it.
    #[schemars(extend("type" = ["array", "string"]))]
    depends_on: Vec<String>,
    /// Labels for its objects and Pods, also shown with its status.
    pub(super) labels: Variables,
    /// How long it gets between its stop signal and the kill. The agent's --grace by default.
    pub(super) grace_period: Option<Period>,
    /// How many copies run.
    pub(super) replicas: u32,
    /// How many further Pods wait on other nodes, to take over within the lease.
    pub(super) standbys: u32,
    /// How long standbys wait for a silent Pod. 15s by default.
    pub(super) lease_duration: Option<Period>,
    /// Tells when it is ready, for its Service, its dependents and its status.
    pub(super) readiness: Option<Probe>,
    /// Tells when it must be restarted.
    pub(super) liveness: Option<Probe>,
}

impl Default for Fields {
    fn default() -> Self {
        Self {
            image: String::new(),
            command: None,
            env: Variables::default(),
            working_dir: None,
            user: None,
            depends_on: Vec::new(),
            labels: Variables::default(),
            grace_period: None,
            replicas: 1,
            standbys: 0,
            lease_duration: None,
            readiness: None,
            liveness: None,
        }
    }
}

impl Fields {
    fn problems(&self) -> Vec<Problem> {
        let (has_standbys, lease) = (self.standbys > 0, self.lease_duration.map(Period::get));
        let is_id = |user: &String| user.splitn(2, ':').all(|id| id.parse::<u32>().is_ok());
        let mut problems = Problem::among([
            (self.image.is_empty(), "image", "is missing; name one like example/app:3"),
            (
                self.image.contains("://")
                    || !self.image.bytes().all(|byte| byte.is_ascii_graphic()),
                "image",
                "write just an image's name, like example/app:3",
            ),
            (
                !self.user.iter().all(is_id),
                "user",
                "Kubernetes takes only numbers; write UID or UID:GID",
            ),
            (
                self.working_dir.as_ref().is_some_and(|folder| folder.is_relative()),
                "workingDir",
                "is a folder in the image, so write an absolute path",
            ),
            (self.replicas > MOST_PODS, "replicas", "must be at most 1000"),
            (self.standbys > MOST_PODS, "standbys", "must be at most 1000"),
            (
                has_standbys && self.command.is_none(),
                "standbys",
                "needs `command`, which it runs under a lease; add the image's own",
            ),
            (
                has_standbys && self.replicas != 1,
                "standbys",
                "needs `replicas: 1`; remove one of them",
            ),
            (
                !has_standbys && lease.is_some(),
                "leaseDuration",
                "has no effect without `standbys`; add that or remove this",
            ),
            (
                lease.is_some_and(|lease| !(1..=86_400).contains(&lease.as_secs())),
                "leaseDuration",
                "choose between 1s and 24h",
            ),
        ]);
        // The wrapper would read them as its own settings, and keep them from the command.
        let is_taken =
            |name: &&String| is_reserved(name) || (has_standbys && name.starts_with("SOLOIST_"));
        let taken = self.env.0.keys().filter(is_taken);
        problems.extend(taken.map(|name| {
            Problem::at(&["env", name], "is set or read by Soloist; choose another name")
        }));
        problems.extend(label_problems(&self.labels));
        for (key, probe) in [("readiness", &self.readiness), ("liveness", &self.liveness)] {
            let found = probe.iter().flat_map(|probe| probe.problems(true));
            problems.extend(found.map(|problem| problem.under(key)));
        }
        problems
    }
}

fn placement_problems(placement: &Placement) -> Vec<Problem> {
    let exposed: Vec<_> = placement
        .ports
        .iter()
        .map(|port| (port.host.unwrap_or(port.container), &port.protocol))
        .collect();
    let is_repeated =
        exposed.iter().enumerate().any(|(index, port)| exposed[..index].contains(port));
    let mut problems = Problem::among([
        (
            placement.ports.iter().any(|port| port.host_ip.is_some()),
            "ports",
            "a Service has its own address; write PORT or SERVICE_PORT:PORT",
        ),
        (is_repeated, "ports", "has a port of the Service twice; remove one"),
    ]);
    problems.extend(placement.problems(Habitat::Pod));
    problems
}

pub(super) struct Config {
    pub(super) fields: Fields,
    pub(super) placement: Placement,
    pub(super) volumes: Volumes,
}

impl Config {
    pub(super) fn read(value: &Value, kind: Kind, grace: Duration) -> Result<Self, Vec<Problem>> {
        let (mut parts, mut has_standbys) = (Parts::of(value), false);
        let fields = parts.take(|fields: &Fields| {
            has_standbys = fields.standbys > 0;
            fields.problems()
        });
        let placement = parts.take(placement_problems);
        let volumes = match kind {
            Kind::StatefulSet => parts.take(|volumes: &Volumes| volumes.problems(has_standbys)),
            _ => Some(Volumes::default()),
        };
        let ((mut fields, placement), volumes) =
            parts.finish(fields.zip(placement).zip(volumes))?;
        fields.grace_period.get_or_insert(grace.into());
        fields.lease_duration =
            fields.lease_duration.or(has_standbys.then(|| DEFAULT_LEASE.into()));
        Ok(Self { fields, placement, volumes })
    }

    pub(super) fn schema(kind: Kind) -> Value {
        let volumes = (kind == Kind::StatefulSet).then(Parts::schema::<Volumes>);
        let others = volumes.into_iter().chain([Parts::schema::<Placement>()]);
        let mut schema = Parts::join_schemas(Parts::schema::<Fields>(), others);
        schema["required"] = json!(["image"]);
        schema["properties"]["ports"]["description"] =
            "Its Service's ports, each as `[SERVICE_PORT:]PORT[/udp]`.".into();
        schema["description"] = match kind {
            Kind::StatefulSet => "A StatefulSet, its headless Service and its volume claims.",
            _ => "A Deployment and its Service.",
        }
        .into();
        schema
    }

    pub(super) fn to_value(&self) -> Value {
        Parts::join([json!(self.fields), self.placement.to_value(), json!(self.volumes)])
    }

    pub(super) fn has_standbys(&self) -> bool {
        self.fields.standbys > 0
    }
}
