//! The task that talks to the guard, and replaces it when it dies or hangs.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use soloist_lease::{BootTime, Enforcer, StepDown, Term, TermEnd, Token};
use tokio::sync::{mpsc, oneshot, watch};
use tracing::{error, warn};

use super::GuardOptions;
use super::link::Link;
use crate::protocol::{Report, Request, RunId};
use crate::{Ending, Error, Program};

type Started = oneshot::Sender<Result<(RunId, u32), Error>>;

pub(super) enum Command {
    Protect(Term),
    Spawn {
        term: Term,
        program: Program,
        output: Option<[OwnedFd; 2]>,
        started: Started,
        ended: watch::Sender<Option<Ending>>,
    },
    Send(Request),
    Finish(Token, oneshot::Sender<()>),
    ShutDown,
}

struct Waiters {
    started: Option<Started>,
    ended: watch::Sender<Option<Ending>>,
    is_keeper: bool,
    pid: Option<i32>,
}

/// A term that the guard follows and has not yet cleared.
struct Protected {
    term: Term,
    /// The latest backstop that the guard has confirmed. If that passes, the guard is hung.
    hung_at: BootTime,
    enforcer: Enforcer,
    finished: Vec<oneshot::Sender<()>>,
}

pub(super) struct Supervisor {
    options: GuardOptions,
    commands: mpsc::UnboundedReceiver<Command>,
    protected: Option<Protected>,
    newest_token: Option<Token>,
    runs: HashMap<RunId, Waiters>,
    last_run: RunId,
    leave_by: Option<BootTime>,
    kills: Arc<AtomicU64>,
}

impl Supervisor {
    pub(super) fn new(
        options: GuardOptions,
        commands: mpsc::UnboundedReceiver<Command>,
        kills: Arc<AtomicU64>,
    ) -> Self {
        Self {
            options,
            commands,
            protected: None,
            newest_token: None,
            runs: HashMap::new(),
            last_run: 0,
            leave_by: None,
            kills,
        }
    }

    pub(super) async fn run(mut self, mut link: Link) {
        loop {
            self.converse(&mut link).await;
            if self.leave_by.is_none() {
                warn!(name: "guard.replaced", "the guard has died or hung; ending its workloads and starting a new one");
                self.count_kills();
            }
            if let Some(protected) = &self.protected {
                protected.term.step_down(StepDown::because("the guard ended"));
            }
            let keepers = self.runs.values().filter(|run| run.is_keeper).filter_map(|run| run.pid);
            link.bury(keepers.collect()).await;
            for (_, waiters) in self.runs.drain() {
                waiters.started.map(|started| started.send(Err(Error::TermOver)));
            }
            self.cleared();
            match self.reopen().await {
                Some(new) => link = new,
                None => return,
            }
        }
    }

    /// Returns when the guard has ended or must be ended.
    async fn converse(&mut self, link: &mut Link) {
        loop {
            let limit =
                self.protected.iter().map(|protected| protected.hung_at).chain(self.leave_by).min();
            tokio::select! {
                biased;
                report = link.next_report() => match report {
                    Ok(report) => self.note(report),
                    Err(_) => return,
                },
                command = self.commands.recv(), if self.leave_by.is_none() => {
                    self.obey(link, command.unwrap_or(Command::ShutDown));
                }
                () = limit.unwrap_or_default().reached(), if limit.is_some() => match link.overlooked_report() {
                    Some(report) => self.note(report),
                    None => return,
                },
            }
        }
    }

    /// Starts a new guard. While there is none, this agent gives up every term that it wins.
    async fn reopen(&mut self) -> Option<Link> {
        while self.leave_by.is_none() {
            match Link::open(&self.options).await {
                Ok(link) => return Some(link),
                Err(error) => error!("{error}; trying again"),
            }
            let retry_at = BootTime::now() + Duration::from_secs(2);
            while let Some(command) = retry_at.bound(self.commands.recv()).await {
                match command? {
                    Command::Protect(term) | Command::Spawn { term, .. } => {
                        term.step_down(StepDown::because("there is no guard"));
                    }
                    Command::Finish(_, done) => done.send(()).unwrap_or_default(),
                    Command::Send(_) => {}
                    Command::ShutDown => return None,
                }
            }
        }
        None
    }

