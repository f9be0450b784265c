//! The process that stands for a container under the guard.
//!
//! It alone starts the container, and it exits only when the engine says that the container is gone.
//! So the guard releases no lease over a running container, or over a start that is still on its way.

use std::ffi::OsString;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use soloist_guard::{Child, Guard, Program};
use soloist_lease::{Group, Term, Token};
use soloist_runner::{Error, RunSpec};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::signal::unix::{SignalKind, signal};

use crate::Engine;
use crate::start::refused_start;

pub(crate) const TOKEN_LABEL: &str = "soloist.dev/token";
const ORDER_VARIABLE: &str = "SOLOIST_KEEPER_ORDER";
const STARTED: &str = "started";

/// How to start keepers, and whose their containers are.
#[derive(Clone)]
pub struct Keepers {
    guard: Guard,
    arguments: Vec<OsString>,
    group: Group,
    lease: String,
}

#[derive(Serialize, Deserialize)]
struct Order {
    engine: Engine,
    id: String,
    stop_signal: String,
}

impl Keepers {
    /// Keepers that are this same executable, which calls [`keep`] when it is given these arguments.
    ///
    /// `lease` goes into a label, and tells this group from one of the same name in another store.
    pub fn new(
        guard: Guard,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
        group: Group,
        lease: impl Into<String>,
    ) -> Self {
        Self {
            guard,
            arguments: arguments.into_iter().map(Into::into).collect(),
            group,
            lease: lease.into(),
        }
    }

    pub(crate) fn labels(&self, token: Token) -> [(&'static str, String); 3] {
        [
            ("soloist.dev/group", self.group.to_string()),
            ("soloist.dev/lease", self.lease.clone()),
            (TOKEN_LABEL, token.to_string()),
        ]
    }

    /// Has a keeper start the container. After an error, the caller must remove that.
    pub(crate) async fn start(
        &self,
        term: &Term,
        engine: &Engine,
        id: &str,
        spec: &RunSpec,
    ) -> Result<Child, Error> {
        let failed = |error: &dyn std::error::Error| {
            Error::not_started(format!("cannot start the container's keeper: {error}"))
        };
        let order = serde_json::json!(Order {
            engine: engine.clone(),
            id: id.to_owned(),
            stop_signal: spec.stop_signal.clone()
        });
        let mut program =
            Program::new([&["/proc/self/exe".into()], self.arguments.as_slice()].concat());
        let for_tls = std::env::vars_os()
            .filter(|(name, _)| name == "HOME" || name.as_encoded_bytes().starts_with(b"DOCKER_"));
        program.env = for_tls.chain([(ORDER_VARIABLE.into(), order.to_string().into())]).collect();
        (program.is_keeper, program.grace) = (true, spec.grace);

        let pipes = io::pipe().and_then(|(reader, writer)| {
            Ok((
                Receiver::from_owned_fd(reader.into())?,
                [writer.try_clone()?.into(), writer.into()],
            ))
        });
        let (reader, output) = pipes.map_err(|error| failed(&error))?;
        let keeper =
            self.guard.spawn(term, program, Some(output)).await.map_err(|error| match error {
                soloist_guard::Error::TermOver => Error::TermOver,
                other => failed(&other),
            })?;
        let mut lines = BufReader::new(reader).lines();
        let answer = spec.cancel.run_until_cancelled(lines.next_line()).await;
        let error = match answer {
            Some(Ok(Some(line))) if line == STARTED => return Ok(keeper),
            Some(Ok(Some(reason))) => refused_start(reason),
            Some(_) if keeper.ended().await.interrupted => Error::TermOver,
            Some(_) => Error::not_started("the container's keeper was killed"),
            None => Error::Cancelled,
        };
        keeper.kill();
        Err(error)
    }
}

pub(crate) async fn start(engine: &Engine, id: &str) -> Result<(), String> {
    let client = engine.client().await.map_err(|error| error.to_string())?;
    client
        .start_container(id, None)
        .await
        .map_err(|failure| engine.explain(&failure).to_string().replace('\n', " "))
}

/// Acts as a keeper, until its container is gone.
pub fn keep() -> io::Result<()> {
    let order = std::env::var(ORDER_VARIABLE)
        .map_err(|_| io::Error::other("only an agent can start a keeper"))?;
    let Order { engine, id, stop_signal } = serde_json::from_str(&order)?;
    let _ = rustix::thread::set_name(c"soloist-keeper");
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // Until now these would have ended us, with nothing started.
        let (mut stop, mut kill) =
            (signal(SignalKind::terminate())?, signal(SignalKind::user_defined1())?);
        let tend = async {
            let outcome = start(&engine, &id).await;
            let _ = writeln!(
                io::stdout(),
                "{}",
                outcome.as_ref().err().map_or(STARTED, String::as_str)
            );
            if outcome.is_ok() {
                stop.recv().await;
                engine.signal(&id, &stop_signal).await;
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            _ = kill.recv() => {}
            () = tend => {}
        }
        engine.remove_for_good(&id).await;
        Ok(())
    })
}
