//! Commands and flags. Their doc comments are the help text.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use soloist_leader::LeaderElector;
use soloist_lease::Group;
use soloist_workload::Period;

use crate::{bisect, endpoints, hub, keys, kube, operate, state_dir, task};

/// Keeps exactly one copy of a workload running across a set of machines.
#[derive(Parser)]
#[command(name = "soloist", version, max_term_width = 100)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) logging: Logging,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run one command as a singleton
    ///
    /// Waits as a standby until it gets the lease. When the command exits by itself, releases the
    /// lease and exits with its code. If the lease is lost, ends the command and stands by again.
    Run(Run),
    /// Run a manifest's workloads as a singleton, and reload it when it changes
    Agent(Agent),
    #[command(flatten)]
    Operate(operate::Command),
    /// Run something once, with no lease
    #[command(subcommand)]
    Task(task::Command),
    /// Find the node, or the link between two, that makes a multi-node job fail
    ///
    /// Runs the job on ever smaller groups of nodes, with one Pod on each. Exits with 0 if all are healthy,
    /// 1 if it found a fault, and 3 if it cannot tell.
    Bisect(bisect::Flags),
    /// Serve or use a hub, from which many groups are seen and steered
    #[command(subcommand)]
    Hub(hub::Command),
    /// Make certificates, keys and tokens for the API
    #[command(subcommand)]
    Keys(keys::Command),
    /// Check manifests, taken together, without running anything
    ///
    /// With --json, prints the configs with defaults filled in.
    Validate(Validate),
    /// Print a manifest for crontabs, or supervisord's or k8-highlander's config, and warn of what it cannot carry over
    Import(Import),
    /// Print the Kubernetes objects that manifests would create, without a cluster
    Render(Render),
    /// Print the definitions of the custom resources, for `kubectl apply -f -`
    Crds(Format),
    /// Copy this program into a folder, as an init container does for a Pod with standbys
    Install {
        /// Where to put it; made if need be
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Print the manifest's JSON Schema
    Schema,
    /// Print a completion script
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Guard {
        #[arg(long)]
        for_tls: bool,
    },
    #[command(hide = true)]
    Keeper,
}

#[derive(Args)]
pub(crate) struct Run {
    /// The group: of all who run this name on the same lease store, one runs its command
    pub(crate) name: Group,
    /// Exit with code 75 if another holds the lease
    #[arg(long, env = "SOLOIST_NO_WAIT", value_parser = BoolishValueParser::new())]
    pub(crate) no_wait: bool,
    /// Tells when the command is ready, written as in a manifest: '{tcp: 8080}'
    #[arg(long, env = "SOLOIST_READINESS", value_name = "PROBE", value_parser = soloist_manifest::parse_value)]
    pub(crate) readiness: Option<serde_json::Value>,
    /// Tells when it has become unhealthy; then it is stopped, and this exits
    #[arg(long, env = "SOLOIST_LIVENESS", value_name = "PROBE", value_parser = soloist_manifest::parse_value)]
    pub(crate) liveness: Option<serde_json::Value>,
    /// The command's name in a status and in SOLOIST_WORKLOAD [default: NAME]
    #[arg(long, env = "SOLOIST_WORKLOAD_NAME", value_name = "NAME")]
    pub(crate) workload_name: Option<String>,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    pub(crate) command: Vec<String>,
    #[command(flatten)]
    pub(crate) member: Member,
}

#[derive(Args)]
pub(crate) struct Agent {
    /// A manifest, or a folder of them; may be repeated
    #[arg(
        short,
        long = "file",
        env = "SOLOIST_FILE",
        value_name = "FILE|DIR",
        required_unless_present_any = ["accept_config", "watch_crds"]
    )]
    pub(crate) files: Vec<PathBuf>,
    /// Run what a hub pushes, which lets it run anything here
    #[arg(long, env = "SOLOIST_ACCEPT_CONFIG", value_parser = BoolishValueParser::new())]
    pub(crate) accept_config: bool,
    /// The group; groups share nothing
    #[arg(long, env = "SOLOIST_GROUP", default_value = "default")]
    pub(crate) group: Group,
    /// The most output to keep on disk for each workload
    #[arg(long, env = "SOLOIST_LOG_MAX_SIZE", value_name = "SIZE", default_value = "50MiB", value_parser = log_size)]
    pub(crate) log_max_size: u64,
    /// What a graceful handover does with Pods and other Kubernetes objects
    #[arg(long, env = "SOLOIST_ON_HANDOVER", default_value = "detach", ignore_case = true)]
    pub(crate) on_handover: OnHandover,
    #[command(flatten)]
    pub(crate) member: Member,
    #[command(flatten)]
    pub(crate) objects: kube::Objects,
    #[command(flatten)]
    pub(crate) resources: kube::Resources,
}

