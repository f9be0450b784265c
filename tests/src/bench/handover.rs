//! From a signal to the holder until its successor's command runs.

use std::thread::sleep;
use std::time::Duration;

use clap::ValueEnum;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::{Series, millis, now, peer, report};
use crate::{Member, Scene, Service, Signal, Store, free_port, wait_until};

const TRIALS: usize = 41;
/// A standby has normally been waiting for a while, with its watch in place.
const TIME_TO_SETTLE: Duration = Duration::from_millis(300);
const COMMAND: &str = "exec ./witness .";

/// Each trial starts a standby, has `depose` end the holder, which is given with its command's pid, and waits.
fn relay(
    name: &str,
    scene: &Scene,
    trials: usize,
    start: impl Fn(&str) -> Member,
    depose: impl Fn(&mut Member, i32),
) -> Series {
    // The peers do not keep copies apart, so an overlap is a start too.
    let starts = || {
        scene
            .sightings()
            .into_iter()
            .filter(|seen| seen.what == "start" || seen.what == "overlap")
            .collect::<Vec<_>>()
    };
    let mut holder = start("0");
    wait_until("the first start", || !starts().is_empty());
    let gaps = (1..=trials).map(|trial| {
        let standby = start(&trial.to_string());
        sleep(TIME_TO_SETTLE + Duration::from_millis(fastrand::u64(..100)));
        let (command, began) = (starts()[trial - 1].pid, now());
        depose(&mut holder, command);
        // Looking would take a core from what is measured.
        sleep(Duration::from_millis(50));
        wait_until("the successor", || starts().len() > trial);
        holder = standby;
        millis(starts()[trial].at - began)
    });
    let series = Series::new(name, gaps.collect::<Vec<_>>());
    // A peer's command would outlive it.
    kill(Pid::from_raw(starts()[trials].pid), Signal::SIGTERM).unwrap();
    series
}

fn soloist(store: Store, signal: Signal) -> Series {
    let scene = Scene::on(Service::start(store));
    scene.skip_first_wait();
    let series = relay(
        &format!("soloist, {store:?}"),
        &scene,
        TRIALS,
        |id| scene.run(id, "", COMMAND),
        |holder, _| holder.signal(signal),
    );
    scene.starts();
    series
}

fn etcdctl() -> Option<Series> {
    let (scene, etcd, etcdctl) = (Scene::new(), peer("etcd")?, peer("etcdctl")?);
    let [clients, peers] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
    let flags = format!(
        "--listen-client-urls {clients} --advertise-client-urls {clients} --listen-peer-urls {peers} --initial-advertise-peer-urls {peers} --initial-cluster default={peers}"
    );
    let server = scene.start("etcd", scene.command("etcd", etcd).args(flags.split(' ')));
    server.until_logged("ready to serve");
    let start = |id: &str| {
        scene.start(
            id,
            scene.command(id, &etcdctl).args([
                "--endpoints",
                &clients,
                "lock",
                "job",
                "--",
                "sh",
                "-c",
                COMMAND,
            ]),
        )
    };
    // It passes no signal on, and unlocks when its command ends.
    Some(relay("etcdctl lock", &scene, TRIALS, start, |_, command| {
        kill(Pid::from_raw(command), Signal::SIGTERM).unwrap()
    }))
}

fn consul() -> Option<Series> {
    let (scene, consul) = (Scene::new(), peer("consul")?);
    let [http, server, serf] = [(); 3].map(|()| free_port());
    let flags = format!(
        "agent -dev -bind 127.0.0.1 -hcl disable_update_check=true -http-port {http} -server-port {server} -serf-lan-port {serf} -serf-wan-port -1 -dns-port -1 -grpc-port -1"
    );
    let _server = scene.start("consul", scene.command("consul", &consul).args(flags.split(' ')));
    wait_until("Consul", || scene.read("consul.out").contains("Synced node info"));
    let start = |id: &str| {
        scene.start(
            id,
            scene.command(id, &consul).args([
                "lock",
                &format!("-http-addr=127.0.0.1:{http}"),
                "job",
                COMMAND,
            ]),
        )
    };
    Some(relay("consul lock", &scene, TRIALS, start, |holder, _| holder.signal(Signal::SIGTERM)))
}

/// Two kube-schedulers, until the second says that it holds the Lease.
fn client_go(signal: Signal, trials: usize) -> Option<Series> {
    let (scheduler, scene) = (peer("kube-scheduler")?, Scene::on(Service::start(Store::Kube)));
    let kubeconfig = scene.service().variables(scene.service().port).remove(1).1;
    let start = |trial: usize| {
        let id = trial.to_string();
        let member = scene.start(
            &id,
            scene.command(&id, &scheduler).args([
                "--secure-port",
                "0",
                "--kubeconfig",
                &kubeconfig,
            ]),
        );
        wait_until("it to campaign", || {
            member.log().to_lowercase().contains("attempting to acquire")
        });
        member
    };
    let until_holding = |member: &Member| {
        wait_until("it to lead", || member.log().to_lowercase().contains("successfully acquired"))
    };
    let mut holder = start(0);
    until_holding(&holder);
    let gaps = (1..=trials).map(|trial| {
        let standby = start(trial);
        // Anywhere between two of its tries, and between two of the holder's renewals.
        sleep(Duration::from_millis(fastrand::u64(2000..6400)));
        let began = now();
        holder.signal(signal);
        until_holding(&standby);
        holder = standby;
        millis(now() - began)
    });
    Some(Series::new("client-go", gaps.collect::<Vec<_>>()))
}

/// After SIGTERM and after SIGKILL, on each store.
pub fn handover() {
    let (term, kill) = (Signal::SIGTERM, Signal::SIGKILL);
    let locks = Vec::from_iter(etcdctl().into_iter().chain(consul()));
    report(
        "SIGTERM handover, ms",
        &[Store::File, Store::Redis].map(|store| soloist(store, term)),
        &locks,
        Some(1.0),
    );
    report(
        "SIGTERM handover on a Kubernetes Lease, ms",
        &[soloist(Store::Kube, term)],
        client_go(term, 9).as_slice(),
        Some(1.0 / 30.0),
    );
    report(
        "SIGKILL on a Kubernetes Lease, ms",
        &[soloist(Store::Kube, kill)],
        client_go(kill, 3).as_slice(),
        Some(1.0 / 200.0),
    );
    report("SIGTERM on PostgreSQL, ms", &[soloist(Store::Postgres, term)], &[], None);
    report(
        "SIGKILL on the other stores, ms",
        &[Store::File, Store::Redis, Store::Postgres].map(|store| soloist(store, kill)),
        &[],
        None,
    );
}

/// With the leader and its guard both frozen, at any point between two renewals.
pub fn frozen() {
    const LEASE_MS: f64 = 2000.0;
    let measure = |store: &Store| {
        let scene = Scene::on(Service::start(*store));
        let start = |id: &str| {
            let member = scene.run(id, &format!("--lease-duration {LEASE_MS}ms"), COMMAND);
            sleep(Duration::from_millis(fastrand::u64(..400)));
            member
        };
        let series = relay(&format!("soloist, {store:?}"), &scene, 9, start, |holder, _| {
            holder.freeze_with_guard()
        });
        scene.starts();
        series
    };
    let ours: Vec<_> = Store::value_variants().iter().map(measure).collect();
    report(
        "Leader and guard frozen, ms",
        &ours,
        &[Series::new("the lease", [LEASE_MS])],
        Some((LEASE_MS + 100.0) / LEASE_MS),
    );
}
