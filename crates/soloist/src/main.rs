//! The `soloist` command: flags, composition, and the order of start-up and shutdown.

mod bisect;
mod cli;
mod client;
mod endpoints;
mod failure;
mod guard;
mod hub;
mod install;
mod keys;
mod kube;
mod logging;
mod member;
mod observe;
mod offline;
mod operate;
mod output;
mod signals;
mod state_dir;
mod store;
mod task;
mod terminal;
mod types;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Command};
use crate::failure::Failure;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match cli.command {
        Command::Run(run) => member::run(run, &cli.logging),
        Command::Agent(agent) => member::agent(agent, &cli.logging),
        Command::Operate(command) => operate::run(command),
        Command::Task(command) => task::run(command, &cli.logging),
        Command::Bisect(flags) => bisect::run(&flags, &cli.logging),
        Command::Import(import) => offline::import(&import),
        Command::Hub(command) => hub::run(command, &cli.logging),
        Command::Keys(command) => keys::run(command),
        Command::Validate(validate) => offline::validate(&validate),
        Command::Render(render) => offline::render(&render),
        Command::Crds(format) => offline::crds(format),
        Command::Install { folder } => install::run(&folder),
        Command::Schema => offline::schema(),
        Command::Completions { shell } => offline::completions(shell),
        Command::Guard { for_tls } => guard::serve(for_tls),
        Command::Keeper => {
            soloist_runner_container::keep().map(|()| ExitCode::SUCCESS).map_err(Failure::usage)
        }
    };
    outcome.unwrap_or_else(Failure::report)
}

/// Runs a command's work. The workers keep connections alive while it waits to print.
fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A read of a hung disk must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