#[derive(Args)]
pub(crate) struct Render {
    /// Manifests, or folders of them
    #[arg(value_name = "FILE", required = true)]
    pub(crate) files: Vec<PathBuf>,
    /// The agent's group
    #[arg(long, env = "SOLOIST_GROUP", default_value = "default")]
    pub(crate) group: Group,
    /// The namespace of workloads that name none
    #[arg(long, env = "SOLOIST_NAMESPACE")]
    pub(crate) namespace: Option<String>,
    /// The agent's default time from the stop signal to the kill
    #[arg(long, env = "SOLOIST_GRACE", value_name = "DURATION", default_value = "10s")]
    pub(crate) grace: Period,
    #[command(flatten)]
    pub(crate) format: Format,
    #[command(flatten)]
    pub(crate) objects: kube::Objects,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum OnHandover {
    /// Leave them running, for the next leader to adopt
    Detach,
    /// End them, so that a leader in another cluster can start its own
    Stop,
}

#[derive(Args)]
pub(crate) struct Import {
    /// The files; /dev/stdin takes `crontab -l`
    #[arg(value_name = "FILE", required = true)]
    pub(crate) files: Vec<PathBuf>,
    /// What they are [default: as their paths and lines tell]
    #[arg(long, env = "SOLOIST_FORMAT", ignore_case = true)]
    pub(crate) format: Option<ImportFormat>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ImportFormat {
    /// A user's crontab
    Crontab,
    /// One that names a user on each line, as /etc/crontab does
    SystemCrontab,
    /// supervisord's config
    Supervisord,
    /// k8-highlander's config, or its custom resources
    #[value(alias = "highlander")]
    K8Highlander,
}

#[derive(Args)]
pub(crate) struct Validate {
    /// Manifests, or folders of them
    #[arg(value_name = "FILE", required = true)]
    pub(crate) files: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) format: Format,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long, env = "SOLOIST_JSON", value_parser = BoolishValueParser::new())]
    pub(crate) json: bool,
}

/// The flags of every member of a group.
#[derive(Args)]
pub(crate) struct Member {
    #[command(flatten)]
    pub(crate) store: crate::store::Flags,
    /// How long standbys wait for a silent leader
    #[arg(long, env = "SOLOIST_LEASE_DURATION", value_name = "DURATION", default_value = "15s", value_parser = lease_duration)]
    pub(crate) lease_duration: Duration,
    /// The default time from the stop signal to the kill
    #[arg(long, env = "SOLOIST_GRACE", value_name = "DURATION", default_value = "10s")]
    pub(crate) grace: Period,
    /// This member's name [default: the host name]
    #[arg(long, env = "SOLOIST_ID", value_parser = id)]
    pub(crate) id: Option<String>,
    #[command(flatten)]
    pub(crate) state_dir: state_dir::Flag,
    /// In a Pod: label it soloist.dev/leader=GROUP while it leads, for a Service to follow
    #[arg(long, env = "SOLOIST_LABEL_POD", value_parser = BoolishValueParser::new())]
    pub(crate) label_pod: bool,
    /// How far workloads are set apart from the host
    #[arg(long, env = "SOLOIST_ISOLATION", default_value = "none", ignore_case = true)]
    pub(crate) isolation: Isolation,
    #[command(flatten)]
    pub(crate) endpoints: endpoints::Flags,
    #[command(flatten)]
    pub(crate) observe: crate::observe::Flags,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Isolation {
    /// A session each
    None,
    /// A PID namespace each, so that even a daemon dies if the agent and its guard both do
    PidNamespace,
}

#[derive(Args)]
#[command(next_help_heading = "Logging")]
pub(crate) struct Logging {
    /// The least important messages to log on stderr
    #[arg(
        long,
        global = true,
        env = "SOLOIST_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info",
        ignore_case = true
    )]
    pub(crate) log_level: LogLevel,
    /// The form of the log
    #[arg(
        long,
        global = true,
        env = "SOLOIST_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    pub(crate) log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogLevel {
    Off,
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let lease = text.parse::<Period>().map_err(|error| error.to_string())?.get();
    LeaderElector::LEASE_DURATIONS
        .contains(&lease)
        .then_some(lease)
        .ok_or_else(|| "choose between 1s and 24h".to_owned())
}

fn log_size(text: &str) -> Result<u64, &'static str> {
    let size = text.parse::<ByteSize>().ok().filter(|size| *size >= ByteSize::kb(10));
    size.map(|size| size.as_u64()).ok_or("write a size of at least 10kB, such as 50MiB")
}

fn id(text: &str) -> Result<String, &'static str> {
    let valid = (1..=253).contains(&text.len()) && !text.contains(char::is_control);
    valid.then(|| text.to_owned()).ok_or("write 1 to 253 characters, with no control characters")
}
