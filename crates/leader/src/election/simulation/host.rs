//! One simulated machine: its clocks, its agent, and a workload under a guard.

use std::time::Duration;

use fastrand::Rng;
use soloist_lease::{BootTime, Deadline, Holder, StepDown, Token};

use crate::election::{Election, Event, Now, Settings};

/// True time, in microseconds.
pub(super) type Time = u64;
pub(super) const SECOND: Time = 1_000_000;

pub(super) struct Host {
    /// Rises at each restart, so that replies to a dead agent reach nobody.
    pub(super) life: u64,
    pub(super) settings: Settings,
    /// `None` while the agent is dead.
    pub(super) election: Option<Election>,
    pub(super) paused_until: Time,
    pub(super) cut_off_until: Time,
    /// What arrived during a pause.
    pub(super) backlog: Vec<Event>,
    pub(super) work: Option<Work>,
    /// Ticks per thousand true ones.
    rate: u64,
    uptime_at_start: Time,
    wall_clock_skew: Time,
}

pub(super) struct Work {
    pub(super) token: Token,
    pub(super) deadline: Deadline,
    /// When it will exit, once it has been told to stop.
    pub(super) exits_at: Option<Time>,
    pub(super) step_down: Option<StepDown>,
    /// The agent has reported that this work stopped, or gave up on it.
    pub(super) reported: bool,
}

impl Host {
    pub(super) fn new(rng: &mut Rng, lease: Duration, store_may_lose_writes: bool) -> Self {
        let me = Holder::new(["twin", "twin", "other"][rng.usize(..3)], "");
        Self {
            life: 0,
            settings: Settings { me, lease, address: None, store_may_lose_writes },
            election: None,
            paused_until: 0,
            cut_off_until: 0,
            backlog: Vec::new(),
            work: None,
            rate: rng.u64(980..=1020),
            uptime_at_start: rng.u64(..1000 * SECOND),
            wall_clock_skew: rng.u64(..SECOND / 2),
        }
    }

    pub(super) fn start_agent(&mut self, rng: &mut Rng) {
        self.life += 1;
        self.settings.me.instance = rng.u64(..).to_string();
        self.election = Some(Election::new(self.settings.clone()));
        self.paused_until = 0;
        self.backlog.clear();
    }

    pub(super) fn clocks(&self, now: Time) -> Now {
        let boot = Duration::from_micros(self.uptime_at_start + now * self.rate / 1000);
        let unix_ms = 1_800_000_000_000 + (now + self.wall_clock_skew) / 1000;
        Now { boot: BootTime::from_boot(boot), unix_ms, guards_backstop: BootTime::default() }
    }

    /// The first true time at which this host's clock has reached `local`.
    pub(super) fn true_time(&self, local: BootTime) -> Time {
        let micros = local.since_boot().as_nanos().div_ceil(1000) as u64;
        (micros.saturating_sub(self.uptime_at_start) * 1000).div_ceil(self.rate)
    }
}
