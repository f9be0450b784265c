//! Removes what killed agents and guards cannot remove themselves: their cgroups, and their files in
//! `/dev/shm`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const CGROUP_PREFIX: &str = "soloist-guard-";
const SECRETS_PREFIX: &str = "soloist-secrets-";
const DEADLINE_PREFIX: &str = "soloist-deadline-";
/// How long a cgroup's processes get to end by themselves, and then again after a kill. A
/// container's keeper may still be removing its container.
const TIME_TO_END: Duration = Duration::from_secs(10);

/// The files and folders of one sandbox's processes. Those that are abandoned are removed on drop.
#[derive(Default)]
pub(crate) struct Leftovers(Mutex<BTreeSet<PathBuf>>);

fn has_prefix(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
}

impl Leftovers {
    /// Records those of a process that is about to be killed. It keeps each open.
    pub(crate) fn record(&self, pid: i32) {
        let files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        let prefixes = [CGROUP_PREFIX, SECRETS_PREFIX, DEADLINE_PREFIX];
        let paths = files
            .filter_map(|file| file.path().read_link().ok())
            .filter(|path| prefixes.iter().any(|prefix| has_prefix(path, prefix)));
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend(paths);
    }
}

impl Drop for Leftovers {
    fn drop(&mut self) {
        for path in self.0.get_mut().unwrap_or_else(PoisonError::into_inner).iter() {
            if has_prefix(path, SECRETS_PREFIX) {
                let _ = fs::remove_dir_all(path);
            } else if has_prefix(path, DEADLINE_PREFIX) {
                let _ = fs::remove_file(path);
            } else if !retry(|| has_live_guard(path) || remove_cgroup(path)) {
                let _ = fs::write(path.join("cgroup.kill"), "1");
                retry(|| remove_cgroup(path));
            }
        }
    }
}

/// A guard that lives holds a lock on its cgroup, and removes it when it ends.
fn has_live_guard(cgroup: &Path) -> bool {
    File::open(cgroup).is_ok_and(|folder| folder.try_lock().is_err())
}

/// Says whether the cgroup is gone. The kernel refuses to remove one that has processes.
fn remove_cgroup(cgroup: &Path) -> bool {
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
    for child in entries.map(|entry| entry.path()).filter(|path| path.is_dir()) {
        remove_cgroup(&child);
    }
    fs::remove_dir(cgroup).err().is_none_or(|error| error.kind() == ErrorKind::NotFound)
}

/// Unlike [`wait_until`](crate::wait_until) it never panics, as it may run during a panic.
fn retry(mut succeeds: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !succeeds() {
        if began.elapsed() > TIME_TO_END {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}
