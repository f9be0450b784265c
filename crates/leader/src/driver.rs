//! Runs the state machine against a real store and real clocks, on a thread that does nothing else.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use futures::future::{BoxFuture, Fuse};
use futures::{FutureExt, StreamExt};
use soloist_lease::{
    BootTime, Holder, Key, LeaseRecord, LeaseStore, StoreError, StoreErrorKind, Term, TermControl,
};
use tokio::sync::{Notify, mpsc, watch};
use tracing::{debug, error, info, warn};

use crate::election::{Action, CallId, Election, Event, Now, Reply, Request, Settings};
use crate::health::StoreHealth;
use crate::{Pulse, Standing};

/// Ends with the call's id, whether it was a write, and its outcome.
type Call = BoxFuture<'static, (CallId, bool, Result<Reply, StoreError>)>;

pub(crate) struct Driver {
    pub(crate) settings: Settings,
    pub(crate) store: Arc<dyn LeaseStore>,
    pub(crate) abort_at_deadline: bool,
    pub(crate) standing: watch::Sender<Standing>,
    pub(crate) pulse: Pulse,
    pub(crate) terms: mpsc::Sender<Term>,
}

impl Driver {
    /// Returns when the election has finished quitting, or when `events` closes.
    pub(crate) async fn run(self, mut events: mpsc::Receiver<Event>) {
        let changed = Arc::new(Notify::new());
        tokio::spawn(keep_watching(self.store.clone(), self.settings.clone(), changed.clone()));

        let mut election = Election::new(self.settings.clone());
        let mut call: Fuse<Call> = Fuse::terminated();
        // Kept until the term's work is seen to be gone.
        let mut control: Option<TermControl> = None;
        let mut holds = watch::Sender::default().subscribe();
        let mut published = None;
        let mut health = StoreHealth::default();
        let mut event = Event::Tick;
        loop {
            for action in election.step(now(control.as_ref()), event) {
                match (action, &control) {
                    (Action::Call { id, request, by }, _) => {
                        call = self.call(id, request, by).fuse()
                    }
                    (Action::BeginTerm(token, deadline), _) => {
                        let id = &self.settings.me.id;
                        let begun = TermControl::begin(token, id, deadline, self.store.clone());
                        holds = begun.holds();
                        // There is room: a term begins only after the last one was stopped.
                        let _ = self.terms.try_send(begun.term().clone());
                        control = Some(begun);
                    }
                    (Action::MoveDeadline(deadline), Some(control)) => {
                        control.set_deadline(deadline)
                    }
                    (Action::EndTerm(cause), Some(control)) => control.end(cause),
                    (_, None) => {}
                }
            }
            if election.record() != published.as_ref() {
                self.publish(published.as_ref(), election.record());
                published = election.record().cloned();
            }

            let abort_at = control.as_ref().filter(|_| self.abort_at_deadline);
            let abort_at = abort_at.map(|control| control.term().deadline().backstop_at);
            if election.is_finished(BootTime::now()) {
                self.pulse.expect_by(None);
                return abort_when_reached(abort_at).await;
            }
            let wake_at = election.wake_at().min(BootTime::now() + self.settings.lease);
            self.pulse.expect_by(Some(wake_at.max(BootTime::now()) + self.settings.lease));
            event = tokio::select! {
                biased;
                event = events.recv() => match event {
                    Some(event) => event,
                    None => {
                        drop(control);
                        return abort_when_reached(abort_at).await;
                    }
                },
                () = abort_when_reached(abort_at), if abort_at.is_some() => return,
                (id, was_write, outcome) = &mut call => {
                    health.note(was_write, &outcome);
                    self.publish_health(&health);
                    Event::Replied(id, outcome.unwrap_or(Reply::Failed))
                }
                Ok(()) = holds.changed(), if control.is_some() => Event::HoldUntil(*holds.borrow()),
                () = changed.notified() => Event::Changed,
                () = wake_at.reached() => Event::Tick,
            };
            if matches!(event, Event::Stopped { gone: true, .. }) {
                control = None;
            }
        }
    }

