//! Finding an engine, and the plain calls to it.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error as Failure;
use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;
use bollard::query_parameters::{KillContainerOptions, RemoveContainerOptions};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
use soloist_runner::Error;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

const TIME_TO_CONNECT: Duration = Duration::from_secs(10);
/// How long a call may take to begin its answer.
const CALL_LIMIT: Duration = Duration::from_secs(60);
const KILL_LIMIT: Duration = Duration::from_secs(5);

/// A Docker or Podman engine, and where it listens. Clones share its connections.
#[derive(Clone, Serialize, Deserialize)]
pub struct Engine {
    pub(crate) is_podman: bool,
    address: String,
    #[serde(skip)]
    client: Arc<OnceCell<Docker>>,
}

impl Engine {
    /// The engine in `DOCKER_HOST`, or else this user's rootless one, or else the system's.
    pub fn docker() -> Self {
        Self::find(false, "DOCKER_HOST", "docker.sock", "/var/run/docker.sock")
    }

    /// The engine in `CONTAINER_HOST`, or else this user's rootless one, or else the system's.
    pub fn podman() -> Self {
        Self::find(true, "CONTAINER_HOST", "podman/podman.sock", "/run/podman/podman.sock")
    }

    /// The same kind of engine at `unix://PATH` or `tcp://HOST:PORT`.
    #[must_use]
    pub fn at(self, address: impl Into<String>) -> Self {
        Self { address: address.into(), client: Arc::default(), ..self }
    }

    fn find(is_podman: bool, variable: &str, rootless: &str, system: &str) -> Self {
        let own = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        let own = own
            .unwrap_or_else(|| format!("/run/user/{}", rustix::process::geteuid().as_raw()).into());
        let socket =
            Some(own.join(rootless)).filter(|socket| socket.exists()).unwrap_or(system.into());
        let address = std::env::var(variable).ok().filter(|address| !address.is_empty());
        Self {
            is_podman,
            address: address.unwrap_or(format!("unix://{}", socket.display())),
            client: Arc::default(),
        }
    }

    pub(crate) async fn client(&self) -> Result<&Docker, Error> {
        let connect = async || {
            // For an engine behind TLS, bollard takes the process's provider.
            if !self.address.starts_with("unix:") {
                let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
            }
            let client = Docker::connect_with_host(&self.address)?.with_timeout(CALL_LIMIT);
            // bollard's paths name no version, so there is none to negotiate, and asking for it is slow.
            let answer = timeout(TIME_TO_CONNECT, client.ping()).await;
            answer.unwrap_or(Err(Failure::RequestTimeoutError)).map(|_| client)
        };
        self.client.get_or_try_init(connect).await.map_err(|failure| self.explain(&failure))
    }

    pub(crate) fn explain(&self, failure: &Failure) -> Error {
        let way_out = if self.is_podman {
            "start `podman system service`, or set CONTAINER_HOST"
        } else {
            "start it, or set DOCKER_HOST"
        };
        let cause =
            std::iter::successors(Some(failure as &dyn std::error::Error), |error| error.source())
                .last();
        Error::Unavailable(match failure {
            Failure::DockerResponseServerError { message, .. }
            | Failure::DockerStreamError { error: message } => {
                format!("{self} says: {:.600}", message.trim())
            }
            Failure::RequestTimeoutError => format!("{self} did not answer in time"),
            Failure::UnsupportedURISchemeError { .. } => {
                format!("{self} cannot be used; write unix://PATH or tcp://HOST:PORT")
            }
            _ => format!("cannot reach {self} ({}); {way_out}", cause.unwrap_or(failure)),
        })
    }

    pub(crate) async fn signal(&self, id: &str, signal: &str) {
        if let Ok(client) = self.client().await {
            let _ = timeout(
                KILL_LIMIT,
                client.kill_container(id, Some(KillContainerOptions { signal: signal.to_owned() })),
            )
            .await;
        }
    }

    /// With the signal and the grace period that it was made with.
    pub(crate) async fn stop(&self, id: &str) -> Result<(), Error> {
        let patient = self.client().await?.clone().with_timeout(Duration::from_secs(24 * 60 * 60));
        patient.stop_container(id, None).await.or_else(|failure| {
            if is_missing(&failure) { Ok(()) } else { Err(self.explain(&failure)) }
        })
    }

    /// Returns only when the engine says that the container is no more. Nothing can start it after that.
    pub(crate) async fn remove_for_good(&self, id: &str) {
        let mut pause = Duration::from_millis(10);
        loop {
            // Podman's forced removal would begin with a gentle stop.
            self.signal(id, "SIGKILL").await;
            if let Ok(client) = self.client().await {
                let options = RemoveContainerOptions {
                    force: true,
                    v: true,
                    ..RemoveContainerOptions::default()
                };
                let removed = timeout(KILL_LIMIT, client.remove_container(id, Some(options))).await;
                if removed
                    .is_ok_and(|removed| removed.err().is_none_or(|failure| is_missing(&failure)))
                {
                    return;
                }
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    pub(crate) async fn execute(&self, id: &str, command: &[&str]) -> Result<i32, Error> {
        let client = self.client().await?;
        let cmd = Some(command.iter().map(ToString::to_string).collect());
        let config = ExecConfig {
            cmd,
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..ExecConfig::default()
        };
        let executed = async {
            let exec = client.create_exec(id, config).await?.id;
            if let StartExecResults::Attached { output, .. } =
                client.start_exec(&exec, None).await?
            {
                output.take_while(|piece| std::future::ready(piece.is_ok())).count().await;
            }
            // Its output can close a moment before the engine has its code.
            loop {
                match client.inspect_exec(&exec).await? {
                    state if state.running == Some(true) => sleep(Duration::from_millis(20)).await,
                    state => return Ok(state.exit_code.unwrap_or(126) as i32),
                }
            }
        };
        executed.await.map_err(|failure| self.explain(&failure))
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An address may have a password in it.
        write!(
            f,
            "{} at {}",
            if self.is_podman { "Podman" } else { "Docker" },
            self.address.rsplit('@').next().unwrap_or_default()
        )
    }
}

pub(crate) fn is_missing(failure: &Failure) -> bool {
    matches!(failure, Failure::DockerResponseServerError { status_code: 404, .. })
}
