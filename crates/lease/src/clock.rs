use std::ops::Add;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// A point on `CLOCK_BOOTTIME`, which is never set, counts time in suspend, and reads the same in
/// every process of a host.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct BootTime(Duration);

impl BootTime {
    /// The present.
    pub fn now() -> Self {
        let now = clock_gettime(ClockId::Boottime);
        Self(Duration::new(now.tv_sec as u64, now.tv_nsec as u32))
    }

    /// The point that lies `elapsed` after boot.
    pub const fn from_boot(elapsed: Duration) -> Self {
        Self(elapsed)
    }

    /// How long after boot this point lies.
    pub const fn since_boot(self) -> Duration {
        self.0
    }

    /// The time from `earlier` until this point; zero if that is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }

    /// The time from now until this point; zero once it has passed.
    pub fn remaining(self) -> Duration {
        self.since(Self::now())
    }

    /// Sleeps until this point.
    pub async fn reached(self) {
        // Tokio's clock stands still in suspend, so look at ours again now and then.
        while !self.remaining().is_zero() {
            tokio::time::sleep(self.remaining().min(Duration::from_secs(1))).await;
        }
    }

    /// Runs `work` until this point. `None` means that it did not finish.
    pub async fn bound<T>(self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            output = work => Some(output),
            () = self.reached() => None,
        }
    }
}

impl Add<Duration> for BootTime {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}

/// When a term's workloads must end, unless the lease is renewed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Deadline {
    /// The term is over: workloads get their stop signal, and none may start. 0.7 L.
    pub stop_at: BootTime,
    /// Workloads are killed. 0.9 L.
    pub kill_at: BootTime,
    /// The last resort fires, for when whatever should have killed them has not. 0.95 L.
    pub backstop_at: BootTime,
}

impl Deadline {
    /// The deadline earned by a successful write, *sent* at `sent`, of a lease that lasts `lease`.
    pub fn after(sent: BootTime, lease: Duration) -> Self {
        let twentieths = |count| sent + lease / 20 * count;
        Self { stop_at: twentieths(14), kill_at: twentieths(18), backstop_at: twentieths(19) }
    }

    /// This deadline with no time left at `now`. The backstop stays, so the kill has time to work.
    #[must_use]
    pub fn cut_short(self, now: BootTime) -> Self {
        Self { stop_at: self.stop_at.min(now), kill_at: self.kill_at.min(now), ..self }
    }
}
