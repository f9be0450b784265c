//! `soloist hub`: the commands that use a hub.

mod serve;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand};
use soloist_hub::LARGEST_MANIFEST;
use soloist_lease::Group;
use soloist_transport::v1::hub_client::HubClient;
use soloist_transport::{Audience, Client, LARGEST_REPLY, message, v1};
use soloist_workload::Period;

use crate::cli::{Format, Logging};
use crate::client::Connection;
use crate::failure::Failure;
use crate::output::{age, moment, note, table, text};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a hub
    Serve(serve::Flags),
    /// List the agents that are connected
    Agents {
        /// Only this group's
        #[arg(long, env = "SOLOIST_GROUP")]
        group: Option<Group>,
        #[command(flatten)]
        asking: Asking,
    },
    /// Send a group's manifest to its members that have --accept-config, now or when they connect
    Push {
        /// The group
        #[arg(long, env = "SOLOIST_GROUP")]
        group: Group,
        /// The manifest
        #[arg(short, long, env = "SOLOIST_FILE")]
        file: PathBuf,
        /// Wait for each member's answer, and exit 1 unless all that accept configs have applied it
        #[arg(long, env = "SOLOIST_WAIT", value_parser = BoolishValueParser::new())]
        wait: bool,
        #[command(flatten)]
        asking: Asking,
    },
    /// Manage the tokens with which agents dial the hub
    #[command(subcommand)]
    Token(TokenCommand),
}

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Make a token for one group, and print it, for the only time
    Create {
        /// The group
        #[arg(long, env = "SOLOIST_GROUP")]
        group: Group,
        /// How long it lasts [default: until it is revoked]
        #[arg(long, env = "SOLOIST_TTL", value_name = "DURATION")]
        ttl: Option<Period>,
        #[command(flatten)]
        asking: Asking,
    },
    /// List the tokens
    List {
        /// Only this group's
        #[arg(long, env = "SOLOIST_GROUP")]
        group: Option<Group>,
        #[command(flatten)]
        asking: Asking,
    },
    /// Revoke a token, and drop the agents that use it
    Revoke {
        /// Its id, from `soloist hub token list`
        id: String,
        #[command(flatten)]
        asking: Asking,
    },
}

#[derive(Args)]
pub(crate) struct Asking {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

pub(crate) fn run(command: Command, logging: &Logging) -> Result<ExitCode, Failure> {
    match command {
        Command::Serve(flags) => serve::run(&flags, logging),
        Command::Agents { group, asking } => crate::block_on(async {
            let request = asking.connection.request(message!(ListAgentsRequest {
                group: group.as_ref().map(Group::to_string)
            }));
            asking.format.print(
                asking.hub(group.as_ref()).await?.list_agents(request).await?.get_ref(),
                agents,
            )
        }),
        Command::Push { group, file, wait, asking } => {
            crate::block_on(push(&group, file, wait, asking))
        }
        Command::Token(command) => crate::block_on(token(command)),
    }
}

impl Asking {
    /// A JWT that is signed here covers no more than `group`.
    async fn hub(&self, group: Option<&Group>) -> Result<HubClient<Client>, Failure> {
        let Connection { address, state_dir, .. } = &self.connection;
        let address = address.clone().map_or_else(|| state_dir.hub_socket(), Ok)?;
        if self.lacks_local_hub().await? {
            let root = state_dir.root()?;
            return Err(Failure::other(format!(
                "no hub is running under {}; start `soloist hub serve`, check --state-dir, or give an --address",
                root.display()
            )));
        }
        let audience = group.map_or(Audience::hub(), |group| Audience::group(group.as_str()));
        Ok(HubClient::new(self.connection.remote("the hub", address, audience)?.client()?)
            .max_decoding_message_size(LARGEST_REPLY))
    }

