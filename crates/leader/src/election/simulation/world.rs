//! The hosts, the store and the network between them, with the checks.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use soloist_lease::{Entry, Holder, LeaseRecord, StepDown, Swap, Token, Version};

use super::host::{Host, SECOND, Time, Work};
use crate::election::{Action, CallId, Event, Reply, Request};

const FAULTS_END: Time = 20 * SECOND;
/// Longer than the last fault, a drain, a cool-down and two of the longest lease together.
const END: Time = FAULTS_END + 30 * SECOND;
const SHORTEST_LEASE: Duration = Duration::from_secs(2);

/// Ways for the hosts to break a rule, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sabotage {
    IgnoreDeadlines,
    TrustMissingRecord,
    ReleaseBeforeStop,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) terms: u64,
    pub(super) wipes: u64,
}

enum Happening {
    Fault,
    StartAgent(usize),
    Serve { host: usize, life: u64, id: CallId, request: Request },
    Deliver { host: usize, life: u64, event: Event },
}

pub(super) struct World {
    rng: Rng,
    sabotage: Option<Sabotage>,
    now: Time,
    hosts: Vec<Host>,
    store: Option<Entry>,
    /// An earlier state, which a store that loses writes may go back to.
    snapshot: Option<Entry>,
    store_is_wiped_at_times: bool,
    /// Of a hundred messages, how many are slow and how many are lost.
    trouble: u8,
    agenda: BTreeMap<(Time, u64), Happening>,
    serial: u64,
    /// Work whose agent has died, and when its guard ends it.
    orphans_end: Time,
    last_token: Token,
    tally: Tally,
}

