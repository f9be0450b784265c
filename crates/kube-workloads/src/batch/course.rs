//! Takes a `batch` from its creation, or its adoption, to its end.

use std::time::Duration;

use futures::StreamExt;
use kube::api::DynamicObject;
use kube::{Api, ResourceExt};
use serde_json::json;
use soloist_adapter::{Phase as JobPhase, Status};
use soloist_kube_fence::{Error, Lodging, News, follow};
use soloist_kube_pod::{STARTING, Verdict, latest_event};
use soloist_lease::Term;
use soloist_workload::{Halt, Phase, WorkloadStatus};
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;
use tracing::{error, info};

use super::Batch;
use super::record::{Record, State, version_of};
use crate::blueprint::{not_installed, refusal, resource_of};
use crate::kind::{Kind, selector};
use crate::removal::is_deleted;
use crate::view::{Seen, Subject};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A job that has had no Pod for this long has its events looked at, and again after ever longer.
const SLOW_START: Duration = Duration::from_secs(3);
const RAREST_LOOK: Duration = Duration::from_secs(300);

enum Stage {
    Underway(Lodging, Box<DynamicObject>),
    /// With the number of that run.
    Ended(Status, u64),
}

impl Batch {
    /// Returns when it is halted, with no write to Kubernetes under way unless the term is over.
    pub(super) async fn see_through(
        &self,
        term: &Term,
        halt: &Halt,
        status: &watch::Sender<WorkloadStatus>,
    ) {
        let course = async {
            let (halt, mut pause, mut run) = (halt.token(), SHORTEST_PAUSE, 0);
            loop {
                let calling = halt.run_until_cancelled(self.home.callers.acquire()).await?;
                let stage = Box::pin(self.settle(term, run)).await;
                drop(calling);
                let outcome = match stage {
                    Ok(Stage::Underway(lodging, object)) => {
                        pause = SHORTEST_PAUSE;
                        halt.run_until_cancelled(Box::pin(
                            self.follow(term, &lodging, *object, status),
                        ))
                        .await?
                    }
                    Ok(Stage::Ended(end, latest)) => {
                        let (trigger, triggered) = oneshot::channel();
                        *self.idle.lock().await = Some(trigger);
                        self.show(status, &end, None);
                        halt.run_until_cancelled(triggered).await?.ok()?;
                        self.show(status, &Status::new(JobPhase::Pending, "Triggered", ""), None);
                        (run, pause) = (latest + 1, SHORTEST_PAUSE);
                        Ok(())
                    }
                    Err(error) => Err(error),
                };
                match outcome {
                    Ok(()) => {}
                    Err(Error::TermOver) => return Some(()),
                    Err(error) => {
                        let (phase, reason) = if error.may_pass() {
                            (JobPhase::Pending, "Waiting")
                        } else {
                            (JobPhase::Failed, "NotCreated")
                        };
                        self.show(status, &Status::new(phase, reason, error.to_string()), None);
                        halt.run_until_cancelled(sleep(pause)).await?;
                        pause = (pause + pause / 4).min(if error.may_pass() {
                            LONGEST_PAUSE
                        } else {
                            LONGEST_PAUSE * 6
                        });
                    }
                }
            }
        };
        self.home.site.within(term, LONGEST_PAUSE, course).await;
        halt.token().cancelled().await;
    }

