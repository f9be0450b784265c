//! Writes each resource's status, and an Event for each turn that it takes. While nothing changes,
//! nothing is written.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use soloist_kube_fence::{Error, call};
use soloist_lease::Term;
use soloist_manager::Manager;
use soloist_workload::{Phase, WorkloadStatus};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep};

use crate::admission::Refusal;
use crate::resource::{Kind, Resource};

const MOST_WRITERS: usize = 8;
/// Changes that come this close together make one write.
const TIME_TO_SETTLE: Duration = Duration::from_millis(100);
/// Until a new leader has adopted a workload, the last one's word that it is ready stands.
const TIME_TO_ADOPT: Duration = Duration::from_secs(30);
/// A workload that waits for another, or is stopped, does not say so itself.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(5);
/// A workload that flaps gets one Event of each reason in this time.
const TIME_BETWEEN_EVENTS: Duration = Duration::from_secs(300);

/// A resource, and what the manager has made of it.
#[derive(Clone)]
pub(crate) struct Standing {
    pub(crate) resource: Resource,
    /// The spec that runs.
    pub(crate) applied: Option<Value>,
    pub(crate) refusal: Option<Refusal>,
}

#[derive(Clone)]
pub(crate) struct Reporter {
    client: Client,
    term: Term,
    manager: Manager,
    writers: Arc<Semaphore>,
    /// Why statuses, or Events, could not be written when that was last tried.
    pub(crate) troubles: watch::Sender<HashMap<&'static str, Error>>,
}

impl Reporter {
    pub(crate) fn new(client: Client, term: &Term, manager: &Manager) -> Self {
        let writers = Arc::new(Semaphore::new(MOST_WRITERS));
        Self {
            client,
            term: term.clone(),
            manager: manager.clone(),
            writers,
            troubles: watch::Sender::default(),
        }
    }

    /// Never returns.
    pub(crate) async fn report(self, kind: Arc<Kind>, mut standings: watch::Receiver<Standing>) {
        let mut adopting_since = Some(Instant::now());
        let mut told = HashMap::<(i64, String), Instant>::new();
        // What was sent, and the versions before and after, so that a lagging watch prompts no second write.
        let mut written: Option<(Value, [Option<String>; 2])> = None;
        loop {
            sleep(TIME_TO_SETTLE).await;
            let standing = standings.borrow_and_update().clone();
            let (resource, name) = (&standing.resource, standing.resource.workload());
            let workload = self.manager.workload(&name).filter(|_| standing.applied.is_some());
            let mut changes = workload.map(|workload| workload.watch());
            let live = self.manager.status(&name).filter(|_| changes.is_some());
            let is_stopped = live.as_ref().is_some_and(|live| live.phase == Phase::Stopped)
                && self.manager.kept_stopped().contains(&name);
            let is_waiting = !is_stopped
                && live
                    .as_ref()
                    .is_some_and(|live| matches!(live.phase, Phase::Stopped | Phase::Pending));
            let was_ready = resource.status["conditions"][0]["status"] == "True"
                && resource.status["observedGeneration"] == resource.generation;
            adopting_since
                .take_if(|since| !is_waiting || !was_ready || since.elapsed() > TIME_TO_ADOPT);

            let status = status_of(&standing, live, is_stopped);
            let is_known = written.as_ref().is_some_and(|(sent, versions)| {
                timeless(sent) == timeless(&status) && versions.contains(&resource.version)
            });
            let mut pause = (is_waiting || is_stopped).then_some(LOOK_AGAIN_AFTER);
            if adopting_since.is_none() && status != resource.status && !is_known {
                match self.write_status(&kind, resource, &status).await {
                    Ok(version) => {
                        let reason = status["conditions"][0]["reason"].as_str().unwrap_or_default();
                        let is_a_turn = resource.status["conditions"][0]["reason"] != reason
                            || resource.status["observedGeneration"] != resource.generation;
                        told.retain(|_, at| at.elapsed() < TIME_BETWEEN_EVENTS);
                        if is_a_turn
                            && told
                                .insert((resource.generation, reason.to_owned()), Instant::now())
                                .is_none()
                        {
                            self.write_event(&kind, resource, &status["conditions"][0]).await;
                        }
                        written = Some((status, [resource.version.clone(), version]));
                    }
                    // The watch brings what came first.
                    Err(Error::Refused { code: 404 | 409, .. }) => {}
                    Err(_) => pause = Some(TRY_AGAIN_AFTER),
                }
            }
            tokio::select! {
                Ok(()) = standings.changed() => {}
                Some(()) = async { changes.as_mut()?.changed().await.ok() } => {}
                () = sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                else => pending().await,
            }
        }
    }

