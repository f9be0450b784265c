//! Sends one member its group's manifests, one at a time and in order.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use soloist_transport::v1::member_client::MemberClient;
use soloist_transport::{Backoff, message};
use tokio::sync::watch;
use tonic::Code;
use tracing::{error, warn};

use crate::State;
use crate::configs::{Pushes, Revision};
use crate::roll::Connection;

/// How many bytes of manifests may be on their way at once, to all members together.
pub(crate) const MOST_IN_FLIGHT: usize = 64 << 20;

#[derive(Clone)]
pub(crate) struct Answer {
    pub(crate) revision: u64,
    pub(crate) refusal: Option<String>,
}

pub(crate) async fn keep_delivering(
    hub: &Arc<State>,
    to: &Connection,
    answer: watch::Sender<Option<Answer>>,
) -> Infallible {
    if !to.introduction.accepts_config {
        return pending().await;
    }
    let mut pushes = hub.configs.watch(&to.introduction.group);
    let at_connection = latest(&pushes.borrow());
    let mut sent = None;
    if pushes.borrow().is_latest_rejected() {
        Courier { hub, to, pushes: &pushes, at_connection }
            .deliver(|pushes| &pushes.last_applied)
            .await;
        sent = at_connection;
    }
    while pushes.wait_for(|pushes| latest(pushes) > sent).await.is_ok() {
        let courier = Courier { hub, to, pushes: &pushes, at_connection };
        let Some(answered) = courier.deliver(|pushes| &pushes.latest).await else { break };
        // It may have missed the last good one, while it was away or busy.
        if answered.refusal.is_some()
            && pushes
                .borrow()
                .last_applied
                .as_ref()
                .is_some_and(|good| Some(good.revision) > sent && good.revision < answered.revision)
        {
            Courier { at_connection: Some(u64::MAX), ..courier }
                .deliver(|pushes| &pushes.last_applied)
                .await;
        }
        sent = Some(answered.revision);
        answer.send_replace(Some(answered));
    }
    pending().await
}

fn latest(pushes: &Pushes) -> Option<u64> {
    pushes.latest.as_ref().map(|latest| latest.revision)
}

struct Courier<'a> {
    hub: &'a Arc<State>,
    to: &'a Connection,
    pushes: &'a watch::Receiver<Pushes>,
    /// Revisions up to this one are no new pushes.
    at_connection: Option<u64>,
}

impl Courier<'_> {
    /// Tries until the member has answered. A connection that is dead ends the session instead.
    async fn deliver(&self, which: fn(&Pushes) -> &Option<Revision>) -> Option<Answer> {
        let mut backoff = Backoff::up_to(Duration::from_secs(10));
        loop {
            let size = which(&self.pushes.borrow()).as_ref()?.manifest.len().min(MOST_IN_FLIGHT);
            let room = self.hub.in_flight.acquire_many(size as u32).await;
            let push = which(&self.pushes.borrow()).clone()?;
            let Revision { revision, file_name, manifest, .. } = &push;
            let revision = *revision;
            let request = message!(ApplyConfigRequest {
                revision,
                file_name,
                manifest,
                catching_up: Some(revision) <= self.at_connection
            });
            let refusal =
                match MemberClient::new(self.to.client.clone()).apply_config(request).await {
                    Err(error)
                        if matches!(error.code(), Code::Unavailable | Code::DeadlineExceeded) =>
                    {
                        drop((room, push));
                        backoff.pause().await;
                        continue;
                    }
                    outcome => outcome.err().map(|error| error.message().to_owned()),
                };
            if let Some(reason) = &refusal {
                warn!(group = %self.to.introduction.group, id = self.to.introduction.id, revision, reason, "a member has refused a config");
            }
            self.note_answer(push, refusal.is_none()).await;
            return Some(Answer { revision, refusal });
        }
    }

    async fn note_answer(&self, push: Revision, is_applied: bool) {
        if !self.pushes.borrow().has_been_applied(push.revision) {
            let (hub, group) = (self.hub.clone(), self.to.introduction.group.clone());
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || {
                hub.configs.note_answer(&group, push, is_applied)
            })
            .await
            {
                error!("{error}");
            }
        }
    }
}
