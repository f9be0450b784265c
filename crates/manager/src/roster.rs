//! The workloads by name, and the stops that are under way.
//!
//! Every change is made at once under one lock, and tasks do the waiting. So a slow stop holds up
//! no other stop.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, Shared, join_all};
use soloist_lease::Term;
use soloist_workload::namespace_of;
use tokio::sync::{oneshot, watch};

use crate::Error;
use crate::slot::Slot;

/// The outcome of a stop that goes on whether or not it is awaited.
pub(crate) type Stop = Shared<BoxFuture<'static, Result<(), Error>>>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Parting {
    Stop,
    Detach,
    Remove,
}

struct Stopping {
    name: String,
    depends_on: Vec<String>,
    /// Whether its config has gone or changed, so that any workload may be it under another name.
    is_replaced: bool,
    stop: Stop,
}

#[derive(Default)]
pub(crate) struct Roster {
    pub(crate) slots: BTreeMap<String, Slot>,
    pub(crate) term: Option<Term>,
    /// Names that are not launched, whether or not there is such a workload.
    pub(crate) kept_stopped: BTreeSet<String>,
    /// Stops that have not ended, or that failed, oldest first.
    stopping: Vec<Stopping>,
    /// Tells those who wait for a dependency that it may be another workload now.
    pub(crate) replaced: watch::Sender<()>,
}

#[derive(Clone, Default)]
pub(crate) struct SharedRoster(Arc<Mutex<Roster>>);

impl SharedRoster {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Roster> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn is_ready(&self, name: &str) -> bool {
        self.lock().slots.get(name).is_some_and(|slot| slot.workload.watch().borrow().healthy)
    }

    pub(crate) async fn until_ready(&self, name: &str) {
        loop {
            let (mut replaced, status) = {
                let roster = self.lock();
                (
                    roster.replaced.subscribe(),
                    roster.slots.get(name).map(|slot| slot.workload.watch()),
                )
            };
            let ready = async { status?.wait_for(|status| status.healthy).await.ok().map(drop) };
            tokio::select! {
                Some(()) = ready => return,
                _ = replaced.changed() => {}
            }
        }
    }
}

impl Roster {
    /// Starts the chosen workloads that are not started.
    pub(crate) fn launch(
        &mut self,
        shared: &SharedRoster,
        term: &Term,
        chosen: impl Fn(&Slot) -> bool,
    ) {
        self.forget_finished_stops();
        let replaced = all(self.stopping.iter().filter(|stopping| stopping.is_replaced));
        let (none, mut own_stops) = (all([].iter()), self.latest_stops());
        for (name, slot) in &mut self.slots {
            if slot.launch.is_none() && !self.kept_stopped.contains(name) && chosen(slot) {
                let others = if slot.source.is_resource() { &none } else { &replaced };
                let earlier = both(own_stops.remove(name), others.clone());
                slot.launch(shared.clone(), term.clone(), earlier);
            }
        }
    }

    /// The same, if there is a term.
    pub(crate) fn launch_if_leading(
        &mut self,
        shared: &SharedRoster,
        chosen: impl Fn(&Slot) -> bool,
    ) {
        if let Some(term) = self.term.clone() {
            self.launch(shared, &term, chosen);
        }
    }

    /// Stops one workload, and ends when that and any earlier stop of it have.
    pub(crate) fn halt_one(&mut self, name: &str) -> Stop {
        drop(self.halt(Parting::Stop, |slot| slot.config.name == name));
        all(self.stopping.iter().filter(|stopping| stopping.name == name))
    }

    /// Stops the chosen workloads, each after its dependents that are stopping.
    pub(crate) fn halt(&mut self, parting: Parting, chosen: impl Fn(&Slot) -> bool) -> Stop {
        self.part(|slot| chosen(slot).then_some(parting))
    }

