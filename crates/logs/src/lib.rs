//! Takes workloads' output to a console and to rotating files, without ever making a workload or
//! the agent wait. What a slow reader or disk has no room for is dropped, and counted.
//!
//! ```
//! use soloist_logs::Logs;
//! use soloist_runner::{Lines, OutputSink, Stream};
//!
//! # let folder = tempfile::tempdir()?;
//! let logs = Logs::start(std::io::stdout(), folder.path(), 50 << 20)?;
//! logs.write("poller", Lines::new(Stream::Stdout, "polling\n"));
//! logs.finish();
//! # Ok::<(), std::io::Error>(())
//! ```

mod console;
mod files;
mod outlet;
mod reader;

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

pub use console::write_as_text;
pub use reader::{Position, Reader, Start};
use soloist_runner::{Lines, OutputSink};
use tracing::warn;

use crate::outlet::Outlet;

/// The output of all workloads.
pub struct Logs {
    console: Outlet,
    files: Outlet,
    on_disk: Arc<files::Files>,
}

/// How many of a workload's lines have been dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dropped {
    /// Lines that did not reach the console.
    pub console: u64,
    /// Lines that did not reach its files.
    pub files: u64,
}

impl Logs {
    /// Starts writing to `console`, with each line prefixed by its workload's name, and to
    /// `NAME.log` and its older parts in `folder`, which together hold at most `most_bytes`.
    pub fn start(
        mut console: impl Write + Send + 'static,
        folder: &Path,
        most_bytes: u64,
    ) -> io::Result<Self> {
        let files = Arc::new(files::Files::open(folder, most_bytes)?);
        Ok(Self {
            on_disk: files.clone(),
            console: Outlet::start("stdout", move |name, lines| {
                write_as_text(&mut console, &format!("{name} | "), lines)
            })?,
            files: Outlet::start("log files", move |name, lines| files.append(name, lines))?,
        })
    }

    /// Opens a workload's files for reading. This waits for the disk.
    pub fn read(&self, workload: &str, start: Start) -> io::Result<Reader> {
        Reader::open(self.on_disk.clone(), workload, start)
    }

    /// Notes that what all workloads write from now on is new, for [`Start::Mark`].
    pub fn mark(&self) {
        self.on_disk.mark();
    }

    /// How many of this workload's lines have been dropped so far.
    pub fn dropped(&self, workload: &str) -> Dropped {
        Dropped { console: self.console.dropped(workload), files: self.files.dropped(workload) }
    }

    /// Lets queued output through for as long as it keeps moving, up to two seconds, and logs how
    /// much was dropped.
    pub fn finish(&self) {
        for outlet in [&self.files, &self.console] {
            for (workload, lines) in outlet.finish() {
                warn!(%workload, "{lines} lines did not reach {}", outlet.place());
            }
        }
    }
}

impl OutputSink for Logs {
    fn write(&self, workload: &str, lines: Lines) {
        for outlet in [&self.files, &self.console] {
            if outlet.offer(workload, lines.bytes.clone()).is_first_drop() {
                warn!(%workload, "its output comes too fast for {}; lines are being dropped", outlet.place());
            }
        }
    }
}

/// A writer that never blocks, for a program's own log. Each write must be whole lines.
pub struct Diagnostics(Outlet);

impl Diagnostics {
    /// Starts passing writes on to `destination`.
    pub fn start(mut destination: impl Write + Send + 'static) -> io::Result<Self> {
        Outlet::start("stderr", move |_, lines| destination.write_all(lines)).map(Self)
    }

    /// Lets queued lines through for as long as they keep moving, up to a second.
    pub fn finish(&self) {
        self.0.finish();
    }
}

impl Write for &Diagnostics {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        self.0.offer("soloist", lines.to_vec().into());
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
