//! How a command reaches an agent or a hub, and waits out a failover.

mod local;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use clap::builder::BoolishValueParser;
use soloist_lease::Group;
use soloist_transport::v1::agent_client::AgentClient;
use soloist_transport::{
    Address, Audience, Backoff, Client, ClientTls, Credential, GROUP_HEADER, LARGEST_REPLY,
    MEMBER_HEADER, Remote, Retry,
};
use soloist_workload::Period;
use tonic::{Request, Response, Status};

use crate::failure::Failure;
use crate::{output, state_dir};

/// A wait is mentioned once it has lasted this long.
const QUIET_WAIT: Duration = Duration::from_secs(1);

#[derive(Args, Clone)]
#[command(next_help_heading = "Connection")]
pub(crate) struct Connection {
    /// An agent's or a hub's API, as HOST:PORT, a URL or unix:PATH [default: the local one]
    #[arg(long, env = "SOLOIST_ADDRESS", value_name = "ADDR")]
    pub(crate) address: Option<Address>,
    /// The authority of the server's certificate [default: the system's]
    #[arg(long, env = "SOLOIST_CA_CERT_FILE", value_name = "FILE", requires = "address")]
    ca_cert_file: Option<PathBuf>,
    /// A client certificate, for mutual TLS
    #[arg(long, env = "SOLOIST_CERT_FILE", value_name = "FILE", requires_all = ["address", "key_file"])]
    cert_file: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, env = "SOLOIST_KEY_FILE", value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// An Ed25519 private key, to sign a JWT for each call
    #[arg(long, env = "SOLOIST_JWT_KEY_FILE", value_name = "FILE", requires = "address")]
    jwt_key_file: Option<PathBuf>,
    /// A file with a JWT from `soloist keys token`
    #[arg(
        long,
        env = "SOLOIST_JWT_FILE",
        value_name = "FILE",
        requires = "address",
        conflicts_with = "jwt_key_file"
    )]
    jwt_file: Option<PathBuf>,
    /// The name in the server's certificate [default: the address's host]
    #[arg(long, env = "SOLOIST_TLS_SERVER_NAME", value_name = "NAME", requires = "address")]
    tls_server_name: Option<String>,
    /// Let the JWT cross the network without TLS
    #[arg(long, env = "SOLOIST_INSECURE_PLAINTEXT", value_parser = BoolishValueParser::new())]
    insecure_plaintext: bool,
    /// How long to wait for an answer, or for a failover to end
    #[arg(long, env = "SOLOIST_TIMEOUT", value_name = "DURATION", default_value = "30s")]
    timeout: Period,
    #[command(flatten)]
    pub(crate) state_dir: state_dir::Flag,
}

impl Connection {
    pub(crate) fn remote(
        &self,
        name: &str,
        address: Address,
        audience: Audience,
    ) -> Result<Remote, Failure> {
        let tls = self.ca_cert_file.iter().fold(ClientTls::default(), ClientTls::authority);
        let tls = self
            .cert_file
            .iter()
            .zip(&self.key_file)
            .fold(tls, |tls, (certificate, key)| tls.identity(certificate, key));
        let tls = self.tls_server_name.iter().fold(tls, ClientTls::server_name);
        let signed = self.jwt_key_file.as_ref().map(|key| Credential::signing_key(key, audience));
        let credential =
            signed.or(self.jwt_file.as_ref().map(Credential::token_file)).transpose()?;
        let remote = Remote::new(name, address).tls(tls).allow_plaintext(self.insecure_plaintext);
        Ok(credential.into_iter().fold(remote, Remote::credential))
    }

    pub(crate) fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.set_timeout(self.timeout.get());
        request
    }
}

/// The member to ask.
#[derive(Args)]
pub(crate) struct Target {
    /// The group [default: the only local one, or `default`]
    #[arg(long, env = "SOLOIST_GROUP")]
    group: Option<Group>,
    /// Ask the member with this id [default: the leader, where there is a choice]
    #[arg(long, env = "SOLOIST_MEMBER", value_name = "ID")]
    member: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

/// Which failures are worth another attempt.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Repeat {
    /// Those after which the call has had no effect.
    IfUntried,
    /// Any that a failover may cure, as the call does no harm twice.
    Freely,
    /// The same, but not for long: the caller wants to know how things are now.
    Briefly,
}

impl Target {
    /// Settles on a group. `workload` is a hint, as that of `soloist run` is named as its group.
    pub(crate) async fn settle(&mut self, workload: Option<&str>) -> Result<(), Failure> {
        if self.connection.address.is_none() && self.group.is_none() {
            self.group = local::only_group(&self.connection.state_dir, workload).await?;
        }
        Ok(())
    }

    /// Each attempt connects anew, as the local leader may be another by then.
    pub(crate) async fn attempt<In, Out>(
        &self,
        message: In,
        call: &impl AsyncFn(&mut AgentClient<Client>, Request<In>) -> Result<Response<Out>, Status>,
    ) -> Result<Result<Out, Status>, Failure> {
        let Self { group, member, connection } = self;
        let name = group.as_ref().map_or("default", Group::as_str);
        let (server, address) = match &connection.address {
            Some(address) => ("the server", address.clone()),
            None => match local::find(&connection.state_dir, name, member.as_deref()).await? {
                Ok(found) => found,
                Err(absent) => return Ok(Err(absent)),
            },
        };
        let mut remote = connection.remote(server, address, Audience::group(name))?;
        for (header, value) in
            [(GROUP_HEADER, group.as_ref().map(Group::as_str)), (MEMBER_HEADER, member.as_deref())]
        {
            remote =
                value.into_iter().try_fold(remote, |remote, value| remote.header(header, value))?;
        }
        let mut client =
            AgentClient::new(remote.client()?).max_decoding_message_size(LARGEST_REPLY);
        Ok(call(&mut client, connection.request(message)).await.map(Response::into_inner))
    }

    pub(crate) async fn call<In: Clone, Out>(
        &self,
        repeat: Repeat,
        message: In,
        call: impl AsyncFn(&mut AgentClient<Client>, Request<In>) -> Result<Response<Out>, Status>,
    ) -> Result<Out, Failure> {
        let mut wait = Wait::begin();
        let patience = self.connection.timeout.get().min(if repeat == Repeat::Briefly {
            QUIET_WAIT
        } else {
            Duration::MAX
        });
        loop {
            let error = match self.attempt(message.clone(), &call).await? {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let may_repeat = Retry::of(&error).is_some_and(|mark| {
                mark == Retry::Untried || (mark == Retry::Unknown && repeat != Repeat::IfUntried)
            });
            if !may_repeat || wait.began.elapsed() >= patience {
                return Err(error.into());
            }
            wait.pause(&error).await;
        }
    }
}

/// A run of attempts.
pub(crate) struct Wait {
    began: Instant,
    backoff: Backoff,
    has_told: bool,
}

impl Wait {
    pub(crate) fn begin() -> Self {
        Self {
            began: Instant::now(),
            backoff: Backoff::up_to(Duration::from_secs(1)),
            has_told: false,
        }
    }

    pub(crate) async fn pause(&mut self, error: &Status) {
        if self.began.elapsed() >= QUIET_WAIT && !std::mem::replace(&mut self.has_told, true) {
            output::note(&format!("waiting: {}", error.message()));
        }
        self.backoff.pause().await;
    }
}
