//! Runs the planner against the clock, the lease store and a runner.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Value, json};
use soloist_lease::{Key, Term};
use soloist_process::{Errand, Finish, Job, Remains, Underway, progress_in};
use soloist_workload::{Error, Halt, Phase, Routine, WorkloadStatus};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tracing::{error, info, warn};

use crate::config::CronConfig;
use crate::history::{Entry, FAILED, History, INTERRUPTED, MISSED, SUCCEEDED};
use crate::planner::{Planner, Step};
use crate::schedule::Schedule;

/// Sleeps do not follow the wall clock, which may be set, or go on through a suspend.
const LONGEST_NAP: Duration = Duration::from_secs(10);

type Trigger = oneshot::Sender<Result<String, Error>>;

pub(crate) struct CronJob {
    name: String,
    job: Arc<Job>,
    config: CronConfig,
    schedule: Schedule,
    key: Key,
    triggers: watch::Sender<Option<mpsc::Sender<Trigger>>>,
}

impl CronJob {
    pub(crate) fn new(name: &str, job: Job, config: CronConfig) -> Result<Self, Error> {
        let (key, schedule) =
            (Key::new(format!("cron/{name}")).map_err(Error::new)?, config.schedule()?);
        Ok(Self {
            name: name.to_owned(),
            job: Arc::new(job),
            config,
            schedule,
            key,
            triggers: watch::Sender::default(),
        })
    }
}

#[async_trait]
impl Routine for CronJob {
    async fn run(
        &self,
        term: Term,
        halt: Halt,
        status: watch::Sender<WorkloadStatus>,
    ) -> Result<(), Error> {
        let (triggers, mut requests) = mpsc::channel(16);
        self.triggers.send_replace(Some(triggers));
        let errand = Errand::new(halt.clone(), progress_in(&status, &self.name)).under(&term);
        let records = term.records();
        let Some(stored) = errand.insist(|| records.claim::<History>(&self.key)).await else {
            return Ok(());
        };
        let stored = stored.unwrap_or_default();
        let planner = Planner::new(
            &self.config,
            &self.schedule,
            term.token(),
            stored.clone(),
            Timestamp::now(),
        );
        let mut scheduler = Scheduler {
            cron: self,
            term: &term,
            errand,
            planner,
            stored,
            runs: JoinSet::new(),
            remains: Vec::new(),
            cleanups: JoinSet::new(),
            runs_halt: halt.child(),
            status,
        };
        let outcome = scheduler.serve(&mut requests).await;
        let ended = scheduler.end_runs().await;
        scheduler.save().await;
        outcome.and(ended).and(scheduler.clean_up().await)
    }

    async fn objects(&self) -> Result<Vec<Value>, Error> {
        self.job.objects().await
    }

    async fn clear(&self) -> Result<(), Error> {
        self.job.clear().await
    }

    async fn trigger(&self) -> Result<String, Error> {
        let ((trigger, answer), triggers) = (oneshot::channel(), self.triggers.borrow().clone());
        if let Some(triggers) = triggers {
            let _ = triggers.send(trigger).await;
        } else {
            drop(trigger);
        }
        answer
            .await
            .unwrap_or_else(|_| Err(Error::new("it is stopped, or waiting for its dependencies")))
    }
}

struct Scheduler<'a> {
    cron: &'a CronJob,
    term: &'a Term,
    errand: Errand,
    planner: Planner<'a>,
    /// The history as the store has it. Nobody else writes it in this term.
    stored: History,
    runs: JoinSet<(String, Result<Finish, Error>)>,
    /// What has finished, and is not recorded yet.
    remains: Vec<Remains>,
    cleanups: JoinSet<Result<(), Error>>,
    /// Ends the runs under way, and no later ones.
    runs_halt: Halt,
    status: watch::Sender<WorkloadStatus>,
}

impl<'a> Scheduler<'a> {
    async fn serve(&mut self, triggers: &mut mpsc::Receiver<Trigger>) -> Result<(), Error> {
        self.take_over().await?;
        let halted = self.errand.halt.token().clone();
        while !halted.is_cancelled() && self.term.is_active() {
            if self.advance(Planner::step).await?.is_some() {
                continue;
            }
            let until_due = self
                .planner
                .next_run()
                .map(|slot| Timestamp::now().duration_until(slot).try_into().unwrap_or_default());
            tokio::select! {
                biased;
                Some(ended) = self.runs.join_next() => self.note(ended.map_err(Error::new)?)?,
                // A finished run that cannot be removed is no reason to miss the next.
                Some(cleaned) = self.cleanups.join_next() => if let Ok(Err(error)) = cleaned {
                    warn!(workload = %self.cron.name, "a finished run is not cleaned up: {error}");
                },
                () = halted.cancelled() => {}
                () = tokio::time::sleep(until_due.unwrap_or(LONGEST_NAP).min(LONGEST_NAP)) => {}
                Some(trigger) = triggers.recv() => if !trigger.is_closed() {
                    let refusal = || Error::new(if halted.is_cancelled() { "it is being stopped" } else { "a run is under way, and its `concurrency` allows no more" });
                    let _ = trigger.send(self.advance(Planner::trigger).await?.map(|id| format!("the run {id} has begun")).ok_or_else(refusal));
                },
            }
        }
        halted.cancelled().await;
        Ok(())
    }

    /// Claims that are unfinished are of runs that can be adopted, or else were cut short.
    async fn take_over(&mut self) -> Result<(), Error> {
        for run in self.stored.running().cloned().collect::<Vec<_>>() {
            match self.cron.job.adopt(&self.errand_for(&run)).await {
                Some(underway) => self.spawn(&run, Some(underway)),
                None if self.errand.halt.token().is_cancelled() || !self.term.is_active() => {
                    return Ok(());
                }
                None => self.interrupted(&run.id, "its leader was lost", true),
            }
        }
        self.cron.job.clear().await
    }

