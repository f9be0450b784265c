//! The guard's fault table: after each fault another copy starts, and never beside the first.

use std::sync::Mutex;

use soloist_tests::{Member, Scene, Service, Signal, Store, is_alive, wait_until};

/// So long that a takeover proves that the lease was released.
const ENDLESS_LEASE: &str = "--lease-duration 1h";
const SHORT_LEASE: &str = "--lease-duration 2s";

// The trailing `:` keeps the shell from replacing itself with the witness.
const UNDER_A_SHELL: &str = "./witness .; :";
const STUBBORN: &str = "./witness . stubborn; :";
const DRAINS_FOR_TWO_LEASES: &str = "./witness . drain=4000; :";
const DAEMON: &str = "(./witness . setsid stubborn &); exec sleep 600";
const IN_ITS_GROUP: &[&str] = &[UNDER_A_SHELL, STUBBORN, DRAINS_FOR_TWO_LEASES];
const ALL: &[&str] = &[UNDER_A_SHELL, STUBBORN, DRAINS_FOR_TWO_LEASES, DAEMON];

/// Starts a leader and a standby on each workload, with and without root, and calls `check`.
fn with_each(
    store: Store,
    workloads: &[&str],
    flags: &str,
    check: impl Fn(&Scene, &mut Member, &mut Member) + Sync,
) {
    let case = |workload, scene: Scene| {
        scene.skip_first_wait();
        let mut leader = scene.run("a", flags, workload);
        scene.nth_start(1);
        let mut standby = scene.run("b", flags, workload);
        standby.until_logged("standing by");
        check(&scene, &mut leader, &mut standby);
        scene.starts();
    };
    let service = Service::shared(store);
    // Sixteen agents on short leases are what a server on two cores can answer in time.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let stage = || Scene::on(service.clone());
    std::thread::scope(|threads| {
        for workload in workloads {
            threads.spawn(|| case(workload, stage()));
            threads.spawn(|| case(workload, stage().unprivileged()));
        }
    });
}

fn taken_over(scene: &Scene) {
    let (first, second) = (scene.nth_start(1), scene.nth_start(2));
    assert!(second.token > first.token);
}

/// The first agent, back from its fault, must start nothing until the second has gone.
fn rejoins(scene: &Scene, first: &Member, second: &Member) {
    assert_eq!(scene.nth_start(2).leader, "b");
    first.until_logged("standing by");
    second.signal(Signal::SIGKILL);
    assert_eq!(scene.nth_start(3).leader, "a");
}

fn terminated(store: Store) {
    with_each(store, ALL, &format!("{ENDLESS_LEASE} --grace 1s"), |scene, leader, _| {
        leader.stop();
        taken_over(scene);
        assert_eq!(scene.sightings()[1].what, "signal", "every process gets the stop signal");
    });
}

fn terminated_during_a_long_drain(store: Store) {
    with_each(
        store,
        &[DRAINS_FOR_TWO_LEASES],
        &format!("{SHORT_LEASE} --grace 1m"),
        |scene, leader, _| {
            leader.stop();
            taken_over(scene);
            let story: Vec<_> =
                scene.sightings().into_iter().map(|sighting| sighting.what).collect();
            assert_eq!(story, ["start", "signal", "exit", "start"]);
        },
    );
}

fn agent_killed(store: Store) {
    with_each(store, ALL, ENDLESS_LEASE, |scene, leader, _| {
        let guard = leader.guard();
        leader.signal(Signal::SIGKILL);
        taken_over(scene);
        wait_until("the guard to leave", || !is_alive(guard));
    });
}

fn agent_frozen(store: Store) {
    with_each(store, ALL, SHORT_LEASE, |scene, leader, standby| {
        leader.signal(Signal::SIGSTOP);
        taken_over(scene);
        leader.thaw();
        rejoins(scene, leader, standby);
    });
}

fn guard_killed(store: Store) {
    with_each(store, ALL, ENDLESS_LEASE, |scene, leader, standby| {
        leader.signal_guard(Signal::SIGKILL);
        taken_over(scene);
        rejoins(scene, leader, standby);
    });
}

fn guard_frozen(store: Store) {
    with_each(store, ALL, SHORT_LEASE, |scene, leader, _| {
        leader.signal_guard(Signal::SIGSTOP);
        taken_over(scene);
    });
}

