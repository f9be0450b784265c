//! This build beside the latest release, to show what has become slower or larger.

use std::path::Path;

use super::{Series, calls, handover, peer, report, supervise, usage};
use crate::{Sandbox, Service, Signal, Store, program};

const PROGRAMS: [&str; 2] = ["soloist", "soloist-released"];
const NAMES: [&str; 2] = ["this build", "the release"];

/// Measures each program `2 * rounds` times. Each goes first as often as the other, so that a
/// machine that is getting slower favours neither.
fn compare<const N: usize>(
    works: [&str; N],
    rounds: usize,
    measure: impl Fn(&Path) -> [Series; N],
) {
    let programs = PROGRAMS.map(program);
    let mut samples = works.map(|_| [Vec::new(), Vec::new()]);
    for which in [0, 1, 1, 0].repeat(rounds) {
        for (samples, series) in samples.iter_mut().zip(measure(&programs[which])) {
            samples[which].extend(series.sorted);
        }
    }
    for (work, [ours, released]) in works.into_iter().zip(samples) {
        report(work, &[Series::new(NAMES[0], ours)], &[Series::new(NAMES[1], released)], None);
    }
}

fn handovers() {
    for store in [Store::File, Store::Redis, Store::Postgres, Store::Kube] {
        let service = Service::start(store);
        let works = ["SIGTERM", "SIGKILL"].map(|signal| format!("{signal} on {store:?}, ms"));
        compare(works.each_ref().map(String::as_str), 2, |soloist| {
            [Signal::SIGTERM, Signal::SIGKILL].map(|signal| {
                let sandbox = Sandbox::with_store(service.clone()).with_program(soloist);
                handover::soloist_in(&sandbox, "", signal, 10)
            })
        });
    }
}

fn many_processes() {
    let works = [
        "Start 1,000 processes, ms",
        "Memory (PSS) besides those, MiB",
        "Restart after kill -9, ms",
        "Idle CPU, ms a second",
    ];
    compare(works, 1, |soloist| supervise::measure("soloist", soloist));
    let works = [
        "Start 3,000 processes, ms",
        "Reload one of them, ms",
        "Their status, ms",
        "Their handover, ms",
        "Memory (PSS) besides those, MiB",
    ];
    compare(works, 2, |soloist| {
        supervise::at_scale(soloist, 3000).0.map(|sample| Series::new("", [sample]))
    });
}

fn tasks_and_status_calls() {
    if let Some(docker) = peer("docker") {
        compare(["A task in Docker, ms"], 1, |soloist| {
            let [task, _] = calls::task(soloist, &docker);
            [task]
        });
    }
    compare(["A status call through the tunnel, ms", "A direct one, ms"], 5, calls::status);
}

/// The work of the other parts that the release can do too.
pub fn release() {
    PROGRAMS.iter().for_each(|name| usage::drop_from_cache(&program(name)));
    handovers();
    many_processes();
    tasks_and_status_calls();
}
