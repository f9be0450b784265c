//! Whole groups under random faults, in simulated time. A seed replays a history exactly:
//! `SOLOIST_SEED=N cargo test -p soloist-leader simulation`.

mod host;
mod world;

use self::world::{Sabotage, World};

const HISTORIES: u64 = 10_000;

#[test]
fn no_history_has_an_overlap_a_falling_token_or_no_leader_at_its_end() {
    let chosen = std::env::var("SOLOIST_SEED").ok().map(|seed| seed.parse().unwrap());
    let (mut terms, mut wipes) = (0, 0);
    for seed in chosen.map_or(0..HISTORIES, |seed| seed..seed + 1) {
        let tally =
            World::new(seed, None).run().unwrap_or_else(|flaw| panic!("seed {seed}: {flaw}"));
        terms += tally.terms;
        wipes += tally.wipes;
    }
    println!("{terms} terms, {wipes} wiped records");
    assert!(
        chosen.is_some() || (terms > 3 * HISTORIES && wipes > HISTORIES / 4),
        "the histories are too tame"
    );
}

#[test]
fn hosts_that_break_the_rules_are_caught() {
    for sabotage in
        [Sabotage::IgnoreDeadlines, Sabotage::TrustMissingRecord, Sabotage::ReleaseBeforeStop]
    {
        let overlaps = |seed| {
            World::new(seed, Some(sabotage)).run().is_err_and(|flaw| flaw.contains("overlap"))
        };
        assert!((0..HISTORIES).any(overlaps), "{sabotage:?} went unnoticed");
    }
}
