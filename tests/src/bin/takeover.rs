//! Measures the time from a signal to the leader until the standby's command runs.

#![allow(clippy::print_stdout, reason = "it is a program")]

use soloist_lease::BootTime;
use soloist_tests::{Scene, Signal, spread};

const TRIALS: usize = 50;

fn main() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let scene = Scene::new();
        let start = |trial: usize| scene.run(&trial.to_string(), "", "exec ./witness .");
        let mut leader = start(0);
        scene.nth_start(1);
        let gaps = (1..=TRIALS).map(|trial| {
            let standby = start(trial);
            standby.until_logged("standing by");
            let signalled = BootTime::now().since_boot();
            leader.signal(signal);
            let gap = scene.nth_start(trial + 1).at - signalled;
            std::mem::replace(&mut leader, standby).exit_code();
            gap
        });
        println!("{signal}  {}", spread(gaps.collect()));
    }
}
