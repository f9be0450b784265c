//! All the guard's children: which run each belongs to, and when a run is over.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use nix::sys::signal::Signal;
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};
use soloist_lease::BootTime;

use super::events::Events;
use super::launch::{Launcher, Step, tagged_run};
use super::run::{Run, not_started};
use crate::Program;
use crate::processes::{Census, Process};
use crate::protocol::{Report, RunId};

const SOONEST_RECHECK: Duration = Duration::from_micros(500);
const LATEST_RECHECK: Duration = Duration::from_millis(200);

pub(super) struct Runs {
    runs: HashMap<RunId, Run>,
    /// Children that we started and have not reaped.
    by_pid: HashMap<i32, RunId>,
    ending: HashSet<RunId>,
    /// Set from the end of a term until no child is left.
    killing_everything: bool,
    recheck_after: Duration,
    recheck_at: Option<BootTime>,
    pub(super) reports: Vec<Report>,
    launcher: Launcher,
}

impl Runs {
    pub(super) fn new(launcher: Launcher) -> Self {
        Self {
            runs: HashMap::new(),
            by_pid: HashMap::new(),
            ending: HashSet::new(),
            killing_everything: false,
            recheck_after: SOONEST_RECHECK,
            recheck_at: None,
            reports: Vec::new(),
            launcher,
        }
    }

    pub(super) fn spawn(
        &mut self,
        id: RunId,
        program: Program,
        output: io::Result<Option<[OwnedFd; 2]>>,
        events: &Events,
    ) {
        // The last term may have ended since `tend` last looked, and have left nothing to kill.
        self.killing_everything = self.killing_everything && self.reap();
        let launched = match output.and_then(|output| self.launcher.launch(id, &program, output)) {
            Ok(launched) => launched,
            Err(error) => {
                return self.reports.push(not_started(id, &program, Step::Prepare, &error));
            }
        };
        let mut pipes = launched.failure.iter().chain(&launched.status);
        let watched = pipes.try_for_each(|pipe| events.watch(id, pipe.as_fd()));
        self.by_pid.insert(launched.pid, id);
        self.runs.insert(id, Run::new(id, program, launched));
        if watched.is_err() {
            self.kill(id);
        }
    }

    pub(super) fn read_pipes(&mut self, id: RunId) {
        if let Some(Some(pid)) = self.change(id, |run| run.read_pipes().then_some(run.pid() as u32))
        {
            self.reports.push(Report::Started { run: id, pid });
        }
    }

    pub(super) fn stop(&mut self, id: RunId) {
        self.change(id, Run::stop);
    }

    pub(super) fn kill(&mut self, id: RunId) {
        self.change(id, Run::kill);
    }

    pub(super) fn stop_all(&mut self) {
        // A run that has already ended by itself must not count as interrupted.
        self.reap();
        self.runs.values_mut().for_each(Run::stop);
        self.ending.extend(self.runs.keys());
    }

    pub(super) fn kill_all(&mut self) {
        self.stop_all();
        self.runs.values_mut().for_each(Run::kill);
        self.killing_everything = true;
        self.recheck_after = SOONEST_RECHECK;
    }

    fn change<T>(&mut self, id: RunId, change: impl FnOnce(&mut Run) -> T) -> Option<T> {
        let run = self.runs.get_mut(&id)?;
        let outcome = change(run);
        if run.is_ending() {
            self.ending.insert(id);
            self.recheck_after = SOONEST_RECHECK;
        }
        Some(outcome)
    }

    /// Reaps, signals and concludes what is due, and says whether no process at all is left.
    pub(super) fn tend(&mut self, has_deaths: bool) -> bool {
        // The kernel goes through all children to answer, so it is not asked while all is well.
        let is_calm = !has_deaths && self.ending.is_empty() && !self.by_pid.is_empty();
        let has_children = is_calm || self.reap();
        let now = BootTime::now();
        let reaped = self.ending.iter().filter_map(|id| Some((self.runs.get(id)?.pid(), *id)));
        let sessions: HashMap<_, _> = reaped.collect();
        let families = LazyCell::new(|| {
            if has_children { families(&self.by_pid, &sessions) } else { Some(HashMap::new()) }
        });
        let members =
            |run| families.as_ref().map(|families| families.get(&run).cloned().unwrap_or_default());

        self.ending.retain(|id| {
            let is_over =
                self.runs.get_mut(id).is_none_or(|run| run.advance(now, || members(Some(*id))));
            if is_over {
                self.reports.extend(self.runs.remove(id).map(Run::conclude));
            }
            !is_over
        });
        // What has slipped out of every run ends with the last of them, or with the term.
        let clearing = has_children && (self.runs.is_empty() || self.killing_everything);
        if clearing {
            let is_keeping = |run: &Option<RunId>| {
                run.and_then(|id| self.runs.get(&id)).is_some_and(Run::is_keeping)
            };
            let everyone = families
                .iter()
                .flatten()
                .filter(|(run, _)| !is_keeping(run))
                .flat_map(|(_, family)| family);
            everyone.for_each(|process| process.signal(Signal::SIGKILL));
        }
        self.killing_everything &= has_children;
        // A death normally wakes us. This is for forks that outran a kill, and for slow cgroups.
        self.recheck_at = (clearing || !self.ending.is_empty()).then(|| now + self.recheck_after);
        self.recheck_after = (self.recheck_after * 2).min(LATEST_RECHECK);
        !has_children && self.runs.is_empty()
    }

    pub(super) fn next_due(&self) -> Option<BootTime> {
        self.ending
            .iter()
            .filter_map(|id| self.runs.get(id)?.kill_at())
            .chain(self.recheck_at)
            .min()
    }

    /// Says whether any child is left. As we are a subreaper, no child means no descendant.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    if let Some(id) = self.by_pid.remove(&pid.as_raw_pid()) {
                        self.read_pipes(id);
                        self.change(id, |run| run.reaped(status.as_raw()));
                    }
                }
                outcome => return outcome.err() != Some(Errno::CHILD),
            }
        }
    }
}

/// Our descendants, by the run that they came from, if that can be told.
fn families(
    mains: &HashMap<i32, RunId>,
    sessions: &HashMap<i32, RunId>,
) -> Option<HashMap<Option<RunId>, Vec<Process>>> {
    let census = Census::take().ok()?;
    let mut families = HashMap::<_, Vec<_>>::new();
    for child in census.own_children() {
        let run = mains.get(&child.pid).or_else(|| sessions.get(&child.session)).copied();
        families
            .entry(run.or_else(|| tagged_run(child.pid)))
            .or_default()
            .extend(census.tree(*child));
    }
    Some(families)
}
