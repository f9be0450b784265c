//! The agent's half: a handle to the guard process.

mod link;
mod orphans;
mod supervisor;

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::process::{Resource, Rlimit, getpid, getrlimit, set_child_subreaper, setrlimit};
use soloist_lease::Term;
use tokio::sync::{mpsc, oneshot, watch};

use self::supervisor::{Command, Supervisor};
use crate::protocol::{Request, RunId, Setup};
use crate::{Ending, Error, Isolation, Program};

/// How to start the guard.
pub struct GuardOptions {
    arguments: Vec<OsString>,
    setup: Setup,
}

impl GuardOptions {
    /// A guard that is this same executable, which calls [`serve`](crate::serve) when it is given
    /// these arguments.
    pub fn new(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let open_files = getrlimit(Resource::Nofile).current;
        let setup = Setup { isolation: Isolation::None, note: String::new(), open_files };
        Self { arguments: arguments.into_iter().map(Into::into).collect(), setup }
    }

    /// Sets how far programs are set apart.
    #[must_use]
    pub fn isolation(mut self, isolation: Isolation) -> Self {
        self.setup.isolation = isolation;
        self
    }

    /// Leaves a note that [`serve`](crate::serve) returns if the agent dies: how to release the
    /// lease. It travels over a socket, so it may hold credentials.
    #[must_use]
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.setup.note = note.into();
        self
    }
}

/// A running guard. If it dies, its programs are killed, their term steps down, and a new guard is
/// started. Clones share it.
#[derive(Clone, Debug)]
pub struct Guard {
    // Each caller waits for its answer, which bounds the queue.
    commands: mpsc::UnboundedSender<Command>,
    kills: Arc<AtomicU64>,
}

impl Guard {
    /// Starts the guard process, and checks that it can work on this host.
    ///
    /// This changes the calling process: it becomes a subreaper, reaps any child that is left a
    /// zombie for a second, and has its soft limit of open files raised. Programs keep the old limit.
    pub async fn start(options: GuardOptions) -> Result<Self, Error> {
        set_child_subreaper(Some(getpid())).map_err(std::io::Error::from)?;
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let link = link::Link::open(&options).await?;
        let (commands, inbox) = mpsc::unbounded_channel();
        let kills = Arc::<AtomicU64>::default();
        let supervisor = Supervisor::new(options, inbox, kills.clone()).run(link);
        tokio::spawn(async {
            tokio::select! {
                () = supervisor => {}
                () = orphans::keep_reaping() => {}
            }
        });
        Ok(Self { commands, kills })
    }

    /// How many programs have been ended because their term's deadline passed, or the guard died or hung.
    pub fn kills(&self) -> u64 {
        self.kills.load(Ordering::Relaxed)
    }

    /// Has the guard follow this term's deadline from now on. A spawn does this too.
    pub fn protect(&self, term: &Term) {
        let _ = self.commands.send(Command::Protect(term.clone()));
    }

    /// Starts a program under `term`. `output` becomes its stdout and stderr; without it, it gets
    /// the agent's own stdin, stdout and stderr.
    pub async fn spawn(
        &self,
        term: &Term,
        program: Program,
        output: Option<[OwnedFd; 2]>,
    ) -> Result<Child, Error> {
        let (started, outcome) = oneshot::channel();
        let (ended, ending) = watch::channel(None);
        let _ = self.commands.send(Command::Spawn {
            term: term.clone(),
            program,
            output,
            started,
            ended,
        });
        let (run, pid) = outcome.await.unwrap_or(Err(Error::ShutDown))?;
        Ok(Child { run, pid, ending, guard: self.clone() })
    }

    /// Kills every program now, and lets no more start in the present term.
    pub fn kill_all(&self) {
        let _ = self.commands.send(Command::Send(Request::EndTerm));
    }

    /// Kills whatever is left of `term`, and returns when all of it is seen to be gone.
    pub async fn finish(&self, term: &Term) -> Result<(), Error> {
        let (done, cleared) = oneshot::channel();
        let _ = self.commands.send(Command::Finish(term.token(), done));
        cleared.await.map_err(|_| Error::ShutDown)
    }

    /// Kills every program, and ends the guard without any release of the lease.
    pub async fn shut_down(&self) {
        let _ = self.commands.send(Command::ShutDown);
        self.commands.closed().await;
    }
}

/// A program that the guard has started. It keeps running if this is dropped.
#[derive(Clone, Debug)]
pub struct Child {
    run: RunId,
    pid: u32,
    ending: watch::Receiver<Option<Ending>>,
    guard: Guard,
}

impl Child {
    /// The pid of its main process, or of its namespace's init.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Sends all its processes the stop signal, and kills those left after the grace period.
    pub fn stop(&self) {
        let _ = self.guard.commands.send(Command::Send(Request::Stop(self.run)));
    }

    /// Kills all its processes.
    pub fn kill(&self) {
        let _ = self.guard.commands.send(Command::Send(Request::Kill(self.run)));
    }

    /// Waits until its main process and every descendant are gone.
    pub async fn ended(&self) -> Ending {
        let mut ending = self.ending.clone();
        let ending = ending.wait_for(Option::is_some).await;
        ending.ok().and_then(|ending| *ending).unwrap_or(Ending::KILLED)
    }
}
