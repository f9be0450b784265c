//! `soloist task run`.

mod console;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use soloist_guard::Guard;
use soloist_lease::{BootTime, Deadline, Group, Holder, MemoryStore, TermControl, Token};
use soloist_process::{Errand, Finish, Job, Outcome};
use soloist_runner::{Resource, Secrets, Stdio};
use soloist_runner_container::Keepers;
use soloist_runner_exec::ExecRunner;
use soloist_runner_kube::KubeRunner;
use soloist_workload::{Halt, Parts, Period, WorkloadConfig};

use self::console::Console;
use crate::cli::{Format, Logging};
use crate::failure::Failure;
use crate::kube::Cluster;
use crate::logging::Log;
use crate::output::{note, print};
use crate::signals::Signals;
use crate::{guard, types};

const LARGEST_SECRETS: u64 = 1 << 20;
const ENDLESS: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
/// As timeout(1) has it.
const TIMED_OUT: i32 = 124;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a task to its end, clean up, and exit with its code
    ///
    /// With --json, its own output goes to stderr, and its result to stdout.
    Run(Run),
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Run {
    /// Where to run it: exec://, docker://IMAGE, podman://IMAGE or k8s://IMAGE
    #[allow(rustdoc::bare_urls, reason = "it is help text")]
    resource: Resource,
    /// A variable to set; may be repeated
    #[arg(short, long, env = "SOLOIST_ENV", value_name = "NAME=VALUE", hide_env_values = true)]
    env: Vec<String>,
    /// A JSON object, each of whose keys becomes a variable
    #[arg(long, env = "SOLOIST_INPUT", value_name = "JSON", hide_env_values = true)]
    input: Option<String>,
    /// A JSON object, which the task finds in the file named in _CREDENTIALS
    #[arg(long, env = "SOLOIST_SECRETS_FILE", value_name = "FILE")]
    secrets_file: Option<PathBuf>,
    /// How long it may take, with its start [default: no limit]
    #[arg(long, env = "SOLOIST_TIMEOUT", value_name = "DURATION")]
    timeout: Option<Period>,
    /// The time from the stop signal to the kill
    #[arg(long, env = "SOLOIST_GRACE", value_name = "DURATION", default_value = "10s")]
    grace: Period,
    /// When to pull its image: always, if-not-present or never [default: if-not-present]
    #[arg(long, env = "SOLOIST_PULL_POLICY", value_name = "POLICY")]
    pull_policy: Option<String>,
    /// Its Pod's service account
    #[arg(long, env = "SOLOIST_SERVICE_ACCOUNT", value_name = "NAME")]
    service_account: Option<String>,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    format: Format,
    /// The program and its arguments [default: the image's own]
    #[arg(last = true)]
    command: Vec<String>,
}

