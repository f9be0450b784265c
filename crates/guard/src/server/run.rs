//! One program under the guard, from its fork until its last process is gone.

use std::io;
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use soloist_lease::BootTime;

use super::launch::{Failure, Launched, Step};
use crate::processes::Process;
use crate::protocol::{Report, RunId};
use crate::{Ending, Exit, Program};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Running,
    /// Its processes are due their stop signal.
    StopDue,
    Draining {
        kill_at: BootTime,
    },
    Killing,
}

pub(super) struct Run {
    id: RunId,
    program: Program,
    launched: Launched,
    stage: Stage,
    failure: Option<Failure>,
    exit: Option<Exit>,
    interrupted: bool,
    /// From then on its pid may be another's, and must not be signalled.
    reaped: bool,
}

impl Run {
    pub(super) fn new(id: RunId, mut program: Program, launched: Launched) -> Self {
        program.env = Vec::new();
        program.argv.truncate(1);
        Self {
            id,
            program,
            launched,
            stage: Stage::Running,
            failure: None,
            exit: None,
            interrupted: false,
            reaped: false,
        }
    }

    pub(super) fn pid(&self) -> i32 {
        self.launched.pid
    }

    pub(super) fn is_keeping(&self) -> bool {
        self.program.is_keeper && !self.reaped
    }

    pub(super) fn is_ending(&self) -> bool {
        self.stage != Stage::Running
    }

    pub(super) fn stop(&mut self) {
        self.interrupted |= self.exit.is_none();
        if self.stage == Stage::Running {
            self.stage = Stage::StopDue;
        }
    }

    pub(super) fn kill(&mut self) {
        self.stop();
        self.stage = Stage::Killing;
        // At once, as looking for the other processes takes time.
        self.signal_group(self.program.kill_signal());
    }

    /// Reads what the child has reported, and says whether its exec has just succeeded.
    pub(super) fn read_pipes(&mut self) -> bool {
        let exec = take_news(&mut self.launched.failure);
        self.failure = self.failure.or(exec.flatten().map(Failure::decode));
        if let Some(Some(status)) = take_news(&mut self.launched.status) {
            self.main_ended(i32::from_ne_bytes(status));
        }
        exec == Some(None)
    }

    pub(super) fn reaped(&mut self, wait_status: i32) {
        self.reaped = true;
        self.main_ended(wait_status);
    }

    fn main_ended(&mut self, wait_status: i32) {
        self.exit.get_or_insert(Exit::from_wait_status(wait_status));
        self.stop();
    }

    pub(super) fn kill_at(&self) -> Option<BootTime> {
        if let Stage::Draining { kill_at } = self.stage { Some(kill_at) } else { None }
    }

    /// Takes an ending run a step further, and says whether it is over.
    ///
    /// `search` finds its processes when it has no cgroup; `None` means that the search failed.
    pub(super) fn advance(
        &mut self,
        now: BootTime,
        mut search: impl FnMut() -> Option<Vec<Process>>,
    ) -> bool {
        if self.kill_at().is_some_and(|kill_at| now >= kill_at) {
            self.stage = Stage::Killing;
        }
        let cgroup = self.launched.cgroup.as_ref();
        let mut members = || cgroup.map_or_else(&mut search, |cgroup| Some(cgroup.members()));
        if self.reaped
            && cgroup.map_or_else(
                || members().is_some_and(|left| left.is_empty()),
                |cgroup| cgroup.is_empty(),
            )
        {
            return true;
        }
        match self.stage {
            Stage::StopDue => {
                let signal = Signal::try_from(self.program.stop_signal).unwrap_or(Signal::SIGTERM);
                // A stopped process could not act on it.
                self.signal_all(&[signal, Signal::SIGCONT], members());
                self.stage = Stage::Draining { kill_at: now + self.program.grace };
            }
            Stage::Killing if self.is_keeping() => {
                self.signal_all(&[self.program.kill_signal(), Signal::SIGCONT], None)
            }
            Stage::Killing if cgroup.is_none_or(|cgroup| cgroup.kill().is_err()) => {
                self.signal_all(&[Signal::SIGKILL], members());
            }
            _ => {}
        }
        false
    }

    /// The group is signalled as one, which no fork can outrun, and nobody is signalled twice.
    fn signal_all(&self, signals: &[Signal], members: Option<Vec<Process>>) {
        for &signal in signals {
            self.signal_group(signal);
            let others =
                members.iter().flatten().filter(|member| self.reaped || member.group != self.pid());
            others.for_each(|member| member.signal(signal));
        }
    }

    fn signal_group(&self, signal: Signal) {
        let pid = Pid::from_raw(self.pid());
        // A child that has only just been forked has no group yet.
        if !self.reaped && killpg(pid, signal) == Err(Errno::ESRCH) {
            let _ = nix::sys::signal::kill(pid, signal);
        }
    }

    pub(super) fn conclude(self) -> Report {
        if let Some(file) = &self.program.temporary_file {
            let _ = std::fs::remove_file(file);
        }
        match (self.failure, self.exit) {
            (Some(Failure(step, errno)), _) => {
                not_started(self.id, &self.program, step, &errno.into())
            }
            (None, Some(exit)) => {
                Report::Ended(self.id, Ending { exit, interrupted: self.interrupted })
            }
            (None, None) => Report::Ended(self.id, Ending::KILLED),
        }
    }
}

/// `None` while there is no news; `Some(None)` if the pipe closed with nothing in it.
fn take_news<const N: usize>(pipe: &mut Option<OwnedFd>) -> Option<Option<[u8; N]>> {
    let mut news = [0; N];
    let length = rustix::io::read(pipe.as_ref()?, &mut news).ok()?;
    *pipe = None;
    Some((length == N).then_some(news))
}

pub(super) fn not_started(run: RunId, program: &Program, step: Step, error: &io::Error) -> Report {
    let name = program.argv.first().cloned().unwrap_or_default();
    let not_found = step == Step::Exec && error.kind() == io::ErrorKind::NotFound;
    let message = match step {
        Step::Prepare => format!("cannot start a process for {name:?}: {error}"),
        Step::Namespace => format!("cannot make a PID namespace for {name:?}: {error}"),
        Step::User => format!("cannot change user, which only root may do: {error}"),
        Step::WorkingDir => {
            format!(
                "cannot enter the working directory {:?}: {error}",
                program.working_dir.clone().unwrap_or_default()
            )
        }
        Step::Exec if not_found => {
            format!("{name:?} was not found; check its path, PATH and any #! line")
        }
        Step::Exec => format!("cannot run {name:?}: {error}"),
    };
    Report::NotStarted { run, message, exit_code: if not_found { 127 } else { 126 } }
}
