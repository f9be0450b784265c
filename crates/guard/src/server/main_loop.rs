//! Feeds the table of terms from the sockets and the clock, and carries out its actions.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;

use soloist_lease::{BootTime, Token};

use super::backstop::Backstop;
use super::events::{Events, Sockets};
use super::runs::Runs;
use crate::Program;
use crate::protocol::{Renewal, Report, Request, RunId};
use crate::term_table::{Action, Admission, Event, LeaseNumber, TermKey, TermTable};
use crate::wire::{Wire, unless_blocked};

#[derive(Clone, Copy, PartialEq)]
enum Agent {
    Alive,
    Exiting,
    Dead,
}

struct Spawn {
    run: RunId,
    term: TermKey,
    program: Program,
    pipes: io::Result<Option<[OwnedFd; 2]>>,
}

pub(super) struct MainLoop {
    sockets: Sockets,
    wire: Wire,
    events: Events,
    backstop: Backstop,
    runs: Runs,
    terms: TermTable,
    /// Spawns that wait for an earlier term of their lease to be cleared.
    waiting: Vec<Spawn>,
    default_note: String,
    notes: HashMap<LeaseNumber, String>,
    agent: Agent,
}

impl MainLoop {
    pub(super) fn new(
        sockets: Sockets,
        wire: Wire,
        events: Events,
        backstop: Backstop,
        runs: Runs,
        default_note: String,
    ) -> Self {
        Self {
            sockets,
            wire,
            events,
            backstop,
            runs,
            terms: TermTable::default(),
            waiting: Vec::new(),
            default_note,
            notes: HashMap::new(),
            agent: Agent::Alive,
        }
    }

    /// Whether the agent and all its terms are gone.
    pub(super) fn is_finished(&self) -> bool {
        self.agent != Agent::Alive && self.terms.is_empty()
    }

    pub(super) fn kill_guard_at(&mut self, at: BootTime) -> io::Result<()> {
        self.backstop.set(Some(at))
    }

    /// Removes the guard's cgroup, and leaves the timer and the sockets to the end of the process.
    pub(super) fn prepare_to_exit(self) {
        drop(self.runs);
        // A dropped timer is disarmed, and the agent kills a guard whose sockets have closed.
        std::mem::forget((self.backstop, self.sockets));
    }

    /// Runs until it is finished, or some terms of a dead agent are cleared. Gives their tokens and notes.
    pub(super) fn run_until_orphaned(&mut self) -> io::Result<Vec<(Token, String)>> {
        // A death may have been missed since the last call.
        let mut has_deaths = true;
        loop {
            self.enforce_deadlines()?;
            if self.agent == Agent::Alive && self.serve_requests().is_err() {
                self.disconnect(Agent::Dead)?;
            }
            self.runs.advance(has_deaths);
            let actions = self.terms.note_processes(|lease| self.runs.has_processes(lease));
            self.carry_out(actions)?;
            std::mem::take(&mut self.waiting)
                .into_iter()
                .try_for_each(|spawn| self.spawn(spawn))?;

            if self.agent == Agent::Alive {
                if self.send_reports().is_err() {
                    self.disconnect(Agent::Dead)?;
                    continue;
                }
            } else {
                let cleared = self.terms.take_cleared();
                if !cleared.is_empty() || self.is_finished() {
                    let orphaned = cleared.into_iter().filter(|_| self.agent == Agent::Dead);
                    return Ok(orphaned.map(|term| (term.token, self.note_of(term))).collect());
                }
            }
            let due = self.terms.wake_at().into_iter().chain(self.runs.next_due()).min();
            let wakeup = self.events.wait(&self.sockets, due, self.wire.has_unsent())?;
            wakeup.pipes.into_iter().for_each(|run| self.runs.read_pipes(run));
            has_deaths = wakeup.has_deaths;
        }
    }

    fn note_of(&self, term: TermKey) -> String {
        self.notes.get(&term.lease).unwrap_or(&self.default_note).clone()
    }

    fn send_reports(&mut self) -> io::Result<()> {
        for report in self.runs.reports.drain(..) {
            self.wire.push(&report, Vec::new())?;
        }
        unless_blocked(self.wire.flush(&self.sockets.requests))
    }

    /// Takes in the deadlines that are waiting, and then acts on the time.
    fn enforce_deadlines(&mut self) -> io::Result<()> {
        while self.agent == Agent::Alive {
            match self.sockets.next_renewal() {
                Ok(Some(Renewal { term, deadline })) => {
                    self.step(Event::Renewed(term, deadline))?
                }
                Ok(None) => break,
                Err(_) => self.disconnect(Agent::Dead)?,
            }
        }
        self.step(Event::Tick)
    }

    fn step(&mut self, event: Event) -> io::Result<()> {
        let actions = self.terms.step(BootTime::now(), event);
        self.carry_out(actions)
    }

    fn carry_out(&mut self, actions: Vec<Action>) -> io::Result<()> {
        self.backstop.set(self.terms.backstop_at())?;
        for action in actions {
            match action {
                // An agent that does not read must not make the queue grow.
                Action::Confirm(..) if self.wire.has_unsent() => {}
                Action::Confirm(term, at) => self.runs.reports.push(Report::Renewed(term, at)),
                Action::Stop(term) => {
                    self.runs.reports.push(Report::Expired(term));
                    self.runs.stop_lease(term.lease);
                }
                Action::Kill(lease) => self.runs.kill_lease(lease),
                Action::WaiveBackstop(term) => self.runs.reports.push(Report::BackstopWaived(term)),
                Action::Cleared(term) => self.runs.reports.push(Report::Cleared(term)),
            }
        }
        Ok(())
    }

    fn disconnect(&mut self, agent: Agent) -> io::Result<()> {
        if self.agent != Agent::Alive {
            return Ok(());
        }
        self.agent = agent;
        self.events.stop_watching(&self.sockets);
        self.step(Event::EndAll)
    }

    fn serve_requests(&mut self) -> io::Result<()> {
        unless_blocked(self.wire.fill(&self.sockets.requests))?;
        while let Some(request) = self.wire.pop()? {
            self.enforce_deadlines()?;
            match request {
                Request::Spawn { run, term, program, piped } => {
                    let pipes = piped.then(|| self.wire.pop_pipes()).transpose();
                    self.spawn(Spawn { run, term, program, pipes })?;
                }
                Request::Stop(run) => self.runs.stop(run),
                Request::Kill(run) => self.runs.kill(run),
                Request::Signal(run, number) => self.runs.signal(run, number),
                Request::EndTerm(term) => self.step(Event::End(term))?,
                Request::EndAllTerms => self.step(Event::EndAll)?,
                Request::Note(lease, note) => _ = self.notes.insert(lease, note),
                Request::Exit => self.disconnect(Agent::Exiting)?,
                Request::Setup(_) => return Err(io::ErrorKind::InvalidData.into()),
            }
        }
        Ok(())
    }

    fn spawn(&mut self, spawn: Spawn) -> io::Result<()> {
        // The deadline may have passed during the last fork.
        self.step(Event::Tick)?;
        match self.terms.admit(spawn.term) {
            Admission::Start => {
                self.backstop.set(self.terms.backstop_at())?;
                let Spawn { run, term, program, pipes } = spawn;
                self.runs.spawn(run, term.lease, program, pipes, &self.events);
            }
            Admission::Wait => self.waiting.push(spawn),
            Admission::Refuse => self.runs.reports.push(Report::Refused(spawn.run)),
        }
        Ok(())
    }
}