    fn part(&mut self, parting_of: impl Fn(&Slot) -> Option<Parting>) -> Stop {
        self.forget_finished_stops();
        let own_stops = self.latest_stops();
        let mut dependents = HashMap::<String, Vec<Stop>>::new();
        let mut halting = Vec::new();
        for (name, slot) in &mut self.slots {
            let Some(parting) = parting_of(slot) else { continue };
            // One that is stopped may have kept something for its next start.
            if slot.launch.is_none() && (parting != Parting::Remove || self.term.is_none()) {
                continue;
            }
            let launch = slot.take_launch().inspect(|launch| launch.cancel.cancel());
            let (report, outcome) = oneshot::channel();
            let panicked =
                Error::NotStopped(name.clone(), soloist_workload::Error::new("its stop panicked"));
            let stop = outcome.map(|outcome| outcome.unwrap_or(Err(panicked))).boxed().shared();
            self.stopping.push(Stopping {
                name: name.clone(),
                depends_on: slot.depends_on.clone(),
                is_replaced: false,
                stop,
            });
            halting.push((name.clone(), slot.workload.clone(), parting, launch, report));
        }
        for stopping in &self.stopping {
            for dependency in &stopping.depends_on {
                dependents.entry(dependency.clone()).or_default().push(stopping.stop.clone());
            }
        }
        let halted = all(self.stopping.iter().rev().take(halting.len()));
        for (name, workload, parting, launch, report) in halting {
            let (dependents, earlier) =
                (dependents.remove(&name).unwrap_or_default(), own_stops.get(&name).cloned());
            tokio::spawn(async move {
                OptionFuture::from(launch.map(|launch| launch.task)).await;
                join_all(dependents).await;
                let earlier = OptionFuture::from(earlier).await.unwrap_or(Ok(()));
                let stopped = match parting {
                    Parting::Stop => workload.stop().await,
                    Parting::Detach => workload.detach().await,
                    Parting::Remove => workload.remove().await,
                };
                let _ = report
                    .send(earlier.and(stopped.map_err(|error| Error::NotStopped(name, error))));
            });
        }
        halted
    }

    /// Removes these workloads, and those that `next` has new versions of.
    pub(crate) fn remove(&mut self, names: &[String], next: &[Slot]) -> Stop {
        let removed = names.iter().map(|name| (name, None));
        let changed = next.iter().map(|slot| (&slot.config.name, Some(slot)));
        let leaving: HashMap<_, _> = removed.chain(changed).collect();
        let stopped = self.part(|slot| {
            let next = leaving.get(&slot.config.name)?;
            let is_adopted =
                next.is_some_and(|next| slot.workload.is_adopted_by(&next.whole_config()));
            Some(if is_adopted { Parting::Detach } else { Parting::Remove })
        });
        for Stopping { name, is_replaced, .. } in &mut self.stopping {
            *is_replaced |= leaving.contains_key(name) && namespace_of(name).is_none();
        }
        leaving.keys().for_each(|name| drop(self.slots.remove(*name)));
        self.replaced.send_replace(());
        stopped
    }

    /// Removes some workloads and puts in others, which start if there is a term.
    pub(crate) fn replace(&mut self, shared: &SharedRoster, removed: &[String], slots: Vec<Slot>) {
        let names: Vec<_> = slots.iter().map(|slot| slot.config.name.clone()).collect();
        drop(self.remove(removed, &slots));
        self.slots.extend(names.iter().cloned().zip(slots));
        let new: HashSet<_> = names.iter().collect();
        self.launch_if_leading(shared, |slot| new.contains(&slot.config.name));
    }

    /// Ends when every stop under way has, and fails if any in this term did.
    pub(crate) fn all_stops(&self) -> Stop {
        all(self.stopping.iter())
    }

    /// A stop that failed in an earlier term has cost a lease's wait, and is held against no other.
    pub(crate) fn begin(&mut self, term: &Term) {
        if self.term.replace(term.clone()).is_none() {
            self.stopping.retain(|stopping| stopping.stop.clone().now_or_never().is_none());
            self.slots.values_mut().for_each(|slot| slot.earlier_restarts = 0);
        }
    }

    /// Each name's latest stop, which ends after its earlier ones.
    fn latest_stops(&self) -> HashMap<String, Stop> {
        self.stopping
            .iter()
            .map(|stopping| (stopping.name.clone(), stopping.stop.clone()))
            .collect()
    }

    /// A failed stop is kept, so that nothing takes the place of what may still be running.
    fn forget_finished_stops(&mut self) {
        self.stopping
            .retain(|stopping| !matches!(stopping.stop.clone().now_or_never(), Some(Ok(()))));
    }
}

fn all<'a>(stops: impl Iterator<Item = &'a Stopping>) -> Stop {
    let outcomes = join_all(stops.map(|stopping| stopping.stop.clone()));
    outcomes.map(|outcomes| outcomes.into_iter().collect()).boxed().shared()
}

fn both(first: Option<Stop>, second: Stop) -> Stop {
    match first {
        Some(first) => async { first.await.and(second.await) }.boxed().shared(),
        None => second,
    }
}
