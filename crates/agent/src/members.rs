//! Who is in the group. Each member keeps a record of its own, which only ever informs people.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use soloist_lease::{
    BootTime, Holder, Key, LeaseStore, StepDown, StoreError, StoreErrorKind, Version,
};
use tracing::{debug, warn};

use crate::state::State;

const PREFIX: &str = "members/";
/// After how many missed reports a member is shown as silent, and is forgotten.
const SILENT_AFTER: u32 = 3;
const FORGOTTEN_AFTER: u32 = 6;

/// Only its own member writes it, and from scratch, so there are no unknown fields to keep.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    format: u32,
    pub(crate) id: String,
    pub(crate) version: String,
    pub(crate) config_hash: String,
    seen_at_ms: u64,
    every_ms: u64,
}

impl Report {
    pub(crate) fn own(state: &State) -> Self {
        Self {
            format: 1,
            id: state.me.id.clone(),
            version: state.facilities.about.version.clone(),
            config_hash: state.config_hash.borrow().clone(),
            seen_at_ms: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            every_ms: interval(state).as_millis() as u64,
        }
    }

    pub(crate) fn seen_at(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.seen_at_ms)
    }

    pub(crate) fn is_silent(&self) -> bool {
        self.has_missed(SILENT_AFTER)
    }

    fn has_missed(&self, reports: u32) -> bool {
        self.seen_at()
            .elapsed()
            .is_ok_and(|age| age / reports > Duration::from_millis(self.every_ms))
    }
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) report: Report,
    key: Key,
    version: Version,
}

impl Member {
    pub(crate) fn is(&self, holder: &Holder) -> bool {
        self.key.as_str().strip_prefix(PREFIX) == Some(&holder.instance)
    }
}

pub(crate) struct Members {
    pub(crate) store: Arc<dyn LeaseStore>,
    last_list: Mutex<Vec<Member>>,
}

impl Members {
    pub(crate) fn new(store: Arc<dyn LeaseStore>) -> Self {
        Self { store, last_list: Mutex::default() }
    }

    pub(crate) async fn list(&self, by: BootTime) -> Result<Vec<Member>, StoreError> {
        let records = self.store.list(PREFIX, by).await?.into_iter();
        let members: Vec<_> = records
            .filter_map(|(key, entry)| {
                Some(Member {
                    report: serde_json::from_str(&entry.value).ok()?,
                    key,
                    version: entry.version,
                })
            })
            .collect();
        self.last_list.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&members);
        Ok(members)
    }

    pub(crate) fn last_list(&self) -> Vec<Member> {
        self.last_list.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

fn interval(state: &State) -> Duration {
    (state.lease / 3).clamp(Duration::from_secs(2), Duration::from_secs(20))
}

fn key(member: &Holder) -> Result<Key, StoreError> {
    Key::new(format!("{PREFIX}{}", member.instance))
        .map_err(|error| StoreError::new(StoreErrorKind::Other, error.to_string()))
}

/// Removes a member that has ended from its group's list, sooner than the leader would.
pub async fn forget_member(
    store: &dyn LeaseStore,
    member: &Holder,
    by: BootTime,
) -> Result<(), StoreError> {
    let key = key(member)?;
    if let Some(entry) = store.read(&key, by).await? {
        store.delete(&key, &entry.version, by).await?;
    }
    Ok(())
}

/// Reports until the agent closes, and then leaves. A write is never cut short, or it could land after that.
pub(crate) async fn take_part(state: Arc<State>) {
    let mut config_hash = state.config_hash.subscribe();
    let mut has_warned = false;
    loop {
        let next = BootTime::now() + interval(&state);
        let outcome = async { report(&state, next).await.and(tend(&state, next).await) };
        match outcome.await {
            Err(error) if error.kind() == StoreErrorKind::Denied && !has_warned => {
                has_warned = true;
                warn!("the list of members cannot be kept: {error}");
            }
            Err(error) => debug!("the list of members cannot be kept: {error}"),
            Ok(()) => {}
        }
        let term = state.term().map(|term| term.token());
        let has_nothing_to_run = config_hash.borrow().is_empty();
        let mut leading = state.leading.subscribe();
        tokio::select! {
            biased;
            () = state.closing.cancelled() => break,
            _ = config_hash.changed() => {}
            _ = leading.wait_for(|now| now.as_ref().map(|now| now.term.token()) > term), if has_nothing_to_run => {}
            () = next.reached() => {}
        }
    }
    let _ =
        forget_member(state.members.store.as_ref(), &state.me, BootTime::now() + interval(&state))
            .await;
}

async fn report(state: &State, by: BootTime) -> Result<(), StoreError> {
    let (store, key) = (&state.members.store, key(&state.me)?);
    let earlier = store.read(&key, by).await?.map(|entry| entry.version);
    let report = serde_json::json!(Report::own(state)).to_string();
    store.compare_and_swap(&key, earlier.as_ref(), &report, by).await.map(drop)
}

/// The leader's part: to forget the dead, and to give way if it has no config and another has.
async fn tend(state: &State, by: BootTime) -> Result<(), StoreError> {
    let Some(term) = state.term().filter(|_| !state.closing.is_cancelled()) else { return Ok(()) };
    for Member { report, key, version } in state.members.list(by).await? {
        if report.has_missed(FORGOTTEN_AFTER) {
            state.members.store.delete(&key, &version, by).await?;
        } else if state.config_hash.borrow().is_empty()
            && !report.config_hash.is_empty()
            && !report.is_silent()
        {
            term.step_down(
                StepDown::because("this member has no config yet, and another has").to(report.id),
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn format_1_opens() {
        let report: super::Report =
            serde_json::from_str(include_str!("../fixtures/member-v1.json")).unwrap();
        assert_eq!([report.id, report.config_hash], ["web-1", "3fa9c1d2e07b"]);
    }
}
