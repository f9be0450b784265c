//! Containers under the lease.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use serde_json::json;
use soloist_runner::{RunSpec, conformance};
use soloist_runner_container::{ContainerRunner, Engine};
use soloist_tests::{Fate, Link, Member, Place, Signal, wait_until};

use super::Stage;
use crate::processes;

/// So long that a takeover proves that the lease was released.
const ENDLESS_LEASE: &str = "--lease-duration 1h --grace 1s";
/// The engine has a tenth of it to kill in.
const SHORT_LEASE: &str = "--lease-duration 10s";

/// A stage with a witness that ignores its stop signal.
fn stage(place: Place) -> Stage {
    let stage = Stage::new(place);
    stage.scene.write(
        "soloist.yaml",
        processes(json!({"w": stage.config(json!({"command": "./witness . stubborn; :"}))})),
    );
    stage
}

/// As on another host: it takes the first one's containers for another group's, so it removes none.
fn standby_elsewhere(stage: &Stage, flags: &str) -> Member {
    std::os::unix::fs::symlink("leases", stage.scene.path("state/alias")).unwrap();
    let standby = stage.scene.agent(
        "b",
        &format!("{flags} --lease file://{}", stage.scene.path("state/alias").display()),
    );
    standby.until_logged("standing by");
    standby
}

fn conforms(place: Place) {
    let stage = Stage::new(place);
    let engine = if place == Place::Podman { Engine::podman() } else { Engine::docker() };
    let [runner, another] = [(); 2].map(|()| {
        ContainerRunner::new(
            engine.clone().at(format!("unix://{}", stage.ground.socket().display())),
        )
    });
    let (resource, spec) =
        (stage.ground.resource().parse().unwrap(), RunSpec::new(stage.scene.group(), [""; 0]));
    crate::block_on(conformance::check(&runner, Some(&another), &resource, &spec));
    assert_eq!(stage.ground.labelled(&format!("soloist.dev/workload={}", spec.name)), [""; 0]);
}

fn a_container_never_outlives_its_lease(place: Place) {
    let faults: [(_, fn(&mut Member)); 6] = [
        (ENDLESS_LEASE, |leader| leader.signal(Signal::SIGTERM)),
        (ENDLESS_LEASE, |leader| leader.signal(Signal::SIGKILL)),
        (ENDLESS_LEASE, |leader| leader.signal_guard(Signal::SIGKILL)),
        (SHORT_LEASE, |leader| leader.signal(Signal::SIGSTOP)),
        (SHORT_LEASE, Member::kill_with_guard),
        (SHORT_LEASE, Member::freeze_with_guard),
    ];
    let _kept_up = Stage::new(place);
    for (flags, fault) in faults {
        let stage = stage(place);
        let mut leader = stage.scene.agent("a", flags);
        stage.scene.nth_start(1);
        let mut standby = standby_elsewhere(&stage, ENDLESS_LEASE);
        fault(&mut leader);
        assert_eq!(stage.scene.nth_start(2).leader, "b");
        drop(leader);
        standby.stop();
        assert_eq!(stage.objects(), [""; 0]);
    }
}

fn a_call_that_is_answered_after_the_lease_has_passed_starts_nothing(place: Place) {
    let _kept_up = Stage::new(place);
    let cases = [
        ("/containers/create", SHORT_LEASE, Signal::SIGSTOP),
        ("/start", SHORT_LEASE, Signal::SIGSTOP),
        ("/start", ENDLESS_LEASE, Signal::SIGKILL),
    ];
    for (call, flags, signal) in cases {
        let stage = stage(place);
        let (scene, link) =
            (&stage.scene, Link::between(stage.scene.path("engine.sock"), stage.ground.socket()));
        let ((held, holding), (release, released)) = (mpsc::channel(), mpsc::channel());
        let released = Arc::new(Mutex::new(released));
        link.set(move |_, sent| {
            if sent.starts_with("POST") && sent.contains(call) {
                held.send(()).map_or(Fate::Pass, |()| Fate::Hold(released.clone()))
            } else {
                Fate::Pass
            }
        });
        let engine = format!("unix://{}", scene.path("engine.sock").display());
        let leader = scene.start(
            "a",
            scene
                .soloist("a", &format!("agent -f soloist.yaml {flags}"))
                .env("DOCKER_HOST", &engine)
                .env("CONTAINER_HOST", &engine),
        );
        holding.recv_timeout(Duration::from_secs(45)).unwrap();
        let mut standby = standby_elsewhere(&stage, ENDLESS_LEASE);
        leader.signal(signal);
        assert_eq!(scene.nth_start(1).leader, "b");

        drop(release);
        if signal == Signal::SIGSTOP {
            leader.thaw();
            leader.until_logged("standing by");
            scene.until("status --member a", |status| status["role"] == "standby");
        }
        drop(leader);
        standby.stop();
        assert_eq!((scene.starts().len(), stage.objects().len()), (1, 0));
    }
}

fn a_lease_is_not_released_while_the_engine_is_silent(place: Place) {
    let stage = stage(place);
    let (scene, link) =
        (&stage.scene, Link::between(stage.scene.path("engine.sock"), stage.ground.socket()));
    let engine = format!("unix://{}", scene.path("engine.sock").display());
    let leader = scene.start(
        "a",
        scene
            .soloist("a", &format!("agent -f soloist.yaml {ENDLESS_LEASE}"))
            .env("DOCKER_HOST", &engine)
            .env("CONTAINER_HOST", &engine),
    );
    scene.nth_start(1);
    let mut standby = standby_elsewhere(&stage, ENDLESS_LEASE);
    let (tried, tries) = mpsc::channel();
    link.set(move |_, sent| {
        let _ = sent.starts_with("DELETE").then(|| tried.send(()));
        Fate::Answer("HTTP/1.1 500 Broken\r\ncontent-length: 0\r\n\r\n".to_owned())
    });
    leader.signal(Signal::SIGKILL);
    (0..8).for_each(|_| tries.recv_timeout(Duration::from_secs(45)).unwrap());
    assert!(!standby.log().contains("leading"));
    link.heal();
    assert_eq!(scene.nth_start(2).leader, "b");
    standby.stop();
}

fn a_container_whose_keeper_is_killed_is_removed_by_the_agent_or_the_next_leader(place: Place) {
    let stage = stage(place);
    let scene = &stage.scene;
    let mut leader = scene.agent("a", "--lease-duration 5s");
    scene.nth_start(1);
    leader.kill_keeper();
    scene.nth_start(2);

    leader.freeze_with_guard();
    leader.kill_keeper();
    leader.kill_with_guard();
    let mut next = scene.agent("b", ENDLESS_LEASE);
    assert_eq!(scene.nth_start(3).leader, "b");
    next.until_logged("which an earlier term has left");
    next.stop();
    wait_until("every container to go", || stage.objects().is_empty());
}

macro_rules! container_tests {
    ($($suite:ident: $place:ident),+) => {$(
        mod $suite {
            crate::runners::tests_in!($place: conforms a_container_never_outlives_its_lease a_call_that_is_answered_after_the_lease_has_passed_starts_nothing a_lease_is_not_released_while_the_engine_is_silent a_container_whose_keeper_is_killed_is_removed_by_the_agent_or_the_next_leader);
        }
    )+};
}

container_tests!(in_docker: Docker, in_podman: Podman);
