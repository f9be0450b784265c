//! What processes use, as `/proc` has it.

use std::fs;

fn read(pid: i32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

/// A process and all that descend from it, each with its name and whether it is a zombie.
pub(crate) fn family(root: i32) -> Vec<(i32, String, bool)> {
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let all: Vec<_> = pids.filter_map(|pid| Some((pid, crate::member::stat(pid)?))).collect();
    let mut members = std::collections::HashSet::from([root]);
    while all
        .iter()
        .filter(|(pid, (_, fields))| {
            members.contains(&fields[1].parse().unwrap()) && members.insert(*pid)
        })
        .count()
        > 0
    {}
    all.into_iter()
        .filter(|(pid, _)| members.contains(pid))
        .map(|(pid, (name, fields))| (pid, name, fields[0] == "Z"))
        .collect()
}

/// A line of `smaps_rollup`, such as `Pss`, in MiB.
pub(crate) fn memory(pid: i32, kind: &str) -> f64 {
    let line = read(pid, "smaps_rollup").lines().find_map(|line| {
        line.strip_prefix(kind)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok()
    });
    line.unwrap_or(0.0) / 1024.0
}

/// For all its threads, in milliseconds.
pub(crate) fn cpu_time(pid: i32) -> f64 {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid));
    clock.and_then(nix::time::clock_gettime).map_or(0.0, |time| super::millis(time.into()))
}

pub(crate) fn descriptors(pid: i32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count)
}

pub(super) fn soft_file_limit(pid: i32) -> String {
    read(pid, "limits")
        .split("Max open files")
        .nth(1)
        .and_then(|rest| rest.split_whitespace().next())
        .unwrap_or_default()
        .to_owned()
}
