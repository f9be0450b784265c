//! A task's output and progress, for whoever has started it.

use std::io::{ErrorKind, IsTerminal, Write, stderr, stdout};
use std::sync::{Mutex, PoisonError};

use soloist_runner::{Lines, OutputSink, Stream};
use soloist_workload::Halt;

use crate::output::{note, text};

pub(super) struct Console {
    /// Whether stdout is kept for the result.
    spares_stdout: bool,
    /// What the start was last said to wait for.
    progress: Mutex<String>,
    halt: Halt,
}

impl Console {
    pub(super) fn new(spares_stdout: bool, halt: Halt) -> Self {
        Self { spares_stdout, progress: Mutex::default(), halt }
    }

    /// A terminal gets one line that is redrawn, and a log gets a line for each subject.
    pub(super) fn show_progress(&self, reason: &str) {
        let earlier = std::mem::replace(
            &mut *self.progress.lock().unwrap_or_else(PoisonError::into_inner),
            reason.to_owned(),
        );
        let is_same_subject = earlier.split(": ").next() == reason.split(": ").next();
        if stderr().is_terminal() && earlier != reason {
            let columns =
                rustix::termios::tcgetwinsize(stderr()).map_or(0, |size| usize::from(size.ws_col));
            let columns = if columns == 0 { 80 } else { columns };
            // What is too long to be redrawn is worth keeping.
            let end = if reason.len() >= columns { "\n" } else { "" };
            let _ = write!(stderr(), "\r\x1b[K{}{end}", text(reason));
        } else if !is_same_subject && !reason.is_empty() {
            note(reason);
        }
    }
}

impl OutputSink for Console {
    /// With no lease to renew, the task may as well wait for a slow reader, and lose nothing.
    fn write(&self, _: &str, lines: Lines) {
        self.show_progress("");
        let written = tokio::task::block_in_place(|| match lines.stream {
            Stream::Stdout if !self.spares_stdout => {
                stdout().write_all(&lines.bytes).and_then(|()| stdout().flush())
            }
            _ => stderr().write_all(&lines.bytes),
        });
        if written.is_err_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            self.halt.token().cancel();
        }
    }
}
