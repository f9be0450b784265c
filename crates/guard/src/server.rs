//! The guard process: one thread, one loop, and no call that waits for anything but the next event.

mod cgroup;
mod events;
mod launch;
mod namespace;
mod run;
mod runs;

use std::io;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use soloist_lease::{BootTime, Deadline, Token};

use self::events::{Backstop, Events, Sockets};
use self::launch::Launcher;
use self::runs::Runs;
use crate::Error;
use crate::protocol::{Renewal, Report, Request, Setup, Wire, unless_blocked};

/// How long the caller of [`serve`] may take over a dead agent's lease.
const TIME_TO_RELEASE: Duration = Duration::from_secs(30);

/// The agent died during or after this term, and all of the term's processes are gone.
#[derive(Debug)]
#[non_exhaustive]
pub struct Orphaned {
    /// The agent's last term.
    pub token: Token,
    /// What the agent gave to [`GuardOptions::note`](crate::GuardOptions::note).
    pub note: String,
}

/// Acts as the guard until the agent shuts it down or dies. Call it before starting any thread.
///
/// If it returns a term, the caller may release that term's lease, and must then exit: the process
/// is killed 30 s later.
pub fn serve() -> Result<Option<Orphaned>, Error> {
    let sockets = Sockets::inherit()?;
    let mut wire = Wire::default();
    let setup = receive_setup(&sockets, &mut wire)?;
    let events = Events::new(&sockets)?;
    let backstop = Backstop::new()?;
    let launcher = Launcher::new(&setup);
    wire.push(&Report::Ready(launcher.as_ref().map(drop).map_err(String::clone)), Vec::new())?;
    wire.flush(&sockets.requests)?;
    // The agent tells the user why.
    let Ok(launcher) = launcher else { return Ok(None) };
    events::take_priority();

    let runs = Runs::new(launcher);
    let mut server =
        Server { sockets, wire, events, backstop, runs, term: None, agent: Agent::Alive };
    server.run()?;
    server.backstop.arm(BootTime::now() + TIME_TO_RELEASE)?;
    let token = server.term.filter(|_| server.agent == Agent::Dead).map(|term| term.token);
    // Dropping the timer would disarm it.
    std::mem::forget(server.backstop);
    Ok(token.map(|token| Orphaned { token, note: setup.note }))
}

