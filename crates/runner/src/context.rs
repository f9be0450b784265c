use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Error, Resource};

/// Names one run and holds its last known state. It holds no secret, and may be stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunnerContext {
    format: u32,
    /// What is being run.
    pub resource: Resource,
    /// The runner's name for the run.
    pub id: String,
    /// Its state when it was last refreshed.
    pub state: RunState,
    /// Facts that depend on the runner, such as `pid`, and fields from later releases.
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

impl RunnerContext {
    /// A run that has just started.
    pub fn new(resource: Resource, id: impl Into<String>) -> Self {
        Self { format: 1, resource, id: id.into(), state: RunState::Running, details: Map::new() }
    }

    /// How the run ended, if it has.
    pub fn end(&self) -> Option<&RunEnd> {
        match &self.state {
            RunState::Ended(end) => Some(end),
            RunState::Pending(_) | RunState::Running => None,
        }
    }
}

/// How far a run has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum RunState {
    /// It has been asked for, and waits for this reason.
    Pending(String),
    /// It has started.
    Running,
    /// It and all that it started are gone.
    Ended(RunEnd),
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunEnd {
    /// Its exit code, or 128 plus the signal that ended it.
    pub exit_code: i32,
    /// The same for people, such as "exited with code 3".
    pub reason: String,
    /// Whether it was stopped or killed from here, rather than ending by itself.
    pub interrupted: bool,
}

impl RunEnd {
    /// The end of a run that nobody interrupted.
    pub fn new(exit_code: i32, reason: impl Into<String>) -> Self {
        Self { exit_code, reason: reason.into(), interrupted: false }
    }

    /// The end of a container's main process, which may have been killed for its memory.
    pub fn of_container(exit_code: i32, is_out_of_memory: bool) -> Self {
        if is_out_of_memory && exit_code != 0 {
            return Self::new(
                exit_code,
                "ran out of memory, and was killed; raise its `resources`",
            );
        }
        Self::new(exit_code, format!("exited with code {exit_code}"))
    }
}

impl From<Error> for RunEnd {
    /// The end of a run that could not be started.
    fn from(error: Error) -> Self {
        Self::new(
            if let Error::NotStarted { exit_code, .. } = error { exit_code } else { 126 },
            error.to_string(),
        )
    }
}

/// What happened to a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// It was started.
    Create,
    /// Its state changed.
    Update,
    /// It was cleaned up.
    Delete,
}

/// A change to one run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunEvent {
    /// What happened.
    pub kind: EventKind,
    /// The run after the change.
    pub run: RunnerContext,
}

impl RunEvent {
    /// An event of this kind for this run.
    pub fn new(kind: EventKind, run: RunnerContext) -> Self {
        Self { kind, run }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_keeps_unknown_fields() {
        let stored: Value =
            serde_json::from_str(include_str!("../fixtures/context-v1.json")).unwrap();
        let run: RunnerContext = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(run.end().unwrap().exit_code, 3);
        assert_eq!(serde_json::to_value(run).unwrap(), stored);
    }
}
