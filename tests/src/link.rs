//! A proxy that stands for the network between one agent and a server.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::services::listen;

/// What happens to what the client has just sent, or to what the server has.
#[derive(Clone, Debug)]
pub enum Fate {
    /// It arrives.
    Pass,
    /// It arrives late.
    Delay(Duration),
    /// It arrives when the test sends on the channel, or drops it.
    Hold(Arc<Mutex<Receiver<()>>>),
    /// Neither it nor anything later on its connection arrives, and nobody is told.
    Vanish,
    /// It arrives, and so does the first reply, but nothing after that.
    Stall,
    /// The link answers for the server.
    Answer(String),
}

/// Which way some bytes are going.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// To the server.
    Request,
    /// To the client.
    Reply,
}

type Rule = Box<dyn FnMut(Way, &str) -> Fate + Send>;

/// The proxy. It stops listening when dropped.
pub struct Link {
    /// Where it listens.
    pub port: u16,
    rule: Arc<Mutex<Rule>>,
    closed: Arc<AtomicBool>,
    wake: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct Condition {
    is_dead: AtomicBool,
    is_stalling: AtomicBool,
}

impl Link {
    /// A sound link to this port.
    pub fn to(server: u16) -> Self {
        let (listener, port) = listen();
        let accept = move || Ok((listener.accept()?.0, TcpStream::connect(("127.0.0.1", server))));
        Self::new(port, accept, move || drop(TcpStream::connect(("127.0.0.1", port))))
    }

    /// A sound link from a new unix socket to another.
    pub fn between(own: PathBuf, server: PathBuf) -> Self {
        let listener = UnixListener::bind(&own).unwrap();
        // Reading, writing and shutting down are the same on any stream socket.
        let plain = |stream: UnixStream| TcpStream::from(OwnedFd::from(stream));
        let accept =
            move || Ok((plain(listener.accept()?.0), UnixStream::connect(&server).map(plain)));
        Self::new(0, accept, move || drop(UnixStream::connect(&own)))
    }

    fn new(
        port: u16,
        accept: impl Fn() -> io::Result<(TcpStream, io::Result<TcpStream>)> + Send + 'static,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let link = Self {
            port,
            rule: Arc::new(Mutex::new(Box::new(|_, _| Fate::Pass))),
            closed: Arc::default(),
            wake: Box::new(wake),
        };
        let (rule, closed) = (link.rule.clone(), link.closed.clone());
        std::thread::spawn(move || {
            for (client, server) in std::iter::repeat_with(accept)
                .flatten()
                .take_while(|_| !closed.load(Ordering::SeqCst))
            {
                let Ok(server) = server else { continue };
                let (client, server, condition) =
                    (Arc::new(client), Arc::new(server), Arc::<Condition>::default());
                for (way, from, to) in
                    [(Way::Request, client.clone(), server.clone()), (Way::Reply, server, client)]
                {
                    let (rule, condition) = (rule.clone(), condition.clone());
                    std::thread::spawn(move || carry(way, &from, &to, &rule, &condition));
                }
            }
        });
        link
    }

    /// Has `rule` decide the fate of all that is sent from now on.
    pub fn set(&self, rule: impl FnMut(Way, &str) -> Fate + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }

    /// Lets everything pass again, except on connections that have gone dead.
    pub fn heal(&self) {
        self.set(|_, _| Fate::Pass);
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.closed.store(true, Ordering::SeqCst);
        (self.wake)();
    }
}

fn carry(
    way: Way,
    mut from: &TcpStream,
    mut to: &TcpStream,
    rule: &Mutex<Rule>,
    condition: &Condition,
) {
    let _ = to.set_nodelay(true);
    let mut buffer = vec![0; 64 * 1024];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if condition.is_dead.load(Ordering::SeqCst) {
            continue;
        }
        let fate = rule.lock().unwrap()(way, &String::from_utf8_lossy(&buffer[..length]));
        let is_last = matches!(fate, Fate::Vanish)
            || (way == Way::Reply && condition.is_stalling.load(Ordering::SeqCst));
        condition.is_dead.fetch_or(is_last, Ordering::SeqCst);
        match fate {
            Fate::Pass => {}
            Fate::Delay(delay) => std::thread::sleep(delay),
            Fate::Hold(release) => drop(release.lock().unwrap().recv()),
            Fate::Stall => condition.is_stalling.store(true, Ordering::SeqCst),
            Fate::Vanish => continue,
            Fate::Answer(answer) => {
                let _ = from.write_all(answer.as_bytes());
                break;
            }
        }
        let _ = to.write_all(&buffer[..length]);
    }
    if way == Way::Request || !condition.is_dead.load(Ordering::SeqCst) {
        let _ = to.shutdown(Shutdown::Both);
    }
}
