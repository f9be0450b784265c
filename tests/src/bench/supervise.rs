//! Many idle processes, under Soloist and under other supervisors.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{Series, millis, now, peer, report, usage};
use crate::{Member, Scene, Signal, program, wait_long};

const COUNT: usize = 1000;
const ROUNDS: usize = 3;
const IDLE_FOR: Duration = Duration::from_secs(12);

/// Idlers in a scene, and whoever supervises them.
struct Flock {
    supervisors: Vec<Member>,
    scene: Scene,
}

impl Flock {
    fn new() -> Self {
        let scene = Scene::new();
        scene.write("idlers", "");
        Self { supervisors: Vec::new(), scene }
    }

    /// Under the usual soft limit of open files, unless it is a peer that could not cope. Gives the time of the start.
    fn start(&mut self, supervisor: &Path, words: &str, open_files: u32) -> Duration {
        let id = self.supervisors.len().to_string();
        let mut command = self.scene.command(&id, "prlimit");
        command
            .arg(format!("--nofile={open_files}:"))
            .arg(supervisor)
            .args(words.split(' '))
            .env("IDLER_LOG", self.scene.path("idlers"));
        let began = now();
        self.supervisors.push(self.scene.start(&id, &mut command));
        began
    }

    fn start_agent(&mut self) -> Duration {
        self.start(&program("soloist"), "agent -f soloist.yaml", 1024)
    }

    /// With `version`, the first workload differs.
    fn write_manifest(&self, count: usize, version: usize) {
        let entry = |index| json!({"type": "process", "name": format!("p{index}"), "config": {"command": [program("idler")], "env": {"VERSION": if index == 0 { version } else { 0 }}}});
        self.scene.write("soloist.yaml", (0..count).map(entry).collect::<Value>().to_string());
    }

    /// Waits for this many starts in all, and gives the pid and time of each.
    fn starts(&self, count: usize) -> Vec<(i32, Duration)> {
        wait_long("the idlers", || self.scene.read("idlers").matches('\n').count() >= count);
        let start = |line: &str| {
            line.split_once(' ').map(|(pid, time)| {
                (pid.parse().unwrap(), Duration::from_nanos(time.parse().unwrap()))
            })
        };
        self.scene.read("idlers").lines().filter_map(start).collect()
    }

    fn time_to(&self, count: usize, began: Duration) -> f64 {
        millis(self.starts(count)[count - 1].1 - began)
    }

    fn total(&self, measure: impl Fn(i32) -> f64) -> f64 {
        usage::family(self.supervisors[0].pid())
            .iter()
            .filter(|(_, name, _)| name != "idler" && name != "run")
            .map(|(pid, ..)| measure(*pid))
            .sum()
    }
}

impl Drop for Flock {
    fn drop(&mut self) {
        for supervisor in &self.supervisors {
            let signal = |signal| {
                usage::family(supervisor.pid())
                    .iter()
                    .for_each(|(pid, ..)| _ = kill(Pid::from_raw(*pid), signal))
            };
            // Stopped first, so that none starts another.
            [Signal::SIGSTOP, Signal::SIGSTOP, Signal::SIGKILL].into_iter().for_each(signal);
        }
    }
}

fn start_under(name: &str, supervisor: &Path) -> (Flock, Duration) {
    let mut flock = Flock::new();
    let began = match name {
        "soloist" => {
            flock.write_manifest(COUNT, 0);
            flock.start_agent()
        }
        "supervisord" => {
            let section = |index| {
                format!(
                    "[program:p{index}]\ncommand={}\nautorestart=true\nstdout_logfile=NONE\nstderr_logfile=NONE\n",
                    program("idler").display()
                )
            };
            flock.scene.write(
                "supervisord.conf",
                format!(
                    "[supervisord]\nnodaemon=true\n{}",
                    (0..COUNT).map(section).collect::<String>()
                ),
            );
            flock.start(supervisor, "--configuration supervisord.conf", 8192)
        }
        _ => {
            for folder in (0..COUNT).map(|index| flock.scene.path(&format!("services/p{index}"))) {
                std::fs::create_dir_all(&folder)
                    .and_then(|()| symlink(program("idler"), folder.join("run")))
                    .unwrap();
            }
            flock.start(
                supervisor,
                if name == "s6" { "-c 2000 services" } else { "services" },
                1024,
            )
        }
    };
    (flock, began)
}

