//! The commands that run nothing.

use std::process::ExitCode;
use std::sync::Arc;

use clap::CommandFactory;
use soloist_process::ProcessFactory;
use soloist_runner::{Error, RunnerSource};
use soloist_workload::Catalog;

use crate::cli::{Cli, Validate};
use crate::failure::Failure;
use crate::member;
use crate::output::print;

pub(crate) fn validate(flags: &Validate) -> Result<ExitCode, Failure> {
    let configs = soloist_manifest::load(&flags.files, &catalog())?;
    match configs.len() {
        _ if flags.format.json => print(format!("{:#}\n", serde_json::json!(configs))),
        1 => print("ok: 1 workload\n"),
        count => print(format!("ok: {count} workloads\n")),
    }
}

pub(crate) fn schema() -> Result<ExitCode, Failure> {
    print(format!("{:#}\n", soloist_manifest::schema(&catalog())))
}

pub(crate) fn completions(shell: clap_complete::Shell) -> Result<ExitCode, Failure> {
    // Hidden commands would be offered too.
    let cli = Cli::command();
    let visible = cli.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut offered = clap::Command::new("soloist")
        .version(env!("CARGO_PKG_VERSION"))
        .args(cli.get_arguments())
        .subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut offered, "soloist", &mut script);
    print(script)
}

/// The same types and schemes as an agent has.
pub(crate) fn catalog() -> Catalog {
    let exec = RunnerSource::lazy(|_| async {
        Err(Error::Unavailable("this command runs nothing".into()))
    });
    member::catalog(ProcessFactory::new(Arc::new(member::runners(exec))))
}
