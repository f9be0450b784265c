//! Processes, containers and cron together, under faults and CPU load, for long enough to show a leak.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::bench::usage;
use crate::{
    Fate, Ground, IMAGE, Link, Member, Place, Scene, Service, Signal, Store, Way, wait_long,
};

const LEASE: Duration = Duration::from_secs(4);
const CHECKPOINTS: u32 = 5;

struct Soak {
    /// The first is never ended, so that whatever it leaks adds up.
    agents: Vec<Member>,
    links: [Link; 3],
    scene: Scene,
}

/// Panics on an overlap, a slot that has run twice, or growth between the second checkpoint and the last.
pub fn soak(length: Duration) {
    let (ground, scene) = (Ground::shared(Place::Docker), Scene::on(Service::start(Store::Redis)));
    let folder = scene.path("").display().to_string();
    scene.write("boxed/witness.log", "");
    let mounts =
        [format!("{folder}:{folder}"), "/lib:/lib:ro".to_owned(), "/lib64:/lib64:ro".to_owned()];
    let entry = |workload_type, name, config| json!({"type": workload_type, "name": name, "config": config});
    let workloads = [
        entry("process", "host", json!({"command": "./witness .; :"})),
        entry(
            "process",
            "boxed",
            json!({"resource": format!("docker://{IMAGE}"), "command": "exec ./witness boxed", "workingDir": folder, "mounts": mounts, "network": "none"}),
        ),
        entry(
            "process",
            "brief",
            json!({"command": "sleep 9 & seq 200; sleep 1", "backoff": {"resetAfter": 1}}),
        ),
        entry(
            "cronjob",
            "tick",
            json!({"schedule": "* * * * * *", "command": "echo $SOLOIST_SCHEDULED_TIME >> slots"}),
        ),
    ];
    scene.write("soloist.yaml", json!(workloads).to_string());
    let _load = ["load-1", "load-2"]
        .map(|id| scene.start(id, scene.command(id, "sh").args(["-c", "while :; do :; done"])));
    let mut soak = Soak { agents: Vec::new(), links: [(); 3].map(|()| scene.link()), scene };
    soak.agents = (0..3).map(|index| soak.start(index)).collect();

    let (began, mut faults, mut readings) = (Instant::now(), 0, Vec::new());
    println!(
        "minute  faults  agent and guard: MiB, descriptors  zombies  records  their KiB  containers"
    );
    for checkpoint in 1..=CHECKPOINTS {
        while began.elapsed() < length * checkpoint / CHECKPOINTS {
            soak.suffer();
            faults += 1;
        }
        let containers =
            || ground.labelled(&format!("soloist.dev/group={}", soak.scene.group())).len();
        let reading @ [memory, descriptors, zombies, records, size, containers] =
            soak.read(containers);
        println!(
            "{:6} {faults:7} {memory:21.1} {descriptors:12} {zombies:8} {records:8} {size:10.1} {containers:11}",
            began.elapsed().as_secs() / 60
        );
        readings.push(reading);
    }
    soak.agents.iter_mut().for_each(Member::stop);
    let (slots, boxed) = (soak.scene.read("slots"), soak.scene.read("boxed/witness.log"));
    println!(
        "{} starts on the host, {} in containers, {} slots",
        soak.scene.starts().len(),
        boxed.matches("start").count(),
        slots.lines().count()
    );
    assert!(!boxed.contains("overlap"), "two containers ran at once");
    assert_eq!(
        slots.lines().collect::<HashSet<_>>().len(),
        slots.lines().count(),
        "a slot ran twice"
    );
    let mut pairs = readings[1].iter().zip(&readings[CHECKPOINTS as usize - 1]);
    assert!(pairs.all(|(early, last)| *last <= early * 1.15 + 0.5), "something has grown");
}

impl Soak {
    fn start(&self, index: usize) -> Member {
        let (id, words) = (
            index.to_string(),
            format!(
                "agent -f soloist.yaml --group {} --lease-duration {LEASE:?} --log-max-size 1MiB",
                self.scene.group()
            ),
        );
        self.scene.start(
            &id,
            self.scene.through(&self.links[index], &mut self.scene.soloist(&id, &words)),
        )
    }

    /// Waits until both witnesses run, and gives their leader.
    fn leader(&self) -> usize {
        let mut leader = None;
        wait_long("both witnesses to run", || {
            leader = self.scene.starts().pop().filter(|start| crate::is_alive(start.pid)).and_then(
                |start| {
                    self.scene
                        .read("boxed/witness.log")
                        .lines()
                        .last()?
                        .starts_with(&format!("start {} ", start.token))
                        .then_some(start.leader)
                },
            );
            leader.is_some()
        });
        leader.unwrap().parse().unwrap()
    }

    fn suffer(&mut self) {
        let victim = self.leader();
        sleep(LEASE.mul_f64(fastrand::f64()));
        let (agent, link) = (&mut self.agents[victim], &self.links[victim]);
        let fault = fastrand::u8(if victim == 0 { 3..9 } else { 0..9 });
        match fault {
            0 => agent.signal(Signal::SIGTERM),
            1 => agent.signal(Signal::SIGKILL),
            2 => agent.kill_with_guard(),
            3 => agent.signal_guard(Signal::SIGKILL),
            4 => agent.signal(Signal::SIGSTOP),
            5 => agent.freeze_with_guard(),
            6 => link.set(|_, _| Fate::Vanish),
            7 => link.set(|way, _| if way == Way::Reply { Fate::Vanish } else { Fate::Pass }),
            _ => drop(self.scene.ask("step-down")),
        }
        if fault < 3 {
            agent.exit_code();
            self.agents[victim] = self.start(victim);
        } else {
            sleep(LEASE.mul_f64(fastrand::f64() * 1.5));
            agent.thaw();
            link.heal();
        }
    }

    /// With the first agent leading. Each figure is the least of several looks, as short runs come and go.
    fn read(&self, containers: impl Fn() -> usize) -> [f64; 6] {
        wait_long("the first agent to lead", || {
            self.leader() == 0 || {
                self.scene.ask("step-down --to 0");
                false
            }
        });
        let look = |_| {
            sleep(Duration::from_millis(700));
            let (own, service) =
                ([self.agents[0].pid(), self.agents[0].guard()], self.scene.service());
            let zombies = usage::family(own[0]).iter().filter(|(.., is_zombie)| *is_zombie).count();
            let hash = format!("soloist:v1:{}", self.scene.group());
            let records = service.admin(&format!("HKEYS {hash}")).lines().count();
            let descriptors = own.map(usage::descriptors).iter().sum::<usize>();
            let memory = own.map(|pid| usage::memory(pid, "Anonymous")).iter().sum();
            [
                memory,
                descriptors as f64,
                zombies as f64,
                records as f64,
                service.admin(&format!("HVALS {hash}")).len() as f64 / 1024.0,
                containers() as f64,
            ]
        };
        (0..24)
            .map(look)
            .reduce(|least, next| std::array::from_fn(|index| least[index].min(next[index])))
            .unwrap()
    }
}
