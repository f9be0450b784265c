//! Readiness and liveness probes.

use std::time::{Duration, Instant};

use http::{Request, Uri, header};
use hyper_util::rt::TokioIo;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use soloist_runner::{Check, Test};
use soloist_workload::{Command, Period, Problem};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::launcher::Launcher;

/// How soon a readiness probe is first repeated. The pause grows from there to its interval.
const EAGER_PAUSE: Duration = Duration::from_millis(20);

const SLOW_TO_PASS: Duration = Duration::from_secs(3);

pub(crate) struct Illness {
    pub(crate) reason: String,
    /// When a check last passed.
    pub(crate) last_well: Option<Instant>,
}

/// One of `exec`, `http` and `tcp`, and its timing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Probe {
    /// A command that must exit with code 0. It runs as the workload does.
    #[serde(skip_serializing_if = "Option::is_none")]
    exec: Option<Command>,
    /// An http:// URL that must answer a GET with a status from 200 to 399.
    #[serde(skip_serializing_if = "Option::is_none")]
    http: Option<String>,
    /// A HOST:PORT, or a port of localhost, that must accept a connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("type" = ["string", "integer", "null"]))]
    tcp: Option<String>,
    /// The pause before the first check.
    initial_delay: Period,
    /// The pause between checks.
    interval: Period,
    /// How long one check may take.
    timeout: Period,
    /// How many checks in a row must fail.
    failure_threshold: u32,
}

impl Default for Probe {
    fn default() -> Self {
        let seconds = |seconds| Duration::from_secs(seconds).into();
        Self {
            exec: None,
            http: None,
            tcp: None,
            initial_delay: seconds(0),
            interval: seconds(5),
            timeout: seconds(2),
            failure_threshold: 3,
        }
    }
}

impl Probe {
    /// For a kubelet to make. `None` means that it names a host other than the Pod's own.
    pub fn to_check(&self) -> Option<Check> {
        let own_port = |address: &str| {
            let (host, port) = address.rsplit_once(':')?;
            port.parse().ok().filter(|_| ["localhost", "127.0.0.1", "[::1]"].contains(&host))
        };
        let mut check =
            Check::new(match (&self.exec, self.http.as_deref().and_then(http_target)) {
                (Some(command), _) => {
                    Test::Exec(command.argv().into_iter().map(str::to_owned).collect())
                }
                (_, Some((address, url))) => {
                    Test::Http(own_port(&address)?, url.path_and_query()?.to_string())
                }
                _ => Test::Tcp(own_port(&tcp_target(self.tcp.as_ref()?)?)?),
            });
        (check.initial_delay, check.interval) = (self.initial_delay.get(), self.interval.get());
        (check.timeout, check.failure_threshold) = (self.timeout.get(), self.failure_threshold);
        Some(check)
    }

    /// What is wrong with it, for a Pod or elsewhere.
    pub fn problems(&self, is_pod: bool) -> Vec<Problem> {
        let kinds = [self.exec.is_some(), self.http.is_some(), self.tcp.is_some()];
        let rules: [(_, &[_], _); 7] = [
            (
                is_pod && self.to_check().is_none(),
                &[],
                "a Pod is probed at its own address; write localhost as the host",
            ),
            (
                kinds.into_iter().filter(|given| *given).count() != 1,
                &[],
                "give just one of `exec`, `http` and `tcp`",
            ),
            (
                self.http.as_ref().is_some_and(|url| http_target(url).is_none()),
                &["http"],
                "write a URL like http://127.0.0.1:8080/ready; for HTTPS or a password, use `exec` with curl",
            ),
            (
                self.tcp.as_ref().is_some_and(|address| tcp_target(address).is_none()),
                &["tcp"],
                "write HOST:PORT, or just a port from 1 to 65535",
            ),
            (
                self.interval.get() < Duration::from_millis(10),
                &["interval"],
                "must be at least 10ms",
            ),
            (self.timeout.get().is_zero(), &["timeout"], "must be above zero"),
            (self.failure_threshold == 0, &["failureThreshold"], "must be at least 1"),
        ];
        rules
            .into_iter()
            .filter(|rule| rule.0)
            .map(|(_, path, message)| Problem::at(path, message))
            .collect()
    }