    /// Does what the planner says, and gives the id of the run that it has started, if any.
    async fn advance(
        &mut self,
        plan: fn(&mut Planner<'a>, Timestamp) -> Step,
    ) -> Result<Option<String>, Error> {
        let missed = self.planner.history.total(MISSED);
        let mut step = plan(&mut self.planner, Timestamp::now());
        if step == Step::MakeRoom {
            self.end_runs().await?;
            step = if self.errand.halt.token().is_cancelled() {
                Step::Rest
            } else {
                plan(&mut self.planner, Timestamp::now())
            };
        }
        if let count @ 1.. = self.planner.history.total(MISSED) - missed {
            let reason = self
                .planner
                .history
                .entries
                .iter()
                .rfind(|entry| entry.state == MISSED)
                .and_then(|entry| entry.reason.as_deref());
            warn!(name: "cron.missed", workload = %self.cron.name, count, "missed, as {}", reason.unwrap_or_default());
        }
        match (self.save().await, step) {
            (true, Step::Start(run)) => {
                self.spawn(&run, None);
                Ok(Some(run.id))
            }
            _ => Ok(None),
        }
    }

    /// Says whether the store has the history now.
    async fn save(&mut self) -> bool {
        let (history, records) = (&self.planner.history, self.term.records());
        if *history != self.stored {
            let saved =
                self.errand.insist(|| records.update(&self.cron.key, |_| history.clone())).await;
            let Some(saved) = saved else { return false };
            self.stored = saved;
        }
        self.begin_cleanups();
        self.show();
        true
    }

    fn begin_cleanups(&mut self) {
        for remains in self.remains.drain(..) {
            self.cleanups.spawn(remains.clean_up());
        }
    }

    async fn clean_up(&mut self) -> Result<(), Error> {
        self.begin_cleanups();
        std::mem::take(&mut self.cleanups).join_all().await.into_iter().collect()
    }

    fn errand_for(&self, run: &Entry) -> Errand {
        let mut errand = self.errand.clone();
        (errand.halt, errand.instance) = (self.runs_halt.clone(), Some(run.id.clone()));
        errand.env.insert("SOLOIST_SCHEDULED_TIME".to_owned(), run.scheduled_time.to_string());
        errand
    }

    fn spawn(&mut self, run: &Entry, adopted: Option<Underway>) {
        let verb = if adopted.is_some() { "adopted" } else { "started" };
        info!(name: "workload.started", workload = %self.cron.name, run = %run.id, scheduled = %run.scheduled_time, "{verb}");
        let (job, errand, id) = (self.cron.job.clone(), self.errand_for(run), run.id.clone());
        self.runs.spawn(async move { (id, job.run(&errand, adopted).await) });
    }

    async fn end_runs(&mut self) -> Result<(), Error> {
        self.runs_halt.token().cancel();
        let mut outcome = Ok(());
        while let Some(ended) = self.runs.join_next().await {
            outcome = outcome.and(ended.map_err(Error::new).and_then(|ended| self.note(ended)));
        }
        self.runs_halt = self.errand.halt.child();
        outcome
    }

    fn note(&mut self, (id, finish): (String, Result<Finish, Error>)) -> Result<(), Error> {
        let is_replaced =
            self.runs_halt.token().is_cancelled() && !self.errand.halt.token().is_cancelled();
        match finish? {
            Finish::Done(outcome, remains) => {
                self.remains.push(remains);
                if outcome.success {
                    info!(name: "workload.succeeded", workload = %self.cron.name, run = %id, "succeeded");
                } else {
                    error!(name: "workload.failed", workload = %self.cron.name, run = %id, "{}", outcome.summary);
                }
                if let Some(entry) = self.planner.history.end(
                    &id,
                    if outcome.success { SUCCEEDED } else { FAILED },
                    Timestamp::now(),
                ) {
                    (entry.exit_code, entry.reason) = (
                        outcome.exit_code,
                        Some(format!("{:.300}", outcome.summary)).filter(|_| !outcome.success),
                    );
                }
            }
            Finish::Interrupted if is_replaced => {
                self.interrupted(&id, "a later run replaced it", false)
            }
            Finish::Interrupted => self.interrupted(&id, "it was stopped", true),
            _ => {}
        }
        Ok(())
    }

    fn interrupted(&mut self, id: &str, reason: &str, may_rerun: bool) {
        warn!(name: "cron.interrupted", workload = %self.cron.name, run = %id, "interrupted, as {reason}");
        self.planner.interrupt(id, reason, may_rerun, Timestamp::now());
    }

    fn show(&self) {
        let (history, last) = (&self.stored, self.stored.last_result());
        let failure =
            last.filter(|entry| entry.state == FAILED).and_then(|entry| entry.reason.clone());
        let next_run = self.planner.next_run().filter(|_| !self.errand.halt.token().is_cancelled());
        let details = [
            ("nextRun", json!(next_run)),
            ("lastResult", json!(last)),
            ("lastSuccess", json!(history.last_success)),
            ("suspended", json!(self.cron.config.suspend)),
            (MISSED, json!(history.total(MISSED))),
            (INTERRUPTED, json!(history.total(INTERRUPTED))),
            ("history", json!(history.entries)),
        ];
        self.status.send_modify(|status| {
            status.enter(if history.running().next().is_some() {
                Phase::Running
            } else {
                Phase::Scheduled
            });
            status.healthy = failure.is_none();
            status.last_error = failure.or(status.last_error.take());
            status.details = details
                .map(|(key, value)| (key.to_owned(), value))
                .into_iter()
                .chain([self.cron.job.labels()])
                .collect();
        });
    }
}
