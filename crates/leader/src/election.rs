//! The election as a synchronous state machine: time and events in, actions out.
//!
//! "Rule N" refers to the election's rules in `docs/guarantee.md`. One store call is in flight at a
//! time, and a watch only prompts a read, so what the machine knows never moves backwards.

mod view;

use std::collections::VecDeque;
use std::time::Duration;

use soloist_lease::{
    BootTime, Deadline, Entry, Holder, LeaseRecord, StepDown, Swap, TermEnd, Token, Version,
};

use self::view::View;

/// How many writes with unknown outcomes are remembered. A forgotten one just earns no time.
const UNCONFIRMED_LIMIT: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) me: Holder,
    pub(crate) lease: Duration,
    pub(crate) address: Option<String>,
    pub(crate) store_may_lose_writes: bool,
}

impl Settings {
    pub(crate) fn renew_every(&self) -> Duration {
        self.lease / 5
    }

    pub(crate) fn call_limit(&self) -> Duration {
        (self.lease / 5).min(Duration::from_secs(5))
    }

    pub(crate) fn retry_pause(&self) -> Duration {
        (self.lease / 40).min(Duration::from_millis(500))
    }
}

/// The world, as read after the event that it comes with. The wall clock only seeds tokens.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub(crate) boot: BootTime,
    pub(crate) unix_ms: u64,
    /// The latest backstop that a guard may still go by, which is later than ours as a hold ends.
    pub(crate) guards_backstop: BootTime,
}

pub(crate) type CallId = u64;

#[derive(Clone, Debug)]
pub(crate) enum Event {
    Tick,
    /// The watch says that the record may have changed.
    Changed,
    Replied(CallId, Reply),
    /// This term must outlast any outage that is over by then.
    HoldUntil(BootTime),
    /// The term's work is over: `gone`, or given up on.
    Stopped {
        gone: bool,
        step_down: Option<StepDown>,
    },
    Quit,
}

#[derive(Clone, Debug)]
pub(crate) enum Reply {
    Read(Option<Entry>),
    Write(Swap),
    Failed,
}

#[derive(Clone, Debug)]
pub(crate) enum Request {
    Read,
    Write { expected: Option<Version>, record: Box<LeaseRecord> },
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Call { id: CallId, request: Request, by: BootTime },
    BeginTerm(Token, Deadline),
    MoveDeadline(Deadline),
    EndTerm(TermEnd),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Standby,
    /// Renewing, which goes on through a handover until the work has stopped (rule 6).
    Leader(Renewal),
    /// The lease has run out or is lost, and the work has not stopped yet.
    Deposed,
}

/// A write, and the L that it earns if it lands.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Renewal {
    sent: BootTime,
    lease: Duration,
}

impl Renewal {
    fn deadline(self) -> Deadline {
        Deadline::after(self.sent, self.lease)
    }
}

#[derive(Debug)]
struct Call {
    id: CallId,
    request: Request,
    by: BootTime,
}

#[derive(Debug)]
pub(crate) struct Election {
    settings: Settings,
    role: Role,
    view: View,
    /// The token of our latest term.
    token: Token,
    /// A term whose work was never seen to end, so that its lease must run out.
    abandoned: Option<Token>,
    /// Whether our own record may be an old one that came back, after another has led.
    is_record_stale: bool,
    hold_until: BootTime,
    successor: Option<String>,
    aside_until: BootTime,
    quitting: bool,
    give_up_at: Option<BootTime>,

    call: Option<Call>,
    calls_made: CallId,
    /// Each write that may have landed unseen, by its nonce.
    unconfirmed: VecDeque<(String, Renewal)>,
    renew_at: BootTime,
    /// Nothing may be written before the next successful read.
    must_read: bool,
    read_at: BootTime,
    paused_until: BootTime,
    actions: Vec<Action>,
}

