//! Soloist beside its peers, on the same work in the same run. Unlike a test, a measurement may sleep.

mod address;
mod calls;
mod cron;
mod handover;
mod lost_host;
mod release;
mod supervise;
pub(crate) mod usage;

use std::path::PathBuf;
use std::time::Duration;

pub use address::address;
pub use calls::calls;
pub use cron::cron;
pub use handover::{frozen, handover, stores};
pub use lost_host::lost_host;
pub use release::release;
pub use supervise::{scale, supervise};

use crate::conda_program;

/// One program's samples of one thing.
struct Series {
    name: String,
    sorted: Vec<f64>,
}

impl Series {
    fn new(name: impl Into<String>, samples: impl IntoIterator<Item = f64>) -> Self {
        let mut sorted = Vec::from_iter(samples);
        sorted.sort_by(f64::total_cmp);
        Self { name: name.into(), sorted }
    }

    fn median(&self) -> f64 {
        self.sorted[self.sorted.len() / 2]
    }
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

fn now() -> Duration {
    soloist_lease::BootTime::now().since_boot()
}

/// Prints each series. Each of `ours` is also shown as a ratio to the best of `peers`, and whether that meets the target.
fn report(work: &str, ours: &[Series], peers: &[Series], target: Option<f64>) {
    println!("\n{work}");
    let best = peers.iter().min_by(|a, b| a.median().total_cmp(&b.median()));
    for (series, is_ours) in
        ours.iter().map(|own| (own, true)).chain(peers.iter().map(|peer| (peer, false)))
    {
        let Series { name, sorted } = series;
        print!(
            "  {name:24} median {:9.2}   from {:9.2} to {:9.2}   n={:<4}",
            series.median(),
            sorted[0],
            sorted[sorted.len() - 1],
            sorted.len()
        );
        if let Some(best) = best.filter(|_| is_ours) {
            let ratio = series.median() / best.median();
            print!(" {ratio:.4} of {}", best.name);
            target.iter().for_each(|target| {
                print!(": {} {target:.4}", if ratio <= *target { "meets" } else { "MISSES" })
            });
        }
        println!();
    }
}

fn peer(program: &str) -> Option<PathBuf> {
    let found = Some(conda_program(program)).filter(|path| path.is_absolute());
    found
        .is_none()
        .then(|| println!("\n{program} is not installed; run `cargo xtask setup --peers`"));
    found
}
