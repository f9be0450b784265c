//! The record `cron/NAME`: how far the schedule has come, and what became of its latest slots.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use soloist_lease::Token;

const MOST_ENTRIES: usize = 100;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct History {
    /// The schedule that `last_slot` counts for. Empty while the job is suspended.
    pub(crate) schedule: String,
    /// Every slot up to here is accounted for. It only goes up.
    pub(crate) last_slot: Timestamp,
    /// Oldest first.
    #[serde(rename = "history")]
    pub(crate) entries: Vec<Entry>,
    /// When a run last ended well, which may be before the oldest entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_success: Option<Timestamp>,
    /// How many slots and triggered runs have ever ended in each state.
    pub(crate) totals: BTreeMap<String, u64>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// One run, or a row of missed slots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Entry {
    /// The slot in Unix seconds, or `t` and the milliseconds of a trigger.
    pub(crate) id: String,
    pub(crate) scheduled_time: Timestamp,
    /// Text, so that a later release's states are kept.
    pub(crate) state: String,
    /// The last of the missed slots, and how many they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) until: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) count: Option<u64>,
    /// The term that claimed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) token: Option<Token>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ended_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
    /// It was interrupted, and has yet to run again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_owed: bool,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

pub(crate) const RUNNING: &str = "running";
pub(crate) const SUCCEEDED: &str = "succeeded";
pub(crate) const FAILED: &str = "failed";
pub(crate) const MISSED: &str = "missed";
pub(crate) const INTERRUPTED: &str = "interrupted";

impl Entry {
    pub(crate) fn for_slot(slot: Timestamp) -> Self {
        Self { id: slot.as_second().to_string(), scheduled_time: slot, ..Self::default() }
    }
}

impl History {
    pub(crate) fn running(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.state == RUNNING)
    }

    /// The latest run that has come to an end.
    pub(crate) fn last_result(&self) -> Option<&Entry> {
        self.entries
            .iter()
            .filter(|entry| entry.ended_at.is_some())
            .max_by_key(|entry| entry.ended_at)
    }

    pub(crate) fn total(&self, state: &str) -> u64 {
        self.totals.get(state).copied().unwrap_or(0)
    }

    pub(crate) fn claim(&mut self, run: &Entry, token: Token) {
        let Entry { id, scheduled_time, .. } = run.clone();
        self.push(Entry {
            id,
            scheduled_time,
            state: RUNNING.to_owned(),
            token: Some(token),
            ..Entry::default()
        });
    }

    /// Ends a running entry, and gives it for more to be noted.
    pub(crate) fn end(&mut self, id: &str, state: &str, now: Timestamp) -> Option<&mut Entry> {
        let entry =
            self.entries.iter_mut().find(|entry| entry.id == id && entry.state == RUNNING)?;
        (entry.state, entry.ended_at) = (state.to_owned(), Some(now));
        *self.totals.entry(state.to_owned()).or_default() += 1;
        self.last_success = (state == SUCCEEDED).then_some(now).or(self.last_success);
        Some(entry)
    }

    pub(crate) fn miss(&mut self, first: Timestamp, last: Timestamp, count: u64, reason: &str) {
        *self.totals.entry(MISSED.to_owned()).or_default() += count;
        match self
            .entries
            .last_mut()
            .filter(|entry| entry.state == MISSED && entry.reason.as_deref() == Some(reason))
        {
            Some(row) => {
                (row.until, row.count) = (Some(last), Some(row.count.unwrap_or(1) + count))
            }
            None => self.push(Entry {
                state: MISSED.to_owned(),
                until: Some(last),
                count: Some(count),
                reason: Some(reason.to_owned()),
                ..Entry::for_slot(first)
            }),
        }
    }

    fn push(&mut self, entry: Entry) {
        self.entries.push(entry);
        let mut excess = self.entries.len().saturating_sub(MOST_ENTRIES);
        self.entries.retain(|entry| {
            let is_dropped = excess > 0 && entry.state != RUNNING && !entry.is_owed;
            excess -= usize::from(is_dropped);
            !is_dropped
        });
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn format_1_opens_and_keeps_unknown_fields() {
        let fixture = include_str!("../fixtures/cron-v1.json");
        let history: super::History = serde_json::from_str(fixture).unwrap();
        assert_eq!((history.running().count(), history.total("missed")), (1, 3));
        assert_eq!(serde_json::json!(history).to_string(), fixture.trim());
    }
}
