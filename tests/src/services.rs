//! Real servers on loopback, started for the tests that want them and stopped afterwards.

mod kube;
mod pki;
mod postgres;
mod redis;

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

pub use self::kube::conda_program;
use crate::wait_until;

/// A kind of lease store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Store {
    /// A folder.
    File,
    /// redis-server.
    Redis,
    /// PostgreSQL.
    Postgres,
    /// kube-apiserver, on etcd.
    Kube,
}

/// A running server, with a folder that has `ca.crt`, `other-ca.crt`, `client.crt` and `client.key`.
pub struct Service {
    pub(crate) store: Store,
    /// Where it listens, on 127.0.0.1.
    pub port: u16,
    /// Where it listens with TLS.
    pub tls_port: u16,
    /// The server itself comes last, after what it needs.
    daemons: Mutex<Vec<Daemon>>,
    folder: TempDir,
}

/// A server's process, which is stopped when dropped.
pub struct Daemon {
    command: Command,
    process: Child,
    /// Ends it and its children without a clean shutdown.
    crash: Signal,
}

impl Daemon {
    fn stop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(self.process.id() as i32), self.crash).unwrap();
            self.process.wait().unwrap();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A port that nobody listens on, below those that the kernel gives to outgoing connections.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || {
        (10_000 + (std::process::id() * 211 + TRIED.fetch_add(1, Ordering::SeqCst)) % 20_000) as u16
    };
    // Binding to find out would leave the port taken for a moment, in any child being forked.
    std::iter::repeat_with(next)
        .find(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_err())
        .unwrap()
}

/// A listener on a port of the kernel's choosing, and that port.
pub(crate) fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// What a command prints, if it succeeds.
pub(crate) fn output_of(command: &mut Command) -> Result<String, String> {
    let output =
        command.stdin(Stdio::null()).output().map_err(|error| format!("{command:?}: {error}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

impl Service {
    /// Starts a server for the caller alone.
    pub fn start(store: Store) -> Arc<Self> {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        let port = free_port();
        let tls_port = if store == Store::Redis { free_port() } else { port };
        let service = Self { store, port, tls_port, daemons: Mutex::default(), folder };
        pki::issue(&service);
        *service.daemons.lock().unwrap() = match store {
            Store::File => Vec::new(),
            Store::Redis => redis::start(&service),
            Store::Postgres => postgres::start(&service),
            Store::Kube => kube::start(&service),
        };
        service.until_ready();
        Arc::new(service)
    }

    /// The server that the tests running now have in common. They must not disturb it.
    pub fn shared(store: Store) -> Arc<Self> {
        type Slot = Arc<Mutex<Weak<Service>>>;
        static RUNNING: LazyLock<Mutex<HashMap<Store, Slot>>> = LazyLock::new(Mutex::default);
        let slot = RUNNING.lock().unwrap().entry(store).or_default().clone();
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let service = slot.upgrade().unwrap_or_else(|| Self::start(store));
        *slot = Arc::downgrade(&service);
        service
    }

    /// The path of a file in its folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Crashes the server, and starts it again on what it had stored.
    pub fn restart(&self) {
        if let Some(server) = self.daemons.lock().unwrap().last_mut() {
            server.stop();
            server.process = server.command.spawn().unwrap();
        }
        self.until_ready();
    }

    /// Runs the words of a Redis command, some SQL, or kubectl's arguments, as an administrator.
    #[track_caller]
    pub fn admin(&self, command: &str) -> String {
        self.try_admin(command).unwrap_or_else(|error| panic!("`{command}` failed: {error}"))
    }

    /// The same, for what may fail.
    pub fn try_admin(&self, command: &str) -> Result<String, String> {
        output_of(&mut match self.store {
            Store::File => return Ok(String::new()),
            Store::Redis => redis::client(self, command),
            Store::Postgres => postgres::client(self, command),
            Store::Kube => kube::client(self, command),
        })
    }

    /// The variables that lead an agent to this server by way of `port`.
    pub fn variables(&self, port: u16) -> Vec<(&'static str, String)> {
        let lease = |url: String| ("SOLOIST_LEASE", url);
        match self.store {
            Store::File => Vec::new(),
            Store::Redis => vec![lease(format!("redis://127.0.0.1:{port}"))],
            Store::Postgres => {
                vec![lease(format!("postgres://admin@127.0.0.1:{port}/postgres?sslmode=disable"))]
            }
            Store::Kube => vec![
                lease("k8s://".to_owned()),
                (
                    "KUBECONFIG",
                    self.kubeconfig(&format!("https://127.0.0.1:{port}"), "ca.crt", "admin"),
                ),
            ],
        }
    }

    fn until_ready(&self) {
        let check = match self.store {
            Store::File | Store::Redis => "DBSIZE",
            Store::Postgres => "SELECT 1",
            Store::Kube => "get --raw /readyz",
        };
        wait_until(&format!("{:?} to start", self.store), || {
            for daemon in self.daemons.lock().unwrap().iter_mut() {
                assert!(
                    daemon.process.try_wait().unwrap().is_none(),
                    "{}",
                    fs::read_to_string(self.path("log")).unwrap()
                );
            }
            let is_ready = self.try_admin(check).is_ok();
            std::thread::sleep(std::time::Duration::from_millis(if is_ready { 0 } else { 100 }));
            is_ready
        });
    }

    /// A command that runs in the service's folder.
    fn command(&self, program: impl Into<PathBuf>, words: &str) -> Command {
        let mut command = Command::new(program.into());
        command.args(words.split_whitespace()).current_dir(&self.folder).env_clear();
        command
            .env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin")
            .env("HOME", self.folder.path());
        command
    }

    fn daemon(&self, mut command: Command, crash: Signal) -> Daemon {
        let log = || File::options().append(true).create(true).open(self.path("log")).unwrap();
        let process = command.stdin(Stdio::null()).stdout(log()).stderr(log()).spawn();
        Daemon {
            process: process.unwrap_or_else(|error| panic!("{command:?}: {error}")),
            command,
            crash,
        }
    }

    fn daemon_on(&self, port: u16, command: Command) -> (Daemon, u16) {
        let daemon = self.daemon(command, Signal::SIGKILL);
        wait_until("a server to listen", || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        (daemon, port)
    }
}
