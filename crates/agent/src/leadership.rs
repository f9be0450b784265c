//! What an agent does as each term begins and ends.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::TryFutureExt;
use futures::future::OptionFuture;
use soloist_guard::Guard;
use soloist_leader::{CancellationToken, LeaderElector};
use soloist_lease::{Key, RecordError, Term};
use soloist_manager::Sight;
use soloist_transport::Backoff;
use soloist_workload::Wanted;
use tracing::{info, warn};

use crate::state::{Leading, State};

/// The record of the workloads that an operator has stopped: a list of names.
pub(crate) static STOPPED: Key = Key::fixed("stopped");

const TIME_TO_LOOK: Duration = Duration::from_secs(5);

pub(crate) type Names = BTreeSet<String>;

pub(crate) async fn campaign(
    state: &State,
    elector: &LeaderElector,
    guard: &Guard,
    shutdown: CancellationToken,
) -> Result<(), soloist_leader::Error> {
    let lead = |term: Term| {
        guard.protect(&term);
        state.facilities.logs.iter().for_each(|logs| logs.mark());
        let obstacle = Some("its term has only just begun".to_owned());
        state.leading.send_replace(Some(Leading { term: term.clone(), obstacle }));
        let mut sight = Sight::default();
        sight.unread.extend(state.feed.iter().map(|_| Wanted::EVERYWHERE.to_owned()));
        state.sight.send_replace(sight);
        async move {
            let feed =
                state.feed.as_ref().map(|feed| feed.follow(&term, &state.manager, &state.sight));
            tokio::join!(take_over(state, &term), OptionFuture::from(feed));
        }
    };
    let hand_over = || async {
        let stopped = state.manager.stop_all().await;
        let finished = match state.term() {
            Some(term) => finish(state, guard, &term, stopped.is_ok()).await,
            None => Ok(()),
        };
        state.leading.send_replace(None);
        state.manager.forget_resources();
        finished?;
        Ok(stopped?)
    };
    elector.run(shutdown, lead, hand_over).await
}

async fn finish(
    state: &State,
    guard: &Guard,
    term: &Term,
    has_stopped: bool,
) -> Result<(), soloist_guard::Error> {
    for custodian in &state.custodians {
        custodian.hand_over(term).await;
    }
    // Only the guard can tell that nothing at all is left. What would not stop may keep it waiting
    // for ever, and then the lease is left to expire anyway.
    let limit = if has_stopped { Duration::MAX } else { Duration::from_secs(1) };
    tokio::time::timeout(limit, guard.finish(term)).await.unwrap_or(Ok(()))
}

/// Workloads start after reads alone. Those see every stop that an operator was told of, since the
/// last leader answered only within its term. The write that shuts that leader out follows.
async fn take_over(state: &State, term: &Term) {
    let records = term.records();
    let unreadable = |error: RecordError| {
        format!("it cannot take over the record of stopped workloads: {error}")
    };
    let stopped: Names =
        insist(state, || records.read(&STOPPED).map_err(unreadable)).await.unwrap_or_default();
    for name in stopped.iter().filter(|name| state.manager.workload(name).is_some()) {
        info!(name: "workload.kept-stopped", workload = %name, "not started, as an operator has stopped it; `soloist start {name}` starts it");
    }
    state.manager.keep_stopped(stopped);
    let mut unread = insist(state, || account(state, term)).await;
    state.manager.start_all(term);
    state.manager.keep_stopped(
        insist(state, || records.claim(&STOPPED).map_err(unreadable)).await.unwrap_or_default(),
    );
    // Or an operator would be told that a custom resource's workload does not exist.
    let mut sight = state.sight.subscribe();
    let has_looked = sight.wait_for(|sight| sight.unread.is_empty() || !sight.warnings.is_empty());
    drop(tokio::time::timeout(TIME_TO_LOOK, has_looked).await);
    note_obstacle(state, None);

    let mut backoff = Backoff::up_to(Duration::from_secs(30));
    while sight.wait_for(|sight| !sight.unread.is_superset(&unread)).await.is_ok() {
        match account(state, term).await {
            Ok(still_unread) => unread = still_unread,
            Err(obstacle) => {
                warn!("{obstacle}");
                backoff.pause().await;
            }
        }
    }
}

/// Has the custodians remove what is not wanted, and gives the namespaces that they had to spare.
async fn account(state: &State, term: &Term) -> Result<Names, String> {
    let (mut changes, mut wanted) = (state.manager.watch_configs(), Wanted::default());
    // A config that changed meanwhile may have dropped a workload whose Pod was spared.
    changes.mark_changed();
    while changes.has_changed().unwrap_or(false) {
        changes.mark_unchanged();
        // In this order, as a namespace is read only once its configs are there.
        wanted.unread = state.sight.borrow().unread.clone();
        let configs = state.manager.configs().into_iter();
        wanted.configs = configs.map(|config| (config.name.clone(), config)).collect();
        wanted.stopped = state.manager.kept_stopped();
        for custodian in &state.custodians {
            custodian.take_over(term, &wanted).await.map_err(|error| error.to_string())?;
        }
    }
    Ok(wanted.unread)
}

async fn insist<T, Attempt: Future<Output = Result<T, String>>>(
    state: &State,
    attempt: impl Fn() -> Attempt,
) -> T {
    let (mut backoff, mut has_warned) = (Backoff::up_to(Duration::from_secs(1)), false);
    loop {
        match attempt().await {
            Ok(outcome) => return outcome,
            Err(obstacle) => {
                if !std::mem::replace(&mut has_warned, true) {
                    warn!(name: "term.held-up", "{obstacle}");
                }
                note_obstacle(state, Some(obstacle));
            }
        }
        backoff.pause().await;
    }
}

fn note_obstacle(state: &State, obstacle: Option<String>) {
    state.leading.send_modify(|leading| {
        if let Some(leading) = leading {
            leading.obstacle = obstacle;
        }
    });
}
