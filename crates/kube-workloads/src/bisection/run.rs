//! One job on one group of nodes, from its creation to its removal.

use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, DynamicObject, ListParams, LogParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use soloist_adapter::Phase;
use soloist_bisect::Outcome;
use soloist_kube_fence::{Error, News, call, create_strictly, follow};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::sights::{Sight, Sights, is_suspended};
use super::{Bisection, Progress};
use crate::blueprint::{not_installed, resource_of};

const MOST_LOGS: usize = 4;
const LINES_KEPT: i64 = 20;
const BYTES_KEPT: i64 = 16 * 1024;
/// Longer than a Pod's usual grace period. The Pods of a dead node never go.
const TIME_TO_CLEAR: Duration = Duration::from_secs(45);
const DELETE_TRIES: u32 = 5;

/// One job that has ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// Its name.
    pub job: String,
    /// Its group.
    pub nodes: Vec<String>,
    /// How it did.
    pub outcome: Outcome,
    /// Why it did not pass.
    pub reason: String,
    /// The time from its creation to its outcome.
    pub took: Duration,
    /// For a failed run, the logs of up to four Pods, those that failed first.
    pub logs: Vec<PodLog>,
}

/// The end of a Pod's log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PodLog {
    /// The Pod's name.
    pub pod: String,
    /// Its node.
    pub node: String,
    /// Its last 20 lines, or why they cannot be read.
    pub tail: String,
}

struct Job {
    name: String,
    selector: String,
    objects: Api<DynamicObject>,
    pods: Api<Pod>,
}

impl Bisection {
    /// `None` means that it was cancelled.
    pub(super) async fn run(
        &self,
        object: Value,
        nodes: &[String],
        cancel: &CancellationToken,
        on_progress: impl Fn(Progress<'_>),
    ) -> Result<Option<Outcome>, Error> {
        let (client, gvk) = (self.site.client().await?, self.adapter.gvk());
        let object: DynamicObject =
            serde_json::from_value(object).map_err(|error| Error::Unfit(error.to_string()))?;
        let namespace = self.blueprint.namespace().unwrap_or(client.default_namespace());
        let job = Job {
            name: object.name_any(),
            selector: format!("{}={}", Self::LABEL, object.name_any()),
            objects: Api::namespaced_with(client.clone(), namespace, &resource_of(&gvk)),
            pods: Api::namespaced(client.clone(), namespace),
        };
        // A create is never cut short, or it could land after the delete.
        let outcome = match create_strictly(&job.objects, &object).await {
            Err(Error::Refused { code: 404, message, .. }) if !message.contains("namespace") => {
                return Err(not_installed(&gvk));
            }
            Err(refusal @ Error::Refused { .. }) => return Err(refusal),
            Err(unsure) => Err(unsure),
            Ok(created) => {
                cancel.run_until_cancelled(self.observe(&job, &created, nodes)).await.transpose()
            }
        };
        outcome.iter().flatten().for_each(|run| on_progress(Progress::Ran(run)));
        job.delete().await.map_err(|error| {
            Error::Unfit(format!(
                "the {} {namespace}/{} is left behind, so delete it with kubectl: {error}",
                gvk.kind, job.name
            ))
        })?;
        let run = outcome?;
        cancel.run_until_cancelled(timeout(TIME_TO_CLEAR, job.until_no_pod_is_left())).await;
        Ok(run.map(|run| run.outcome))
    }

    async fn observe(
        &self,
        job: &Job,
        created: &DynamicObject,
        nodes: &[String],
    ) -> Result<Run, Error> {
        let mut objects = follow(job.objects.clone(), &job.selector, |object| json!(object));
        let mut pods = follow(job.pods.clone(), &job.selector, Sight::from);
        let (began, mut placed_at) = (Instant::now(), None);
        let (mut status, mut sights) = (self.adapter.status(&json!(created)), Sights::of(nodes));
        let mut is_gone = false;
        let (outcome, reason) = loop {
            let deadline = placed_at.unwrap_or(began) + self.timeout;
            let is_late = Instant::now() >= deadline;
            // The watches may lag or be broken, and nothing may be held against a node for that.
            if is_late || is_gone || sights.judge(&status, false).is_some() {
                match call(job.objects.get_opt(&job.name)).await? {
                    Some(latest) => status = self.adapter.status(&json!(latest)),
                    None if matches!(status.phase, Phase::Succeeded | Phase::Failed) => {}
                    None => {
                        break (
                            Outcome::NotRun(Vec::new()),
                            "somebody else has deleted its job".to_owned(),
                        );
                    }
                }
                job.list_pods().await?.into_iter().for_each(|pod| sights.note(pod.into()));
                if let Some(end) = sights.judge(&status, is_late) {
                    break end;
                }
            }
            let mut note = |object: &Value| status = self.adapter.status(object);
            tokio::select! {
                Some(news) = objects.next() => is_gone = take_in(news, |object| note(&object))?,
                Some(news) = pods.next() => take_in(news, |sight| sights.note(sight)).map(drop)?,
                () = sleep_until(deadline) => {}
            }
            placed_at = placed_at
                .or_else(|| sights.absent().is_empty().then(Instant::now))
                .filter(|_| !is_suspended(&status));
        };
        let took = began.elapsed();
        let logs = if outcome == Outcome::Failed { job.logs(&sights).await } else { Vec::new() };
        Ok(Run { job: job.name.clone(), nodes: nodes.to_vec(), outcome, reason, took, logs })
    }
}

/// Says whether the news is that something has gone.
fn take_in<T>(news: News<T>, mut note: impl FnMut(T)) -> Result<bool, Error> {
    let is_gone =
        matches!(&news, News::Gone(_)) || matches!(&news, News::All(all) if all.is_empty());
    match news {
        News::All(all) => all.into_iter().for_each(note),
        News::Changed(one) | News::Gone(one) => note(one),
        News::Trouble(error) if error.may_pass() => {}
        News::Trouble(error) => return Err(error),
    }
    Ok(is_gone)
}

impl Job {
    async fn list_pods(&self) -> Result<Vec<Pod>, Error> {
        Ok(call(self.pods.list(&ListParams::default().labels(&self.selector))).await?.items)
    }

