//! What processes use, as `/proc` has it.

use std::fs::{self, File};
use std::path::Path;

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

fn read(pid: i32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
}

/// A line of `smaps_rollup`, such as `Pss`, in MiB.
pub(crate) fn memory(pid: i32, kind: &str) -> f64 {
    let line = read(pid, "smaps_rollup").lines().find_map(|line| {
        line.strip_prefix(kind)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok()
    });
    line.unwrap_or(0.0) / 1024.0
}

/// A file that has just been written is cached in larger pieces, and then more of it is mapped.
pub(super) fn drop_from_cache(program: &Path) {
    let file = File::open(program).unwrap();
    file.sync_all().unwrap();
    posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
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