fn both_killed(store: Store) {
    with_each(store, IN_ITS_GROUP, SHORT_LEASE, |scene, leader, _| {
        leader.kill_with_guard();
        taken_over(scene);
    });
}

fn both_frozen(store: Store) {
    with_each(store, IN_ITS_GROUP, SHORT_LEASE, |scene, leader, standby| {
        leader.freeze_with_guard();
        taken_over(scene);
        leader.thaw();
        rejoins(scene, leader, standby);
    });
}

macro_rules! fault_table {
    ($($suite:ident: $store:ident),+) => {$(
        mod $suite {
            crate::tests_on!($store: terminated terminated_during_a_long_drain agent_killed agent_frozen guard_killed guard_frozen both_killed both_frozen);
        }
    )+};
}

fault_table!(on_file: File, on_redis: Redis, on_postgres: Postgres, on_kube: Kube);

#[test]
fn the_witness_catches_two_copies_that_have_no_agent() {
    let scene = Scene::new();
    let _copies =
        ["a", "b"].map(|id| scene.start(id, scene.command(id, scene.path("witness")).arg(".")));
    wait_until("an overlap", || {
        scene.sightings().iter().any(|sighting| sighting.what == "overlap")
    });
}

#[test]
fn a_leader_whose_store_fails_stops_in_time_and_leads_again() {
    let scene = Scene::new();
    let leader = scene.run("a", SHORT_LEASE, STUBBORN);
    let first = scene.nth_start(1);
    let (store, aside) = (scene.path("state/leases/job"), scene.path("aside"));
    // A link to itself makes every call fail. The swap is atomic, so the record never seems gone.
    std::os::unix::fs::symlink("job", &aside).unwrap();
    let swap = || {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        renameat_with(CWD, &store, CWD, &aside, RenameFlags::EXCHANGE).unwrap();
    };
    swap();
    wait_until("the guard to kill the workload", || !is_alive(first.pid));
    leader.until_logged("not renewed in time");
    swap();
    taken_over(&scene);
    assert_eq!(leader.log().matches("cannot keep the lease").count(), 1);
}

#[test]
fn a_guard_that_froze_while_standing_by_is_replaced() {
    with_each(Store::File, &[UNDER_A_SHELL], SHORT_LEASE, |scene, leader, standby| {
        standby.signal_guard(Signal::SIGSTOP);
        leader.stop();
        taken_over(scene);
    });
}

mod in_namespaces {
    use super::*;

    const ISOLATED: &str = "--lease-duration 2s --grace 1s --isolation pid-namespace";

    #[test]
    #[ignore = "needs namespaces; run `cargo xtask test`"]
    fn even_a_daemon_dies_with_its_agent_and_guard() {
        for fault in [Member::kill_with_guard, Member::freeze_with_guard] {
            with_each(Store::File, &[DAEMON, STUBBORN], ISOLATED, |scene, leader, _| {
                fault(leader);
                taken_over(scene);
            });
        }
    }

    #[test]
    #[ignore = "needs namespaces; run `cargo xtask test`"]
    fn an_isolated_workload_still_gets_its_grace_and_gives_its_exit_code() {
        for scene in [Scene::new(), Scene::new().unprivileged()] {
            let script = "./witness . drain=200 & until [ -s witness.log ]; do sleep 0.01; done; cat /proc/1/comm; exit 7";
            assert_eq!(scene.run("a", "--isolation pid-namespace", script).exit_code(), 7);
            assert_eq!(scene.sightings().last().unwrap().what, "exit");
            assert_eq!(scene.read("a.out"), "soloist-init\n");
        }
    }

    #[test]
    #[ignore = "needs namespaces; run `cargo xtask test`"]
    fn a_lost_host_is_taken_over() {
        let scene = Scene::new();
        let host = format!(
            "--map-root-user --pid --fork --kill-child --mount-proc ./soloist run job {SHORT_LEASE} -- sh -c"
        );
        let host =
            scene.start("a", scene.command("a", "unshare").args(host.split(' ')).arg(DAEMON));
        scene.nth_start(1);
        let standby = scene.run("b", SHORT_LEASE, DAEMON);
        standby.until_logged("standing by");
        host.signal(Signal::SIGKILL);
        taken_over(&scene);
    }
}
