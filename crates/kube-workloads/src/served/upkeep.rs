//! Keeps one workload's objects and status up to date, for one term.

use std::time::Duration;

use serde_json::json;
use soloist_kube_fence::Error;
use soloist_lease::Term;
use soloist_workload::{Halt, Phase, WorkloadStatus};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

use super::Served;
use super::health::Health;
use super::repair::Repairs;
use crate::kind::Kind;
use crate::view::{Seen, Subject};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A Pod that has had no news for this long has its events looked at, and again after ever longer.
const SLOW_START: Duration = Duration::from_secs(3);
const RAREST_LOOK: Duration = Duration::from_secs(300);

/// Spaces out attempts that follow each other closely, as when another controller keeps undoing them.
struct Pace {
    next: Instant,
    pause: Duration,
}

impl Pace {
    fn slow_down(&mut self, longest: Duration) {
        let has_rested = self.next.elapsed() > LONGEST_PAUSE * 2;
        self.pause =
            if has_rested { SHORTEST_PAUSE } else { longest.min(self.pause + self.pause / 4) };
        self.next = Instant::now() + self.pause;
    }
}

impl Served {
    /// Returns when it is halted, with no write under way unless the term is over.
    pub(super) async fn keep_up(
        &self,
        term: &Term,
        halt: &Halt,
        status: &watch::Sender<WorkloadStatus>,
    ) {
        let upkeep = async {
            while let Err(error) = self.try_to_keep_up(term, halt, status).await {
                self.show(status, &Health::ailing(Phase::Failed, error), &Seen::default());
                halt.token().run_until_cancelled(sleep(LONGEST_PAUSE)).await?;
            }
            Some(())
        };
        self.home.site.within(term, LONGEST_PAUSE, upkeep).await;
        halt.token().cancelled().await;
    }

    async fn try_to_keep_up(
        &self,
        term: &Term,
        halt: &Halt,
        status: &watch::Sender<WorkloadStatus>,
    ) -> Result<(), Error> {
        let (client, lodging, hash) =
            (self.home.site.client().await?, self.lodging().await?, self.template_hash());
        let subject = Subject {
            client,
            group: &self.group,
            namespace: &lodging.namespace,
            workload: &self.name,
        };
        let claims =
            (!self.config.volumes.volumes.is_empty()).then_some(Kind::PersistentVolumeClaim);
        let kinds: Vec<_> =
            [self.kind, Kind::Service, Kind::Pod].into_iter().chain(claims).collect();
        let mut view = self.home.view.watch(&subject, &kinds, term);
        let mut repairs = Repairs::new(self, lodging.clone(), term);
        let mut pace = Pace { next: Instant::now(), pause: SHORTEST_PAUSE };
        let (mut failure, mut shown, mut look_after) = (None, None, SLOW_START);
        loop {
            let seen = view.borrow_and_update().clone();
            let is_due = failure.is_some() || repairs.is_due(&seen);
            let is_held_back = is_due && Instant::now() < pace.next;
            if is_due && !is_held_back {
                let Some(_calling) =
                    halt.token().run_until_cancelled(self.home.callers.acquire()).await
                else {
                    return Ok(());
                };
                let outcome = Box::pin(repairs.make(&seen)).await;
                if outcome != Ok(false) {
                    let is_refused = outcome.as_ref().is_err_and(|error| !error.may_pass());
                    pace.slow_down(if is_refused { LONGEST_PAUSE * 6 } else { LONGEST_PAUSE });
                }
                failure = outcome.err();
            }
            let trouble = || {
                seen.troubles.iter().find_map(|(kind, error)| kinds.contains(kind).then_some(error))
            };
            let mut health =
                match (failure.as_ref().or_else(trouble), repairs.refusals.values().next()) {
                    (Some(Error::TermOver), _) => return Ok(()),
                    (Some(error @ Error::Refused { code: 409, .. }), _) => {
                        Health::ailing(Phase::Pending, error)
                    }
                    (Some(error), _) => Health::ailing(
                        if error.may_pass() { Phase::Pending } else { Phase::Failed },
                        error,
                    ),
                    (_, Some(refusal)) => Health::ailing(Phase::Failed, refusal),
                    _ => self.health(&seen, &hash, &repairs.controller_uid),
                };
            if shown.replace((health.clone(), seen.clone())).as_ref()
                != Some(&(health.clone(), seen.clone()))
            {
                look_after = SLOW_START;
                self.show(status, &health, &seen);
            }
            tokio::select! {
                () = halt.token().cancelled() => return Ok(()),
                Ok(()) = view.changed() => {}
                () = sleep_until(pace.next), if is_held_back || failure.is_some() => {}
                () = sleep(look_after), if health.slow.is_some() => {
                    look_after = RAREST_LOOK.min(look_after * 3);
                    let said = repairs.ask_about(health.slow.as_deref().unwrap_or_default());
                    if let Some(said) = halt.token().run_until_cancelled(said).await.flatten() {
                        health.reason = health.reason.map(|reason| format!("{reason}: {said}"));
                        self.show(status, &health, &seen);
                    }
                }
            }
        }
    }

    fn show(&self, status: &watch::Sender<WorkloadStatus>, health: &Health, seen: &Seen) {
        status.send_modify(|status| {
            let (name, reason) = (
                &self.name,
                health.reason.as_deref().unwrap_or_default().replace(char::is_control, " "),
            );
            match health.phase {
                _ if health.is_ready && !status.healthy => {
                    info!(name: "workload.ready", workload = %name, "ready")
                }
                _ if health.is_ready || status.reason == health.reason => {}
                Phase::Failed => warn!(name: "workload.failed", workload = %name, "{reason}"),
                _ if status.healthy => {
                    warn!(name: "workload.not-ready", workload = %name, "{reason}")
                }
                _ => {}
            }
            status.enter(health.phase);
            (status.healthy, status.reason) = (health.is_ready, health.reason.clone());
            status.active = seen.pods().next().is_some();
            status.restarts = seen.pods().map(|(_, pod)| pod.restarts).sum();
            if matches!(health.phase, Phase::Failed | Phase::Backoff) {
                status.last_error.clone_from(&health.reason);
            }
            let details = [
                ("labels", json!(self.config.fields.labels)),
                ("object", json!(format!("{}/{}", self.kind.name(), self.object_name))),
                ("pods", self.pod_details(seen)),
            ];
            status.details =
                details.into_iter().map(|(key, detail)| (key.to_owned(), detail)).collect();
        });
    }
}