impl Election {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            view: View::new(&settings),
            settings,
            role: Role::Standby,
            token: Token::default(),
            abandoned: None,
            is_record_stale: false,
            hold_until: BootTime::default(),
            successor: None,
            aside_until: BootTime::default(),
            quitting: false,
            give_up_at: None,
            call: None,
            calls_made: 0,
            unconfirmed: VecDeque::new(),
            renew_at: BootTime::default(),
            must_read: true,
            read_at: BootTime::default(),
            paused_until: BootTime::default(),
            actions: Vec::new(),
        }
    }

    pub(crate) fn step(&mut self, now: Now, event: Event) -> Vec<Action> {
        // Rule 3: time is up before any reply is looked at.
        if self.deadline().is_some_and(|deadline| now.boot >= deadline.stop_at) {
            self.depose(TermEnd::Expired);
        }
        match event {
            Event::Tick => {}
            Event::Changed => self.read_at = now.boot,
            Event::Replied(id, reply) => self.replied(now.boot, id, reply),
            Event::HoldUntil(until) => (self.hold_until, self.renew_at) = (until, now.boot),
            Event::Stopped { gone, step_down } => self.stopped(now.boot, gone, step_down),
            Event::Quit => {
                self.quitting = true;
                if self.role != Role::Standby {
                    self.actions.push(Action::EndTerm(TermEnd::ShuttingDown));
                }
            }
        }
        if let Some(id) = self.call.as_ref().filter(|call| now.boot >= call.by).map(|call| call.id)
        {
            self.replied(now.boot, id, Reply::Failed);
        }
        if self.quitting && self.role == Role::Standby {
            let patience = (self.settings.call_limit() * 2).min(Duration::from_secs(3));
            self.give_up_at.get_or_insert(now.boot + patience);
        }
        if self.call.is_none() && now.boot >= self.paused_until && !self.is_finished(now.boot) {
            self.next_call(now);
        }
        std::mem::take(&mut self.actions)
    }

    /// When [`Event::Tick`] is next due.
    pub(crate) fn wake_at(&self) -> BootTime {
        let next_call = match &self.call {
            Some(call) => call.by,
            None if self.must_read => self.paused_until,
            None => self
                .write_at()
                .map_or(self.read_at, |at| at.min(self.read_at))
                .max(self.paused_until),
        };
        let stop_at = self.deadline().map(|deadline| deadline.stop_at);
        stop_at.into_iter().chain(self.give_up_at).fold(next_call, BootTime::min)
    }

    /// Whether a contender that is quitting has nothing left to release, or no time left to try.
    pub(crate) fn is_finished(&self, now: BootTime) -> bool {
        let may_hold = self.holds_idle_lease() || (self.must_read && !self.unconfirmed.is_empty());
        let writing = matches!(self.call, Some(Call { request: Request::Write { .. }, .. }));
        self.give_up_at.is_some_and(|limit| now >= limit || !(may_hold || writing))
    }

    pub(crate) fn record(&self) -> Option<&LeaseRecord> {
        self.view.record()
    }

    fn deadline(&self) -> Option<Deadline> {
        match self.role {
            Role::Leader(renewal) => Some(renewal.deadline()),
            Role::Standby | Role::Deposed => None,
        }
    }

    fn own_record(&self) -> Option<&LeaseRecord> {
        self.record().filter(|record| record.holder.as_ref() == Some(&self.settings.me))
    }

    /// The record is ours and nothing runs under it, so it may be released or taken again at once.
    fn holds_idle_lease(&self) -> bool {
        self.role == Role::Standby
            && !self.is_record_stale
            && self.own_record().is_some_and(|own| Some(own.token) != self.abandoned)
    }

    fn depose(&mut self, cause: TermEnd) {
        self.role = Role::Deposed;
        self.actions.push(Action::EndTerm(cause));
    }

    fn stopped(&mut self, now: BootTime, gone: bool, step_down: Option<StepDown>) {
        self.role = Role::Standby;
        self.hold_until = BootTime::default();
        let head_start = self.settings.renew_every().min(Duration::from_secs(1));
        if let Some(request) = step_down {
            self.aside_until = now + request.cool_down.unwrap_or(head_start);
            self.successor = request.successor;
            self.view.note_token(request.outbid.unwrap_or_default());
        }
        if !gone {
            self.abandoned = Some(self.token);
            self.aside_until = self.aside_until.max(now + self.settings.lease + head_start);
        }
    }

    fn replied(&mut self, now: BootTime, id: CallId, reply: Reply) {
        let Some(call) = self.call.take_if(|call| call.id == id) else { return };
        match (call.request, reply) {
            (Request::Read, Reply::Read(entry)) => self.learn(now, entry),
            (Request::Write { record, .. }, Reply::Write(Swap::Written(version))) => {
                self.learn(now, Some(Entry::new(version, record.encode())));
            }
            (Request::Write { .. }, Reply::Write(Swap::Conflict)) => self.must_read = true,
            (request, _) => {
                self.must_read |= matches!(request, Request::Write { .. });
                self.paused_until = now + self.settings.retry_pause();
                self.read_at = now;
            }
        }
    }

    fn learn(&mut self, now: BootTime, entry: Option<Entry>) {
        self.must_read = false;
        let changed = self.view.update(now, entry);
        let own_token = self.own_record().map(|own| own.token);
        // Rule 3: a write counts from when it was sent, however we come to know of it.
        let nonce = self.own_record().map(|own| &own.nonce);
        let write = self.unconfirmed.iter().find(|(sent, _)| Some(sent) == nonce);
        let write = write.map(|(_, renewal)| *renewal);
        if changed {
            self.unconfirmed.clear();
            let is_unexpired = write.is_some_and(|write| now < write.sent + write.lease);
            self.is_record_stale =
                self.settings.store_may_lose_writes && !is_unexpired && self.deadline().is_none();
        }
        match (self.role, own_token, write) {
            (Role::Leader(_), token, Some(renewal)) if token == Some(self.token) => {
                self.renewed(renewal);
                self.actions.push(Action::MoveDeadline(renewal.deadline()));
            }
            // Rule 5: the record is gone, or is another's.
            (Role::Leader(renewal), token, _) if token != Some(self.token) => {
                self.depose(TermEnd::Lost);
                self.actions.push(Action::MoveDeadline(renewal.deadline().cut_short(now)));
            }
            // Rule 3: a late reply starts nothing, and an ended term is never revived.
            (Role::Standby, Some(token), Some(claim))
                if token > self.token && now < claim.sent + claim.lease / 2 && !self.quitting =>
            {
                self.renewed(claim);
                (self.token, self.successor) = (token, None);
                self.actions.push(Action::BeginTerm(token, claim.deadline()));
            }
            _ => {}
        }
    }

    fn renewed(&mut self, renewal: Renewal) {
        self.role = Role::Leader(renewal);
        // A hold that came while this write was on its way is still due.
        if self.renew_at <= renewal.sent {
            self.renew_at = renewal.sent + self.settings.renew_every();
        }
    }

    /// The L that a write sent now earns. Under a hold, 0.7 of it reaches past the hold's end.
    fn lease_to_earn(&self, now: BootTime) -> Duration {
        let held = self.hold_until.since(now) / 7 * 10;
        self.settings.lease + if self.deadline().is_some() { held } else { Duration::ZERO }
    }

    /// When the next write is due, going by the record as last seen.
    fn write_at(&self) -> Option<BootTime> {
        match self.role {
            Role::Leader(renewal) => {
                Some(self.renew_at.min(renewal.sent + self.settings.renew_every()))
            }
            Role::Deposed => None,
            Role::Standby if self.holds_idle_lease() => Some(BootTime::default()),
            Role::Standby if self.quitting => None,
            Role::Standby if self.view.unknown_holders_lease().is_some() => {
                Some(BootTime::default())
            }
            Role::Standby => Some(self.view.free_at(&self.settings.me.id).max(self.aside_until)),
        }
    }

    fn next_call(&mut self, now: Now) {
        let id = self.calls_made + 1;
        let request = if !self.must_read && self.write_at().is_some_and(|due| now.boot >= due) {
            let mut record = self.next_record(now);
            record.nonce = format!("{}-{id}", self.settings.me.instance);
            if self.unconfirmed.len() == UNCONFIRMED_LIMIT {
                self.unconfirmed.pop_front();
            }
            let renewal = Renewal { sent: now.boot, lease: self.lease_to_earn(now.boot) };
            self.unconfirmed.push_back((record.nonce.clone(), renewal));
            Request::Write { expected: self.view.version().cloned(), record: record.into() }
        } else if self.must_read || now.boot >= self.read_at {
            Request::Read
        } else {
            return;
        };
        // Rule 4: poll too, in case the watch stalls.
        self.read_at = now.boot + self.settings.renew_every();
        self.calls_made = id;
        let by = now.boot + self.settings.call_limit();
        self.call = Some(Call { id, request: request.clone(), by });
        self.actions.push(Action::Call { id, request, by });
    }

    fn next_record(&self, now: Now) -> LeaseRecord {
        let mut record = self.record().cloned().unwrap_or_default().released();
        record.written_at_ms = Some(now.unix_ms);
        let highest = self.view.highest_token();
        if self.holds_idle_lease() && (self.quitting || now.boot < self.aside_until) {
            // Others wait a fifth of this for a successor, so it must not be a hold's.
            (record.successor, record.lease) = (self.successor.clone(), self.settings.lease);
        } else if let Some(lease) = self.view.unknown_holders_lease() {
            // Rule 5. Waiting on a record, not on its absence, lets a second loss be noticed.
            record.holder = Some(Holder::unknown());
            (record.lease, record.token) = (lease, highest);
        } else {
            record.holder = Some(self.settings.me.clone());
            // Others may be told a shorter L only when nothing here still goes by a longer one.
            let backstop = self.deadline().map(|own| own.backstop_at.max(now.guards_backstop));
            let still_counted_on = backstop.unwrap_or_default().since(now.boot) / 19 * 20;
            record.lease = self.lease_to_earn(now.boot).max(still_counted_on);
            record.address.clone_from(&self.settings.address);
            record.token = match self.role {
                Role::Leader(_) => self.token,
                // Rule 7.
                _ => Token::new(highest.get().saturating_add(1).max(now.unix_ms)),
            };
        }
        record
    }
}

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
