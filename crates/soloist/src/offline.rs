//! The commands that run nothing.

use std::process::ExitCode;

use clap::CommandFactory;
use soloist_manifest::CrontabOptions;

use crate::cli::{Cli, Import, ImportFormat, Validate};
use crate::failure::Failure;
use crate::output::{note, print};
use crate::types::offline_catalog;

pub(crate) fn validate(flags: &Validate) -> Result<ExitCode, Failure> {
    let configs = soloist_manifest::load(&flags.files, &offline_catalog())?;
    match configs.len() {
        _ if flags.format.json => print(format!("{:#}\n", serde_json::json!(configs))),
        1 => print("ok: 1 workload\n"),
        count => print(format!("ok: {count} workloads\n")),
    }
}

pub(crate) fn schema() -> Result<ExitCode, Failure> {
    print(format!("{:#}\n", soloist_manifest::schema(&offline_catalog())))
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

pub(crate) fn import(flags: &Import) -> Result<ExitCode, Failure> {
    let mut options = CrontabOptions::default();
    options.is_system = flags.format.map(|format| matches!(format, ImportFormat::SystemCrontab));
    options.time_zone = jiff::tz::TimeZone::system().iana_name().map(str::to_owned);
    let import = soloist_manifest::import_crontabs(&flags.files, &options, &offline_catalog())?;
    import.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
    print(import.manifest)
}
