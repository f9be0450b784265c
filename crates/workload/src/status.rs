use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Where a workload is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Phase {
    /// It is not started.
    #[default]
    Stopped,
    /// It waits for its dependencies, or is being started.
    Pending,
    /// It runs.
    Running,
    /// It waits for its next slot.
    Scheduled,
    /// It has ended, and waits to be started again.
    Backoff,
    /// It has been told to stop.
    Stopping,
    /// It has ended well, and will not start again in this term.
    Succeeded,
    /// It has ended badly, and will not start again in this term.
    Failed,
}

/// How a workload is doing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WorkloadStatus {
    /// Where it is in its life.
    pub phase: Phase,
    /// Whether something of it is running.
    pub active: bool,
    /// Whether it runs and is ready, or has succeeded. Its dependents wait for this.
    pub healthy: bool,
    /// How often it has been restarted in this term.
    pub restarts: u32,
    /// What it is waiting for in this phase, such as an image.
    pub reason: Option<String>,
    /// The last thing that went wrong.
    pub last_error: Option<String>,
    /// When its phase last changed.
    pub last_transition: SystemTime,
    /// Facts that depend on its type.
    pub details: Map<String, Value>,
}

impl Default for WorkloadStatus {
    fn default() -> Self {
        Self {
            phase: Phase::Stopped,
            active: false,
            healthy: false,
            restarts: 0,
            reason: None,
            last_error: None,
            last_transition: SystemTime::now(),
            details: Map::new(),
        }
    }
}

impl WorkloadStatus {
    /// Why it is not simply running, for people.
    pub fn explanation(&self) -> Option<String> {
        let last_error = self.last_error.as_deref();
        Some(match (self.phase, self.details.get("waitingFor")) {
            (_, Some(dependency)) => format!("waiting for {dependency} to be ready"),
            _ if self.reason.is_some() => return self.reason.clone(),
            (Phase::Scheduled, _) if !self.healthy => {
                format!("the last run failed: {}", last_error.unwrap_or_default())
            }
            (Phase::Running, _) if !self.healthy => {
                last_error.unwrap_or("not ready yet").to_owned()
            }
            (Phase::Backoff, _) => {
                format!("{}; it will be restarted", last_error.unwrap_or("it has exited"))
            }
            (Phase::Failed, _) => last_error.unwrap_or("it has failed").to_owned(),
            (Phase::Succeeded, _) => "it has finished".to_owned(),
            _ => return None,
        })
    }

    /// Moves to `phase`. A running workload is not healthy until it says so.
    pub fn enter(&mut self, phase: Phase) {
        if self.phase != phase {
            (self.phase, self.reason) = (phase, None);
            self.active = matches!(phase, Phase::Running | Phase::Stopping);
            self.healthy = phase == Phase::Succeeded;
            self.last_transition = SystemTime::now();
        }
    }
}
