//! Many idle processes, under Soloist and under other supervisors.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{Series, millis, now, peer, report, usage};
use crate::member::process_tree;
use crate::{Member, Sandbox, Signal, program, wait_long};

const COUNT: usize = 1000;
const ROUNDS: usize = 3;
/// Soloist looks through a new config once, 5 s after it has read it. That is not idle work.
const TIME_TO_SETTLE: Duration = Duration::from_secs(5);
const IDLE_FOR: Duration = Duration::from_secs(12);

/// Idlers in a sandbox, and whoever supervises them.
struct IdleProcesses {
    supervisors: Vec<Member>,
    sandbox: Sandbox,
}

impl IdleProcesses {
    fn new(sandbox: Sandbox) -> Self {
        sandbox.write("idlers", "");
        Self { supervisors: Vec::new(), sandbox }
    }

    /// Under the usual soft limit of open files, unless it is a peer that could not cope. Gives the time of the start.
    fn start(&mut self, supervisor: &Path, words: &str, open_files: u32) -> Duration {
        let id = self.supervisors.len().to_string();
        let mut command = self.sandbox.command(&id, "prlimit");
        command
            .arg(format!("--nofile={open_files}:"))
            .arg(supervisor)
            .args(words.split(' '))
            .env("IDLER_LOG", self.sandbox.path("idlers"));
        let began = now();
        self.supervisors.push(self.sandbox.start(&id, &mut command));
        began
    }

    fn start_agent(&mut self) -> Duration {
        self.start(&self.sandbox.path("soloist"), "agent -f soloist.yaml", 1024)
    }

    /// With `version`, the first workload differs.
    fn write_manifest(&self, count: usize, version: usize) {
        let entry = |index| json!({"type": "process", "name": format!("p{index}"), "config": {"command": [program("idler")], "env": {"VERSION": if index == 0 { version } else { 0 }}}});
        self.sandbox.write("soloist.yaml", (0..count).map(entry).collect::<Value>().to_string());
    }

    /// Waits for this many starts in all, and gives the pid and time of each.
    fn starts(&self, count: usize) -> Vec<(i32, Duration)> {
        wait_long("the idlers", || self.sandbox.read("idlers").matches('\n').count() >= count);
        let start = |line: &str| {
            line.split_once(' ').map(|(pid, time)| {
                (pid.parse().unwrap(), Duration::from_nanos(time.parse().unwrap()))
            })
        };
        self.sandbox.read("idlers").lines().filter_map(start).collect()
    }

    fn time_to(&self, count: usize, began: Duration) -> f64 {
        millis(self.starts(count)[count - 1].1 - began)
    }

    fn total(&self, measure: impl Fn(i32) -> f64) -> f64 {
        process_tree(self.supervisors[0].pid())
            .iter()
            .filter(|(_, name, _)| name != "idler" && name != "run")
            .map(|(pid, ..)| measure(*pid))
            .sum()
    }
}

impl Drop for IdleProcesses {
    fn drop(&mut self) {
        for supervisor in &self.supervisors {
            let signal = |signal| {
                process_tree(supervisor.pid())
                    .iter()
                    .for_each(|(pid, ..)| _ = kill(Pid::from_raw(*pid), signal))
            };
            // Stopped first, so that none starts another.
            [Signal::SIGSTOP, Signal::SIGSTOP].into_iter().for_each(signal);
            // Or the next round would be timed while it removes this one's cgroups.
            supervisor.record_leftovers();
            signal(Signal::SIGKILL);
        }
    }
}

fn start_under(name: &str, supervisor: &Path) -> (IdleProcesses, Duration) {
    let sandbox = Sandbox::new();
    let sandbox = if name == "soloist" { sandbox.with_program(supervisor) } else { sandbox };
    let mut idlers = IdleProcesses::new(sandbox);
    let began = match name {
        "soloist" => {
            idlers.write_manifest(COUNT, 0);
            idlers.start_agent()
        }
        "supervisord" => {
            let section = |index| {
                format!(
                    "[program:p{index}]\ncommand={}\nautorestart=true\nstdout_logfile=NONE\nstderr_logfile=NONE\n",
                    program("idler").display()
                )
            };
            idlers.sandbox.write(
                "supervisord.conf",
                format!(
                    "[supervisord]\nnodaemon=true\n{}",
                    (0..COUNT).map(section).collect::<String>()
                ),
            );
            idlers.start(supervisor, "--configuration supervisord.conf", 8192)
        }
        _ => {
            for folder in (0..COUNT).map(|index| idlers.sandbox.path(&format!("services/p{index}")))
            {
                std::fs::create_dir_all(&folder)
                    .and_then(|()| symlink(program("idler"), folder.join("run")))
                    .unwrap();
            }
            idlers.start(
                supervisor,
                if name == "s6" { "-c 2000 services" } else { "services" },
                1024,
            )
        }
    };
    (idlers, began)
}

