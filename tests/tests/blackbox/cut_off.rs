//! Groups whose members are all cut off from their store, for longer than a lease.
//!
//! These tests are long and mostly wait. Tests start in the order of their names, so these run beside
//! those of `faults`, and not alone at the end.

use std::time::Duration;

use soloist_tests::{Action, Link, Member, Sandbox, Service, Signal, Store, is_alive, wait_until};

/// Starts the witness under `soloist run`, which reaches the store through `link`.
fn member(sandbox: &Sandbox, id: &str, link: &Link) -> Member {
    let words = format!("run {} --lease-duration 2s -- ./witness .", sandbox.group());
    sandbox.start(id, sandbox.through(link, &mut sandbox.soloist(id, &words)))
}

fn one_copy_comes_back_after_each_of_ten_outages(store: Store) {
    let sandbox = Sandbox::with_store(Service::shared(store));
    let link = sandbox.link();
    let mut agents = ["a", "b", "c"].map(|id| member(&sandbox, id, &link));
    for outage in 1..=10 {
        let copy = sandbox.nth_start(outage);
        link.set(|_, _| Action::BlackHole);
        // The length of the fault, not a wait for anything.
        std::thread::sleep(Duration::from_secs(4));
        assert!(!is_alive(copy.pid) && sandbox.starts().len() == outage);
        link.heal();
    }
    sandbox.nth_start(11);
    agents.iter_mut().for_each(Member::stop);
}

fn a_hold_rides_out_five_leases_of_outage(store: Store) {
    let sandbox = Sandbox::with_store(Service::shared(store));
    let links = [sandbox.link(), sandbox.link()];
    // The short lease must last until the hold, which it may not beside many agents that start.
    let turn = sandbox.service().take_turn();
    let leader = member(&sandbox, "a", &links[0]);
    let copy = sandbox.nth_start(1);
    let standby = member(&sandbox, "b", &links[1]);
    standby.until_logged("standing by");
    sandbox.ok("hold --for 1h");
    drop(turn);

    // In the second half the standby is back first, and must wait.
    links.iter().for_each(|link| link.set(|_, _| Action::BlackHole));
    for link in links.iter().rev() {
        std::thread::sleep(Duration::from_secs(5));
        let status = sandbox.json("status");
        assert!(
            status["heldUntil"].is_string()
                && status["warnings"].to_string().contains("did not answer"),
            "{status}"
        );
        link.heal();
    }
    wait_until("a renewal", || {
        leader.log().rfind("works again") > leader.log().rfind("; trying again")
    });
    assert_eq!(sandbox.witness_events(), [copy]);

    sandbox.ok("hold --for 0");
    leader.signal(Signal::SIGSTOP);
    assert_eq!(sandbox.nth_start(2).leader, "b");
}

crate::tests_on_each!(server: one_copy_comes_back_after_each_of_ten_outages a_hold_rides_out_five_leases_of_outage);
