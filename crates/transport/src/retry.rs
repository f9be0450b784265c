use std::time::Duration;

use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

const HEADER: &str = "soloist-retry";

/// Marks an error as one that a failover may cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Retry {
    /// The call has had no effect.
    Untried,
    /// The call may have had its effect.
    Unknown,
    /// The call has had no effect, and needs the leader, which this member can never ask.
    Elsewhere,
}

impl Retry {
    /// An error with this mark: `FAILED_PRECONDITION` for [`Self::Elsewhere`], and otherwise `UNAVAILABLE`.
    pub fn error(self, message: impl Into<String>) -> Status {
        let mut status = Status::new(
            if self == Self::Elsewhere { Code::FailedPrecondition } else { Code::Unavailable },
            message,
        );
        status.metadata_mut().insert(HEADER, MetadataValue::from_static(self.word()));
        status
    }

    /// The mark on this error, if it has one.
    pub fn of(status: &Status) -> Option<Self> {
        let word = status.metadata().get(HEADER)?;
        [Self::Untried, Self::Unknown, Self::Elsewhere].into_iter().find(|mark| word == mark.word())
    }

    fn word(self) -> &'static str {
        match self {
            Self::Untried => "untried",
            Self::Unknown => "unknown",
            Self::Elsewhere => "elsewhere",
        }
    }
}

/// Pauses between attempts, which double up to a limit. Each is drawn from the upper half of its
/// length, so that a fleet does not come back all at once.
#[derive(Clone, Debug)]
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    /// Pauses from 100 ms up to `longest`.
    pub fn up_to(longest: Duration) -> Self {
        Self { next: Duration::from_millis(100), longest }
    }

    /// Starts afresh, as after a connection that has lasted.
    pub fn reset(&mut self) {
        *self = Self::up_to(self.longest);
    }

    /// Sleeps for the next pause.
    pub async fn pause(&mut self) {
        let length = self.next.min(self.longest);
        self.next = length.saturating_mul(2);
        tokio::time::sleep(length.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }
}