    fn call(&self, id: CallId, request: Request, by: BootTime) -> Call {
        let store = self.store.clone();
        let is_write = matches!(request, Request::Write { .. });
        let reply = async move {
            let key = Key::lease();
            Ok(match request {
                Request::Read => Reply::Read(store.read(&key, by).await?),
                Request::Write { expected, record } => Reply::Write(
                    store.compare_and_swap(&key, expected.as_ref(), &record.encode(), by).await?,
                ),
            })
        };
        async move {
            (id, is_write, by.bound(reply).await.unwrap_or_else(|| Err(StoreError::timed_out())))
        }
        .boxed()
    }

    fn publish_health(&self, health: &StoreHealth) {
        self.standing.send_if_modified(|standing| {
            let earlier = std::mem::replace(&mut standing.store_error, health.problem().cloned());
            !std::mem::replace(&mut standing.has_asked_store, true)
                || earlier != standing.store_error
        });
    }

    /// Tells of a change from one record to the next.
    fn publish(&self, earlier: Option<&LeaseRecord>, record: Option<&LeaseRecord>) {
        let holder = record.and_then(|record| record.holder.as_ref());
        let is_same_holder = holder == earlier.and_then(|earlier| earlier.holder.as_ref());
        match record.zip(holder).filter(|_| !is_same_holder) {
            Some((record, holder)) if *holder == Holder::unknown() => {
                info!(
                    "there is no sure record of who leads; waiting {:?} in case somebody does",
                    record.lease
                );
            }
            Some((_, holder)) if *holder != self.settings.me => {
                info!(name: "leader.changed", leader = ?holder.id, "standing by")
            }
            _ => {}
        }
        let held = record.filter(|_| holder.is_some_and(|holder| *holder != Holder::unknown()));
        self.standing.send_modify(|standing| {
            standing.leader = held.and(holder).cloned();
            standing.leader_seems_alive =
                held.is_some_and(|record| earlier.is_some() || is_fresh(record));
            standing.lease = held.map(|record| record.lease);
            standing.token = held.map(|record| record.token);
            standing.address = held.and_then(|record| record.address.clone());
        });
    }
}

fn now(control: Option<&TermControl>) -> Now {
    let guards_backstop = control.map(TermControl::enforced_until).unwrap_or_default();
    Now { boot: BootTime::now(), unix_ms: unix_ms(), guards_backstop }
}

/// Whether the wall clocks say that the record has not expired. That never decides who leads.
pub(crate) fn is_fresh(record: &LeaseRecord) -> bool {
    let age = record.written_at_ms.map(|written| unix_ms().abs_diff(written));
    age.is_some_and(|age| u128::from(age) < record.lease.as_millis())
}

fn unix_ms() -> u64 {
    let unix = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    u64::try_from(unix.as_millis()).unwrap_or_default()
}

async fn abort_when_reached(time: Option<BootTime>) {
    if let Some(time) = time {
        time.reached().await;
        // Logging could block, so it gets a thread of its own and a moment, no more.
        std::thread::spawn(|| error!("work is still running at the lease's deadline; aborting"));
        std::thread::sleep(std::time::Duration::from_millis(2));
        std::process::abort();
    }
}

async fn keep_watching(store: Arc<dyn LeaseStore>, settings: Settings, changed: Arc<Notify>) {
    let mut has_warned = false;
    loop {
        let retry_at = BootTime::now() + settings.renew_every();
        match store.watch(&Key::lease(), BootTime::now() + settings.call_limit()).await {
            Ok(mut changes) => {
                changed.notify_one();
                // Renewals keep a sound watch busy, so a silent one is replaced.
                while let Some(Some(())) =
                    (BootTime::now() + settings.lease * 2).bound(changes.next()).await
                {
                    changed.notify_one();
                }
            }
            Err(error) if error.kind() == StoreErrorKind::Denied && !has_warned => {
                has_warned = true;
                warn!("the lease cannot be watched, so takeovers are slower: {error}");
            }
            Err(error) => debug!("the lease cannot be watched, so it is polled: {error}"),
        }
        retry_at.reached().await;
    }
}
