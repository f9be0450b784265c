use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::service::Routes;
use tracing::debug;

use crate::address::Place;
use crate::connection::{self, Io};
use crate::gate::Gate;
use crate::socket::Socket;
use crate::{Address, Caller, Error, LOG_TARGET, ServerTls, TokenCheck};

/// A connection that has made no good call by then is dropped, so that strangers cannot pile up.
const TIME_TO_PROVE: Duration = Duration::from_secs(10);

/// How to listen. What would be unsafe is refused unless it is allowed by name.
pub struct ListenerOptions {
    name: String,
    address: Address,
    tls: Option<ServerTls>,
    tokens: Option<Arc<dyn TokenCheck>>,
    allows_anyone: bool,
    allows_plaintext: bool,
    most_connections: usize,
}

impl ListenerOptions {
    /// Listens on `address`. Errors call it `name`, such as "the hub". A unix socket is its owner's alone.
    pub fn new(name: impl Into<String>, address: Address) -> Self {
        Self {
            name: name.into(),
            address,
            tls: None,
            tokens: None,
            allows_anyone: false,
            allows_plaintext: false,
            most_connections: 256,
        }
    }

    /// Speaks TLS.
    #[must_use]
    pub fn tls(self, tls: ServerTls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Admits callers whose bearer tokens pass this check.
    #[must_use]
    pub fn tokens(self, check: Arc<dyn TokenCheck>) -> Self {
        Self { tokens: Some(check), ..self }
    }

    /// With `true`, a TCP listener may go without authentication.
    #[must_use]
    pub fn allow_anyone(self, allows_anyone: bool) -> Self {
        Self { allows_anyone, ..self }
    }

    /// With `true`, it may take tokens without TLS beyond loopback.
    #[must_use]
    pub fn allow_plaintext(self, allows_plaintext: bool) -> Self {
        Self { allows_plaintext, ..self }
    }

    /// Sets how many connections it serves at once; 256 by default. Others wait their turn.
    #[must_use]
    pub fn most_connections(self, most_connections: usize) -> Self {
        Self { most_connections, ..self }
    }

    /// Checks the settings and their files, and starts to listen.
    pub async fn bind(self) -> Result<Listener, Error> {
        let Self { address, .. } = self;
        let has_tls = self.tls.is_some();
        if address.says_tls().is_some_and(|says| says != has_tls) {
            return Err(Error::Setting(format!(
                "the scheme of {address} does not go with the certificate settings; write HOST:PORT"
            )));
        }
        let gate = Gate {
            name: self.name,
            tls: self.tls.map(ServerTls::load).transpose()?,
            tokens: self.tokens,
        };
        if address.path().is_none() && gate.is_open() && !self.allows_anyone {
            return Err(Error::NoAuthentication(address));
        }
        if gate.tokens.is_some() && !has_tls && !address.stays_on_host() && !self.allows_plaintext {
            return Err(Error::Plaintext(address));
        }
        let bound = async {
            Ok(match &address.0 {
                Place::Unix(path) => (
                    Door::Unix(Socket::bind(path).await?),
                    Address::unix(std::path::absolute(path)?),
                ),
                Place::Tcp { host, port, .. } => {
                    let listener = TcpListener::bind((host.as_str(), *port)).await?;
                    let (host, port) = (host.clone(), listener.local_addr()?.port());
                    (Door::Tcp(listener), Address(Place::Tcp { host, port, tls: Some(has_tls) }))
                }
            })
        };
        let (door, address) = bound.await.map_err(|error| Error::Listen(address.clone(), error))?;
        Ok(Listener {
            door,
            address,
            gate: Arc::new(gate),
            most_connections: self.most_connections,
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum WhenFull {
    Wait,
    DropTheOldest,
}

enum Door {
    Tcp(TcpListener),
    Unix(Socket),
}

/// A bound listener for gRPC.
pub struct Listener {
    door: Door,
    address: Address,
    gate: Arc<Gate>,
    most_connections: usize,
}

impl Listener {
    /// Where it listens, with its scheme, and the port that the kernel chose if that was 0.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Serves `routes` until `closing` fires, and then gives calls under way a moment to finish.
    pub async fn serve(self, routes: Routes, closing: CancellationToken) {
        let gate = self.gate.clone();
        self.keep_accepting(
            |io, from| attend(io, from, gate.clone(), routes.clone(), closing.clone()),
            WhenFull::Wait,
            &closing,
        )
        .await;
    }

    /// Hands each connection to `attend`, after any TLS handshake, for a protocol other than gRPC.
    /// A listener that asks callers for credentials refuses them all. When it is full, the oldest
    /// connection makes room, so this suits short exchanges.
    pub async fn serve_raw<Attending>(
        self,
        attend: impl Fn(Box<dyn Io>) -> Attending + Clone + Send + 'static,
        closing: CancellationToken,
    ) where
        Attending: Future<Output = ()> + Send,
    {
        let gate = self.gate.clone();
        let secure = move |io, _| {
            let (gate, attend) = (gate.clone(), attend.clone());
            async move {
                match timeout(TIME_TO_PROVE, handshake(io, &gate)).await {
                    Ok(Ok((io, _))) if gate.is_open() => attend(io).await,
                    _ => {}
                }
            }
        };
        self.keep_accepting(secure, WhenFull::DropTheOldest, &closing).await;
    }

    async fn keep_accepting<Attending>(
        self,
        attend: impl Fn(Box<dyn Io>, Address) -> Attending,
        when_full: WhenFull,
        closing: &CancellationToken,
    ) where
        Attending: Future<Output = ()> + Send + 'static,
    {
        let (mut connections, mut by_age) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
        loop {
            if connections.len() == self.most_connections {
                by_age.front().inspect(|oldest| oldest.abort());
            }
            tokio::select! {
                () = closing.cancelled() => break,
                Some(_) = connections.join_next() => by_age.retain(|connection| !connection.is_finished()),
                accepted = self.accept(), if connections.len() < self.most_connections => match accepted {
                    Ok((io, from)) => {
                        let connection = connections.spawn(attend(io, from));
                        if when_full == WhenFull::DropTheOldest {
                            by_age.push_back(connection);
                        }
                    }
                    // Most likely there are no descriptors left.
                    Err(_) => sleep(Duration::from_millis(100)).await,
                },
            }
        }
        drop(self);
        while connections.join_next().await.is_some() {}
    }

    async fn accept(&self) -> io::Result<(Box<dyn Io>, Address)> {
        match &self.door {
            Door::Unix(socket) => Ok((Box::new(socket.accept().await?), self.address.clone())),
            Door::Tcp(listener) => {
                let (stream, from) = listener.accept().await?;
                stream.set_nodelay(true)?;
                Ok((Box::new(stream), from.into()))
            }
        }
    }
}

/// Gives the caller's certificates too.
async fn handshake(
    io: Box<dyn Io>,
    gate: &Gate,
) -> io::Result<(Box<dyn Io>, Vec<CertificateDer<'static>>)> {
    let Some(tls) = &gate.tls else { return Ok((io, Vec::new())) };
    let stream = TlsAcceptor::from(tls.current().config.clone()).accept(io).await?;
    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
    Ok((Box::new(stream), chain))
}

async fn attend(
    io: Box<dyn Io>,
    from: Address,
    gate: Arc<Gate>,
    routes: Routes,
    closing: CancellationToken,
) {
    let has_proved = AtomicBool::new(false);
    let served = async {
        let Some((io, chain)) =
            closing.run_until_cancelled(handshake(io, &gate)).await.transpose()?
        else {
            return Ok(());
        };
        let admit = |request: &mut http::Request<_>| {
            let scope = gate.admit(request.headers(), &chain);
            let scope = scope.map_err(|reason| {
                Status::unauthenticated(format!("{} refused the call: {reason}", gate.name))
            })?;
            has_proved.store(true, Ordering::Relaxed);
            request.extensions_mut().insert(Caller { scope, address: from.clone() });
            Ok(())
        };
        connection::serve(io, routes, admit, &closing).await.map_err(io::Error::other)
    };
    let is_a_stranger = async {
        sleep(TIME_TO_PROVE).await;
        !has_proved.load(Ordering::Relaxed)
    };
    tokio::select! {
        outcome = served => debug!(target: LOG_TARGET, %from, ?outcome, "a connection has ended"),
        true = is_a_stranger => debug!(target: LOG_TARGET, %from, "dropping a connection that made no good call"),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn idle_callers_of_a_raw_listener_make_room_oldest_first() {
        let options = ListenerOptions::new("a test", "127.0.0.1:0".parse().unwrap());
        let listener = options.allow_anyone(true).most_connections(3).bind().await.unwrap();
        let address = listener.address().to_string().replace("http://", "");
        let echo = |mut io: Box<dyn Io>| async move {
            while let Ok(byte) = io.read_u8().await {
                io.write_u8(byte).await.unwrap();
            }
        };
        tokio::spawn(listener.serve_raw(echo, CancellationToken::new()));
        let mut callers = Vec::new();
        for _ in 0..4 {
            callers.push(TcpStream::connect(&address).await.unwrap());
        }
        callers[3].write_u8(7).await.unwrap();
        let answer = timeout(Duration::from_secs(60), callers[3].read_u8()).await;
        assert_eq!(answer.unwrap().unwrap(), 7);
        assert!(callers[0].read_u8().await.is_err());
    }
}
