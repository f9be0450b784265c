//! Follows one Pod, by a watch on it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use soloist_kube_fence::call;
use soloist_kube_pod::{STARTING, Verdict, is_going, latest_event};
use soloist_lease::Term;
use soloist_runner::{Error, Reporter, RunEnd, RunSpec, RunState, RunnerContext};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::logs::{self, Stage};
use crate::start::Claim;
use crate::{KubeRunner, Trouble};

/// A Pod that is starting and has no news for this long has its events looked at.
const SLOW_START: Duration = Duration::from_secs(3);

const DELETED: &str = "its Pod was deleted or evicted";

/// A Pod that is followed.
pub(crate) struct Run {
    pub(crate) claim: Claim,
    /// As it was first seen.
    pub(crate) pod: Pod,
    pub(crate) pods: Api<Pod>,
    pub(crate) term: Option<Term>,
    pub(crate) was_stopped: AtomicBool,
    pub(crate) gone: CancellationToken,
    pub(crate) forgotten: CancellationToken,
}

impl Run {
    pub(crate) fn new(claim: Claim, pod: Pod, pods: Api<Pod>, term: Option<Term>) -> Arc<Self> {
        Arc::new(Self {
            claim,
            pod,
            pods,
            term,
            was_stopped: AtomicBool::new(false),
            gone: CancellationToken::new(),
            forgotten: CancellationToken::new(),
        })
    }
}

impl KubeRunner {
    /// With `replays`, all that the Pod has printed is passed on, and not only what it prints from now.
    pub(crate) fn follow(
        &self,
        mut context: RunnerContext,
        spec: Option<&RunSpec>,
        run: Arc<Run>,
        replays: bool,
    ) -> Reporter {
        context.details.insert("uid".to_owned(), run.pod.uid().into());
        context.state = RunState::Pending(STARTING.to_owned());
        note(&mut context, &run.pod, &Verdict::from(&run.pod));
        let reporter = self.0.runs.open(context, spec, run.clone());
        let (runner, own) = (self.clone(), reporter.clone());
        tokio::spawn(run.forgotten.clone().run_until_cancelled_owned(async move {
            let stage = watch::Sender::new(Stage::Waiting);
            let report = async {
                let mut end = logs::pass_on(&run, stage.subscribe(), &own, replays).await;
                end.interrupted = run.was_stopped.load(Ordering::SeqCst);
                own.end(end);
            };
            tokio::join!(runner.watch(&run, &own, &stage), report);
        }));
        reporter
    }

    pub(crate) fn forget(&self, run: &Run, is_gone: bool) {
        run.forgotten.cancel();
        run.claim.release();
        self.0.runs.close(&run.claim.id, is_gone);
    }

    /// Follows a Pod that another process has started.
    pub(crate) async fn pick_up(&self, context: &RunnerContext) -> Result<(), Trouble> {
        let unknown = || Error::UnknownRun(context.id.clone());
        let (namespace, name) = context.id.split_once('/').ok_or_else(unknown)?;
        let pods = self.pods(namespace).await?;
        let pod = call(pods.get_opt(name))
            .await?
            .filter(|pod| context.details.get("uid") == Some(&pod.uid().into()))
            .ok_or_else(unknown)?;
        let has_ended = matches!(Verdict::from(&pod), Verdict::Ended(_));
        let run = Run::new(Claim::new(self, context.id.clone(), ""), pod, pods, None);
        self.follow(context.clone(), None, run, true)
            .until(|run| !has_ended || run.end().is_some())
            .await;
        Ok(())
    }

    /// Returns when the Pod has gone.
    async fn watch(&self, run: &Run, reporter: &Reporter, stage: &watch::Sender<Stage>) {
        let mut versions =
            pin!(watcher::watch_object(run.pods.clone(), &run.pod.name_any()).default_backoff());
        let (mut hopeless, mut has_deleted, mut is_disrupted) = (None, false, false);
        let advance = |to: Stage| stage.send_if_modified(|stage| stage.advance(to));
        loop {
            match timeout(SLOW_START, versions.next()).await {
                Ok(Some(Ok(Some(pod)))) if pod.uid() == run.pod.uid() => {
                    let verdict = Verdict::from(&pod);
                    reporter.update(|context| note(context, &pod, &verdict));
                    is_disrupted |= !matches!(verdict, Verdict::Ended(_))
                        && is_going(&pod)
                        && !run.was_stopped.load(Ordering::SeqCst);
                    match verdict {
                        Verdict::Pending(_) => {}
                        Verdict::Hopeless(end) => _ = hopeless.get_or_insert(end),
                        Verdict::Running { .. } => _ = advance(Stage::Running),
                        // Leaving politely when it is drained is no success.
                        Verdict::Ended(end) if is_disrupted && hopeless.is_none() => {
                            _ = advance(Stage::Over(RunEnd::new(end.exit_code.max(1), DELETED)))
                        }
                        Verdict::Ended(end) => {
                            _ = advance(Stage::Over(hopeless.clone().unwrap_or(end)))
                        }
                    }
                }
                Ok(Some(Ok(_)) | None) => break,
                Ok(Some(Err(_))) => {}
                Err(_) => self.explain_slow_start(run, reporter).await,
            }
            if hopeless.is_some() && !has_deleted {
                has_deleted = self.delete(run, Some(1)).await.is_ok();
            }
        }
        advance(Stage::Over(hopeless.unwrap_or(RunEnd::new(137, DELETED))));
        run.gone.cancel();
    }

    async fn explain_slow_start(&self, run: &Run, reporter: &Reporter) {
        let is_starting = |state: &RunState| matches!(state, RunState::Pending(reason) if reason.starts_with(STARTING));
        if !is_starting(&reporter.run().state) {
            return;
        }
        let (client, namespace) =
            (run.pods.clone().into_client(), run.pod.namespace().unwrap_or_default());
        if let Some(message) =
            latest_event(client, &namespace, &run.pod.uid().unwrap_or_default()).await
        {
            reporter.update(|context| {
                context.state = RunState::Pending(format!("{STARTING} slowly: {message}"))
            });
        }
    }
}

/// The end is reported only after the last of the output.
fn note(context: &mut RunnerContext, pod: &Pod, verdict: &Verdict) {
    context.details.insert(
        "node".to_owned(),
        pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).into(),
    );
    match verdict {
        Verdict::Pending(reason) => context.state = RunState::Pending(reason.clone()),
        Verdict::Running { is_ready } => {
            context.state = RunState::Running;
            context.details.insert(
                "ready".to_owned(),
                (*is_ready && pod.metadata.deletion_timestamp.is_none()).into(),
            );
        }
        Verdict::Hopeless(_) | Verdict::Ended(_) => {}
    }
}
