use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use secrecy::SecretString;
use soloist_lease::Term;

/// A run's environment variables, by name.
pub type Env = BTreeMap<String, String>;

/// A run's secrets, by name.
pub type Secrets = BTreeMap<String, SecretString>;

/// How to run something.
#[derive(Clone)]
#[non_exhaustive]
pub struct RunSpec {
    /// The workload that the run belongs to.
    pub name: String,
    /// The program and its arguments.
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
