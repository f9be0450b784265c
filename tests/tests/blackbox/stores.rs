//! What must hold on every store, and then what is particular to each.

mod on_kube;
mod on_postgres;
mod on_redis;

use std::sync::Arc;
use std::time::Duration;

use soloist_lease::{Group, LeaseStore};
use soloist_tests::{
    Fate, Link, Member, Scene, Service, Signal, Store, chaos, is_alive, wait_for, wait_until,
};

const PASSWORD: &str = "s3cr3t/p@ss";

fn conforms<S: LeaseStore + 'static>(mut open: impl AsyncFnMut(&Group) -> S) {
    let suite = soloist_lease::conformance::check(async |group| Arc::new(open(&group).await) as _);
    crate::block_on(suite);
}

/// Starts the witness under `soloist run`, with these variables on top of the scene's.
fn contender(scene: &Scene, id: &str, variables: &[(&str, &str)]) -> Member {
    let mut command =
        scene.soloist(id, &format!("run {} --log-level trace -- ./witness .", scene.group()));
    scene.start(id, command.env("SOLOIST_LEASE_DURATION", "2s").envs(variables.iter().copied()))
}

/// Checks that an agent with these variables leads, and that its guard can release its lease.
fn leads_and_releases(scene: &Scene, variables: &[(&str, &str)]) {
    let starts = scene.starts().len();
    let first = contender(scene, "first", variables);
    scene.nth_start(starts + 1);
    let variables = [variables, &[("SOLOIST_LEASE_DURATION", "1h")]].concat();
    let heirs = ["second", "third"].map(|id| contender(scene, id, &variables));
    heirs.iter().for_each(|heir| heir.until_logged("standing by"));
    first.signal(Signal::SIGTERM);

    let leader = usize::from(scene.nth_start(starts + 2).leader == "third");
    let arguments = std::fs::read(format!("/proc/{}/cmdline", heirs[leader].guard())).unwrap();
    heirs[leader].signal(Signal::SIGKILL);
    scene.nth_start(starts + 3);
    let [second, third] = heirs;
    let mut last = if leader == 0 { third } else { second };
    last.stop();
    assert!(!(first.log() + &last.log() + &String::from_utf8_lossy(&arguments)).contains("s3cr3t"));
}

