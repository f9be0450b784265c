//! Real servers, started for the tests that want them and stopped afterwards.

mod accounts;
mod etcd;
mod kube;
mod minio;
mod mysql;
mod pki;
mod postgres;
mod redis;
mod redis_cluster;
mod sentinel;
mod spanner;

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

pub use self::kube::conda_program;
use crate::member::{freeze_tree, process_tree};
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
    /// Three members of etcd.
    Etcd,
    /// MariaDB.
    Mysql,
    /// MinIO.
    S3,
    /// Spanner's emulator.
    Spanner,
    /// Three Sentinels, which watch a Redis and its replica.
    Sentinel,
    /// A Redis Cluster of three primaries. The one with nearly all slots has a replica.
    RedisCluster,
}

impl Store {
    pub(crate) fn is_redis(self) -> bool {
        matches!(self, Self::Redis | Self::Sentinel | Self::RedisCluster)
    }

    pub(crate) fn can_fail_over(self) -> bool {
        matches!(self, Self::Etcd | Self::Sentinel | Self::RedisCluster)
    }

    pub(crate) fn has_accounts(self) -> bool {
        matches!(self, Self::Redis | Self::Postgres | Self::Kube | Self::Etcd | Self::Mysql)
    }
}

/// A running server, with a folder that has `ca.crt`, `other-ca.crt`, `client.crt` and `client.key`.
pub struct Service {
    pub(crate) store: Store,
    /// Loopback, or an address in a [`Network`](crate::Network).
    pub(crate) host: Ipv4Addr,
    /// Where it listens.
    pub port: u16,
    /// Where it listens with TLS.
    pub tls_port: u16,
    /// Where what stands behind it listens: its peers, its primary, or its second API.
    pub(crate) inner_port: u16,
    /// The server itself comes last, after what it needs.
    daemons: Mutex<Vec<Daemon>>,
    turn: Mutex<()>,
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
            let pid = self.process.id() as i32;
            // A killed server cannot end its own children.
            let tree = if self.crash == Signal::SIGKILL { process_tree(pid) } else { Vec::new() };
            kill(Pid::from_raw(pid), self.crash).unwrap();
            tree.iter().for_each(|(pid, ..)| _ = kill(Pid::from_raw(*pid), Signal::SIGKILL));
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
        .find(|port| reserve(*port) && std::net::TcpStream::connect(("127.0.0.1", *port)).is_err())
        .unwrap()
}

/// Keeps other test processes from choosing this port until this one ends. False if one has it.
fn reserve(port: u16) -> bool {
    let name = SocketAddr::from_abstract_name(format!("soloist-test-port-{port}")).unwrap();
    match UnixDatagram::bind_addr(&name) {
        Ok(reservation) => std::mem::forget(reservation),
        Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => return false,
        Err(error) => panic!("cannot reserve a port: {error}"),
    }
    true
}

