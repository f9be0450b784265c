//! The commands that run nothing.

use std::process::ExitCode;

use clap::CommandFactory;
use serde_json::{Value, json};
use soloist_manager::Manager;
use soloist_manifest::ImportOptions;

use crate::cli::{Cli, Format, Import, ImportFormat, Render, Validate};
use crate::failure::Failure;
use crate::output::{note, print};
use crate::types::{catalog, offline_catalog, offline_processes, offline_site};

pub(crate) fn validate(flags: &Validate) -> Result<ExitCode, Failure> {
    let configs = soloist_manifest::load(&flags.files, &offline_catalog())?;
    match configs.len() {
        _ if flags.format.json => print(format!("{:#}\n", json!(configs))),
        1 => print("ok: 1 workload\n"),
        count => print(format!("ok: {count} workloads\n")),
    }
}

pub(crate) fn render(flags: &Render) -> Result<ExitCode, Failure> {
    let site = flags.objects.site(offline_site(), &flags.group);
    let processes = offline_processes(&site).default_grace(flags.grace.get());
    let manager = Manager::new(catalog(processes, &flags.objects.workloads(&site, flags.grace)));
    let configs = soloist_manifest::load(&flags.files, manager.catalog())?;
    let objects = crate::block_on(async {
        manager.apply(&soloist_manager::Source::Files, &configs).map_err(Failure::usage)?;
        let mut objects = Vec::new();
        for workload in configs.iter().filter_map(|config| manager.workload(&config.name)) {
            objects.extend(workload.objects().await.map_err(Failure::usage)?);
        }
        Ok(objects)
    })?;
    if objects.is_empty() {
        note("none of these workloads runs on Kubernetes");
    }
    print_objects(objects, flags.namespace.as_deref(), flags.format)
}

pub(crate) fn crds(format: Format) -> Result<ExitCode, Failure> {
    print_objects(soloist_crd::definitions(&offline_catalog()), None, format)
}

/// In either form that kubectl takes. Those that name no namespace get this one.
pub(crate) fn print_objects(
    mut objects: Vec<Value>,
    namespace: Option<&str>,
    format: Format,
) -> Result<ExitCode, Failure> {
    for object in objects.iter_mut().filter(|object| object["metadata"]["namespace"].is_null()) {
        namespace.iter().for_each(|namespace| object["metadata"]["namespace"] = json!(namespace));
    }
    if format.json {
        return print(format!(
            "{:#}\n",
            json!({"apiVersion": "v1", "kind": "List", "items": objects})
        ));
    }
    print(serde_saphyr::to_string_multiple(&objects).map_err(Failure::other)?)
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
    let mut options = ImportOptions::default();
    options.format = flags.format.map(|format| match format {
        ImportFormat::Crontab => soloist_manifest::ImportFormat::Crontab,
        ImportFormat::SystemCrontab => soloist_manifest::ImportFormat::SystemCrontab,
        ImportFormat::Supervisord => soloist_manifest::ImportFormat::Supervisord,
        ImportFormat::K8Highlander => soloist_manifest::ImportFormat::Highlander,
    });
    options.time_zone = jiff::tz::TimeZone::system().iana_name().map(str::to_owned);
    let import = soloist_manifest::import(&flags.files, &options, &offline_catalog())?;
    import.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
    note(&format!("save the manifest as soloist.yaml, and run: {}", import.command));
    print(import.manifest)
}
