//! The commands that show and steer a group.

mod status;
mod streams;

use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use soloist_transport::{message, v1};
use soloist_workload::Period;
use tracing::level_filters::LevelFilter;

use crate::cli::{Format, LogLevel};
use crate::client::{Repeat, Target};
use crate::failure::Failure;
use crate::output::{moment, text};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show who leads, who stands by, and what runs
    Status(Asking),
    /// Show what has happened lately
    Events {
        /// Go on with new events, across failovers
        #[arg(short, long, env = "SOLOIST_FOLLOW", value_parser = BoolishValueParser::new())]
        follow: bool,
        #[command(flatten)]
        asking: Asking,
    },
    /// Print a workload's output, as the leader has kept it
    Logs {
        /// The workload
        name: String,
        /// Go on with new output, across failovers
        #[arg(short, long, env = "SOLOIST_FOLLOW", value_parser = BoolishValueParser::new())]
        follow: bool,
        /// Start this many lines before the end [default: all that is kept]
        #[arg(short = 'n', long, env = "SOLOIST_TAIL", value_name = "LINES")]
        tail: Option<u32>,
        #[command(flatten)]
        target: Target,
    },
    /// Start a workload that was stopped, or has finished
    Start(Workload),
    /// Stop a workload, and keep it stopped across failovers
    Stop(Workload),
    /// Stop a workload, and start it again
    Restart(Workload),
    /// Run a cron job now, as its concurrency allows, or a finished task again
    Trigger(Workload),
    /// Have the leader hand over
    StepDown {
        /// The standby that should take over
        #[arg(long, env = "SOLOIST_TO", value_name = "ID")]
        to: Option<String>,
        #[command(flatten)]
        asking: Asking,
    },
    /// Lengthen this term's lease, to ride out maintenance of the store
    ///
    /// Meanwhile a standby waits that much longer for a leader that freezes or vanishes.
    Hold {
        /// How long from now, up to 24h; 0 ends the hold
        #[arg(long = "for", env = "SOLOIST_FOR", value_name = "DURATION")]
        length: Period,
        #[command(flatten)]
        asking: Asking,
    },
    /// Have one member read its manifest again
    Reload(Asking),
    /// Set how much one member logs, until it exits
    LogLevel {
        /// The least important messages to log
        #[arg(ignore_case = true)]
        level: LogLevel,
        /// Set it for gRPC's calls and connections, which are `off` at first
        #[arg(long, env = "SOLOIST_GRPC", value_parser = BoolishValueParser::new())]
        grpc: bool,
        #[command(flatten)]
        asking: Asking,
    },
}