    async fn write<T>(
        &self,
        what: &'static str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let _writing = self.writers.acquire().await;
        if !self.term.is_active() {
            return Err(Error::TermOver);
        }
        let outcome = call(request).await;
        self.troubles.send_if_modified(|troubles| match &outcome {
            Err(error @ Error::Refused { code: 400..=403 | 422, .. }) => {
                troubles.insert(what, error.clone()).is_none()
            }
            Err(_) => false,
            Ok(_) => troubles.remove(what).is_some(),
        });
        outcome
    }

    /// It is conditional on the version, and the leader undoes what a deposed one still lands.
    async fn write_status(
        &self,
        kind: &Kind,
        resource: &Resource,
        status: &Value,
    ) -> Result<Option<String>, Error> {
        let mut object =
            DynamicObject::new(&resource.name, &kind.api).data(json!({"status": status}));
        object.metadata.resource_version.clone_from(&resource.version);
        let api = Api::namespaced_with(self.client.clone(), &resource.namespace, &kind.api);
        let written = self
            .write("status", api.replace_status(&resource.name, &PostParams::default(), &object))
            .await?;
        Ok(written.metadata.resource_version)
    }

    async fn write_event(&self, kind: &Kind, resource: &Resource, condition: &Value) {
        let (events, now) =
            (ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Event")), Timestamp::now());
        let is_bad = ["Invalid", "Failed", "Backoff"].iter().any(|bad| condition["reason"] == *bad);
        let event = DynamicObject::new(&format!("{}.{:x}", resource.name, now.as_nanosecond()), &events).data(json!({
            "involvedObject": {"apiVersion": kind.api.api_version, "kind": kind.api.kind, "namespace": resource.namespace, "name": resource.name, "uid": resource.uid},
            "type": if is_bad { "Warning" } else { "Normal" },
            "reason": condition["reason"],
            "message": condition["message"],
            "source": {"component": "soloist", "host": self.term.leader_id()},
            "count": 1,
            "firstTimestamp": format!("{now:.0}"),
            "lastTimestamp": format!("{now:.0}"),
        }));
        let api = Api::namespaced_with(self.client.clone(), &resource.namespace, &events);
        let _ = self.write("Events", api.create(&PostParams::default(), &event)).await;
    }
}

fn timeless(status: &Value) -> Value {
    let mut status = status.clone();
    status["conditions"][0]["lastTransitionTime"].take();
    status
}

fn status_of(standing: &Standing, live: Option<WorkloadStatus>, is_stopped: bool) -> Value {
    let (resource, mut status) = (&standing.resource, json!({}));
    let mut live = live.unwrap_or_default();
    if live.phase == Phase::Stopped && !is_stopped && standing.applied.is_some() {
        live.enter(Phase::Pending);
    }
    let (is_ready, reason, message) = match &standing.refusal {
        _ if resource.owner() != resource.group => (
            false,
            "Invalid".to_owned(),
            format!(
                "its group cannot change, so it stays in `{}`; to move it, delete it, wait for its Pods to go, and create it anew",
                resource.owner()
            ),
        ),
        Some(refusal) if standing.applied.is_some() => (
            false,
            "Invalid".to_owned(),
            format!("{}; the earlier version goes on", refusal.message),
        ),
        Some(refusal) => (false, "Invalid".to_owned(), refusal.message.clone()),
        None if is_stopped => {
            (false, "Stopped".to_owned(), "an operator has stopped it".to_owned())
        }
        None if live.healthy => (true, "Ready".to_owned(), live.explanation().unwrap_or_default()),
        None if matches!(live.phase, Phase::Running | Phase::Scheduled) => {
            (false, "Unhealthy".to_owned(), live.explanation().unwrap_or_default())
        }
        None => (false, format!("{:?}", live.phase), live.explanation().unwrap_or_default()),
    };
    let (truth, earlier) =
        (if is_ready { "True" } else { "False" }, &resource.status["conditions"][0]);
    let since = earlier.get("lastTransitionTime").filter(|_| earlier["status"] == truth);
    status["conditions"] = json!([{
        "type": "Ready",
        "status": truth,
        "reason": reason,
        "message": format!("{message:.1000}"),
        "observedGeneration": resource.generation,
        "lastTransitionTime": since.cloned().unwrap_or_else(|| format!("{:.0}", Timestamp::now()).into()),
    }]);
    status["observedGeneration"] = resource.generation.into();
    if let Some(applied) = &standing.applied {
        live.details.retain(|key, detail| {
            !detail.is_null() && !["labels", "history"].contains(&key.as_str())
        });
        status["group"] = resource.owner().into();
        (status["phase"], status["restarts"]) = (json!(live.phase), live.restarts.into());
        (status["details"], status["appliedSpec"]) = (live.details.into(), applied.clone());
    }
    status
}