/// Its times to start, its memory, its times to restart, and its idle CPU.
fn measure(name: &str, supervisor: &Path) -> [Series; 4] {
    let [mut starts, mut memory, mut restarts, mut idle] = [const { Vec::new() }; 4];
    // supervisord takes ten seconds to start.
    for round in 0..if name == "supervisord" { 1 } else { ROUNDS } {
        let (flock, began) = start_under(name, supervisor);
        starts.push(flock.time_to(COUNT, began));
        // Each of them holds back a process that ends within its first second.
        sleep(Duration::from_secs(2));
        memory.push(flock.total(|pid| usage::memory(pid, "Pss")));
        if round == 0 {
            let before = flock.total(usage::cpu_time);
            sleep(IDLE_FOR);
            idle.push((flock.total(usage::cpu_time) - before) / IDLE_FOR.as_secs_f64());
        }
        for (index, (pid, _)) in flock
            .starts(COUNT)
            .iter()
            .enumerate()
            .take(if ["soloist", "runit"].contains(&name) { 15 } else { 1 })
        {
            let began = now();
            kill(Pid::from_raw(*pid), Signal::SIGKILL).unwrap();
            sleep(Duration::from_millis(50));
            restarts.push(flock.time_to(COUNT + index + 1, began));
        }
        drop(flock);
        sleep(Duration::from_secs(2));
    }
    [starts, memory, restarts, idle].map(|samples| Series::new(name, samples))
}

/// Starting, holding and restarting 1,000 processes.
pub fn supervise() {
    let programs: [(_, Option<PathBuf>); 4] = [
        ("soloist", Some(program("soloist"))),
        ("runit", peer("runsvdir")),
        ("s6", peer("s6-svscan")),
        ("supervisord", peer("supervisord")),
    ];
    let mut measured: Vec<_> = programs
        .iter()
        .filter_map(|(name, program)| Some(measure(name, program.as_ref()?).into_iter()))
        .collect();
    for (work, rivals, target) in [
        ("Start 1,000 processes, ms", &["runit", "s6"][..], 0.6),
        ("Memory (PSS) besides those, MiB", &["s6"], 0.2),
        ("Restart after kill -9, ms", &["runit"], 1.25),
        ("Idle CPU, ms a second", &["supervisord"], 0.2),
    ] {
        let mut all = measured.iter_mut().flat_map(Iterator::next);
        let ours = all.next();
        let (rivals, others): (Vec<_>, Vec<_>) =
            all.partition(|peer| rivals.contains(&peer.name.as_str()));
        report(work, ours.as_slice(), &rivals, Some(target));
        others
            .iter()
            .for_each(|other| println!("  {:24} median {:9.2}", other.name, other.median()));
    }
}

/// How Soloist grows with the count of its workloads.
pub fn scale() {
    println!(
        "\nworkloads   start ms  reload of one ms  status ms  handover ms  PSS MiB  their soft limit of files"
    );
    for count in [100, 1000, 3000] {
        let rounds = [(); ROUNDS].map(|()| {
            let mut flock = Flock::new();
            flock.write_manifest(count, 0);
            let began = flock.start_agent();
            let start = flock.time_to(count, began);
            sleep(Duration::from_secs(1));
            let (memory, limit) = (
                flock.total(|pid| usage::memory(pid, "Pss")),
                usage::soft_file_limit(flock.starts(1)[0].0),
            );
            let began = now();
            flock.scene.ok("status --json");
            let status = millis(now() - began);
            flock.write_manifest(count, 1);
            let reload = flock.time_to(count + 1, now());
            flock.start_agent();
            flock.supervisors[1].until_logged("standing by");
            let began = now();
            flock.supervisors[0].signal(Signal::SIGTERM);
            ([start, reload, status, flock.time_to(2 * count + 1, began), memory], limit)
        });
        let [start, reload, status, handover, memory] = std::array::from_fn(|column| {
            Series::new("", rounds.iter().map(|(row, _)| row[column])).median()
        });
        println!(
            "{count:9} {start:10.0} {reload:17.0} {status:10.1} {handover:12.0} {memory:8.1}  {}",
            rounds[0].1
        );
    }
}
