//! What must hold on every store, and then what is particular to each.

mod on_etcd;
mod on_kube;
mod on_mysql;
mod on_postgres;
mod on_redis;
mod on_redis_cluster;
mod on_s3;
mod on_sentinel;
mod on_spanner;
mod state;

use std::sync::Arc;
use std::time::Duration;

use soloist_lease::{Group, LeaseStore};
use soloist_tests::{
    Action, BackendKind, ChaosPlan, CommandOutput, Link, Member, Sandbox, Service, Signal, Store,
    chaos, is_alive, wait_for, wait_until,
};

const PASSWORD: &str = "s3cr3t/p@ss";

fn conforms<S: LeaseStore + 'static>(mut open: impl AsyncFnMut(&Group) -> S) {
    let suite = soloist_lease::conformance::check(async |group| Arc::new(open(&group).await) as _);
    crate::block_on(suite);
}

/// Starts the witness under `soloist run`, with these variables on top of the sandbox's.
fn contender(sandbox: &Sandbox, id: &str, variables: &[(&str, &str)]) -> Member {
    let mut command =
        sandbox.soloist(id, &format!("run {} --log-level trace -- ./witness .", sandbox.group()));
    sandbox.start(id, command.env("SOLOIST_LEASE_DURATION", "2s").envs(variables.iter().copied()))
}

/// Checks that an agent with these variables leads, and that its guard can release its lease.
fn leads_and_releases(sandbox: &Sandbox, variables: &[(&str, &str)]) {
    let starts = sandbox.starts().len();
    let first = contender(sandbox, "first", variables);
    sandbox.nth_start(starts + 1);
    let variables = [variables, &[("SOLOIST_LEASE_DURATION", "1h")]].concat();
    let standbys = ["second", "third"].map(|id| contender(sandbox, id, &variables));
    standbys.iter().for_each(|standby| standby.until_logged("standing by"));
    first.signal(Signal::SIGTERM);

    let leader = usize::from(sandbox.nth_start(starts + 2).leader == "third");
    let arguments = std::fs::read(format!("/proc/{}/cmdline", standbys[leader].guard())).unwrap();
    standbys[leader].signal(Signal::SIGKILL);
    sandbox.nth_start(starts + 3);
    let [second, third] = standbys;
    let mut last = if leader == 0 { third } else { second };
    last.stop();
    assert!(!(first.log() + &last.log() + &String::from_utf8_lossy(&arguments)).contains("s3cr3t"));
}

