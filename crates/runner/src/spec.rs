use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use soloist_lease::Term;
use tokio_util::sync::CancellationToken;

use crate::Placement;

/// A run's environment variables, by name.
pub type Env = BTreeMap<String, String>;

/// Is told what a start is waiting for, such as `pulling IMAGE: 12 of 80 MB`,
/// or with an empty text, that it waits no more.
pub type Progress = Arc<dyn Fn(&str) + Send + Sync>;

/// How to run something.
#[derive(Clone)]
#[non_exhaustive]
pub struct RunSpec {
    /// The workload that the run belongs to.
    pub name: String,
    /// Tells it from the workload's other runs, as a cron slot does.
    pub instance: Option<String>,
    /// The program and its arguments. An image has its own, if this is empty.
    pub command: Vec<OsString>,
    /// The term that the run must not outlive.
    pub term: Option<Term>,
    /// Where it starts.
    pub working_dir: Option<PathBuf>,
    /// Whom it runs as: `USER` or `USER:GROUP`, by name or number.
    pub user: Option<String>,
    /// The name of the signal that asks it to stop, such as `SIGTERM`.
    pub stop_signal: String,
    /// How long it gets between that signal and the kill.
    pub grace: Duration,
    /// Where its output goes.
    pub stdio: Stdio,
    /// Whether [`Runner::output`](crate::Runner::output) will be wanted, which takes all that it prints.
    pub has_output: bool,
    /// What containers and Pods take.
    pub placement: Placement,
    /// For a Pod: the check that sets the run's detail `ready`.
    pub readiness: Option<Check>,
    /// For a Pod: the check whose failure ends the run.
    pub liveness: Option<Check>,
    /// For a Pod: start nothing, and fail with [`Error::UnknownRun`](crate::Error::UnknownRun) if
    /// no earlier term has left this run.
    pub only_adopts: bool,
    /// Ends a start that is still waiting, with [`Error::Cancelled`](crate::Error::Cancelled).
    pub cancel: CancellationToken,
    /// Is told what the start is waiting for.
    pub on_progress: Progress,
}

/// A probe that a runner makes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// What is tried.
    pub test: Test,
    /// The pause before the first try.
    pub initial_delay: Duration,
    /// The pause between tries.
    pub interval: Duration,
    /// How long one may take.
    pub timeout: Duration,
    /// How many in a row must fail.
    pub failure_threshold: u32,
}

impl Check {
    /// A check every 5 s from the start, which may take 2 s, and fail twice.
    pub fn new(test: Test) -> Self {
        let seconds = Duration::from_secs;
        Self {
            test,
            initial_delay: seconds(0),
            interval: seconds(5),
            timeout: seconds(2),
            failure_threshold: 3,
        }
    }
}

/// What a [`Check`] tries, in or at the run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Test {
    /// This command must exit with code 0.
    Exec(Vec<String>),
    /// This port must answer a GET of this path.
    Http(u16, String),
    /// This port must accept a connection.
    Tcp(u16),
}

impl RunSpec {
    /// A run of `command` that is stopped by SIGTERM with 10 s of grace.
    pub fn new(
        name: impl Into<String>,
        command: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self {
            name: name.into(),
            command: command.into_iter().map(Into::into).collect(),
            term: None,
            working_dir: None,
            user: None,
            stop_signal: "SIGTERM".to_owned(),
            grace: Duration::from_secs(10),
            stdio: Stdio::Captured,
            instance: None,
            has_output: true,
            placement: Placement::default(),
            readiness: None,
            liveness: None,
            only_adopts: false,
            cancel: CancellationToken::new(),
            on_progress: Arc::new(|_| {}),
        }
    }
}

/// Where a run's output goes.
#[derive(Clone)]
#[non_exhaustive]
pub enum Stdio {
    /// Its end is kept for [`Runner::logs`](crate::Runner::logs).
    Captured,
    /// Its end is kept, and all of it goes to the sink as it comes.
    Forwarded(Arc<dyn OutputSink>),
    /// The run uses this process's own stdin, stdout and stderr.
    Inherited,
}

/// Takes workloads' output.
pub trait OutputSink: Send + Sync {
    /// Takes some lines from a workload. It must not block: what it has no room for, it drops.
    fn write(&self, workload: &str, lines: Lines);
}

/// One of a run's two outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// One or more lines of output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lines {
    /// Where they were written.
    pub stream: Stream,
    /// Raw bytes. They end in a newline, except at the very end or within a very long line.
    pub bytes: Bytes,
}

impl Lines {
    /// These bytes from this stream.
    pub fn new(stream: Stream, bytes: impl Into<Bytes>) -> Self {
        Self { stream, bytes: bytes.into() }
    }
}
