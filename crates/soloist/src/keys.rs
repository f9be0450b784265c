//! `soloist keys`.

use std::path::PathBuf;
use std::process::ExitCode;

use soloist_lease::Group;
use soloist_transport::{Audience, Credential};
use soloist_workload::Period;

use crate::failure::Failure;
use crate::output::{note, print, text};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make an authority, a server and a client certificate, a JWT key pair and a private API secret
    ///
    /// Files that exist are kept, so remove a certificate and run this again to renew it.
    Create {
        /// The folder to put them in
        dir: PathBuf,
        /// A name or IP address for the server's certificate, besides loopback; may be repeated
        #[arg(long, env = "SOLOIST_HOST", value_delimiter = ',')]
        host: Vec<String>,
    },
    /// Print a short-lived JWT, for grpcurl or --jwt-file
    Token {
        /// The Ed25519 private key to sign it with
        #[arg(long, env = "SOLOIST_JWT_KEY_FILE", value_name = "FILE")]
        jwt_key_file: PathBuf,
        /// The group that it is for, at its members or at a hub
        #[arg(long, env = "SOLOIST_GROUP", default_value = "default")]
        group: Group,
        /// Make it for all of a hub instead
        #[arg(long, env = "SOLOIST_HUB", conflicts_with = "group", value_parser = clap::builder::BoolishValueParser::new())]
        hub: bool,
        /// How long it lasts, up to 24h
        #[arg(long, env = "SOLOIST_TTL", value_name = "DURATION", default_value = "15m")]
        ttl: Period,
    },
}

pub(crate) fn run(command: Command) -> Result<ExitCode, Failure> {
    match command {
        Command::Create { dir, host } => {
            let made = soloist_transport::keys::create(&dir, &host)?;
            if made.is_empty() {
                note("all the files exist already; remove those that you want made again");
            }
            print(made.iter().map(|path| text(path.display()) + "\n").collect::<String>())
        }
        Command::Token { jwt_key_file, group, hub, ttl } => {
            let audience = if hub { Audience::hub() } else { Audience::group(group.as_str()) };
            print(Credential::signing_key(jwt_key_file, audience)?.sign(ttl.get())? + "\n")
        }
    }
}