#[derive(Args)]
pub(crate) struct Asking {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
pub(crate) struct Workload {
    /// The workload; for `soloist run`, its NAME
    name: String,
    #[command(flatten)]
    asking: Asking,
}

impl Command {
    fn target(&mut self) -> (&mut Target, Option<&str>) {
        match self {
            Self::Logs { name, target, .. } => (target, Some(name)),
            Self::Start(workload)
            | Self::Stop(workload)
            | Self::Restart(workload)
            | Self::Trigger(workload) => (&mut workload.asking.target, Some(&workload.name)),
            Self::Status(asking)
            | Self::Reload(asking)
            | Self::Events { asking, .. }
            | Self::StepDown { asking, .. }
            | Self::Hold { asking, .. }
            | Self::LogLevel { asking, .. } => (&mut asking.target, None),
        }
    }
}

pub(crate) fn run(mut command: Command) -> Result<ExitCode, Failure> {
    crate::block_on(async {
        let (target, workload) = command.target();
        target.settle(workload).await?;
        perform(command).await
    })
}

async fn perform(command: Command) -> Result<ExitCode, Failure> {
    match command {
        Command::Status(Asking { format, target }) => {
            let request = v1::GetStatusRequest::default();
            format.print(
                &target
                    .call(Repeat::Briefly, request, async |agent, request| {
                        agent.get_status(request).await
                    })
                    .await?,
                status::group,
            )
        }
        Command::Events { follow, asking } => {
            streams::events(&asking.target, follow, asking.format).await
        }
        Command::Logs { name, follow, tail, target } => {
            streams::logs(&target, message!(GetLogsRequest { name, follow, tail })).await
        }
        Command::Start(Workload { name, asking }) => {
            let reply = asking.target.call(
                Repeat::Freely,
                message!(WorkloadRequest { name }),
                async |agent, request| agent.start(request).await,
            );
            asking.format.print(&reply.await?, status::workload)
        }
        Command::Stop(Workload { name, asking }) => {
            let reply = asking.target.call(
                Repeat::Freely,
                message!(WorkloadRequest { name }),
                async |agent, request| agent.stop(request).await,
            );
            asking.format.print(&reply.await?, status::workload)
        }
        Command::Restart(Workload { name, asking }) => {
            let reply = asking.target.call(
                Repeat::IfUntried,
                message!(WorkloadRequest { name }),
                async |agent, request| agent.restart(request).await,
            );
            asking.format.print(&reply.await?, status::workload)
        }
        Command::Trigger(Workload { name, asking }) => {
            let reply = asking.target.call(
                Repeat::IfUntried,
                message!(WorkloadRequest { name }),
                async |agent, request| agent.trigger(request).await,
            );
            asking.format.print(&reply.await?, |reply| {
                text(format!("{}: {}", reply.name, reply.message)) + "\n"
            })
        }
        Command::StepDown { to, asking } => {
            let reply = asking
                .target
                .call(
                    Repeat::IfUntried,
                    message!(StepDownRequest { to: to.clone() }),
                    async |agent, request| agent.step_down(request).await,
                )
                .await?;
            asking.format.print(&reply, |reply| {
                format!(
                    "{} has stepped down; {} leads, with the token {}\n",
                    text(&reply.previous),
                    text(&reply.leader),
                    reply.token
                )
            })?;
            match to.filter(|to| *to != reply.leader) {
                Some(to) => Err(Failure::other(format!("`{to}` did not take the lease in time"))),
                None => Ok(ExitCode::SUCCESS),
            }
        }
        Command::Hold { length, asking } => {
            let request = message!(HoldRequest { duration: length.get().try_into().ok() });
            let reply = asking
                .target
                .call(Repeat::Freely, request, async |agent, request| agent.hold(request).await);
            asking.format.print(&reply.await?, |reply| match reply.held_until {
                Some(_) => format!(
                    "this term outlasts any outage of the store that is over by {}\n",
                    moment(reply.held_until)
                ),
                None => "there is no hold now\n".to_owned(),
            })
        }
        Command::Reload(Asking { format, target }) => {
            let request = v1::ReloadRequest::default();
            format.print(
                &target
                    .call(Repeat::Freely, request, async |agent, request| {
                        agent.reload(request).await
                    })
                    .await?,
                changes,
            )
        }
        Command::LogLevel { level, grpc, asking } => {
            let level = LevelFilter::from(level).to_string();
            let request = message!(SetLogLevelRequest { level: &level, grpc });
            let reply = asking.target.call(Repeat::Freely, request, async |agent, request| {
                agent.set_log_level(request).await
            });
            let subject = if grpc { "gRPC " } else { "" };
            asking.format.print(&reply.await?, |reply| {
                format!("{} now logs {subject}at the level {level}\n", text(&reply.member))
            })
        }
    }
}

fn changes(changes: &v1::Changes) -> String {
    let lists =
        [("added", &changes.added), ("changed", &changes.changed), ("removed", &changes.removed)];
    let told = lists
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(what, names)| format!("{what} {}", names.join(", ")));
    let told = told
        .reduce(|earlier, more| format!("{earlier}; {more}"))
        .unwrap_or("nothing has changed".to_owned());
    format!("{} has reloaded: {}\n", text(&changes.member), text(told))
}
