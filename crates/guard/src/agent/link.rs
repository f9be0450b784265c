//! One guard process and the sockets to it.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::net::{AddressFamily, SendFlags, SocketFlags, SocketType, send, socketpair};
use soloist_lease::Term;
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use super::{GuardOptions, orphans};
use crate::Error;
use crate::processes::{Process, check_proc};
use crate::protocol::{Renewal, Report, Request, SOCKETS_VARIABLE, Wire, unless_blocked};

const TIME_TO_START: Duration = Duration::from_secs(10);

pub(super) struct Link {
    process: Child,
    /// When the guard started, in the ticks of `/proc`.
    started: u64,
    requests: UnixStream,
    deadlines: Arc<OwnedFd>,
    wire: Wire,
}

impl Link {
    pub(super) async fn open(options: &GuardOptions) -> Result<Self, Error> {
        check_proc().map_err(Error::Start)?;
        let mut link = Self::spawn(options).map_err(|error| Error::Start(error.to_string()))?;
        link.send(&Request::Setup(options.setup.clone()), Vec::new())?;
        match tokio::time::timeout(TIME_TO_START, link.next_report()).await {
            Ok(Ok(Report::Ready(outcome))) => outcome.map(|()| link).map_err(Error::Start),
            _ => {
                let _ = link.process.start_kill();
                Err(Error::Start("its process did not answer".into()))
            }
        }
    }

    fn spawn(options: &GuardOptions) -> io::Result<Self> {
        let pair = |kind| {
            socketpair(
                AddressFamily::UNIX,
                kind,
                SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
                None,
            )
        };
        let (requests, far_requests) = pair(SocketType::STREAM)?;
        let (deadlines, far_deadlines) = pair(SocketType::SEQPACKET)?;
        let inherited = [far_requests.as_raw_fd(), far_deadlines.as_raw_fd()];

        // This very executable, even if an upgrade has replaced its file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("soloist-guard").args(&options.arguments);
        command.env(SOCKETS_VARIABLE, format!("{},{}", inherited[0], inherited[1]));
        // SAFETY: between the fork and the exec, this only makes system calls on numbers.
        unsafe {
            command.pre_exec(move || {
                for socket in inherited {
                    nix::errno::Errno::result(libc::fcntl(socket, libc::F_SETFD, 0))?;
                }
                // Out of reach of Ctrl-C, Ctrl-Z, and signals to the agent's group.
                Ok(rustix::process::setsid().map(drop)?)
            });
        }
        let process = command.spawn()?;
        let started =
            process.id().and_then(|pid| Process::find(pid as i32)).map_or(0, |guard| guard.started);
        let requests = UnixStream::from_std(requests.into())?;
        Ok(Self {
            process,
            started,
            requests,
            deadlines: Arc::new(deadlines),
            wire: Wire::default(),
        })
    }

    /// Sends each deadline of `term` straight from the election's thread.
    pub(super) fn forward_deadlines(&self, term: &Term) {
        let (socket, token) = (self.deadlines.clone(), term.token());
        term.on_deadline(move |deadline| {
            // A guard that does not read keeps its earlier deadline, which is the safe side.
            if let Ok(packet) = postcard::to_stdvec(&Renewal { token, deadline }) {
                let _ = send(&socket, &packet, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
            }
        });
    }

    /// Queues a request, which goes out while [`Self::next_report`] is awaited.
    pub(super) fn send(&mut self, request: &Request, fds: Vec<OwnedFd>) -> io::Result<()> {
        self.wire.push(request, fds)
    }

    /// Fails when the guard has ended. Safe to cancel.
    pub(super) async fn next_report(&mut self) -> io::Result<Report> {
        loop {
            if let Some(report) = self.wire.pop()? {
                return Ok(report);
            }
            let writable = self.wire.has_unsent().then_some(Interest::WRITABLE);
            let socket = &self.requests;
            socket
                .ready(
                    writable.map_or(Interest::READABLE, |writable| writable | Interest::READABLE),
                )
                .await?;
            unless_blocked(socket.try_io(Interest::READABLE, || self.wire.fill(socket)))?;
            // If the guard has ended, its last reports are still to be read.
            let _ = socket.try_io(Interest::WRITABLE, || self.wire.flush(socket));
        }
    }

    /// A report that is already there, though the runtime may not have noticed, as after a pause.
    pub(super) fn overlooked_report(&mut self) -> Option<Report> {
        self.wire.fill(&self.requests).ok()?;
        self.wire.pop().ok()?
    }

    /// Makes sure that the guard, and all that it left behind, is gone.
    pub(super) async fn bury(mut self, keepers: Arc<[i32]>) {
        let _ = self.process.kill().await;
        orphans::kill_all_since(self.started, keepers).await;
    }
}