/// Checks that an agent that reaches the store on `port` keeps trying, and says why just once.
fn complains_once(
    sandbox: &Sandbox,
    port: u16,
    complaint: &str,
    variables: impl Fn(u16) -> Vec<(&'static str, String)>,
) {
    let (link, (attempted, attempts)) = (Link::to(port), std::sync::mpsc::channel());
    link.set(move |_, _| attempted.send(()).map_or(Action::Pass, |()| Action::Pass));
    let variables = variables(link.port);
    let mut agent = contender(
        sandbox,
        "refused",
        &variables.iter().map(|(name, value)| (*name, value.as_str())).collect::<Vec<_>>(),
    );
    // Debug lines may name the cause before the election has met it.
    let complaints = |log: &str| {
        log.lines().filter(|line| line.contains(complaint) && line.contains("trying again")).count()
    };
    wait_until(complaint, || complaints(&agent.log()) > 0);
    attempts.try_iter().count();
    for _ in 0..40 {
        attempts.recv_timeout(Duration::from_secs(45)).unwrap();
    }
    agent.stop();
    let log = agent.log();
    assert_eq!(complaints(&log), 1, "{log}");
    assert!(!log.contains("s3cr3t"));
}

fn twenty_racers_give_one_winner(store: Store) {
    let sandbox = Sandbox::with_store(Service::shared(store));
    let mut racers: Vec<_> = (0..20)
        .map(|id| sandbox.run(&id.to_string(), "--lease-duration 5s", "./witness ."))
        .collect();
    // First for a missing lease, and then for an expired one.
    for round in 1..=2 {
        let winner = sandbox.nth_start(round).leader;
        let index = wait_for("the winner's log", || {
            racers.iter().position(|racer| racer.log().contains("leading"))
        });
        let mut leader = racers.remove(index);
        racers
            .iter()
            .for_each(|racer| racer.until_logged(&format!("standing by leader=\"{winner}\"")));
        assert!(
            sandbox.starts().len() == round
                && racers.iter().all(|racer| !racer.log().contains("leading"))
        );
        leader.kill_with_guard();
    }
}

fn a_short_chaos_run_has_no_overlap(store: Store) {
    let (backend, lease) = (BackendKind::Exec, Duration::from_secs(2));
    let report = chaos(ChaosPlan {
        store,
        backend,
        faults: 12,
        seed: 7,
        lease,
        rides_out: false,
        places: false,
        has_addresses: false,
    });
    assert!(report.has_passed() && report.starts > 3, "{report}");
}

fn a_leader_that_is_cut_off_is_replaced(store: Store) {
    let sandbox = Sandbox::with_store(Service::shared(store));
    let link = sandbox.link();
    let mut command =
        sandbox.soloist("a", &format!("run {} --lease-duration 2s -- sh -c", sandbox.group()));
    let _leader = sandbox.start(
        "a",
        sandbox.through(&link, command.arg("(./witness . setsid stubborn &); sleep 600")),
    );
    sandbox.nth_start(1);
    let standby = contender(&sandbox, "b", &[]);
    standby.until_logged("standing by");
    link.set(|_, _| Action::BlackHole);
    assert_eq!(sandbox.nth_start(2).leader, "b");
}

/// Applies each of `faults` to one of the leader's writes, which are the requests that contain `write`.
fn request_faults_restart_nothing(
    sandbox: &Sandbox,
    port: u16,
    write: &'static str,
    faults: Vec<Action>,
    variables: impl Fn(u16) -> Vec<(&'static str, String)>,
) {
    let link = Link::to(port);
    let mut command = sandbox
        .soloist("a", &format!("run {} --lease-duration 5s -- ./witness .", sandbox.group()));
    let _leader = sandbox.start("a", command.envs(variables(link.port)));
    let copy = sandbox.nth_start(1);

    let (wrote, writes) = std::sync::mpsc::channel();
    let mut faults = faults.into_iter();
    link.set(move |_, sent| match sent.contains(write).then(|| faults.next()) {
        Some(Some(fault)) => fault,
        Some(None) => wrote.send(()).map_or(Action::Pass, |()| Action::Pass),
        None => Action::Pass,
    });
    for _renewal in 0..5 {
        writes.recv_timeout(Duration::from_secs(45)).unwrap();
    }
    assert_eq!(sandbox.witness_events(), [copy]);
}

/// Stalls the standby's requests that have `watch` in them.
fn takeover_needs_no_watch(
    sandbox: &Sandbox,
    port: u16,
    watch: &'static str,
    variables: impl Fn(u16) -> Vec<(&'static str, String)>,
) {
    let mut leader = contender(sandbox, "a", &[]);
    sandbox.nth_start(1);
    let (link, (stalled, stalls)) = (Link::to(port), std::sync::mpsc::channel());
    link.set(move |_, sent| {
        if sent.contains(watch) {
            stalled.send(()).map_or(Action::Stall, |()| Action::Stall)
        } else {
            Action::Pass
        }
    });
    let mut command = sandbox
        .soloist("b", &format!("run {} --lease-duration 2s -- ./witness .", sandbox.group()));
    let _standby = sandbox.start("b", command.envs(variables(link.port)));
    stalls.recv_timeout(Duration::from_secs(45)).unwrap();
    // A watch that has stalled is replaced, with one that stalls too.
    stalls.recv_timeout(Duration::from_secs(45)).unwrap();
    leader.stop();
    assert_eq!(sandbox.nth_start(2).leader, "b");
}

fn a_stop_and_the_members_are_kept_in_the_store(store: Store) {
    let sandbox = Sandbox::with_store(Service::shared(store));
    let leader = contender(&sandbox, "a", &[]);
    sandbox.nth_start(1);
    let standby = contender(&sandbox, "b", &[]);
    sandbox.until("status", |status| status["members"][1]["id"] == "b");
    sandbox.ok(&format!("stop {}", sandbox.group()));
    leader.signal(Signal::SIGKILL);
    standby.until_logged("an operator has stopped it");
    sandbox.until("status", |status| status["members"].as_array().unwrap().len() == 1);
    assert_eq!(sandbox.starts().len(), 1);
    sandbox.ok(&format!("start {}", sandbox.group()));
    assert_eq!(sandbox.nth_start(2).leader, "b");
}

fn an_unreachable_store_is_named_once(store: Store) {
    let sandbox = Sandbox::with_store(Service::shared(store));
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    // With a shorter lease, its first call could time out before it has connected.
    let mut command = sandbox.soloist("a", "run job --lease-duration 8s -- true");
    let mut agent = sandbox
        .start("a", command.envs(sandbox.service().variables(server.local_addr().unwrap().port())));
    // It hangs up on every attempt.
    server.set_nonblocking(true).unwrap();
    for _ in 0..20 {
        wait_for("an attempt to connect", || server.accept().ok());
    }
    agent.stop();
    assert_eq!(agent.log().matches("trying again").count(), 1);
    assert!(agent.log().contains("cannot reach"));
}

/// `check-store` runs the conformance suite.
fn the_stores_own_check_passes(store: Store) {
    let sandbox = Sandbox::with_store(Service::shared(store));
    let _turn = sandbox.service().take_turn();
    let folder = format!("file://{}", sandbox.path("leases").display());
    let report =
        sandbox.json(&format!("check-store {}", if store == Store::File { &folder } else { "" }));
    let is_polled = matches!(store, Store::Mysql | Store::S3 | Store::Spanner);
    assert!(
        report["isPolled"] == is_polled && report["shortestLeaseSeconds"].as_u64() >= Some(1),
        "{report}"
    );
}

/// Checks what `check-store` says with these variables on top of the sandbox's, and that it shows no password.
#[track_caller]
fn check_says(sandbox: &Sandbox, variables: &[(&str, &str)], code: i32, text: &str) {
    let mut command = sandbox.soloist("cli", "check-store");
    let output = CommandOutput::of(command.envs(variables.iter().copied()));
    let said = output.out + &output.err;
    assert!(
        output.code == code && said.contains(text) && !said.contains("s3cr3t"),
        "{text}: {said}"
    );
}

/// Three members that run the witness, through two failovers of their servers.
fn a_group_follows_its_servers_failovers(store: Store) {
    let sandbox = Sandbox::with_store(Service::start(store));
    let members = ["a", "b", "c"].map(|id| (id, contender(&sandbox, id, &[])));
    for _ in 0..2 {
        wait_for("a copy", || sandbox.running_witness());
        sandbox.service().fail_over();
        let copy = wait_for("a copy", || sandbox.starts().pop().filter(|own| is_alive(own.pid)));
        let (_, leader) = members.iter().find(|(id, _)| *id == copy.leader).unwrap();
        leader.signal(Signal::SIGKILL);
        wait_until("a successor", || {
            sandbox.starts().pop().is_some_and(|own| own.leader != copy.leader)
        });
    }
}

mod on_file {
    crate::tests_on!(File: twenty_racers_give_one_winner a_short_chaos_run_has_no_overlap a_stop_and_the_members_are_kept_in_the_store the_stores_own_check_passes);
}

/// The tests that are the same on every store that is reached over a network.
macro_rules! network_store_tests {
    ($store:ident) => {
        crate::tests_on!($store: twenty_racers_give_one_winner a_short_chaos_run_has_no_overlap a_leader_that_is_cut_off_is_replaced an_unreachable_store_is_named_once a_stop_and_the_members_are_kept_in_the_store the_stores_own_check_passes);
    };
}
use network_store_tests;
