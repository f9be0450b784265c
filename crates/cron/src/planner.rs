//! Decides what runs when, with no clock or I/O of its own. The caller stores the history before it
//! starts what has been claimed.

use jiff::{SignedDuration, Timestamp};
use soloist_lease::Token;

use crate::config::{Concurrency, CronConfig, Missed, OnInterrupt};
use crate::history::{Entry, History, INTERRUPTED};
use crate::schedule::{Schedule, whole_second};

/// Missed slots are counted no further than this at a time, so that any gap is soon got over.
const MOST_COUNTED: usize = 10_000;
pub(crate) const MOST_AT_ONCE: usize = 50;
/// How long before a leader began a slot may be, and still count as on time; so a handover misses none.
const HANDOVER: SignedDuration = SignedDuration::from_secs(1);
const LATEST_START: SignedDuration = SignedDuration::from_secs(60);

pub(crate) struct Planner<'a> {
    config: &'a CronConfig,
    schedule: &'a Schedule,
    token: Token,
    began: Timestamp,
    pub(crate) history: History,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Nothing is due.
    Rest,
    /// This has been claimed.
    Start(Box<Entry>),
    /// The runs under way must end first. Then ask again.
    MakeRoom,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(
        config: &'a CronConfig,
        schedule: &'a Schedule,
        token: Token,
        mut history: History,
        now: Timestamp,
    ) -> Self {
        // A schedule that is new, changed or resumed has no past to catch up on.
        let name = if config.suspend { "" } else { &schedule.name };
        if history.schedule != name {
            (history.schedule, history.last_slot) =
                (name.to_owned(), history.last_slot.max(whole_second(now)));
        }
        Self { config, schedule, token, began: now, history }
    }

    pub(crate) fn next_run(&self) -> Option<Timestamp> {
        self.schedule.next_after(self.history.last_slot).filter(|_| !self.config.suspend)
    }

    pub(crate) fn interrupt(&mut self, id: &str, reason: &str, may_rerun: bool, now: Timestamp) {
        if let Some(entry) = self.history.end(id, INTERRUPTED, now) {
            entry.reason = Some(reason.to_owned());
            entry.is_owed = may_rerun && self.config.on_interrupt == OnInterrupt::Rerun;
        }
    }

    pub(crate) fn step(&mut self, now: Timestamp) -> Step {
        let may_rerun = self.has_room() && !self.config.suspend;
        if let Some(owed) =
            self.history.entries.iter_mut().find(|entry| entry.is_owed).filter(|_| may_rerun)
        {
            owed.is_owed = false;
            let owed = owed.clone();
            return self.claim(owed);
        }
        let Some(first) = self.next_run().filter(|first| *first <= now) else { return Step::Rest };
        let latest = self.schedule.latest(self.history.last_slot, now).unwrap_or(first);
        let is_on_time = self.began.duration_since(latest) <= HANDOVER
            && now.duration_since(latest) <= LATEST_START;
        let is_wanted = is_on_time || self.config.missed == Missed::Latest;
        if is_wanted && self.must_make_room() {
            return Step::MakeRoom;
        }
        self.history.last_slot = latest;
        let earlier = std::iter::successors(Some(first), |slot| self.schedule.next_after(*slot))
            .take_while(|slot| *slot < latest);
        let (count, reason) =
            (earlier.take(MOST_COUNTED).count() as u64, "no leader could start it in time");
        if let Some(last) =
            self.schedule.latest(first - HANDOVER, latest - HANDOVER).filter(|_| count > 0)
        {
            self.history.miss(first, last, count, reason);
        }
        if is_wanted && self.has_room() {
            return self.claim(Entry::for_slot(latest));
        }
        self.history.miss(
            latest,
            latest,
            1,
            if is_wanted { "an earlier run was still under way" } else { reason },
        );
        Step::Rest
    }

    /// As a slot would, but `Rest` means that it is refused.
    pub(crate) fn trigger(&mut self, now: Timestamp) -> Step {
        if !self.has_room() {
            return if self.must_make_room() { Step::MakeRoom } else { Step::Rest };
        }
        let mut run = Entry::for_slot(whole_second(now));
        let mut ids = (now.as_millisecond()..).map(|millis| format!("t{millis}"));
        run.id = ids
            .find(|id| self.history.entries.iter().all(|entry| entry.id != *id))
            .unwrap_or_default();
        self.claim(run)
    }

    fn claim(&mut self, run: Entry) -> Step {
        self.history.claim(&run, self.token);
        Step::Start(run.into())
    }

    fn has_room(&self) -> bool {
        self.history.running().count()
            < if self.config.concurrency == Concurrency::Allow { MOST_AT_ONCE } else { 1 }
    }

    fn must_make_room(&self) -> bool {
        self.config.concurrency == Concurrency::Replace && !self.has_room()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::history::{MISSED, SUCCEEDED};

    const EPOCH: i64 = 1_800_000_000;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(EPOCH + second).unwrap()
    }

    fn every_ten_seconds() -> (CronConfig, Schedule) {
        let config =
            CronConfig { schedule: Some("*/10 * * * * *".into()), ..CronConfig::default() };
        (config.clone(), config.schedule().unwrap())
    }

    fn started(step: Step) -> Option<i64> {
        if let Step::Start(run) = step {
            Some(run.scheduled_time.as_second() - EPOCH)
        } else {
            None
        }
    }

    #[test]
    fn a_gap_of_any_length_runs_its_latest_slot_or_none_and_the_schedule_goes_on() {
        for (missed, gap, first, count) in [
            (Missed::Latest, 10_005, Some(10_000), 999),
            (Missed::Skip, 10_005, None, 1000),
            (Missed::Skip, 10_001, Some(10_000), 999),
            (Missed::Latest, 300_000_005, Some(300_000_000), 10_000),
        ] {
            let (config, schedule) = every_ten_seconds();
            let config = CronConfig { missed, ..config };
            let history =
                Planner::new(&config, &schedule, Token::new(1), History::default(), at(0)).history;
            let mut planner = Planner::new(&config, &schedule, Token::new(2), history, at(gap));
            assert_eq!(
                (started(planner.step(at(gap))), planner.history.total(MISSED)),
                (first, count)
            );
            assert_eq!(planner.next_run(), Some(at(gap / 10 * 10 + 10)));
        }
    }

    #[test]
    fn concurrency_decides_for_slots_and_triggers_alike() {
        for (concurrency, outcome) in [
            (Concurrency::Forbid, "Rest"),
            (Concurrency::Replace, "MakeRoom"),
            (Concurrency::Allow, "Start"),
        ] {
            let (config, schedule) = every_ten_seconds();
            let config = CronConfig { concurrency, ..config };
            let mut planner =
                Planner::new(&config, &schedule, Token::new(1), History::default(), at(0));
            assert_eq!(started(planner.step(at(10))), Some(10));
            for step in [planner.step(at(20)), planner.trigger(at(21))] {
                assert!(format!("{step:?}").starts_with(outcome), "{step:?}");
            }
        }
    }

    #[test]
    fn a_suspended_or_changed_schedule_catches_up_on_nothing() {
        let (config, schedule) = every_ten_seconds();
        let suspended = CronConfig { suspend: true, ..config.clone() };
        let history =
            Planner::new(&config, &schedule, Token::new(1), History::default(), at(0)).history;
        let mut planner = Planner::new(&suspended, &schedule, Token::new(1), history, at(1));
        assert_eq!(planner.step(at(50)), Step::Rest);
        let mut planner = Planner::new(&config, &schedule, Token::new(1), planner.history, at(55));
        assert_eq!((planner.step(at(55)), planner.history.total(MISSED)), (Step::Rest, 0));
    }

    #[test]
    fn no_slot_starts_twice_and_each_is_accounted_for_under_failovers_and_a_stepped_clock() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut config, schedule) = every_ten_seconds();
            config.concurrency = rng
                .choice([Concurrency::Forbid, Concurrency::Replace, Concurrency::Allow])
                .unwrap();
            config.missed = rng.choice([Missed::Latest, Missed::Skip]).unwrap();
            let (mut now, mut starts) = (0, HashSet::new());
            let mut planner =
                Planner::new(&config, &schedule, Token::new(1), History::default(), at(0));
            for _ in 0..300 {
                now += if rng.u8(..10) == 0 { rng.i64(-100..200) } else { rng.i64(0..8) };
                let step = planner.step(at(now));
                let running: Vec<_> =
                    planner.history.running().map(|entry| entry.id.clone()).collect();
                assert!(
                    running.len() <= 1 || config.concurrency == Concurrency::Allow,
                    "seed {seed}"
                );
                if step == Step::MakeRoom || rng.u8(..10) == 0 {
                    running.iter().for_each(|id| planner.interrupt(id, "test", false, at(now)));
                    planner =
                        Planner::new(&config, &schedule, Token::new(2), planner.history, at(now));
                } else if let Some(id) = running.first().filter(|_| rng.u8(..4) == 0) {
                    planner.history.end(id, SUCCEEDED, at(now));
                }
                assert!(started(step).is_none_or(|slot| starts.insert(slot)), "seed {seed}");
            }
            let accounted = planner.history.totals.values().sum::<u64>()
                + planner.history.running().count() as u64;
            assert_eq!(
                accounted as i64,
                (planner.history.last_slot.as_second() - EPOCH) / 10,
                "seed {seed}"
            );
            assert!(planner.history.entries.len() <= 100);
        }
    }
}
