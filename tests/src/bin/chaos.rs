//! `cargo xtask chaos`.

#![allow(clippy::print_stdout, reason = "it is a program")]

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use soloist_tests::{Store, chaos};

/// Runs three agents and the witness under random faults, and fails on an overlap or a falling token.
#[derive(Parser)]
#[command(bin_name = "cargo xtask chaos")]
struct Flags {
    /// Where the lease is kept; a server is started for it
    #[arg(long)]
    store: Store,
    /// How many faults to apply
    #[arg(long, default_value_t = 30)]
    faults: usize,
    /// Replays the faults of an earlier run [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// The lease duration
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1000..=15_000))]
    lease_ms: u64,
}

fn main() -> ExitCode {
    let Flags { store, faults, seed, lease_ms } = Flags::parse();
    let seed = seed.unwrap_or_else(|| fastrand::u64(..));
    println!("{faults} faults on {store:?}, with a lease of {lease_ms} ms and the seed {seed}");
    let report = chaos(store, faults, seed, Duration::from_millis(lease_ms));
    print!("{report}");
    if report.overlaps == 0 && report.tokens_rise { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
