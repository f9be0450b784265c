//! The harness for black-box tests: real agents in a scratch folder, and the witness that catches
//! two copies running at once.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::print_stderr,
    clippy::print_stdout,
    reason = "this is test code"
)]

mod asking;
pub mod bench;
mod browser;
mod chaos;
mod cluster;
mod crowd;
mod fleet;
mod ground;
mod link;
mod member;
mod scene;
mod services;
mod sighting;
mod soak;

use std::time::{Duration, Instant};

pub use asking::Answer;
pub use browser::{Browser, fetch};
pub use chaos::{ChaosReport, chaos};
pub use cluster::{Cluster, NodeFault, repository, volume};
pub use crowd::Crowd;
pub use fleet::Fleet;
pub use ground::{Ground, IMAGE, Place};
pub use link::{Fate, Link, Way};
pub use member::{Member, is_alive};
pub use nix::sys::signal::Signal;
pub use scene::{Scene, program};
pub use services::{Daemon, Service, Store, conda_program, free_port};
pub use sighting::Sighting;
pub use soak::soak;

/// Longer than anything should take, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(45);

/// Polls until `found` gives something, and panics if it never does.
#[track_caller]
pub fn wait_for<T>(what: &str, found: impl FnMut() -> Option<T>) -> T {
    wait_within(PATIENCE, Duration::from_millis(10), what, found)
}

/// As [`wait_until`], for what a cluster does in several steps, and is costly to ask about.
#[track_caller]
pub fn wait_long(what: &str, mut holds: impl FnMut() -> bool) {
    wait_within(PATIENCE * 4, Duration::from_millis(250), what, || holds().then_some(()));
}

#[track_caller]
fn wait_within<T>(
    patience: Duration,
    pause: Duration,
    what: &str,
    mut found: impl FnMut() -> Option<T>,
) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(began.elapsed() < patience, "gave up waiting for {what}");
        std::thread::sleep(pause);
    }
}

/// Polls until `holds` is true, and panics if it never is.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// The least, median, 95th percentile and greatest of some times, in milliseconds.
pub fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let at = |percent: usize| {
        times
            .get((times.len().max(1) - 1) * percent / 100)
            .map_or(f64::NAN, |time| time.as_secs_f64() * 1e3)
    };
    format!(
        "n={:<4} min {:7.1}  median {:7.1}  p95 {:7.1}  max {:7.1} ms",
        times.len(),
        at(0),
        at(50),
        at(95),
        at(100)
    )
}