    fn obey(&mut self, link: &mut Link, command: Command) {
        let request = match command {
            Command::Protect(term) => return self.protect(link, &term),
            Command::Spawn { term, started, .. } if !term.is_active() => {
                return drop(started.send(Err(Error::TermOver)));
            }
            Command::Spawn { term, program, output, started, ended } => {
                self.protect(link, &term);
                self.last_run = self.last_run.wrapping_add(1);
                let is_keeper = program.is_keeper;
                let waiters = |started| Waiters { started, ended, is_keeper, pid: None };
                let request = Request::Spawn {
                    run: self.last_run,
                    token: term.token(),
                    program,
                    piped: output.is_some(),
                };
                match link.send(&request, output.map(Vec::from).unwrap_or_default()) {
                    Ok(()) => drop(self.runs.insert(self.last_run, waiters(Some(started)))),
                    Err(error) => drop(started.send(Err(error.into()))),
                }
                return;
            }
            Command::Send(request) => request,
            Command::Finish(token, done) => match self.protected_for(token) {
                Some(protected) => {
                    protected.finished.push(done);
                    Request::EndTerm
                }
                None => return done.send(()).unwrap_or_default(),
            },
            Command::ShutDown => {
                self.leave_by = Some(BootTime::now() + Duration::from_secs(2));
                Request::Exit
            }
        };
        // Only a spawn can be too large to send.
        let _ = link.send(&request, Vec::new());
    }

    fn protect(&mut self, link: &Link, term: &Term) {
        if Some(term.token()) > self.newest_token {
            self.newest_token = Some(term.token());
            let enforcer = term.enforcer();
            link.forward_deadlines(term);
            let finished = self.protected.take().map(|older| older.finished).unwrap_or_default();
            self.protected = Some(Protected {
                term: term.clone(),
                hung_at: term.deadline().backstop_at,
                enforcer,
                finished,
            });
        }
    }

    fn protected_for(&mut self, token: Token) -> Option<&mut Protected> {
        self.protected.as_mut().filter(|protected| protected.term.token() == token)
    }

    fn note(&mut self, report: Report) {
        match report {
            Report::Ready(_) => {}
            Report::Renewed(token, backstop_at) => {
                if let Some(protected) = self.protected_for(token) {
                    protected.hung_at = backstop_at;
                    protected.enforcer.confirm(backstop_at);
                }
            }
            Report::Started { run, pid } => {
                if let Some(waiters) = self.runs.get_mut(&run) {
                    waiters.pid = Some(pid as i32);
                    waiters.started.take().map(|started| started.send(Ok((run, pid))));
                }
            }
            Report::Refused(run) => self.not_started(run, Error::TermOver),
            Report::NotStarted { run, message, exit_code } => {
                self.not_started(run, Error::Spawn { message, exit_code })
            }
            Report::Ended(run, ending) => {
                self.runs.remove(&run).map(|waiters| waiters.ended.send_replace(Some(ending)));
            }
            // A renewal may have reached the election in time, but not the guard.
            Report::Expired(token) => {
                self.count_kills();
                let request =
                    StepDown::because(TermEnd::Expired.to_string()).cool_down(Duration::ZERO);
                self.protected_for(token)
                    .into_iter()
                    .for_each(|protected| protected.term.step_down(request.clone()));
            }
            Report::Cleared(token) if self.protected_for(token).is_some() => self.cleared(),
            Report::Cleared(_) => {}
        }
    }

    fn count_kills(&self) {
        self.kills.fetch_add(self.runs.len() as u64, Ordering::Relaxed);
    }

    fn not_started(&mut self, run: RunId, error: Error) {
        self.runs
            .remove(&run)
            .and_then(|waiters| waiters.started)
            .map(|started| started.send(Err(error)));
    }

    fn cleared(&mut self) {
        for done in self.protected.take().into_iter().flat_map(|protected| protected.finished) {
            let _ = done.send(());
        }
    }
}
