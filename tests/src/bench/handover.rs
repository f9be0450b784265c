//! From a signal to the holder until its successor's command runs.

use std::thread::sleep;
use std::time::Duration;

use clap::ValueEnum;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::{Series, millis, now, peer, report};
use crate::{Member, Sandbox, Service, Signal, Store, free_port, wait_until};

const TRIALS: usize = 41;
/// A standby has normally been waiting for a while, with its watch in place.
const TIME_TO_SETTLE: Duration = Duration::from_millis(300);
const COMMAND: &str = "exec ./witness .";

/// Each trial starts a standby, calls `end_holder` with the holder and its command's pid, and waits.
fn time_handovers(
    name: &str,
    sandbox: &Sandbox,
    trials: usize,
    start: impl Fn(&str) -> Member,
    end_holder: impl Fn(&mut Member, i32),
) -> Series {
    // The peers do not keep copies apart, so an overlap is a start too.
    let starts = || {
        sandbox
            .witness_events()
            .into_iter()
            .filter(|seen| seen.kind == "start" || seen.kind == "overlap")
            .collect::<Vec<_>>()
    };
    let mut holder = start("0");
    wait_until("the first start", || !starts().is_empty());
    let gaps = (1..=trials).map(|trial| {
        let standby = start(&trial.to_string());
        sleep(TIME_TO_SETTLE + Duration::from_millis(fastrand::u64(..100)));
        let (command, began) = (starts()[trial - 1].pid, now());
        end_holder(&mut holder, command);
        // Polling would take a core from what is measured.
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
    soloist_in(&Sandbox::with_store(Service::start(store)), "", signal, TRIALS)
}

pub(super) fn soloist_in(sandbox: &Sandbox, flags: &str, signal: Signal, trials: usize) -> Series {
    sandbox.skip_first_wait();
    let series = time_handovers(
        &format!("soloist, {:?}", sandbox.service().store),
        sandbox,
        trials,
        |id| sandbox.run(id, flags, COMMAND),
        // `Member::signal` first looks for what a kill would leave, which must not be timed.
        |holder, _| kill(Pid::from_raw(holder.pid()), signal).unwrap(),
    );
    sandbox.starts();
    series
}

/// On an etcd of one member.
fn etcdctl() -> Option<Series> {
    let (sandbox, etcd) = (Sandbox::new(), peer("etcd")?);
    let [clients, peers] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
    let flags = format!(
        "--listen-client-urls {clients} --advertise-client-urls {clients} --listen-peer-urls {peers} --initial-advertise-peer-urls {peers} --initial-cluster default={peers}"
    );
    let server = sandbox.start("etcd", sandbox.command("etcd", etcd).args(flags.split(' ')));
    server.until_logged("ready to serve");
    etcdctl_at(&format!("--endpoints {clients}"))
}

fn etcdctl_at(flags: &str) -> Option<Series> {
    let (sandbox, etcdctl) = (Sandbox::new(), peer("etcdctl")?);
    let start = |id: &str| {
        sandbox.start(
            id,
            sandbox
                .command(id, &etcdctl)
                .args(flags.split(' '))
                .args(["lock", "job", "--", "sh", "-c", COMMAND]),
        )
    };
    // It passes no signal on, and unlocks when its command ends.
    Some(time_handovers("etcdctl lock", &sandbox, TRIALS, start, |_, command| {
        kill(Pid::from_raw(command), Signal::SIGTERM).unwrap()
    }))
}

fn consul() -> Option<Series> {
    let (sandbox, consul) = (Sandbox::new(), peer("consul")?);
    let [http, server, serf] = [(); 3].map(|()| free_port());
    let flags = format!(
        "agent -dev -bind 127.0.0.1 -hcl disable_update_check=true -http-port {http} -server-port {server} -serf-lan-port {serf} -serf-wan-port -1 -dns-port -1 -grpc-port -1"
    );
    let _server =
        sandbox.start("consul", sandbox.command("consul", &consul).args(flags.split(' ')));
    wait_until("Consul", || sandbox.read("consul.out").contains("Synced node info"));
    let start = |id: &str| {
        sandbox.start(
            id,
            sandbox.command(id, &consul).args([
                "lock",
                &format!("-http-addr=127.0.0.1:{http}"),
                "job",
                COMMAND,
            ]),
        )
    };
    Some(time_handovers("consul lock", &sandbox, TRIALS, start, |holder, _| {
        holder.signal(Signal::SIGTERM)
    }))
}

/// Two kube-schedulers, until the second says that it holds the Lease.
pub(super) fn client_go(signal: Signal, trials: usize) -> Option<Series> {
    let (scheduler, sandbox) =
        (peer("kube-scheduler")?, Sandbox::with_store(Service::start(Store::Kube)));
    let kubeconfig = sandbox.service().variables(sandbox.service().port).remove(1).1;
    let start = |trial: usize| {
        let id = trial.to_string();
        let member = sandbox.start(
            &id,
            sandbox.command(&id, &scheduler).args([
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

/// After SIGTERM and after SIGKILL, on each store for which there is a peer.
pub fn handover() {
    let (term, kill) = (Signal::SIGTERM, Signal::SIGKILL);
    let locks = Vec::from_iter(etcdctl().into_iter().chain(consul()));
    report(
        "SIGTERM handover, ms",
        &[Store::File, Store::Redis].map(|store| soloist(store, term)),
        &locks,
        Some(0.9),
    );
    let on_etcd = Sandbox::with_store(Service::start(Store::Etcd));
    let endpoints = on_etcd.service().addresses(on_etcd.service().port);
    report(
        "SIGTERM handover on an etcd of three members, ms",
        &[soloist_in(&on_etcd, "", term, TRIALS)],
        etcdctl_at(&format!("--user root:pw --endpoints {endpoints}")).as_slice(),
        Some(1.2),
    );
    drop(on_etcd);
    report(
        "SIGTERM handover on a Kubernetes Lease, ms",
        &[soloist(Store::Kube, term)],
        client_go(term, 9).as_slice(),
        Some(1.0 / 80.0),
    );
    report(
        "SIGKILL on a Kubernetes Lease, ms",
        &[soloist(Store::Kube, kill)],
        client_go(kill, 3).as_slice(),
        Some(1.0 / 1000.0),
    );
}

/// The same on every store. The members have the private API, over which they tell of a release.
pub fn stores() {
    let flags = "--private-api-listen 127.0.0.1:0 --private-api-jwt-file keys/private-api.secret";
    for store in Store::value_variants() {
        let service = Service::start(*store);
        let series = [Signal::SIGTERM, Signal::SIGKILL].map(|signal| {
            let sandbox = Sandbox::with_store(service.clone());
            sandbox.ok("keys create keys");
            Series { name: signal.to_string(), ..soloist_in(&sandbox, flags, signal, 11) }
        });
        report(&format!("A handover on {store:?}, ms"), &series, &[], None);
    }
}

/// With the leader and its guard both frozen, at any point between two renewals.
pub fn frozen() {
    const LEASE_MS: f64 = 2000.0;
    let measure = |store: &Store| {
        let sandbox = Sandbox::with_store(Service::start(*store));
        let start = |id: &str| {
            let member = sandbox.run(id, &format!("--lease-duration {LEASE_MS}ms"), COMMAND);
            sleep(Duration::from_millis(fastrand::u64(..400)));
            member
        };
        let series =
            time_handovers(&format!("soloist, {store:?}"), &sandbox, 9, start, |holder, _| {
                holder.freeze_with_guard()
            });
        sandbox.starts();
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