/// Checks that an agent that reaches the store on `port` keeps trying, and says why just once.
fn complains_once(
    scene: &Scene,
    port: u16,
    complaint: &str,
    variables: impl Fn(u16) -> Vec<(&'static str, String)>,
) {
    let (link, (attempted, attempts)) = (Link::to(port), std::sync::mpsc::channel());
    link.set(move |_, _| attempted.send(()).map_or(Fate::Pass, |()| Fate::Pass));
    let variables = variables(link.port);
    let mut agent = contender(
        scene,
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
    let scene = Scene::on(Service::shared(store));
    let mut racers: Vec<_> = (0..20)
        .map(|id| scene.run(&id.to_string(), "--lease-duration 5s", "./witness ."))
        .collect();
    // First for a missing lease, and then for an expired one.
    for round in 1..=2 {
        let winner = scene.nth_start(round).leader;
        let place = wait_for("the winner's log", || {
            racers.iter().position(|racer| racer.log().contains("leading"))
        });
        let mut leader = racers.remove(place);
        racers
            .iter()
            .for_each(|racer| racer.until_logged(&format!("standing by leader=\"{winner}\"")));
        assert!(
            scene.starts().len() == round
                && racers.iter().all(|racer| !racer.log().contains("leading"))
        );
        leader.kill_with_guard();
    }
}

fn a_short_chaos_run_has_no_overlap(store: Store) {
    let report = chaos(store, 12, 7, Duration::from_secs(2));
    assert!(report.overlaps == 0 && report.tokens_rise && report.starts > 3, "{report}");
}

fn a_leader_that_is_cut_off_is_replaced(store: Store) {
    let scene = Scene::on(Service::shared(store));
    let link = scene.link();
    let mut command =
        scene.soloist("a", &format!("run {} --lease-duration 2s -- sh -c", scene.group()));
    let _leader = scene.start(
        "a",
        scene.through(&link, command.arg("(./witness . setsid stubborn &); sleep 600")),
    );
    scene.nth_start(1);
    let standby = contender(&scene, "b", &[]);
    standby.until_logged("standing by");
    link.set(|_, _| Fate::Vanish);
    assert_eq!(scene.nth_start(2).leader, "b");
}

fn one_copy_comes_back_after_each_of_ten_outages(store: Store) {
    let scene = Scene::on(Service::shared(store));
    let link = scene.link();
    let start = |id| {
        let mut command =
            scene.soloist(id, &format!("run {} --lease-duration 2s -- ./witness .", scene.group()));
        scene.start(id, scene.through(&link, &mut command))
    };
    let mut agents = ["a", "b", "c"].map(start);
    for outage in 1..=10 {
        let copy = scene.nth_start(outage);
        link.set(|_, _| Fate::Vanish);
        // The length of the fault, not a wait for anything.
        std::thread::sleep(Duration::from_secs(4));
        assert!(!is_alive(copy.pid) && scene.starts().len() == outage);
        link.heal();
    }
    scene.nth_start(11);
    agents.iter_mut().for_each(Member::stop);
}

/// Has each of `troubles` befall one request of a leader's, from its next `write` on.
fn troubles_cost_nothing(
    scene: &Scene,
    port: u16,
    write: &'static str,
    troubles: Vec<Fate>,
    variables: impl Fn(u16) -> Vec<(&'static str, String)>,
) {
    let link = Link::to(port);
    let mut command =
        scene.soloist("a", &format!("run {} --lease-duration 5s -- ./witness .", scene.group()));
    let _leader = scene.start("a", command.envs(variables(link.port)));
    let copy = scene.nth_start(1);

    let (wrote, writes) = std::sync::mpsc::channel();
    let mut troubles = troubles.into_iter();
    link.set(move |_, sent| match sent.contains(write).then(|| troubles.next()) {
        Some(Some(trouble)) => trouble,
        Some(None) => wrote.send(()).map_or(Fate::Pass, |()| Fate::Pass),
        None => Fate::Pass,
    });
    for _renewal in 0..5 {
        writes.recv_timeout(Duration::from_secs(45)).unwrap();
    }
    assert_eq!(scene.sightings(), [copy]);
}

/// Stalls the standby's requests that have `watch` in them.
fn takeover_needs_no_watch(
    scene: &Scene,
    port: u16,
    watch: &'static str,
    variables: impl Fn(u16) -> Vec<(&'static str, String)>,
) {
    let mut leader = contender(scene, "a", &[]);
    scene.nth_start(1);
    let (link, (stalled, stalls)) = (Link::to(port), std::sync::mpsc::channel());
    link.set(move |_, sent| {
        if sent.contains(watch) {
            stalled.send(()).map_or(Fate::Stall, |()| Fate::Stall)
        } else {
            Fate::Pass
        }
    });
    let mut command =
        scene.soloist("b", &format!("run {} --lease-duration 2s -- ./witness .", scene.group()));
    let _standby = scene.start("b", command.envs(variables(link.port)));
    stalls.recv_timeout(Duration::from_secs(45)).unwrap();
    // A watch that has stalled is replaced, with one that stalls too.
    stalls.recv_timeout(Duration::from_secs(45)).unwrap();
    leader.stop();
    assert_eq!(scene.nth_start(2).leader, "b");
}

fn a_stop_and_the_members_are_kept_in_the_store(store: Store) {
    let scene = Scene::on(Service::shared(store));
    let leader = contender(&scene, "a", &[]);
    scene.nth_start(1);
    let standby = contender(&scene, "b", &[]);
    scene.until("status", |status| status["members"][1]["id"] == "b");
    scene.ok(&format!("stop {}", scene.group()));
    leader.signal(Signal::SIGKILL);
    standby.until_logged("an operator has stopped it");
    scene.until("status", |status| status["members"].as_array().unwrap().len() == 1);
    assert_eq!(scene.starts().len(), 1);
    scene.ok(&format!("start {}", scene.group()));
    assert_eq!(scene.nth_start(2).leader, "b");
}

fn a_hold_rides_out_five_leases_of_outage(store: Store) {
    let scene = Scene::on(Service::shared(store));
    let links = [scene.link(), scene.link()];
    let start = |id, link| {
        let mut command =
            scene.soloist(id, &format!("run {} --lease-duration 2s -- ./witness .", scene.group()));
        scene.start(id, scene.through(link, &mut command))
    };
    let leader = start("a", &links[0]);
    let copy = scene.nth_start(1);
    let standby = start("b", &links[1]);
    standby.until_logged("standing by");
    scene.ok("hold --for 1h");

    // In the second half the standby is back first, and must wait.
    links.iter().for_each(|link| link.set(|_, _| Fate::Vanish));
    for link in links.iter().rev() {
        std::thread::sleep(Duration::from_secs(5));
        let status = scene.json("status");
        assert!(
            status["heldUntil"].is_string()
                && status["warnings"].to_string().contains("did not answer"),
            "{status}"
        );
        link.heal();
    }
    leader.until_logged("works again");
    assert_eq!(scene.sightings(), [copy]);

    scene.ok("hold --for 0");
    leader.signal(Signal::SIGSTOP);
    assert_eq!(scene.nth_start(2).leader, "b");
}

fn an_unreachable_store_is_named_once(store: Store) {
    let scene = Scene::on(Service::shared(store));
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = scene.soloist("a", "run job --lease-duration 2s -- true");
    let mut agent = scene
        .start("a", command.envs(scene.service().variables(server.local_addr().unwrap().port())));
    // It hangs up on every attempt.
    server.set_nonblocking(true).unwrap();
    for _ in 0..20 {
        wait_for("an attempt to connect", || server.accept().ok());
    }
    agent.stop();
    assert_eq!(agent.log().matches("trying again").count(), 1);
    assert!(agent.log().contains("cannot reach"));
}

mod on_file {
    crate::tests_on!(File: twenty_racers_give_one_winner a_short_chaos_run_has_no_overlap a_stop_and_the_members_are_kept_in_the_store);
}

/// The tests that are the same on every store that is reached over a network.
macro_rules! network_store_tests {
    ($store:ident) => {
        crate::tests_on!($store: twenty_racers_give_one_winner a_short_chaos_run_has_no_overlap a_leader_that_is_cut_off_is_replaced one_copy_comes_back_after_each_of_ten_outages an_unreachable_store_is_named_once a_stop_and_the_members_are_kept_in_the_store a_hold_rides_out_five_leases_of_outage);
    };
}
use network_store_tests;
