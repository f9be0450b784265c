//! Tasks for working on Soloist: `cargo xtask --help`.

#![allow(clippy::print_stdout, clippy::print_stderr, reason = "it is a program")]

#[cfg(target_arch = "x86_64")]
mod call_trace;
mod codegen;
mod deprecated;
mod dist;
mod fuzz;
mod lanes;
mod layers;
#[cfg(target_arch = "x86_64")]
mod link_order;
mod measure;
mod pages;
mod record;
mod release;
mod rustdoc;
mod semver;
mod setup;
mod shell;
mod suites;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::measure::{bench, measure};
use crate::shell::{cargo, command, conda_program, root, run};
use crate::workspace::Workspace;

/// Tasks for working on Soloist.
#[derive(Parser)]
enum Task {
    /// Run every test that this machine can, and name the suites that it cannot
    Test {
        /// Run only the tests with this in their name
        filter: Option<String>,
        /// Build the static binary, and run the black-box tests against that
        #[arg(long)]
        dist: bool,
    },
    /// Check formatting, lints, docs, layers, licences, generated files and the public API
    Lint,
    /// Check only the docs and the public API, against the latest release
    Api,
    /// Install the services that tests use (Debian or Ubuntu, as root or with sudo)
    Setup {
        /// Also install the peers that `bench` measures against
        #[arg(long)]
        peers: bool,
    },
    /// Write the generated files
    Codegen {
        /// Change nothing, and fail if any is out of date
        #[arg(long)]
        check: bool,
    },
    /// Build the static binary, and an image archive, in target/dist
    Dist,
    /// Run a failover, and draw it as docs/failover.svg
    Record {
        /// The program to run
        #[arg(default_value = "target/dist/root/usr/local/bin/soloist")]
        soloist: std::path::PathBuf,
    },
    /// Measure Soloist beside each of its peers that is installed
    Bench {
        /// Only these parts. `release` runs only when named, and compares the static binary with the latest release's
        #[arg(value_parser = ["handover", "stores", "lost-host", "cron", "frozen", "supervise", "scale", "calls", "address", "release"])]
        parts: Vec<String>,
    },
    /// Run every feature together under faults, and look for overlaps and growth, for an hour; see its --help
    #[command(disable_help_flag = true)]
    Soak {
        #[arg(allow_hyphen_values = true)]
        flags: Vec<String>,
    },
    /// Fuzz the parsers, one after another
    Fuzz {
        /// How long to spend on each
        #[arg(default_value_t = 180)]
        seconds: u32,
    },
    /// Measure a hub that holds 1,000 simulated agents, and pushes to them all
    Fleet,
    /// Measure a lost node with standbys and with a plain StatefulSet, and 1,000 custom resources
    Operator {
        /// What to measure
        #[arg(value_parser = ["node-loss", "resources"])]
        what: String,
    },
    /// Run three agents under random faults: --store S --runner R --faults N --seed X [--ride-out] [--placement] [--address]
    #[command(disable_help_flag = true)]
    Chaos {
        #[arg(allow_hyphen_values = true)]
        flags: Vec<String>,
    },
    /// Measure --ride-out on hosts in network namespaces: --store S [PART...]
    #[command(disable_help_flag = true)]
    RideOut {
        #[arg(allow_hyphen_values = true)]
        flags: Vec<String>,
    },
    /// Measure groups that place their workloads: [PART...]
    #[command(disable_help_flag = true)]
    Placement {
        #[arg(allow_hyphen_values = true)]
        flags: Vec<String>,
    },
    /// Run the simulation with voters, or with claims, on every core
    Simulate {
        #[arg(default_value_t = 1_000_000)]
        histories: u64,
        #[arg(long, default_value = "voters", value_parser = ["voters", "claims"])]
        with: String,
    },
}

fn main() -> ExitCode {
    let Err(error) = run_task(Task::parse()) else { return ExitCode::SUCCESS };
    // With no backtrace, so that the output ends with the cause.
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run_task(task: Task) -> Result<()> {
    match task {
        Task::Test { filter, dist } => {
            suites::test(filter.as_deref(), dist.then(dist::build).transpose()?.as_deref())
        }
        Task::Lint => lint(),
        Task::Api => check_api(&Workspace::read()?),
        Task::Setup { peers } => setup::install(peers),
        Task::Codegen { check } => codegen::generate(check),
        Task::Dist => dist::build().map(drop),
        Task::Record { soloist } => record::record(&root().join(soloist)),
        Task::Operator { what } => measure("operator", &[what]),
        Task::Bench { parts } => bench(&parts),
        Task::Soak { flags } => measure("soak", &flags),
        Task::Fuzz { seconds } => fuzz::run_all(seconds),
        Task::Fleet => measure("fleet", &[]),
        Task::Chaos { flags } => measure("chaos", &flags),
        Task::RideOut { flags } => measure("ride-out", &flags),
        Task::Placement { flags } => measure("placement", &flags),
        Task::Simulate { histories, with } => run(cargo(&format!(
            "test --profile simulation --package soloist-leader --lib history_with_{with} -- --nocapture",
        ))
        .env("SOLOIST_HISTORIES", histories.to_string())),
    }
}

fn lint() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    // Clippy checks the tests. `--examples` selects the same features as it does.
    run(&mut cargo("check --workspace --lib --bins --examples --all-features --locked"))?;
    run(&mut cargo("clippy --workspace --all-targets --all-features --locked -- --deny warnings"))?;
    let workspace = Workspace::read()?;
    layers::check(&workspace)?;
    check_api(&workspace)?;
    run(&mut command(&format!(
        "{} --log-level error check licenses bans",
        conda_program("cargo-deny").display()
    )))?;
    // Online, it would ask the registry about every dependency again for each crate.
    run(&mut cargo("fetch --locked"))?;
    run(&mut cargo("package --workspace --no-verify --allow-dirty --quiet --offline"))?;
    codegen::generate(true)
}

fn check_api(workspace: &Workspace) -> Result<()> {
    deprecated::check()?;
    semver::check(workspace, &rustdoc::check(workspace)?)
}