impl World {
    pub(super) fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (wiped, mixed) = (rng.bool(), rng.bool());
        let distrust = wiped && sabotage != Some(Sabotage::TrustMissingRecord);
        let hosts: Vec<_> = (0..rng.usize(2..=5))
            .map(|_| {
                let lease = SHORTEST_LEASE * if mixed { rng.u32(1..=2) } else { 1 };
                Host::new(&mut rng, lease, distrust)
            })
            .collect();
        let mut world = Self {
            trouble: [0, 5, 15, 30][rng.usize(..4)],
            rng,
            sabotage,
            now: 0,
            hosts,
            store: None,
            snapshot: None,
            store_is_wiped_at_times: wiped,
            agenda: BTreeMap::new(),
            serial: 0,
            orphans_end: 0,
            last_token: Token::default(),
            tally: Tally::default(),
        };
        for host in 0..world.hosts.len() {
            world.within(3 * SECOND, Happening::StartAgent(host));
        }
        for _ in 0..world.rng.usize(5..25) {
            world.within(FAULTS_END, Happening::Fault);
        }
        world
    }

    pub(super) fn run(mut self) -> Result<Tally, String> {
        while self.now < END {
            let due =
                (0..self.hosts.len()).filter_map(|host| Some((self.next_move(host)?, host))).min();
            let (due, host) = due.unwrap_or((END, 0));
            match self.agenda.first_entry().filter(|first| first.key().0 <= due) {
                Some(first) => {
                    let ((time, _), happening) = first.remove_entry();
                    self.now = self.now.max(time);
                    self.happen(happening)?;
                }
                None => {
                    self.now = self.now.max(due);
                    self.wake(host)?;
                }
            }
            if self.now > FAULTS_END && self.has_settled() {
                return Ok(self.tally);
            }
        }
        Err("no leader after the faults ended".to_owned())
    }

    /// Whether all that the faults set off has passed, and one host's work runs undisturbed.
    fn has_settled(&self) -> bool {
        let steady = |host: usize| {
            self.hosts[host].work.as_ref().is_some_and(|work| work.exits_at.is_none())
        };
        self.now > FAULTS_END + 7 * SECOND
            && (0..self.hosts.len()).any(|host| steady(host) && self.is_running(host))
    }

    fn within(&mut self, longest: Time, happening: Happening) {
        self.serial += 1;
        self.agenda.insert((self.now + self.rng.u64(..=longest), self.serial), happening);
    }

    /// Sends a message over the network, which may delay it past later ones, or lose it.
    fn transmit(&mut self, host: usize, message: Happening) {
        let trouble = if self.now < FAULTS_END { self.trouble } else { 0 };
        match self.rng.u8(..100) {
            _ if self.now < self.hosts[host].cut_off_until => {}
            roll if roll < trouble / 3 => {}
            roll if roll < trouble / 2 => self.within(6 * SECOND, message),
            roll if roll < trouble * 2 => self.within(SECOND * 2 / 5, message),
            _ => self.within(SECOND / 100, message),
        }
    }

    /// When the host's work is over: it exits, or its guard kills it, whatever the agent does.
    fn work_ends(&self, host: usize) -> Option<Time> {
        let host = &self.hosts[host];
        let work = host.work.as_ref()?;
        let guarded = self.sabotage != Some(Sabotage::IgnoreDeadlines);
        let killed = if guarded { host.true_time(work.deadline.backstop_at) } else { END };
        Some(work.exits_at.map_or(killed, |exit| exit.min(killed)))
    }

    fn is_running(&self, host: usize) -> bool {
        self.work_ends(host).is_some_and(|end| self.now < end)
    }

    fn next_move(&self, index: usize) -> Option<Time> {
        let host = &self.hosts[index];
        let timer = if host.backlog.is_empty() {
            host.true_time(host.election.as_ref()?.wake_at())
        } else {
            0
        };
        Some(self.work_ends(index).map_or(timer, |end| end.min(timer)).max(host.paused_until))
    }

    fn wake(&mut self, host: usize) -> Result<(), String> {
        // After a pause, timers and messages are noticed in any order.
        let mut events = std::mem::take(&mut self.hosts[host].backlog);
        events.push(Event::Tick);
        if !self.is_running(host)
            && let Some(work) = self.hosts[host].work.take().filter(|work| !work.reported)
        {
            events.push(Event::Stopped { gone: true, step_down: work.step_down });
        }
        self.rng.shuffle(&mut events);
        events.into_iter().try_for_each(|event| self.step(host, event))
    }

    fn happen(&mut self, happening: Happening) -> Result<(), String> {
        match happening {
            Happening::Fault => return self.fault(),
            Happening::StartAgent(host) => self.hosts[host].start_agent(&mut self.rng),
            Happening::Serve { host, life, id, request } => {
                let event = Event::Replied(id, self.serve(request));
                self.transmit(host, Happening::Deliver { host, life, event });
            }
            Happening::Deliver { host, life, event } if life == self.hosts[host].life => {
                return self.step(host, event);
            }
            Happening::Deliver { .. } => {}
        }
        Ok(())
    }

    fn serve(&mut self, request: Request) -> Reply {
        let Request::Write { expected, record } = request else {
            return Reply::Read(self.store.clone());
        };
        if expected.as_ref() != self.store.as_ref().map(|entry| &entry.version) {
            return Reply::Write(Swap::Conflict);
        }
        let version = Version::new(&record.nonce);
        self.store = Some(Entry::new(version.clone(), record.encode()));
        for host in 0..self.hosts.len() {
            let life = self.hosts[host].life;
            self.transmit(host, Happening::Deliver { host, life, event: Event::Changed });
        }
        let fails_after_writing = self.now < FAULTS_END && self.rng.u8(..100) < self.trouble / 3;
        if fails_after_writing { Reply::Failed } else { Reply::Write(Swap::Written(version)) }
    }

    fn step(&mut self, index: usize, event: Event) -> Result<(), String> {
        let host = &mut self.hosts[index];
        let (clocks, life) = (host.clocks(self.now), host.life);
        let Some(election) = &mut host.election else { return Ok(()) };
        if self.now < host.paused_until {
            host.backlog.push(event);
            return Ok(());
        }
        let actions = election.step(clocks, event);
        let finished = election.is_finished(clocks.boot);
        for action in actions {
            match action {
                Action::Call { id, request, .. } => {
                    self.transmit(index, Happening::Serve { host: index, life, id, request });
                }
                Action::BeginTerm(token, deadline) => {
                    self.check_new_term(token)?;
                    let work =
                        Work { token, deadline, exits_at: None, step_down: None, reported: false };
                    self.hosts[index].work = Some(work);
                }
                Action::MoveDeadline(deadline) if self.is_running(index) => {
                    let killed_now = (deadline.kill_at <= clocks.boot).then_some(self.now);
                    for work in self.hosts[index].work.iter_mut() {
                        work.deadline = deadline;
                        work.exits_at = killed_now.or(work.exits_at);
                    }
                }
                Action::MoveDeadline(_) => {}
                Action::EndTerm(_) => self.stop_work(index, None),
            }
        }
        if finished {
            self.end_agent(index);
        }
        Ok(())
    }

    fn check_new_term(&mut self, token: Token) -> Result<(), String> {
        if self.now < self.orphans_end || (0..self.hosts.len()).any(|host| self.is_running(host)) {
            return Err(format!("overlap at {} µs", self.now));
        }
        if token <= self.last_token {
            return Err(format!("token {token} follows {}", self.last_token));
        }
        self.last_token = token;
        self.tally.terms += 1;
        Ok(())
    }

    /// Tells the work to stop. It may drain for longer than a lease, and the agent may give up.
    fn stop_work(&mut self, host: usize, step_down: Option<StepDown>) {
        let life = self.hosts[host].life;
        let Some(work) = self.hosts[host].work.as_mut().filter(|work| work.exits_at.is_none())
        else {
            return;
        };
        let longest_drain = if self.rng.bool() { SECOND / 100 } else { 5 * SECOND };
        work.exits_at = Some(self.now + self.rng.u64(..longest_drain));
        work.step_down.clone_from(&step_down);
        let gone = self.sabotage == Some(Sabotage::ReleaseBeforeStop);
        if gone || self.rng.u8(..10) == 0 {
            work.reported = true;
            self.within(
                0,
                Happening::Deliver { host, life, event: Event::Stopped { gone, step_down } },
            );
        }
    }

    /// The agent's process ends. Its work lasts until the guard's backstop at worst.
    fn end_agent(&mut self, host: usize) {
        self.orphans_end = self.orphans_end.max(self.work_ends(host).unwrap_or(0));
        self.hosts[host].work = None;
        self.hosts[host].election = None;
        self.hosts[host].backlog.clear();
        self.within(3 * SECOND, Happening::StartAgent(host));
    }

    fn fault(&mut self) -> Result<(), String> {
        let leader = (0..self.hosts.len()).find(|host| self.is_running(*host));
        let host =
            leader.filter(|_| self.rng.u8(..3) > 0).unwrap_or(self.rng.usize(..self.hosts.len()));
        let until = self.now + self.rng.u64(..5 * SECOND);
        match self.rng.u8(..9) {
            _ if self.hosts[host].election.is_none() => {}
            0 => self.hosts[host].paused_until = until,
            1 => self.hosts[host].cut_off_until = until,
            2 => self.end_agent(host),
            3 => return self.step(host, Event::Quit),
            4 => {
                let token =
                    self.hosts[host].work.as_ref().map_or(Token::default(), |work| work.token);
                let requests = [
                    StepDown::because("asked"),
                    StepDown::because("asked").to("other"),
                    StepDown::outbid(token),
                ];
                let request = self.rng.choice(requests);
                self.stop_work(host, request);
            }
            5 if !self.store_is_wiped_at_times => {
                let hold = Duration::from_millis(self.rng.u64(..2) * self.rng.u64(..3000));
                return self
                    .step(host, Event::HoldUntil(self.hosts[host].clocks(self.now).boot + hold));
            }
            5 | 6 => self.snapshot.clone_from(&self.store),
            _ => self.wipe(),
        }
        Ok(())
    }

    /// The guarantee assumes that nobody's lease is shorter than that of a holder who is forgotten.
    fn wipe(&mut self) {
        let shortest = self.hosts.iter().map(|host| host.settings.lease).min();
        let record = self.store.as_ref().map(|entry| LeaseRecord::decode(&entry.value).unwrap());
        let covered =
            record.is_some_and(|record| record.holder.is_none() || Some(record.lease) <= shortest);
        if self.store_is_wiped_at_times && covered {
            // What comes back has a new version, and never passes for released.
            self.store = self.snapshot.take().map(|old| {
                let mut record = LeaseRecord::decode(&old.value).unwrap();
                record.holder.get_or_insert_with(Holder::unknown);
                Entry::new(Version::new(self.rng.u64(..).to_string()), record.encode())
            });
            self.tally.wipes += 1;
        }
    }
}
