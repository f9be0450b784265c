//! Tasks for working on Soloist: `cargo xtask --help`.

#![allow(clippy::print_stdout, clippy::print_stderr, reason = "it is a program")]

mod codegen;
mod dist;
mod fuzz;
mod layers;
mod pages;
mod setup;
mod shell;
mod suites;

use anyhow::Result;
use clap::Parser;

use crate::shell::{cargo, command, conda_program, root, run};

/// Tasks for working on Soloist.
#[derive(Parser)]
enum Task {
    /// Run every test that this machine can, and name the suites that it cannot
    Test {
        /// Run only the tests with this in their name
        filter: Option<String>,
    },
    /// Check formatting, lints, docs, layers, licences and generated files
    Lint,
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
    /// Measure Soloist beside each of its peers that is installed
    Bench {
        /// Only these parts
        #[arg(value_parser = ["handover", "frozen", "supervise", "scale", "calls"])]
        parts: Vec<String>,
    },
    /// Run processes, containers and cron under faults and CPU load, and look for overlaps and growth
    Soak {
        #[arg(default_value_t = 20)]
        minutes: u32,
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
    /// Run three agents under random faults: --store S --faults N --seed X
    #[command(disable_help_flag = true)]
    Chaos {
        #[arg(allow_hyphen_values = true)]
        flags: Vec<String>,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test { filter } => suites::test(filter.as_deref()),
        Task::Lint => lint(),
        Task::Setup { peers } => setup::install(peers),
        Task::Codegen { check } => codegen::generate(check),
        Task::Dist => dist::build(),
        Task::Operator { what } => measure("operator", &[what]),
        Task::Bench { parts } => measure("bench", &parts),
        Task::Soak { minutes } => measure("soak", &[minutes.to_string()]),
        Task::Fuzz { seconds } => fuzz::run_all(seconds),
        Task::Fleet => measure("fleet", &[]),
        Task::Chaos { flags } => measure("chaos", &flags),
    }
}

fn lint() -> Result<()> {
    run(&mut cargo("fmt --all --check"))?;
    run(&mut cargo("check --workspace --all-targets --all-features --locked"))?;
    run(&mut cargo("clippy --workspace --all-targets --all-features --locked -- --deny warnings"))?;
    run(cargo("doc --workspace --no-deps --all-features --locked")
        .env("RUSTDOCFLAGS", "--deny warnings"))?;
    layers::check()?;
    run(&mut command(&format!(
        "{} --log-level error check licenses bans",
        conda_program("cargo-deny").display()
    )))?;
    run(&mut cargo("package --workspace --no-verify --allow-dirty --quiet"))?;
    codegen::generate(true)
}

/// Runs one of the test package's programs against the release binary.
fn measure(program: &str, arguments: &[String]) -> Result<()> {
    run(&mut cargo("build --release --package soloist --package soloist-tests --bins"))?;
    run(std::process::Command::new(root().join("target/release").join(program)).args(arguments))
}
