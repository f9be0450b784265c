//! Measures the time from a signal to the leader until the standby's command runs.

#![allow(clippy::print_stdout, reason = "it is a program")]

use clap::ValueEnum;
use soloist_lease::BootTime;
use soloist_tests::{Scene, Service, Signal, Store, spread};

const TRIALS: usize = 50;

fn main() {
    for store in Store::value_variants() {
        measure(*store);
    }
}

fn measure(store: Store) {
    let service = Service::start(store);
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let scene = Scene::on(service.clone());
        scene.skip_first_wait();
        let start = |trial: usize| scene.run(&trial.to_string(), "", "exec ./witness .");
        let mut leader = start(0);
        scene.nth_start(1);
        let gaps = (1..=TRIALS).map(|trial| {
            let standby = start(trial);
            standby.until_logged("standing by");
            // A standby has normally been waiting for a while, with its watch in place.
            std::thread::sleep(std::time::Duration::from_millis(100));
            let signalled = BootTime::now().since_boot();
            leader.signal(signal);
            let gap = scene.nth_start(trial + 1).at - signalled;
            std::mem::replace(&mut leader, standby).exit_code();
            gap
        });
        println!("{:9}{signal}  {}", format!("{store:?}"), spread(gaps.collect()));
    }
}
