//! What an agent does as each term begins and ends.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::TryFutureExt;
use soloist_guard::Guard;
use soloist_leader::{CancellationToken, LeaderElector};
use soloist_lease::{Key, RecordError, Term};
use soloist_transport::Backoff;
use tracing::{info, warn};

use crate::state::{Leading, State};

/// The record of the workloads that an operator has stopped: a list of names.
pub(crate) static STOPPED: Key = Key::fixed("stopped");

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
        take_over(state, term)
    };
    let hand_over = || async {
        let stopped = state.manager.stop_all().await;
        let finished = match state.term() {
            Some(term) => finish(state, guard, &term, stopped.is_ok()).await,
            None => Ok(()),
        };
        state.leading.send_replace(None);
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
async fn take_over(state: &State, term: Term) {
    let records = term.records();
    let unreadable = |error: RecordError| {
        format!("it cannot take over the record of stopped workloads: {error}")
    };
    let stopped: Names =
        insist(state, || records.read(&STOPPED).map_err(unreadable)).await.unwrap_or_default();
    for name in stopped.iter().filter(|name| state.manager.workload(name).is_some()) {
        info!(name: "workload.kept-stopped", workload = %name, "not started, as an operator has stopped it; `soloist start {name}` starts it");
    }
    state.manager.keep_stopped(stopped.clone());
    let account = || async {
        // A config that changed meanwhile may have dropped a workload whose Pod was spared.
        let mut changes = state.manager.watch_configs();
        changes.mark_changed();
        while changes.has_changed().unwrap_or(false) {
            changes.mark_unchanged();
            let mut wanted = state.manager.configs();
            wanted.retain(|config| !stopped.contains(&config.name));
            for custodian in &state.custodians {
                custodian.take_over(&term, &wanted).await.map_err(|error| error.to_string())?;
            }
        }
        Ok(())
    };
    insist(state, account).await;
    state.manager.start_all(&term);
    state.manager.keep_stopped(
        insist(state, || records.claim(&STOPPED).map_err(unreadable)).await.unwrap_or_default(),
    );
    note_obstacle(state, None);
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