/// A listener on a port of the kernel's choosing, and that port.
pub(crate) fn listen(host: Ipv4Addr) -> (TcpListener, u16) {
    let listener = TcpListener::bind((host, 0)).unwrap();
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
        Self::start_at(store, Ipv4Addr::LOCALHOST)
    }

    pub(crate) fn start_at(store: Store, host: Ipv4Addr) -> Arc<Self> {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        let port = free_port();
        let tls_port = if matches!(store, Store::Redis | Store::Etcd) { free_port() } else { port };
        let service = Self {
            store,
            host,
            port,
            tls_port,
            inner_port: free_port(),
            daemons: Mutex::default(),
            turn: Mutex::default(),
            folder,
        };
        pki::issue(&service);
        *service.daemons.lock().unwrap() = match store {
            Store::File => Vec::new(),
            Store::Redis => redis::start(&service),
            Store::Postgres => postgres::start(&service),
            Store::Kube => kube::start(&service),
            Store::Etcd => etcd::start(&service),
            Store::Mysql => mysql::start(&service),
            Store::S3 => minio::start(&service),
            Store::Spanner => spanner::start(&service),
            Store::Sentinel => sentinel::start(&service),
            Store::RedisCluster => redis_cluster::start(&service),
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

    /// Waits until no other test that loads this server heavily is running.
    pub fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The path of a file in its folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Crashes the server, and starts it again on what it had stored.
    pub fn restart(&self) {
        self.crash();
        self.start_again();
    }

    /// Crashes the server, and leaves it down.
    pub fn crash(&self) {
        self.daemons.lock().unwrap().last_mut().into_iter().for_each(Daemon::stop);
    }

    /// Starts a crashed server on what it had stored.
    pub fn start_again(&self) {
        if let Some(server) = self.daemons.lock().unwrap().last_mut() {
            server.process = server.command.spawn().unwrap();
        }
        self.until_ready();
    }

    /// Crashes the primary of several servers, waits until another has taken over, and starts it again.
    pub fn fail_over(&self) {
        match self.store {
            Store::Etcd => etcd::fail_over(self),
            Store::Sentinel => sentinel::fail_over(self),
            Store::RedisCluster => redis_cluster::fail_over(self),
            other => panic!("{other:?} is one server"),
        }
        self.until_ready();
    }

    /// Crashes the daemon with this index for as long as `meanwhile` runs.
    pub fn without_daemon(&self, index: usize, meanwhile: impl FnOnce()) {
        self.daemons.lock().unwrap()[index].stop();
        meanwhile();
        let daemon = &mut self.daemons.lock().unwrap()[index];
        daemon.process = daemon.command.spawn().unwrap();
    }

    /// The addresses at which its servers have its port. Several are all on loopback.
    pub(crate) fn hosts(&self) -> Vec<Ipv4Addr> {
        let count = match self.store {
            Store::Etcd | Store::Sentinel => 3,
            Store::RedisCluster => 4,
            _ => return vec![self.host],
        };
        assert!(self.host.is_loopback(), "{:?} does not run in a network of hosts", self.store);
        (1..=count).map(|last| Ipv4Addr::new(127, 0, 0, last)).collect()
    }

    pub(crate) fn addresses(&self, port: u16) -> String {
        self.hosts().iter().map(|host| format!("{host}:{port}")).collect::<Vec<_>>().join(",")
    }

    /// Freezes all the server's processes for this long.
    pub fn stall(&self, length: Duration) {
        let daemons = self.daemons.lock().unwrap();
        let pids: Vec<_> =
            daemons.iter().flat_map(|daemon| freeze_tree(daemon.process.id() as i32)).collect();
        std::thread::sleep(length);
        pids.iter().rev().for_each(|pid| _ = kill(*pid, Signal::SIGCONT));
    }

    /// Runs the words of a Redis command, some SQL, the arguments of kubectl or etcdctl, or a GET of a path, as an administrator.
    #[track_caller]
    pub fn admin(&self, command: &str) -> String {
        self.try_admin(command).unwrap_or_else(|error| panic!("`{command}` failed: {error}"))
    }

    /// The same, for what may fail.
    pub fn try_admin(&self, command: &str) -> Result<String, String> {
        output_of(&mut match self.store {
            Store::File => return Ok(String::new()),
            Store::Redis | Store::Sentinel | Store::RedisCluster => redis::client(self, command),
            Store::Etcd => etcd::client(self, command),
            Store::Mysql => mysql::client(self, command),
            Store::S3 => self.curl(&format!("http://{}:{}{command}", self.host, self.port)),
            Store::Spanner => spanner::client(self, command),
            Store::Postgres => postgres::client(self, command),
            Store::Kube => kube::client(self, command),
        })
    }

    /// The variables that lead an agent to this server by way of `port`.
    pub fn variables(&self, port: u16) -> Vec<(&'static str, String)> {
        let (host, lease) = (self.host, |url: String| ("SOLOIST_LEASE", url));
        match self.store {
            Store::File => Vec::new(),
            Store::Redis => vec![lease(format!("redis://{host}:{port}"))],
            Store::Postgres => {
                vec![lease(format!("postgres://admin@{host}:{port}/postgres?sslmode=disable"))]
            }
            Store::Etcd => vec![lease(format!("etcd://root:pw@{}/soloist", self.addresses(port)))],
            Store::Mysql => {
                vec![lease(format!("mysql://admin:pw@{host}:{port}/app?ssl-mode=DISABLED"))]
            }
            Store::S3 => minio::variables(&format!("http://{host}:{port}")),
            Store::Spanner => vec![
                lease(format!("spanner://{}", spanner::DATABASE)),
                ("SPANNER_EMULATOR_HOST", format!("{host}:{port}")),
            ],
            Store::Sentinel => {
                vec![lease(format!("redis+sentinel://{}/main", self.addresses(port)))]
            }
            Store::RedisCluster => vec![lease(format!("redis+cluster://{}", self.addresses(port)))],
            Store::Kube => vec![
                lease("k8s://".to_owned()),
                (
                    "KUBECONFIG",
                    self.kubeconfig(&format!("https://{host}:{port}"), "ca.crt", "admin"),
                ),
            ],
        }
    }

    pub(crate) fn until_ready(&self) {
        let answers = |check| self.try_admin(check).is_ok();
        let is_ready = || match self.store {
            Store::File | Store::Redis => answers("DBSIZE"),
            Store::Postgres | Store::Mysql => answers("SELECT 1"),
            Store::Kube => answers("get --raw /readyz"),
            Store::Etcd => answers("endpoint health"),
            Store::S3 => answers("/minio/health/cluster"),
            Store::Spanner => answers(spanner::DATABASE),
            Store::Sentinel => sentinel::is_ready(self),
            Store::RedisCluster => redis_cluster::is_ready(self),
        };
        crate::wait_long(&format!("{:?} to start", self.store), || {
            for daemon in self.daemons.lock().unwrap().iter_mut() {
                assert!(
                    daemon.process.try_wait().unwrap().is_none(),
                    "{}",
                    fs::read_to_string(self.path("log")).unwrap()
                );
            }
            is_ready()
        });
    }

    /// A command that runs in the service's folder.
    fn command(&self, program: impl Into<PathBuf>, words: &str) -> Command {
        let mut command = Command::new(program.into());
        command.args(words.split_whitespace()).current_dir(&self.folder).env_clear();
        command
            .env("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin")
            .env("HOME", self.folder.path())
            .envs(std::env::var_os("GOGC").map(|percent| ("GOGC", percent)));
        command
    }

    fn curl(&self, words: &str) -> Command {
        self.command("curl", &format!("--silent --show-error --fail --max-time 20 {words}"))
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
