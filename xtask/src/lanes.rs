//! Runs the whole test suite, with tests that mostly wait beside each other.
//!
//! A *lane* is one process of the black-box tests, with a share of the tests and its own threads.
//! The lanes of a *stage* run at once, and the stages run in turn. So tests with short leases never
//! compete with those that use all the CPU they can get.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{cargo, output};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// Tests that need both cores to finish in time.
    Alone,
    /// Tests that start containers as fast as they can, and have no short leases.
    Containers,
    /// Other tests that keep a core busy.
    Busy,
    /// Tests that need no server, and wait for leases in files.
    Local,
    /// Tests that wait for short leases, on stores that need little CPU.
    LightStores,
    /// The same, on stores whose servers are several processes.
    ReplicatedStores,
    /// The same, on stores that are polled.
    PolledStores,
    /// The same on MinIO, which needs a core to itself when many agents start.
    S3Store,
    /// The same on Kubernetes. Its API server misses short leases on a crowded machine, so nothing
    /// runs beside it.
    KubeStore,
    /// Tests that wait for leases of a few seconds, with an engine that must answer within them.
    Engines,
    /// Tests that have a Kubernetes cluster with nodes.
    Clusters,
}

const STAGES: [Stage; 11] = [
    Stage::Alone,
    Stage::Busy,
    Stage::Local,
    Stage::LightStores,
    Stage::ReplicatedStores,
    Stage::PolledStores,
    Stage::S3Store,
    Stage::KubeStore,
    Stage::Engines,
    Stage::Containers,
    Stage::Clusters,
];

struct Lane {
    stage: Stage,
    threads: usize,
    /// A test goes to the first lane that has a part of its name here.
    patterns: &'static [&'static str],
}

const fn lane(stage: Stage, threads: usize, patterns: &'static [&'static str]) -> Lane {
    Lane { stage, threads, patterns }
}

/// The tests of one lane share their servers, engine or cluster.
const LANES: &[Lane] = &[
    lane(Stage::Containers, 1, &["runners::in_pods::bisect::"]),
    lane(Stage::Containers, 2, &["guides::"]),
    lane(Stage::Clusters, 2, &["runners::in_cluster::"]),
    lane(Stage::Clusters, 4, &["runners::in_pods::"]),
    lane(Stage::Engines, 2, &["runners::containers::in_docker::"]),
    lane(Stage::Engines, 2, &["runners::containers::in_podman::"]),
    lane(Stage::Engines, 2, &["runners::engine_faults::"]),
    lane(Stage::Containers, 2, &["runners::"]),
    // Each has a server of its own. With voters, no term depends on how fast that answers.
    lane(Stage::Engines, 3, &["ride_out::on_hosts::"]),
    lane(Stage::Alone, 1, &["a_thousand_agents", "floods_", "a_crowded_host"]),
    // It starts an API server of its own, which would crowd the shared one.
    lane(Stage::Containers, 1, &["::on_kube::a_short_chaos_"]),
    lane(
        Stage::Busy,
        2,
        &["adapters::", "resources::", "outcomes::on_kube::", "a_thousand_", "in_a_browser::"],
    ),
    // The fault tests of one store take turns, and the other threads wait meanwhile.
    lane(Stage::KubeStore, 3, &["::on_kube::"]),
    lane(Stage::LightStores, 4, &["::on_postgres::"]),
    lane(Stage::LightStores, 4, &["::on_redis::"]),
    lane(Stage::ReplicatedStores, 4, &["::on_etcd::"]),
    lane(Stage::ReplicatedStores, 4, &["::on_sentinel::"]),
    lane(Stage::ReplicatedStores, 4, &["::on_redis_cluster::"]),
    lane(Stage::PolledStores, 4, &["::on_mysql::"]),
    lane(Stage::S3Store, 4, &["::on_s3::"]),
    lane(Stage::PolledStores, 4, &["::on_spanner::"]),
    // In one lane, as all lanes are at their busiest when a stage begins.
    lane(
        Stage::LightStores,
        2,
        &[
            "address::on_hosts::",
            "faults::",
            "::on_file::",
            "placement::commands::",
            "placement::rules::",
            "placement::a_",
            "placement::m",
        ],
    ),
    lane(Stage::Local, 6, &[""]),
];

/// A test program that Cargo has built.
pub(crate) struct TestProgram {
    name: String,
    path: PathBuf,
    package: PathBuf,
}

impl TestProgram {
    /// The command as `cargo test` would run it.
    fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.current_dir(&self.package).env("CARGO_MANIFEST_DIR", &self.package);
        command
    }
}

/// Builds every test program of the workspace.
pub(crate) fn build() -> Result<Vec<TestProgram>> {
    let messages = output(&mut cargo(
        "test --workspace --all-features --locked --no-run --message-format json-render-diagnostics",
    ))?;
    let program = |line| {
        let message: Value = serde_json::from_str(line).ok()?;
        (message["profile"]["test"] == true).then_some(())?;
        Some(TestProgram {
            name: message["target"]["name"].as_str()?.to_owned(),
            path: message["executable"].as_str()?.into(),
            package: Path::new(message["manifest_path"].as_str()?).parent()?.to_owned(),
        })
    };
    Ok(messages.lines().filter_map(program).collect())
}

