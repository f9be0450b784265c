//! The guard's fault table: after each fault another copy starts, and never beside the first.

use std::sync::Mutex;

use soloist_tests::{Member, Sandbox, Service, Signal, Store, is_alive, wait_long, wait_until};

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
    check: impl Fn(&Sandbox, &mut Member, &mut Member) + Sync,
) {
    // Agents that all start at once keep the processor from those that have a short lease to renew.
    let starting = Mutex::new(());
    let case = |workload, sandbox: Sandbox| {
        sandbox.skip_first_wait();
        let turn = starting.lock().unwrap();
        let mut leader = sandbox.run("a", flags, workload);
        sandbox.nth_start(1);
        let mut standby = sandbox.run("b", flags, workload);
        standby.until_logged("standing by");
        drop(turn);
        check(&sandbox, &mut leader, &mut standby);
        sandbox.starts();
    };
    let service = Service::shared(store);
    // One test has up to sixteen agents on short leases, which is what a server can answer in time.
    let _turn = service.take_turn();
    let new_sandbox = || Sandbox::with_store(service.clone());
    std::thread::scope(|threads| {
        for workload in workloads {
            threads.spawn(|| case(workload, new_sandbox()));
            threads.spawn(|| case(workload, new_sandbox().unprivileged()));
        }
    });
}

fn taken_over(sandbox: &Sandbox) {
    let (first, second) = (sandbox.nth_start(1), sandbox.nth_start(2));
    assert!(second.token > first.token);
}

/// The first agent, back from its fault, must start nothing until the second has gone.
fn rejoins(sandbox: &Sandbox, first: &Member, second: &Member) {
    assert_eq!(sandbox.nth_start(2).leader, "b");
    first.until_logged("standing by");
    second.signal(Signal::SIGKILL);
    assert_eq!(sandbox.nth_start(3).leader, "a");
}

fn terminated(store: Store) {
    with_each(store, ALL, &format!("{ENDLESS_LEASE} --grace 1s"), |sandbox, leader, _| {
        leader.stop();
        taken_over(sandbox);
        assert_eq!(
            sandbox.witness_events()[1].kind,
            "signal",
            "every process gets the stop signal"
        );
    });
}

fn terminated_during_a_long_drain(store: Store) {
    with_each(
        store,
        &[DRAINS_FOR_TWO_LEASES],
        &format!("{SHORT_LEASE} --grace 1m"),
        |sandbox, leader, _| {
            leader.stop();
            taken_over(sandbox);
            let kinds: Vec<_> =
                sandbox.witness_events().into_iter().map(|event| event.kind).collect();
            assert_eq!(kinds, ["start", "signal", "exit", "start"]);
        },
    );
}

fn agent_killed(store: Store) {
    with_each(store, ALL, ENDLESS_LEASE, |sandbox, leader, _| {
        let guard = leader.guard();
        leader.signal(Signal::SIGKILL);
        taken_over(sandbox);
        wait_until("the guard to leave", || !is_alive(guard));
    });
}

fn agent_frozen(store: Store) {
    with_each(store, ALL, SHORT_LEASE, |sandbox, leader, standby| {
        leader.signal(Signal::SIGSTOP);
        taken_over(sandbox);
        leader.thaw();
        rejoins(sandbox, leader, standby);
    });
}

fn guard_killed(store: Store) {
    with_each(store, ALL, ENDLESS_LEASE, |sandbox, leader, standby| {
        leader.signal_guard(Signal::SIGKILL);
        taken_over(sandbox);
        rejoins(sandbox, leader, standby);
    });
}

fn guard_frozen(store: Store) {
    with_each(store, ALL, SHORT_LEASE, |sandbox, leader, _| {
        leader.signal_guard(Signal::SIGSTOP);
        taken_over(sandbox);
    });
}

