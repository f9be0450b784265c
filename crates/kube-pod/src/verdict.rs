//! What a Pod's status means for its run.

use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};
use kube::api::ListParams;
use kube::{Api, Client};
use soloist_kube_fence::call;
use soloist_runner::RunEnd;

use crate::MAIN;

/// The reasons for waiting that a kubelet would go on with for ever, in plain words.
const HOPELESS: [(&str, &str); 7] = [
    ("InvalidImageName", "its image's name is not valid"),
    ("ErrImageNeverPull", "its node does not have the image, and `pullPolicy` is `never`"),
    ("ErrImagePull", "its image cannot be pulled"),
    ("ImagePullBackOff", "its image cannot be pulled"),
    ("CreateContainerConfigError", "its container cannot be set up"),
    ("CreateContainerError", "its container cannot be made"),
    ("RunContainerError", "its container cannot be started"),
];
/// Why a Pod is pending, when its status says no more.
pub const STARTING: &str = "its Pod is starting";

/// How a Pod's main container is doing.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It has not started, for this reason.
    Pending(String),
    /// It will not start, but must be deleted for that to be sure.
    Hopeless(RunEnd),
    /// It runs.
    Running {
        /// Whether it passes its readiness probe.
        is_ready: bool,
    },
    /// It has ended, and starts again only if the Pod restarts its containers.
    Ended(RunEnd),
}

impl From<&Pod> for Verdict {
    fn from(pod: &Pod) -> Self {
        of(pod)
    }
}

/// What Kubernetes last said of the object with this UID. A slow pull, a volume that cannot be
/// mounted and a Pod that cannot be created show only there.
pub async fn latest_event(client: Client, namespace: &str, uid: &str) -> Option<String> {
    let own = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
    let events = call(Api::<Event>::namespaced(client, namespace).list(&own)).await.ok()?;
    let latest = events.into_iter().max_by_key(|event| event.last_timestamp.clone())?;
    Some(format!("{:.600}", latest.message?))
}

/// Whether it is being deleted, evicted or shut down with its node.
pub fn is_going(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_some()
        || conditions
            .any(|condition| condition.type_ == "DisruptionTarget" && condition.status == "True")
}

fn of(pod: &Pod) -> Verdict {
    let status = pod.status.clone().unwrap_or_default();
    let containers: Vec<ContainerStatus> = status
        .init_container_statuses
        .into_iter()
        .chain(status.container_statuses)
        .flatten()
        .collect();
    let main = containers.iter().find(|container| container.name == MAIN);
    let state = main.and_then(|main| main.state.clone()).unwrap_or_default();
    let pods_own = status.reason.map(|reason| {
        format!("its Pod has failed ({reason}): {}", status.message.unwrap_or_default())
    });
    let is_backing_off = state
        .waiting
        .and_then(|waiting| waiting.reason)
        .is_some_and(|reason| reason == "CrashLoopBackOff");
    let earlier = || main.filter(|_| is_backing_off)?.last_state.clone()?.terminated;
    if let Some(end) = state.terminated.or_else(earlier) {
        let message = end.message.unwrap_or_default();
        return Verdict::Ended(match (end.reason.as_deref(), pods_own) {
            (Some("StartError"), _) => RunEnd::new(
                if message.contains("not found") || message.contains("no such file") {
                    127
                } else {
                    126
                },
                format!("the container did not start: {message:.600}"),
            ),
            (_, Some(reason)) if end.exit_code != 0 => RunEnd::new(end.exit_code, reason),
            (reason, _) => RunEnd::of_container(end.exit_code, reason == Some("OOMKilled")),
        });
    }
    if status.phase.as_deref() == Some("Failed") {
        return Verdict::Ended(RunEnd::new(
            137,
            pods_own.unwrap_or("its Pod has failed".to_owned()),
        ));
    }
    if state.running.is_some() {
        return Verdict::Running { is_ready: main.is_some_and(|main| main.ready) };
    }
    for waiting in
        containers.iter().filter_map(|container| container.state.as_ref()?.waiting.as_ref())
    {
        if let Some((_, meaning)) =
            HOPELESS.iter().find(|(reason, _)| Some(*reason) == waiting.reason.as_deref())
        {
            return Verdict::Hopeless(RunEnd::new(
                126,
                format!("{meaning}: {:.600}", waiting.message.as_deref().unwrap_or_default()),
            ));
        }
    }
    let unscheduled = status
        .conditions
        .into_iter()
        .flatten()
        .find(|condition| condition.type_ == "PodScheduled" && condition.status == "False");
    Verdict::Pending(unscheduled.map_or(STARTING.to_owned(), |condition| {
        format!("its Pod cannot be scheduled: {:.600}", condition.message.unwrap_or_default())
    }))
}