/// Commands that run one after another, and print to one log.
struct Job {
    name: String,
    stage: Stage,
    commands: Vec<Command>,
}

/// Runs every test and doctest whose name contains none of `skipped`. Logs are kept in `logs`.
pub(crate) fn run_all(
    programs: &[TestProgram],
    skipped: &[String],
    variables: &[(&str, &Path)],
    logs: &Path,
) -> Result<()> {
    let (blackbox, others): (Vec<_>, Vec<_>) =
        programs.iter().partition(|program| program.name == "blackbox");
    let mut jobs =
        blackbox_jobs(blackbox.first().context("there are no black-box tests")?, skipped)?;
    for command in jobs.iter_mut().flat_map(|job| &mut job.commands) {
        command.envs(variables.iter().copied());
    }
    let without_skipped = |program: &TestProgram| {
        let mut command = program.command();
        command.args(skipped.iter().flat_map(|pattern| ["--skip", pattern]));
        command
    };
    let commands = others.into_iter().map(without_skipped).collect();
    jobs.push(Job { name: "the crates' own tests".to_owned(), stage: Stage::Busy, commands });
    let doctests = cargo("test --workspace --all-features --locked --no-fail-fast --doc --");
    jobs.push(Job {
        name: "doctests".to_owned(),
        stage: Stage::Containers,
        commands: vec![doctests],
    });

    fs::create_dir_all(logs)?;
    let mut failed = Vec::new();
    for stage in STAGES {
        let began = Instant::now();
        std::thread::scope(|threads| {
            let in_stage = jobs.iter_mut().enumerate().filter(|(_, job)| job.stage == stage);
            let running: Vec<_> = in_stage
                .map(|(index, job)| {
                    let log = logs.join(format!("{index}.log"));
                    (job.name.clone(), threads.spawn(move || job.run(&log)))
                })
                .collect();
            for (name, thread) in running {
                match thread.join() {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => failed.push(format!("{name}: {error}")),
                    Err(_) => failed.push(name),
                }
            }
        });
        println!("=== the stage {stage:?} took {} s", began.elapsed().as_secs());
    }
    ensure!(failed.is_empty(), "tests have failed\n{}", failed.join("\n"));
    Ok(())
}

/// Puts each black-box test in exactly one lane.
fn blackbox_jobs(program: &TestProgram, skipped: &[String]) -> Result<Vec<Job>> {
    let listing = output(program.command().args(["--list", "--format", "terse"]))?;
    let mut left: Vec<_> = listing.lines().filter_map(|line| line.strip_suffix(": test")).collect();
    let mut jobs = Vec::new();
    for Lane { stage, threads, patterns } in LANES {
        let is_in_lane = |test: &mut &str| patterns.iter().any(|pattern| test.contains(pattern));
        let mut tests: Vec<_> = left.extract_if(.., is_in_lane).collect();
        ensure!(!tests.is_empty(), "the lane {patterns:?} has no tests; update `LANES`");
        tests.retain(|test| !skipped.iter().any(|pattern| test.contains(pattern)));
        if tests.is_empty() {
            continue;
        }
        let mut command = program.command();
        // Kubernetes, etcd and Podman then collect garbage less often, which leaves CPU to the tests.
        command.env("GOGC", "400");
        command.args(["--test-threads", &threads.to_string(), "--exact"]).args(tests);
        jobs.push(Job { name: format!("{patterns:?}"), stage: *stage, commands: vec![command] });
    }
    ensure!(left.is_empty(), "{left:?} are in no lane");
    Ok(jobs)
}

impl Job {
    /// Prints the log when all commands have ended. An error says why their tests failed.
    fn run(&mut self, log: &Path) -> Result<()> {
        let (began, file, mut passed) = (Instant::now(), File::create(log)?, true);
        for command in &mut self.commands {
            command.arg("--include-ignored").stdin(Stdio::null());
            passed &=
                command.stdout(file.try_clone()?).stderr(file.try_clone()?).status()?.success();
        }
        let (name, seconds) = (&self.name, began.elapsed().as_secs());
        let output = String::from_utf8_lossy(&fs::read(log)?).into_owned();
        println!("=== {name}, in {seconds} s\n{output}");
        ensure!(passed, "see {}\n{}", log.display(), first_panics(&output).join("\n"));
        Ok(())
    }
}

/// Each failed test's name with the place and the message of its first panic, a line for each.
fn first_panics(output: &str) -> Vec<String> {
    let summary = |section: &str| {
        let (test, printed) = section.split_once(" stdout ----")?;
        let lines = printed.split_once(" panicked at ")?.1.lines();
        let message = lines.take_while(|line| !line.starts_with("stack backtrace")).take(4);
        Some(format!("  {test}: {:.900}", message.collect::<Vec<_>>().join(" ")))
    };
    output.split("\n---- ").filter_map(summary).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_failure_is_summed_up_by_its_first_panic() {
        let output = "test a ... FAILED\n\n---- a stdout ----\n\nthread 'a' panicked at x.rs:1:2:\n\
            gave up\nstack backtrace:\n\nthread 'a' panicked at y.rs:3:4:\na thread panicked\n";
        assert_eq!(super::first_panics(output), ["  a: x.rs:1:2: gave up"]);
    }
}