    async fn lacks_local_hub(&self) -> Result<bool, Failure> {
        if self.connection.address.is_some() {
            return Ok(false);
        }
        let socket = self.connection.state_dir.hub_socket()?;
        Ok(socket.path().is_some_and(|path| !path.exists()) || socket.is_abandoned().await)
    }
}

async fn token(command: TokenCommand) -> Result<ExitCode, Failure> {
    let (TokenCommand::Create { asking, .. }
    | TokenCommand::List { asking, .. }
    | TokenCommand::Revoke { asking, .. }) = &command;
    let Asking { format, connection } = asking;
    if asking.lacks_local_hub().await? {
        note(&format!(
            "no hub is running, so this works on the data in {}",
            connection.state_dir.hub()?.display()
        ));
        serve::for_this_command(&connection.state_dir).await?;
    }
    let mut hub = asking.hub(None).await?;
    match &command {
        TokenCommand::Create { group, ttl, .. } => {
            let request = message!(CreateTokenRequest {
                group: group.as_str(),
                ttl: ttl.and_then(|ttl| ttl.get().try_into().ok())
            });
            format.print(hub.create_token(connection.request(request)).await?.get_ref(), |made| {
                text(&made.secret) + "\n"
            })
        }
        TokenCommand::List { group, .. } => {
            let request = connection.request(message!(ListTokensRequest {
                group: group.as_ref().map(Group::to_string)
            }));
            format.print(hub.list_tokens(request).await?.get_ref(), |list| {
                let row = |token: &v1::Token| {
                    [
                        token.id.clone(),
                        token.group.clone(),
                        moment(token.created_at),
                        moment(token.expires_at),
                    ]
                };
                table(["ID", "GROUP", "CREATED", "EXPIRES"], "", list.tokens.iter().map(row))
            })
        }
        TokenCommand::Revoke { id, .. } => {
            let revoked =
                hub.revoke_token(connection.request(message!(RevokeTokenRequest { id }))).await?;
            format.print(revoked.get_ref(), |token| {
                text(format!("revoked the token {} of {}", token.id, token.group)) + "\n"
            })
        }
    }
}

async fn push(
    group: &Group,
    file: PathBuf,
    wait: bool,
    asking: Asking,
) -> Result<ExitCode, Failure> {
    let manifest = soloist_manifest::read_text(&file)?;
    if manifest.len() > LARGEST_MANIFEST {
        return Err(Failure::usage(format!(
            "{} is larger than the 3 MiB that a hub takes; split the group",
            file.display()
        )));
    }
    // Nobody would hear a refusal, and it would take the place of a good push that is still on its way.
    if !wait {
        soloist_manifest::load_text(
            &file.to_string_lossy(),
            &manifest,
            "/".as_ref(),
            &crate::types::offline_catalog(),
        )?;
    }
    let file_name = file.file_name().unwrap_or_default().to_string_lossy();
    let request = asking.connection.request(message!(PushRequest {
        group: group.as_str(),
        file_name,
        manifest,
        wait
    }));
    let reply = asking.hub(Some(group)).await?.push(request).await?.into_inner();
    asking.format.print(&reply, |reply| {
        let stored = format!(
            "stored as revision {} of {group}; members to send it to: {}\n",
            reply.revision,
            reply.results.len()
        );
        // A reason may have several lines, each of which gets a row.
        let rows = reply.results.iter().flat_map(|result| {
            result.reason().split('\n').enumerate().map(|(index, line)| match index {
                0 => [&result.id, &result.outcome, line].map(str::to_owned),
                _ => ["", "", line].map(str::to_owned),
            })
        });
        if wait && !reply.results.is_empty() {
            format!("{stored}\n{}", table(["MEMBER", "OUTCOME", "REASON"], "OUTCOME", rows))
        } else {
            stored
        }
    })?;
    let count = |outcome| reply.results.iter().filter(|result| result.outcome == outcome).count();
    match (count("applied"), count("refused") + count("pending")) {
        (_, failed @ 1..) if wait => Err(Failure::other(format!(
            "not applied by {failed} of the {} members",
            reply.results.len()
        ))),
        (0, _) if wait => Err(Failure::other(
            "no member has applied it; one with --accept-config gets it when it connects",
        )),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn agents(list: &v1::ListAgentsResponse) -> String {
    let rows = list.agents.iter().map(|agent| {
        let member = agent.member.clone().unwrap_or_default();
        let presence = member.presence.clone().unwrap_or_default();
        let config = if presence.config_hash.is_empty() { "none" } else { &presence.config_hash };
        let pod = member
            .pod
            .as_ref()
            .map_or("-".to_owned(), |pod| format!("{}/{pod}", member.namespace()));
        let link =
            format!("{} {}", if agent.dialled_by == "hub" { "to" } else { "from" }, agent.address);
        [
            &member.group,
            &member.id,
            &presence.role,
            &agent.agent_id,
            &member.version,
            config,
            &pod,
            &link,
            &age(agent.connected_at),
        ]
        .map(str::to_owned)
    });
    let connected = table(
        ["GROUP", "MEMBER", "ROLE", "AGENT ID", "VERSION", "CONFIG", "POD", "CONNECTION", "FOR"],
        "ROLE",
        rows,
    );
    let rows = list
        .unreachable
        .iter()
        .map(|agent| [&agent.group, &agent.address, &agent.error].map(String::clone));
    if list.unreachable.is_empty() {
        connected
    } else {
        format!("{connected}\n{}", table(["GROUP", "NOT REACHED", "REASON"], "", rows))
    }
}
