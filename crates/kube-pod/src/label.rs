//! Marks the leader's own Pod, so that a Service can follow it.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use soloist_kube_fence::{Error, News, call, follow, label_value};
use soloist_lease::{Group, Term};
use soloist_workload::{Custodian, Wanted, WorkloadStatus};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::warn;

/// The label of the Pod that leads. Its value is the group.
pub const LEADER_LABEL: &str = "soloist.dev/leader";
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(250);
/// The next leader would clear the label too, so a handover does not wait long for that.
const TIME_TO_CLEAR: Duration = Duration::from_millis(200);

/// Keeps [`LEADER_LABEL`] on one Pod while its member leads, and off the group's other Pods.
/// Give it to the agent as a [`Custodian`].
pub struct LeaderLabel {
    term: watch::Sender<Option<Term>>,
    is_labelled: watch::Receiver<bool>,
    _keeping: JoinSet<()>,
}

impl LeaderLabel {
    /// For the Pod of this name in the client's namespace. With a `status`, the Pod bears the label
    /// only while that is healthy. It needs a Tokio runtime.
    pub fn new(
        client: Client,
        pod: &str,
        group: &Group,
        status: Option<watch::Receiver<WorkloadStatus>>,
    ) -> Self {
        let keeper = Keeper {
            pods: Api::default_namespaced(client),
            own: pod.to_owned(),
            group: label_value(group.as_str()),
            term: watch::Sender::default(),
            status,
            is_labelled: watch::Sender::default(),
        };
        let (term, is_labelled) = (keeper.term.clone(), keeper.is_labelled.subscribe());
        let mut keeping = JoinSet::new();
        keeping.spawn(keeper.keep());
        Self { term, is_labelled, _keeping: keeping }
    }
}

#[async_trait]
impl Custodian for LeaderLabel {
    async fn take_over(&self, term: &Term, _: &Wanted) -> Result<(), soloist_workload::Error> {
        self.term.send_replace(Some(term.clone()));
        Ok(())
    }

    async fn hand_over(&self, _: &Term) {
        let mut is_labelled = self.is_labelled.clone();
        drop(timeout(TIME_TO_CLEAR, is_labelled.wait_for(|is_labelled| !is_labelled)).await);
    }
}

struct Keeper {
    pods: Api<Pod>,
    own: String,
    group: String,
    term: watch::Sender<Option<Term>>,
    status: Option<watch::Receiver<WorkloadStatus>>,
    is_labelled: watch::Sender<bool>,
}

/// The Pods that bear the label, each with its version.
type Bearers = BTreeMap<String, Option<String>>;

impl Keeper {
    /// Every member watches, so a write that a deposed leader lands late is undone at once.
    async fn keep(self) {
        let selector = format!("{LEADER_LABEL}={}", self.group);
        let mut news =
            follow(self.pods.clone(), &selector, |pod| (pod.name_any(), pod.resource_version()));
        let (mut terms, mut status) = (self.term.subscribe(), self.status.clone());
        let (mut bearers, mut told) = (Bearers::new(), None);
        let mut tell = |error: Error| {
            if told.replace(error.clone()).as_ref() != Some(&error) {
                warn!(name: "label.failed", "the leader label cannot be kept: {error}; this Pod's account needs `list`, `watch` and `patch` on pods");
            }
        };
        loop {
            let term = terms.borrow_and_update().clone().filter(Term::is_active);
            let is_well = status.as_mut().is_none_or(|status| status.borrow_and_update().healthy);
            let has_failed = self
                .correct(&mut bearers, term.as_ref(), is_well)
                .await
                .map_err(&mut tell)
                .is_err();
            self.is_labelled.send_replace(bearers.contains_key(&self.own));
            tokio::select! {
                Some(news) = news.next() => match news {
                    News::All(all) => bearers = all.into_iter().collect(),
                    News::Changed((name, version)) => _ = bearers.insert(name, version),
                    News::Gone((name, _)) => _ = bearers.remove(&name),
                    News::Trouble(error) => tell(error),
                },
                _ = terms.changed() => {}
                Some(_) = async { Some(term.as_ref()?.ended().await) } => {}
                Some(()) = async { status.as_mut()?.changed().await.ok() } => {}
                () = sleep(TRY_AGAIN_AFTER), if has_failed => {}
            }
        }
    }

    async fn correct(
        &self,
        bearers: &mut Bearers,
        term: Option<&Term>,
        is_well: bool,
    ) -> Result<(), Error> {
        let leads = || term.is_some_and(Term::is_active);
        for (other, version) in bearers.clone() {
            if other != self.own && leads() {
                match self.label(&other, version, None).await {
                    // On a conflict, the watch brings the version that won.
                    Ok(()) | Err(Error::Refused { code: 404 | 409, .. }) => bearers.remove(&other),
                    Err(error) => return Err(error),
                };
            }
        }
        let is_due = leads() && is_well;
        if is_due != bearers.contains_key(&self.own) {
            self.label(&self.own, None, is_due.then_some(&self.group)).await?;
            _ = if is_due {
                bearers.insert(self.own.clone(), None)
            } else {
                bearers.remove(&self.own)
            };
        }
        Ok(())
    }

    async fn label(
        &self,
        pod: &str,
        version: Option<String>,
        value: Option<&String>,
    ) -> Result<(), Error> {
        let mut patch = json!({"metadata": {"labels": {LEADER_LABEL: value}}});
        if let Some(version) = version {
            patch["metadata"]["resourceVersion"] = version.into();
        }
        call(self.pods.patch(pod, &PatchParams::default(), &Patch::Merge(patch))).await.map(drop)
    }
}
