//! The host's processes, as `/proc` shows them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};

use nix::sys::signal::{Signal, kill};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open, pidfd_send_signal};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Process {
    pub(crate) pid: i32,
    pub(crate) parent: i32,
    pub(crate) group: i32,
    pub(crate) session: i32,
    /// In clock ticks since boot. With the pid, it names a process for good.
    pub(crate) started: u64,
    pub(crate) is_zombie: bool,
}

impl Process {
    pub(crate) fn find(pid: i32) -> Option<Self> {
        let mut stat = [0; 1024];
        let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut stat).ok()?;
        Self::parse(pid, &String::from_utf8_lossy(&stat[..length]))
    }

    fn parse(pid: i32, stat: &str) -> Option<Self> {
        // The name before these fields is the process's to choose.
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        Some(Self {
            pid,
            is_zombie: fields.next()? == "Z",
            parent: fields.next()?.parse().ok()?,
            group: fields.next()?.parse().ok()?,
            session: fields.next()?.parse().ok()?,
            started: fields.nth(15)?.parse().ok()?,
        })
    }

    /// Signals this very process, and never a later one with its pid.
    pub(crate) fn signal(&self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.pid) else { return };
        let handle = pidfd_open(pid, PidfdFlags::empty());
        if Self::find(self.pid).is_none_or(|now| now.started != self.started) {
            return;
        }
        match (handle, rustix::process::Signal::from_named_raw(signal as i32)) {
            (Ok(handle), Some(signal)) => drop(pidfd_send_signal(handle, signal)),
            (Err(Errno::SRCH), _) => {}
            _ => drop(kill(nix::unistd::Pid::from_raw(self.pid), signal)),
        }
    }
}

/// One pass over `/proc`. A child of ours that is not reaped during the pass is always in it.
pub(crate) struct Census {
    children: HashMap<i32, Vec<Process>>,
}

impl Census {
    pub(crate) fn take() -> io::Result<Self> {
        let mut children = HashMap::<_, Vec<_>>::new();
        for entry in fs::read_dir("/proc")? {
            let pid = entry?.file_name().to_str().and_then(|name| name.parse().ok());
            if let Some(process) = pid.and_then(Process::find) {
                children.entry(process.parent).or_default().push(process);
            }
        }
        if children.is_empty() {
            Err(io::Error::other("/proc cannot be read"))
        } else {
            Ok(Self { children })
        }
    }

    pub(crate) fn own_children(&self) -> &[Process] {
        self.children_of(std::process::id() as i32)
    }

    pub(crate) fn children_of(&self, pid: i32) -> &[Process] {
        self.children.get(&pid).map_or(&[], Vec::as_slice)
    }

    /// `root` and all that descend from it.
    pub(crate) fn tree(&self, root: Process) -> Vec<Process> {
        let mut tree = vec![root];
        let mut visited = 0;
        while let Some(&process) = tree.get(visited) {
            tree.extend(self.children_of(process.pid).iter().filter(|child| child.pid != root.pid));
            visited += 1;
        }
        tree
    }
}

/// Fails unless `/proc` numbers processes as we do.
pub(crate) fn check_proc() -> Result<(), String> {
    match fs::read_link("/proc/self") {
        Ok(own) if own.to_str() == Some(&std::process::id().to_string()) => Ok(()),
        _ => Err(
            "/proc is missing or belongs to another PID namespace; mount one for this namespace"
                .into(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::Process;

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let stat = "7 (a) Z 1 1 1) S 4 5 6 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 900 0 0";
        let expected =
            Process { pid: 7, parent: 4, group: 5, session: 6, started: 900, is_zombie: false };
        assert_eq!(Process::parse(7, stat), Some(expected));
    }
}