    /// Returns when the probe has failed often enough in a row.
    pub(crate) async fn until_failing(&self, launcher: &Launcher) -> Illness {
        let (mut failures, mut last_well) = (0, None);
        loop {
            match self.check(launcher).await {
                Ok(()) => (failures, last_well) = (0, Some(Instant::now())),
                Err(reason) if failures + 1 >= self.failure_threshold => {
                    return Illness { reason, last_well };
                }
                Err(_) => failures += 1,
            }
            sleep(self.interval.get()).await;
        }
    }

    /// Returns at the first success. It looks often at first, as dependents are waiting.
    /// If that takes long, it calls `complain` with the reason.
    pub(crate) async fn until_passing(&self, launcher: &Launcher, complain: impl FnOnce(String)) {
        let (began, mut pause, mut complain) = (Instant::now(), EAGER_PAUSE, Some(complain));
        while let Err(reason) = self.check(launcher).await {
            if let Some(complain) = complain.take_if(|_| began.elapsed() > SLOW_TO_PASS) {
                complain(reason);
            }
            pause = pause.min(self.interval.get());
            sleep(pause).await;
            pause += pause / 4;
        }
    }

    pub(crate) async fn initial_delay(&self) {
        sleep(self.initial_delay.get()).await;
    }

    async fn check(&self, launcher: &Launcher) -> Result<(), String> {
        let limit = self.timeout.get();
        let outcome = match (
            &self.exec,
            self.http.as_deref().and_then(http_target),
            self.tcp.as_deref().and_then(tcp_target),
        ) {
            (Some(command), ..) => launcher.probe(command, limit).await,
            (_, Some((address, url)), _) => timeout(limit, get(&address, &url)).await.ok(),
            (_, _, address) => timeout(limit, connect(&address.unwrap_or_default()))
                .await
                .ok()
                .map(|stream| stream.map(drop)),
        };
        // Once the term is over no probe can start, and the order of stops is not theirs to upset.
        if !launcher.term.is_active() {
            std::future::pending::<()>().await;
        }
        outcome.unwrap_or_else(|| Err(format!("no answer within {}", self.timeout)))
    }
}

fn tcp_target(written: &str) -> Option<String> {
    let (host, port) = written.rsplit_once(':').unwrap_or(("", written));
    let port = port.parse::<u16>().ok().filter(|port| *port != 0 && !host.contains(['/', ' ']))?;
    Some(format!("{}:{port}", if host.is_empty() { "localhost" } else { host }))
}

fn http_target(written: &str) -> Option<(String, Uri)> {
    let url = written.parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("http"))?;
    let authority = url.authority().filter(|authority| !authority.as_str().contains('@'))?;
    let address = if authority.as_str() == authority.host() {
        format!("{authority}:80")
    } else {
        authority.to_string()
    };
    Some((tcp_target(&address)?, url))
}

async fn connect(address: &str) -> Result<TcpStream, String> {
    TcpStream::connect(address)
        .await
        .map_err(|error| format!("cannot connect to {address}: {error}"))
}

async fn get(address: &str, url: &Uri) -> Result<(), String> {
    let failed = |error: hyper::Error| format!("the request to {address} failed: {error}");
    let request = Request::get(url.path_and_query().map_or("/", |path| path.as_str()))
        .header(header::HOST, url.authority().map_or(address, |authority| authority.as_str()))
        .header(header::USER_AGENT, "soloist-probe")
        .body(String::new())
        .map_err(|error| error.to_string())?;
    let (mut client, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(connect(address).await?))
            .await
            .map_err(failed)?;
    let drive = async {
        let _ = connection.await;
        std::future::pending().await
    };
    let status = tokio::select! {
        response = client.send_request(request) => response.map_err(failed)?.status(),
        never = drive => never,
    };
    if status.is_success() || status.is_redirection() {
        Ok(())
    } else {
        Err(format!("{address} answered {status}"))
    }
}