    async fn logs(&self, sights: &Sights<'_>) -> Vec<PodLog> {
        let mut placed: Vec<_> = sights.pods.values().filter(|pod| pod.node.is_some()).collect();
        placed.sort_by_key(|pod| pod.failure.is_none());
        let log = async |pod: &Sight| {
            let options = LogParams {
                container: pod.container.clone(),
                previous: pod.has_restarted,
                tail_lines: Some(LINES_KEPT),
                limit_bytes: Some(BYTES_KEPT),
                ..LogParams::default()
            };
            let read = async {
                let mut tail = Vec::new();
                let log = Box::pin(self.pods.log_stream(&pod.name, &options).await?);
                let _ = futures::io::copy(log, &mut tail).await;
                Ok(String::from_utf8_lossy(&tail).into_owned())
            };
            let tail = call(read).await.unwrap_or_else(|error| format!("(no log: {error})"));
            PodLog { pod: pod.name.clone(), node: pod.node.clone().unwrap_or_default(), tail }
        };
        join_all(placed.into_iter().take(MOST_LOGS).map(log)).await
    }

    async fn delete(&self) -> Result<(), Error> {
        let mut tries = 1;
        loop {
            match call(self.objects.delete(&self.name, &DeleteParams::background())).await {
                Ok(_) | Err(Error::Refused { code: 404, .. }) => return Ok(()),
                Err(error) if error.may_pass() && tries < DELETE_TRIES => tries += 1,
                Err(error) => return Err(error),
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// They would disturb the next round's.
    async fn until_no_pod_is_left(&self) {
        let mut pause = Duration::from_millis(100);
        while !self.list_pods().await.is_ok_and(|pods| pods.is_empty()) {
            sleep(pause).await;
            pause += pause / 4;
        }
    }
}