pub(crate) fn run(Command::Run(flags): Command, logging: &Logging) -> Result<ExitCode, Failure> {
    let is_pod = flags.resource.scheme() == "k8s";
    if !is_pod && flags.cluster != Cluster::default() {
        return Err(Failure::usage(
            "--kubeconfig, --context and --namespace are for `k8s://`; remove them",
        ));
    }
    let (config, secrets) =
        (flags.config()?, flags.secrets_file.as_deref().map(read_secrets).transpose()?);
    let _log = Log::start(logging)?;
    let halt = Halt::default();
    let console = Arc::new(Console::new(flags.format.json, halt.clone()));
    let finish = crate::block_on(async {
        let (mut signals, guard) = (Signals::listen()?, guard::start_leaseless().await?);
        let job = job(&flags, &config, &guard, console.clone())?;
        // A term of its own, so that the guard ends it if we are killed. A Pod is out of the guard's reach.
        let term = TermControl::begin(
            Token::default(),
            "",
            Deadline::after(BootTime::now(), ENDLESS),
            Arc::new(MemoryStore::new()),
        );
        let progress = console.clone();
        let mut errand = Errand::new(halt, Arc::new(move |reason| progress.show_progress(reason)));
        (errand.term, errand.secrets) = ((!is_pod).then(|| term.term().clone()), secrets);

        // Unless a signal comes, only a reader that has gone can halt it.
        let mut stopped_by = rustix::process::Signal::PIPE.as_raw();
        let obey = async {
            stopped_by = signals.next_stop().await.as_raw_value();
            note("stopping and cleaning up; a second signal kills");
            errand.halt.token().cancel();
            signals.next_stop().await;
            guard.kill_all();
            tokio::time::sleep(Duration::from_secs(2)).await;
        };
        let finish = tokio::select! {
            outcome = perform(&job, &errand) => outcome.map_err(Failure::other),
            () = obey => Err(Failure::other("gave up waiting for it to end")),
        };
        guard.shut_down().await;
        Ok((finish?, stopped_by))
    });
    console.show_progress("");
    let (outcome, code) = match finish? {
        (Some(outcome), _) if outcome.success => (outcome, 0),
        (Some(outcome), _) if outcome.error.as_deref() == Some(Outcome::TIMEOUT) => {
            (outcome, TIMED_OUT)
        }
        (Some(outcome), _) => (
            outcome.clone(),
            outcome.exit_code.filter(|code| (1..=255).contains(code)).unwrap_or(1),
        ),
        (None, signal) => (Outcome::interrupted(), 128 + signal),
    };
    if flags.format.json {
        print(format!("{}\n", json!(outcome)))?;
    } else if !outcome.success {
        note(&format!("error: {}", outcome.summary));
    }
    Ok(ExitCode::from(code as u8))
}

/// `None` means that it was interrupted.
async fn perform(job: &Job, errand: &Errand) -> Result<Option<Outcome>, soloist_workload::Error> {
    let Finish::Done(outcome, remains) = job.run(errand, None).await? else { return Ok(None) };
    remains.clean_up().await.map(|()| Some(outcome))
}

impl Run {
    fn config(&self) -> Result<WorkloadConfig, Failure> {
        let input =
            self.input.as_deref().map(serde_json::from_str::<Map<String, Value>>).transpose();
        let input = input.map_err(|error| {
            Failure::usage(format!(
                "--input must be a JSON object, and goes wrong at column {}",
                error.column()
            ))
        })?;
        let config = json!({
            "resource": self.resource,
            "command": Some(&self.command).filter(|command| !command.is_empty()),
            "env": self.env,
            "input": input,
            "timeout": self.timeout,
            "gracePeriod": self.grace,
            "pullPolicy": self.pull_policy,
            "serviceAccount": self.service_account,
        });
        Ok(WorkloadConfig::new("task", "task", config))
    }
}

fn job(
    flags: &Run,
    config: &WorkloadConfig,
    guard: &Guard,
    console: Arc<Console>,
) -> Result<Job, Failure> {
    let group = Group::new("task-run").map_err(Failure::other)?;
    let keepers =
        Keepers::new(guard.clone(), types::KEEPER_ARGUMENTS, group, Holder::unique("").instance);
    let processes = types::processes(
        ExecRunner::new(guard.clone()),
        &keepers,
        KubeRunner::new(flags.cluster.site()),
    );
    let mut parts = Parts::of(&config.config);
    let job = Job::read(&mut parts, config, &processes.stdio(Stdio::Forwarded(console)).tasks());
    parts.finish(job).map_err(|problems| Failure::usage(soloist_workload::Error::from(problems)))
}

fn read_secrets(file: &Path) -> Result<Secrets, Failure> {
    let mut text = String::new();
    let read = std::fs::File::open(file)
        .and_then(|file| file.take(LARGEST_SECRETS).read_to_string(&mut text));
    read.map_err(|error| Failure::usage(format!("{} cannot be read: {error}", file.display())))?;
    // The parser's own error could quote a secret.
    let secrets = serde_json::from_str::<Map<String, Value>>(text.trim_start_matches('\u{FEFF}'));
    let malformed = |error: serde_json::Error| {
        Failure::usage(format!(
            "{}:{}:{}: expected a JSON object of up to 1 MiB",
            file.display(),
            error.line(),
            error.column()
        ))
    };
    Ok(secrets.map_err(malformed)?.into_iter().collect())
}