    /// Brings the cluster and the record to agree on this version, and on at least this run.
    async fn settle(&self, term: &Term, run: u64) -> Result<Stage, Error> {
        let (home, gvk, lodging) = (&self.home, self.config.object.gvk(), self.lodging().await?);
        let fence = home.fence_for(&resource_of(&gvk), &lodging.namespace, term).await?;
        let found = match fence.list(&selector(&self.name)).await {
            Err(Error::Refused { code: 404, .. }) => return Err(not_installed(&gvk)),
            found => found?,
        };
        if found
            .iter()
            .any(|object| !is_deleted(object) && version_of(object) != Some(self.config.version()))
        {
            let rehearsal = async { fence.rehearse(&self.object_for(&lodging, 0).await?).await };
            rehearsal.await.map_err(|error| match error {
                Error::Refused { .. } | Error::Unfit(_) => {
                    Error::Unfit(format!("{error}; the earlier version stays"))
                }
                other => other,
            })?;
        }
        let turn = |record: &mut Record| {
            record.turn_to(self.config.version());
            record.begin_run(run);
        };
        let record = Record::change(&self.name, term, turn).await?;
        // After the read, so that a workload that is not allowed it has nothing to clear.
        let turn = home.site.turn(&self.name).await;
        home.site.book(&lodging, term).await?;
        drop(turn);

        let gone = || Error::Waiting(format!("its earlier {} to go", gvk.kind));
        let (current, earlier): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|object| record.is_about(object));
        for object in earlier.iter().filter(|object| !is_deleted(object)) {
            fence.delete_with_dependents(object).await?;
        }
        let object = match (current.first(), record.end()) {
            _ if !earlier.is_empty() => return Err(gone()),
            (Some(object), _) if is_deleted(object) && record.state == State::Due => {
                return Err(gone());
            }
            (Some(object), end) => {
                let object = fence.stamp(object).await?.ok_or_else(gone)?;
                if let Some(end) = end {
                    return Ok(Stage::Ended(end, record.run));
                }
                info!(name: "workload.adopted", workload = %self.name, "adopted its {}", gvk.kind);
                object
            }
            (None, Some(end)) => return Ok(Stage::Ended(end, record.run)),
            (None, None) if record.state == State::Created => {
                let why =
                    "it was deleted before it was seen to end; `soloist trigger` creates it again";
                let end = Status::new(JobPhase::Failed, "Deleted", why);
                Record::change(&self.name, term, |record| record.note(&end)).await?;
                return Ok(Stage::Ended(end, record.run));
            }
            (None, None) => {
                home.until_nothing_is_left(&lodging, term).await?;
                let object = self.object_for(&lodging, record.run).await?;
                let created = fence.create(object).await.map_err(|error| match error {
                    Error::Refused { code: 409, .. } => {
                        Error::Foreign(format!("{} {}", gvk.kind, self.object_name))
                    }
                    other => other,
                })?;
                info!(name: "workload.started", workload = %self.name, version = %self.config.version(), "created the {} {}", gvk.kind, self.object_name);
                created
            }
        };
        Record::change(&self.name, term, |record| {
            record.note(&Status::new(JobPhase::Pending, "", ""))
        })
        .await?;
        Ok(Stage::Underway(lodging, Box::new(object)))
    }

    async fn object_for(&self, lodging: &Lodging, run: u64) -> Result<DynamicObject, Error> {
        let namespace = Some(lodging.namespace.as_str());
        let adapter =
            self.config.object.adapter(&self.home.adapters, &self.home.site, namespace).await?;
        let object = self.object(adapter.as_ref(), namespace, run).map_err(refusal)?;
        serde_json::from_value(object).map_err(|error| Error::Unfit(error.to_string()))
    }

    /// Returns when the object has gone, or has ended and that is on record.
    async fn follow(
        &self,
        term: &Term,
        lodging: &Lodging,
        mut object: DynamicObject,
        status: &watch::Sender<WorkloadStatus>,
    ) -> Result<(), Error> {
        let (client, gvk, uid) =
            (self.home.site.client().await?, self.config.object.gvk(), object.uid());
        let (adapter, namespace) =
            (self.home.adapters.for_gvk(&gvk).map_err(refusal)?, lodging.namespace.as_str());
        let objects =
            Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource_of(&gvk));
        let mut news = follow(objects, &selector(&self.name), |object| object);
        let subject = Subject {
            client: client.clone(),
            group: self.home.site.group()?,
            namespace,
            workload: &self.name,
        };
        let mut pods = self.home.view.watch(&subject, &[Kind::Pod], term);
        let (mut is_gone, mut aside, mut look_after) = (false, None, SLOW_START);
        loop {
            let found = adapter.status(&json!(object));
            if matches!(found.phase, JobPhase::Succeeded | JobPhase::Failed) {
                return Record::change(&self.name, term, |record| record.note(&found))
                    .await
                    .map(drop);
            } else if is_gone {
                return Ok(());
            }
            let seen = pods.borrow_and_update().clone();
            self.show(status, &found, aside.take().or_else(|| complaint(&seen)));
            tokio::select! {
                Some(news) = news.next() => match news {
                    News::All(all) => match all.into_iter().find(|other| other.uid() == uid) {
                        Some(latest) => object = latest,
                        None => is_gone = true,
                    },
                    News::Changed(latest) if latest.uid() == uid => object = latest,
                    News::Gone(last) if last.uid() == uid => (object, is_gone) = (last, true),
                    News::Trouble(error) => aside = Some(error.to_string()),
                    _ => {}
                },
                Ok(()) = pods.changed() => {}
                () = sleep(look_after), if found.phase == JobPhase::Pending && seen.pods().next().is_none() => {
                    look_after = RAREST_LOOK.min(look_after * 3);
                    aside = latest_event(client.clone(), namespace, uid.as_deref().unwrap_or_default()).await;
                }
            }
        }
    }

    fn show(&self, status: &watch::Sender<WorkloadStatus>, found: &Status, aside: Option<String>) {
        let phase = match found.phase {
            JobPhase::Pending => Phase::Pending,
            JobPhase::Running => Phase::Running,
            JobPhase::Succeeded => Phase::Succeeded,
            JobPhase::Failed => Phase::Failed,
        };
        let message = format!("{:.600}", found.message);
        let parts = [
            Some(format!("{:.100}", found.reason)),
            Some(message.clone()).filter(|message| !message.is_empty()),
            aside,
        ];
        let reason = parts
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(": ")
            .replace(char::is_control, " ");
        status.send_modify(|status| {
            match phase {
                Phase::Succeeded => {
                    info!(name: "workload.succeeded", workload = %self.name, "succeeded")
                }
                Phase::Failed if status.reason.as_ref() != Some(&reason) => {
                    error!(name: "workload.failed", workload = %self.name, "{reason}")
                }
                _ => {}
            }
            status.enter(phase);
            status.last_error = Some(reason.clone()).filter(|_| phase == Phase::Failed);
            status.reason = Some(reason);
            let details = [
                ("labels", json!(self.config.labels)),
                (
                    "object",
                    json!(format!("{}/{}", self.config.object.gvk().kind, self.object_name)),
                ),
                ("version", json!(self.config.version())),
                ("reason", json!(found.reason)),
                ("message", json!(message)),
            ];
            status.details =
                details.into_iter().map(|(key, detail)| (key.to_owned(), detail)).collect();
        });
    }
}

/// Why one of its Pods does not start, which the object's own status does not tell.
fn complaint(seen: &Seen) -> Option<String> {
    seen.pods().find_map(|(_, pod)| match &pod.verdict {
        Verdict::Pending(reason) if reason != STARTING => Some(reason.clone()),
        Verdict::Hopeless(end) => Some(end.reason.clone()),
        _ => None,
    })
}
