//! What an agent does as each term begins and ends.

use std::collections::BTreeSet;
use std::time::Duration;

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
        // Only the guard can tell that no process at all is left.
        let finished = match state.term() {
            Some(term) => guard.finish(&term).await,
            None => Ok(()),
        };
        state.leading.send_replace(None);
        finished?;
        Ok(stopped?)
    };
    elector.run(shutdown, lead, hand_over).await
}

/// Workloads start after one read. That sees every stop that an operator was told of, since the
/// last leader answered only within its term. The write that shuts that leader out follows.
async fn take_over(state: &State, term: Term) {
    let records = term.records();
    let stopped = insist(state, || records.read(&STOPPED)).await;
    for name in stopped.iter().filter(|name| state.manager.workload(name).is_some()) {
        info!(name: "workload.kept-stopped", workload = %name, "not started, as an operator has stopped it; `soloist start {name}` starts it");
    }
    state.manager.keep_stopped(stopped);
    state.manager.start_all(&term);
    state.manager.keep_stopped(insist(state, || records.claim(&STOPPED)).await);
    note_obstacle(state, None);
}

async fn insist<Attempt>(state: &State, attempt: impl Fn() -> Attempt) -> Names
where
    Attempt: Future<Output = Result<Option<Names>, RecordError>>,
{
    let (mut backoff, mut has_warned) = (Backoff::up_to(Duration::from_secs(2)), false);
    loop {
        match attempt().await {
            Ok(names) => return names.unwrap_or_default(),
            Err(error) => {
                let obstacle =
                    format!("it cannot take over the record of stopped workloads: {error}");
                if !std::mem::replace(&mut has_warned, true) {
                    warn!(name: "store.failed", "{obstacle}");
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