fn receive_setup(sockets: &Sockets, wire: &mut Wire) -> io::Result<Setup> {
    loop {
        poll(&mut [PollFd::new(&sockets.requests, PollFlags::IN)], None)?;
        wire.fill(&sockets.requests)?;
        if let Some(Request::Setup(setup)) = wire.pop()? {
            return Ok(setup);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Agent {
    Alive,
    Leaving,
    Dead,
}

#[derive(Clone, Copy)]
struct GuardedTerm {
    token: Token,
    deadline: Deadline,
    phase: Phase,
}

/// A term only ever moves down this list.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Active,
    Stopping,
    Killing,
    Cleared,
}

struct Server {
    sockets: Sockets,
    wire: Wire,
    events: Events,
    backstop: Backstop,
    runs: Runs,
    term: Option<GuardedTerm>,
    agent: Agent,
}

impl Server {
    fn run(&mut self) -> io::Result<()> {
        let mut has_deaths = false;
        loop {
            self.keep_time()?;
            if self.agent == Agent::Alive && self.serve_requests().is_err() {
                self.part_with(Agent::Dead);
            }
            let is_empty = self.runs.tend(has_deaths);
            if is_empty {
                self.backstop.disarm()?;
                if self.agent != Agent::Alive {
                    return Ok(());
                }
                if let Some(term) = self
                    .term
                    .as_mut()
                    .filter(|term| matches!(term.phase, Phase::Stopping | Phase::Killing))
                {
                    term.phase = Phase::Cleared;
                    self.runs.reports.push(Report::Cleared(term.token));
                }
            }
            for report in self.runs.reports.drain(..) {
                self.wire.push(&report, Vec::new())?;
            }
            if unless_blocked(self.wire.flush(&self.sockets.requests)).is_err()
                && self.agent == Agent::Alive
            {
                self.part_with(Agent::Dead);
                continue;
            }
            let term_due = self.term.and_then(|term| match term.phase {
                Phase::Active => Some(term.deadline.stop_at),
                Phase::Stopping => Some(term.deadline.kill_at),
                Phase::Killing | Phase::Cleared => None,
            });
            let due = term_due.into_iter().chain(self.runs.next_due()).min();
            let news = self.events.wait(&self.sockets, due, self.wire.has_unsent())?;
            news.pipes.into_iter().for_each(|run| self.runs.read_pipes(run));
            has_deaths = news.has_deaths;
        }
    }

    /// Takes in new deadlines, and acts on the present one.
    fn keep_time(&mut self) -> io::Result<()> {
        while self.agent == Agent::Alive {
            match self.sockets.next_renewal() {
                Ok(Some(renewal)) => self.renew(renewal)?,
                Ok(None) => break,
                Err(_) => self.part_with(Agent::Dead),
            }
        }
        let now = BootTime::now();
        if let Some(term) = self
            .term
            .as_mut()
            .filter(|term| term.phase == Phase::Active && now >= term.deadline.stop_at)
        {
            term.phase = Phase::Stopping;
            self.runs.reports.push(Report::Expired(term.token));
            self.runs.stop_all();
        }
        if self.term.is_some_and(|term| now >= term.deadline.kill_at) {
            self.kill_term();
        }
        Ok(())
    }

    fn renew(&mut self, Renewal { token, deadline }: Renewal) -> io::Result<()> {
        match &mut self.term {
            Some(term) if token < term.token => return Ok(()),
            // An ended term is never revived, though its end may come sooner.
            Some(term) if token == term.token && term.phase != Phase::Active => {
                term.deadline.kill_at = term.deadline.kill_at.min(deadline.kill_at);
                return Ok(());
            }
            Some(term) if token == term.token => term.deadline = deadline,
            _ => {
                self.kill_term();
                self.term = Some(GuardedTerm { token, deadline, phase: Phase::Active });
            }
        }
        if self.backstop.is_armed() {
            self.backstop.arm(deadline.backstop_at)?;
        }
        if !self.wire.has_unsent() {
            self.runs.reports.push(Report::Renewed(token, deadline.backstop_at));
        }
        Ok(())
    }

    fn kill_term(&mut self) {
        if let Some(term) = self.term.as_mut().filter(|term| term.phase < Phase::Killing) {
            term.phase = Phase::Killing;
            self.runs.kill_all();
        }
    }

    fn part_with(&mut self, agent: Agent) {
        if self.agent == Agent::Alive {
            self.agent = agent;
            self.events.forget(&self.sockets);
            self.kill_term();
        }
    }

    fn serve_requests(&mut self) -> io::Result<()> {
        unless_blocked(self.wire.fill(&self.sockets.requests))?;
        while let Some(request) = self.wire.pop()? {
            self.keep_time()?;
            match request {
                Request::Spawn { run, token, program, piped } => {
                    let pipes = piped.then(|| self.wire.pop_pipes()).transpose();
                    match self
                        .term
                        .filter(|term| term.token == token && term.phase == Phase::Active)
                    {
                        Some(term) => {
                            self.backstop.arm(term.deadline.backstop_at)?;
                            self.runs.spawn(run, program, pipes, &self.events);
                        }
                        None => self.runs.reports.push(Report::Refused(run)),
                    }
                }
                Request::Stop(run) => self.runs.stop(run),
                Request::Kill(run) => self.runs.kill(run),
                Request::EndTerm => self.kill_term(),
                Request::Exit => self.part_with(Agent::Leaving),
                Request::Setup(_) => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
        Ok(())
    }
}