fn both_killed(store: Store) {
    with_each(store, IN_ITS_GROUP, SHORT_LEASE, |sandbox, leader, _| {
        leader.kill_with_guard();
        taken_over(sandbox);
    });
}

fn both_frozen(store: Store) {
    with_each(store, IN_ITS_GROUP, SHORT_LEASE, |sandbox, leader, standby| {
        leader.freeze_with_guard();
        taken_over(sandbox);
        leader.thaw();
        rejoins(sandbox, leader, standby);
    });
}

crate::tests_on_each!(store: terminated terminated_during_a_long_drain agent_killed agent_frozen guard_killed guard_frozen both_killed both_frozen);

#[test]
fn the_witness_catches_two_copies_that_have_no_agent() {
    let sandbox = Sandbox::new();
    let _copies = ["a", "b"]
        .map(|id| sandbox.start(id, sandbox.command(id, sandbox.path("witness")).arg(".")));
    wait_until("an overlap", || {
        sandbox.witness_events().iter().any(|event| event.kind == "overlap")
    });
}

#[test]
fn a_leader_whose_store_fails_stops_in_time_and_leads_again() {
    let sandbox = Sandbox::new();
    let leader = sandbox.run("a", SHORT_LEASE, STUBBORN);
    let first = sandbox.nth_start(1);
    // A command is answered only once the term has written its own records.
    sandbox.ok("start job");
    let (store, aside) = (sandbox.path("state/leases/job"), sandbox.path("aside"));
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
    taken_over(&sandbox);
    assert_eq!(leader.log().matches("cannot keep the lease").count(), 1);
}

#[test]
fn a_guard_that_froze_while_standing_by_is_replaced() {
    with_each(Store::File, &[UNDER_A_SHELL], SHORT_LEASE, |sandbox, leader, standby| {
        standby.signal_guard(Signal::SIGSTOP);
        leader.stop();
        taken_over(sandbox);
    });
}

#[test]
fn a_daemon_is_killed_in_time_on_a_crowded_host() {
    // Reading them all takes longer than the 0.05 L that a kill has.
    let script = "i=0; while [ $((i += 1)) -le 8000 ]; do sleep 600 & done; echo ready >&2; wait";
    let host = Sandbox::new();
    let mut crowd = host.run("crowd", "--lease-duration 1h", script);
    wait_long("the other processes", || crowd.log().contains("ready\n"));
    with_each(Store::File, &[DAEMON], SHORT_LEASE, |sandbox, leader, _| {
        leader.signal(Signal::SIGSTOP);
        taken_over(sandbox);
    });
    with_each(Store::File, &[DAEMON], SHORT_LEASE, |sandbox, leader, _| {
        leader.signal_guard(Signal::SIGSTOP);
        taken_over(sandbox);
    });
    crowd.stop();
}

mod as_root {
    use std::path::PathBuf;

    use super::*;

    /// A cgroup outside every guard's, which is removed when dropped.
    struct OtherCgroup(PathBuf);

    impl OtherCgroup {
        fn new() -> Self {
            let mounts = std::fs::read_to_string("/proc/self/mounts").unwrap();
            let mount = mounts.lines().find(|line| line.contains(" cgroup2 ")).unwrap();
            let own = std::fs::read_to_string("/proc/self/cgroup").unwrap();
            let (root, own) =
                (mount.split(' ').nth(1).unwrap(), own.rsplit_once("0::").unwrap().1.trim());
            let path = PathBuf::from(format!("{root}{own}/soloist-test-{}", fastrand::u64(..)));
            std::fs::create_dir(&path).unwrap();
            Self(path)
        }
    }

    impl Drop for OtherCgroup {
        fn drop(&mut self) {
            let is_gone = || std::fs::remove_dir(&self.0).is_ok() || std::thread::panicking();
            wait_until("the cgroup to be empty", is_gone);
        }
    }

