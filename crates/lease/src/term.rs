use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::watch;

use crate::{BootTime, Deadline, LeaseStore, Records, Token};

/// One spell of leadership. Clones are cheap, and refer to the same term.
#[derive(Clone)]
pub struct Term(Arc<Shared>);

struct Shared {
    token: Token,
    leader_id: String,
    store: Arc<dyn LeaseStore>,
    timing: Mutex<Timing>,
    end: watch::Sender<Option<TermEnd>>,
    hold_until: watch::Sender<BootTime>,
}

struct Timing {
    deadline: Deadline,
    observers: Vec<Box<dyn Fn(Deadline) + Send>>,
    /// For each enforcer, the latest backstop that it may go by.
    enforced: Vec<BootTime>,
}

/// Stands for something that ends a term's work by its deadline, and learns of each new one late.
#[derive(Debug)]
pub struct Enforcer {
    term: Term,
    place: usize,
}

impl Enforcer {
    /// Notes that it now goes by the deadline with this backstop.
    pub fn confirm(&self, backstop_at: BootTime) {
        let mut timing = self.term.timing();
        if backstop_at == timing.deadline.backstop_at {
            timing.enforced[self.place] = backstop_at;
        }
    }
}

/// Why a term ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TermEnd {
    /// The leader is shutting down. The lease is renewed while its workloads stop.
    ShuttingDown,
    /// The leader was asked to step down. The lease is renewed while its workloads stop.
    SteppedDown(StepDown),
    /// The lease was not renewed in time. Workloads have until [`Deadline::kill_at`].
    Expired,
    /// The record is gone or belongs to another. Workloads must be killed at once.
    Lost,
}

impl fmt::Display for TermEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ShuttingDown => "shutting down",
            Self::SteppedDown(request) => &request.reason,
            Self::Expired => "the lease was not renewed in time",
            Self::Lost => "the lease record is gone or was changed by another",
        })
    }
}

/// A request to give up the lease and campaign again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepDown {
    /// For the log.
    pub reason: String,
    /// The id that gets first call on the lease.
    pub successor: Option<String>,
    /// How long to stay out of the election. By default, just long enough for a standby to win.
    pub cool_down: Option<Duration>,
    /// A token that the next term must exceed.
    pub outbid: Option<Token>,
}

impl StepDown {
    /// A plain handover, for this reason.
    pub fn because(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), successor: None, cool_down: None, outbid: None }
    }

    /// For a leader that met `token`, higher than its own, on a record or an object.
    pub fn outbid(token: Token) -> Self {
        let request = Self::because(format!("met the newer token {token}"));
        Self { outbid: Some(token), ..request.cool_down(Duration::ZERO) }
    }

    /// Names the successor.
    #[must_use]
    pub fn to(self, id: impl Into<String>) -> Self {
        Self { successor: Some(id.into()), ..self }
    }

    /// Stays out of the election for this long.
    #[must_use]
    pub fn cool_down(self, duration: Duration) -> Self {
        Self { cool_down: Some(duration), ..self }
    }
}

impl Term {
    /// The fencing token.
    pub fn token(&self) -> Token {
        self.0.token
    }

    /// The id of the leader.
    pub fn leader_id(&self) -> &str {
        &self.0.leader_id
    }

    /// The current deadline. Each renewal moves it.
    pub fn deadline(&self) -> Deadline {
        self.timing().deadline
    }

    /// Calls `observer` with the current deadline, and with each later one.
    ///
    /// It runs on the election's thread, so that no busy task can delay it. It must not block, and
    /// must not ask this term for its deadline.
    pub fn on_deadline(&self, observer: impl Fn(Deadline) + Send + 'static) {
        let mut timing = self.timing();
        observer(timing.deadline);
        timing.observers.push(Box::new(observer));
    }

    /// Registers an enforcer. When a hold ends, others are told the shorter L only once it has
    /// confirmed the earlier deadline.
    pub fn enforcer(&self) -> Enforcer {
        let mut timing = self.timing();
        let backstop_at = timing.deadline.backstop_at;
        timing.enforced.push(backstop_at);
        Enforcer { term: self.clone(), place: timing.enforced.len() - 1 }
    }

    /// Lengthens this term's L, so that it outlasts any outage of the store that is over by `until`.
    /// That takes effect with the next write, as [`Self::deadline`] shows. A time in the past ends it.
    ///
    /// Meanwhile a standby waits that much longer for a leader that has frozen or vanished.
    pub fn hold_until(&self, until: BootTime) {
        self.0.hold_until.send_replace(until);
    }

    /// When the latest hold ends, or ended.
    pub fn held_until(&self) -> BootTime {
        *self.0.hold_until.borrow()
    }

    /// Whether work may still start. This reads the clock, so it is right even just after a pause.
    pub fn is_active(&self) -> bool {
        self.0.end.borrow().is_none() && BootTime::now() < self.deadline().stop_at
    }

    /// Waits for the term to end, and gives the first cause.
    pub async fn ended(&self) -> TermEnd {
        let mut end = self.0.end.subscribe();
        let end = end.wait_for(Option::is_some).await;
        end.ok().and_then(|end| end.clone()).unwrap_or(TermEnd::Lost)
    }

    /// Ends the term. The lease passes on once its work has stopped.
    pub fn step_down(&self, request: StepDown) {
        self.end(TermEnd::SteppedDown(request));
    }

    /// Durable records that no older term can write once this one has touched them.
    pub fn records(&self) -> Records<'_> {
        Records::new(self, self.0.store.as_ref())
    }

    fn end(&self, cause: TermEnd) {
        self.0.end.send_if_modified(|end| {
            let first = end.is_none();
            end.get_or_insert(cause);
            first
        });
    }

    fn timing(&self) -> MutexGuard<'_, Timing> {
        self.0.timing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Term").field("token", &self.0.token).finish_non_exhaustive()
    }
}

/// The elector's side of a [`Term`]. Dropping it ends the term, as nothing renews it any more.
#[derive(Debug)]
pub struct TermControl(Term);

impl TermControl {
    /// Begins a term that has been won in `store`.
    pub fn begin(
        token: Token,
        leader_id: impl Into<String>,
        deadline: Deadline,
        store: Arc<dyn LeaseStore>,
    ) -> Self {
        Self(Term(Arc::new(Shared {
            token,
            leader_id: leader_id.into(),
            store,
            timing: Mutex::new(Timing { deadline, observers: Vec::new(), enforced: Vec::new() }),
            end: watch::Sender::new(None),
            hold_until: watch::Sender::default(),
        })))
    }

    /// The term to hand to the work that runs under it.
    pub fn term(&self) -> &Term {
        &self.0
    }

    /// Moves the deadline, and tells its observers.
    pub fn set_deadline(&self, deadline: Deadline) {
        let mut timing = self.0.timing();
        timing.deadline = deadline;
        timing.enforced.iter_mut().for_each(|at| *at = deadline.backstop_at.max(*at));
        timing.observers.iter().for_each(|observer| observer(deadline));
    }

    /// The latest backstop that any [`Enforcer`] may still go by.
    pub fn enforced_until(&self) -> BootTime {
        self.0.timing().enforced.iter().copied().max().unwrap_or_default()
    }

    /// Follows the calls of [`Term::hold_until`].
    pub fn holds(&self) -> watch::Receiver<BootTime> {
        self.0.0.hold_until.subscribe()
    }

    /// Ends the term, if it has not ended.
    pub fn end(&self, cause: TermEnd) {
        self.0.end(cause);
    }
}

impl Drop for TermControl {
    fn drop(&mut self) {
        self.end(TermEnd::Expired);
    }
}
