//! The `soloist` command: flags, composition, and the order of start-up and shutdown.

mod cli;
mod failure;
mod guard;
mod logging;
mod member;
mod offline;
mod signals;
mod store;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Command};

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match cli.command {
        Command::Run(run) => member::run(run, &cli.logging),
        Command::Agent(agent) => member::agent(agent, &cli.logging),
        Command::Validate(validate) => offline::validate(&validate),
        Command::Schema => offline::schema(),
        Command::Completions { shell } => offline::completions(shell),
        Command::Guard => guard::serve(),
    };
    outcome.unwrap_or_else(failure::Failure::report)
}