    #[test]
    #[ignore = "needs root; run `cargo xtask test`"]
    fn a_guard_removes_its_cgroup_after_its_agent_is_stopped_or_killed() {
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            // Here no other test's guard removes it as abandoned.
            let (parent, sandbox) = (OtherCgroup::new(), Sandbox::new());
            let cgroups = || {
                let entries = std::fs::read_dir(&parent.0).unwrap().flatten();
                entries.filter(|entry| entry.path().is_dir()).count()
            };
            let script = format!(
                "echo $$ > {}/cgroup.procs && exec ./soloist run job -- ./witness .",
                parent.0.display()
            );
            let agent = sandbox.start("a", sandbox.command("a", "sh").args(["-c", &script]));
            sandbox.nth_start(1);
            assert_eq!(cgroups(), 1);
            let guard = agent.guard();
            agent.signal(signal);
            wait_until("the guard to exit", || !is_alive(guard));
            assert_eq!(cgroups(), 0, "after {signal}");
        }
    }

    #[test]
    #[ignore = "needs root; run `cargo xtask test`"]
    fn a_process_that_is_moved_to_another_cgroup_is_still_killed() {
        let elsewhere = OtherCgroup::new();
        let moves = format!(
            "echo $$ > {}/cgroup.procs && exec ./witness . stubborn",
            elsewhere.0.display()
        );
        let as_su_does = format!("setsid --wait sh -c '{moves}'; :");
        for (signal, lease) in [
            (Signal::SIGTERM, ENDLESS_LEASE),
            (Signal::SIGKILL, ENDLESS_LEASE),
            (Signal::SIGSTOP, SHORT_LEASE),
        ] {
            for workload in [&moves, &as_su_does] {
                let sandbox = Sandbox::new();
                let leader = sandbox.run("a", &format!("{lease} --grace 200ms"), workload);
                sandbox.nth_start(1);
                let standby = sandbox.run("b", lease, UNDER_A_SHELL);
                standby.until_logged("standing by");
                leader.signal(signal);
                taken_over(&sandbox);
            }
        }
    }
}

mod in_namespaces {
    use super::*;

    const ISOLATED: &str = "--lease-duration 2s --grace 1s --isolation pid-namespace";

    #[test]
    #[ignore = "needs namespaces; run `cargo xtask test`"]
    fn even_a_daemon_dies_with_its_agent_and_guard() {
        for fault in [Member::kill_with_guard, Member::freeze_with_guard] {
            with_each(Store::File, &[DAEMON, STUBBORN], ISOLATED, |sandbox, leader, _| {
                fault(leader);
                taken_over(sandbox);
            });
        }
    }

    #[test]
    #[ignore = "needs namespaces; run `cargo xtask test`"]
    fn an_isolated_workload_still_gets_its_grace_and_gives_its_exit_code() {
        for sandbox in [Sandbox::new(), Sandbox::new().unprivileged()] {
            let script = "./witness . drain=200 & until [ -s witness.log ]; do sleep 0.01; done; cat /proc/1/comm; exit 7";
            assert_eq!(sandbox.run("a", "--isolation pid-namespace", script).exit_code(), 7);
            assert_eq!(sandbox.witness_events().last().unwrap().kind, "exit");
            assert_eq!(sandbox.read("a.out"), "soloist-init\n");
        }
    }

    #[test]
    #[ignore = "needs namespaces; run `cargo xtask test`"]
    fn a_lost_host_is_taken_over() {
        let sandbox = Sandbox::new();
        let host = format!(
            "--map-root-user --pid --fork --kill-child --mount-proc ./soloist run job {SHORT_LEASE} -- sh -c"
        );
        let host =
            sandbox.start("a", sandbox.command("a", "unshare").args(host.split(' ')).arg(DAEMON));
        sandbox.nth_start(1);
        let standby = sandbox.run("b", SHORT_LEASE, DAEMON);
        standby.until_logged("standing by");
        host.signal(Signal::SIGKILL);
        taken_over(&sandbox);
    }
}
