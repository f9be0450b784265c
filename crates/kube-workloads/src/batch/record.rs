//! The record `batches/NAME`. An object can be deleted as soon as it ends, so it alone cannot tell what has run.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use soloist_adapter::{Phase, Status};
use soloist_kube_fence::Error;
use soloist_lease::{Key, Term};

pub(super) const VERSION_ANNOTATION: &str = "soloist.dev/version";
pub(super) const RUN_ANNOTATION: &str = "soloist.dev/run";
const MOST_VERSIONS: usize = 2000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum State {
    #[default]
    Due,
    Created,
    Succeeded,
    Failed,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    version: String,
    /// How often it has been triggered.
    pub(super) run: u64,
    pub(super) state: State,
    reason: String,
    message: String,
    /// The versions that have succeeded, oldest first.
    done: Vec<String>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

pub(super) fn version_of(object: &DynamicObject) -> Option<&str> {
    object.annotations().get(VERSION_ANNOTATION).map(String::as_str)
}

fn key(workload: &str) -> Result<Key, Error> {
    Key::new(format!("batches/{workload}")).map_err(|error| Error::Unfit(error.to_string()))
}

impl Record {
    pub(super) async fn remove(workload: &str, term: &Term) -> Result<(), Error> {
        Ok(term.records().remove(&key(workload)?).await?)
    }

    pub(super) async fn change(
        workload: &str,
        term: &Term,
        change: impl Fn(&mut Self),
    ) -> Result<Self, Error> {
        let change = |record: Option<Self>| {
            let mut record = record.unwrap_or_default();
            change(&mut record);
            record
        };
        Ok(term.records().update(&key(workload)?, change).await?)
    }

    pub(super) fn turn_to(&mut self, version: &str) {
        if self.version != version {
            version.clone_into(&mut self.version);
            self.enter(if self.done.contains(&self.version) {
                State::Succeeded
            } else {
                State::Due
            });
        }
    }

    /// Makes it due as this run, whatever became of the earlier ones.
    pub(super) fn begin_run(&mut self, run: u64) {
        if self.run < run {
            self.run = run;
            self.enter(State::Due);
        }
    }

    /// A later run than the record's means that the store has lost the record.
    pub(super) fn is_about(&self, object: &DynamicObject) -> bool {
        let run = object.annotations().get(RUN_ANNOTATION).and_then(|run| run.parse().ok());
        version_of(object) == Some(&self.version) && run >= Some(self.run)
    }

    pub(super) fn note(&mut self, status: &Status) {
        self.enter(match status.phase {
            Phase::Pending | Phase::Running => return self.enter(State::Created),
            Phase::Succeeded => State::Succeeded,
            Phase::Failed => State::Failed,
        });
        (self.reason, self.message) =
            (format!("{:.100}", status.reason), format!("{:.600}", status.message));
        if self.state == State::Succeeded && !self.done.contains(&self.version) {
            self.done.push(self.version.clone());
            self.done.drain(..self.done.len().saturating_sub(MOST_VERSIONS));
        }
    }

    /// We end it ourselves, so it has not had its run.
    pub(super) fn withdraw(&mut self) {
        if self.state == State::Created {
            self.enter(State::Due);
        }
    }

    pub(super) fn forgive(&mut self) {
        if self.state != State::Succeeded {
            self.enter(State::Due);
        }
    }

    pub(super) fn end(&self) -> Option<Status> {
        let phase = match self.state {
            State::Due | State::Created => return None,
            State::Succeeded => Phase::Succeeded,
            State::Failed => Phase::Failed,
        };
        let reason = if self.reason.is_empty() { "Succeeded" } else { &self.reason };
        Some(Status::new(phase, reason, &self.message))
    }

    fn enter(&mut self, state: State) {
        (self.state, self.reason, self.message) = (state, String::new(), String::new());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_keeps_unknown_fields_and_what_has_succeeded() {
        let fixture = include_str!("../../fixtures/batch-v1.json");
        let mut record: Record = serde_json::from_str(fixture).unwrap();
        assert_eq!(serde_json::json!(record).to_string(), fixture.trim());
        for (version, state) in [("2", State::Failed), ("1", State::Succeeded), ("2", State::Due)] {
            record.turn_to(version);
            assert_eq!(record.state, state);
        }
    }
}