/// Its times to start, its memory, its times to restart, and its idle CPU.
pub(super) fn measure(name: &str, supervisor: &Path) -> [Series; 4] {
    let [mut starts, mut memory, mut restarts, mut idle] = [const { Vec::new() }; 4];
    // supervisord takes ten seconds to start.
    for round in 0..if name == "supervisord" { 1 } else { ROUNDS } {
        let (idlers, began) = start_under(name, supervisor);
        starts.push(idlers.time_to(COUNT, began));
        // Each of them holds back a process that ends within its first second.
        sleep(Duration::from_secs(2));
        memory.push(idlers.total(|pid| usage::memory(pid, "Pss")));
        if round == 0 {
            sleep(TIME_TO_SETTLE);
            let before = idlers.total(usage::cpu_time);
            sleep(IDLE_FOR);
            idle.push((idlers.total(usage::cpu_time) - before) / IDLE_FOR.as_secs_f64());
        }
        for (index, (pid, _)) in idlers
            .starts(COUNT)
            .iter()
            .enumerate()
            .take(if ["soloist", "runit"].contains(&name) { 15 } else { 1 })
        {
            let began = now();
            kill(Pid::from_raw(*pid), Signal::SIGKILL).unwrap();
            sleep(Duration::from_millis(50));
            restarts.push(idlers.time_to(COUNT + index + 1, began));
        }
        drop(idlers);
        sleep(Duration::from_secs(2));
    }
    [starts, memory, restarts, idle].map(|samples| Series::new(name, samples))
}

/// The least time that any supervisor could take. The standard library calls `posix_spawn`.
fn bare_spawns() -> Series {
    let round = |()| {
        let (idlers, mut idler) =
            (IdleProcesses::new(Sandbox::new()), Command::new(program("idler")));
        idler.env("IDLER_LOG", idlers.sandbox.path("idlers"));
        let began = now();
        let children = Vec::from_iter((0..COUNT).map(|_| idler.spawn().unwrap()));
        let time = idlers.time_to(COUNT, began);
        for mut child in children {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        time
    };
    Series::new("a bare loop", [(); ROUNDS].map(round))
}

/// Starting, holding and restarting 1,000 processes.
pub fn supervise() {
    usage::drop_from_cache(&program("soloist"));
    report("Start 1,000 processes with no supervisor, ms", &[bare_spawns()], &[], None);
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
        ("Start 1,000 processes, ms", &["s6"][..], 0.5),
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

/// The times of a start, a reload, a status and a handover, and the memory. Then the workloads'
/// soft limit of open files.
pub(super) fn at_scale(soloist: &Path, count: usize) -> ([f64; 5], String) {
    let mut idlers = IdleProcesses::new(Sandbox::new().with_program(soloist));
    idlers.write_manifest(count, 0);
    let began = idlers.start_agent();
    let start = idlers.time_to(count, began);
    sleep(Duration::from_secs(1));
    let (memory, limit) = (
        idlers.total(|pid| usage::memory(pid, "Pss")),
        usage::soft_file_limit(idlers.starts(1)[0].0),
    );
    let began = now();
    idlers.sandbox.ok("status --json");
    let status = millis(now() - began);
    idlers.write_manifest(count, 1);
    let reload = idlers.time_to(count + 1, now());
    idlers.start_agent();
    idlers.supervisors[1].until_logged("standing by");
    let began = now();
    idlers.supervisors[0].signal(Signal::SIGTERM);
    ([start, reload, status, idlers.time_to(2 * count + 1, began), memory], limit)
}

/// How Soloist grows with the count of its workloads.
pub fn scale() {
    usage::drop_from_cache(&program("soloist"));
    println!(
        "\nworkloads   start ms  reload of one ms  status ms  handover ms  PSS MiB  their soft limit of files"
    );
    let [_, of_1000, of_3000] = [100, 1000, 3000].map(|count| {
        let rounds = [(); ROUNDS].map(|()| at_scale(&program("soloist"), count));
        let [start, reload, status, handover, memory] = std::array::from_fn(|column| {
            Series::new("", rounds.iter().map(|(row, _)| row[column])).median()
        });
        println!(
            "{count:9} {start:10.0} {reload:17.0} {status:10.1} {handover:12.0} {memory:8.1}  {}",
            rounds[0].1
        );
        Series::new(format!("{count} workloads"), rounds.map(|(row, _)| row[3]))
    });
    report("A handover, ms", &[of_3000], &[of_1000], Some(3.0));
}
