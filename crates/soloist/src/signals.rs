//! What signals mean to a member of a group.

use std::io;

use soloist_agent::Reloader;
use soloist_guard::Guard;
use soloist_leader::CancellationToken;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::{info, warn};

pub(crate) struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
    ignores_hangups: bool,
}

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        let ignores_hangups = is_hangup_ignored();
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
            ignores_hangups,
        })
    }

    pub(crate) fn ignore_hangups(&mut self) {
        self.ignores_hangups = true;
    }

    /// Waits for SIGTERM or SIGINT.
    pub(crate) async fn next_stop(&mut self) -> SignalKind {
        either(&mut self.terminate, &mut self.interrupt).await
    }

    /// Stops gracefully at the first signal and kills at the second, whose number it returns.
    /// SIGHUP reloads where there is something to reload, and otherwise stops, but never kills.
    pub(crate) async fn obey(
        &mut self,
        shutdown: &CancellationToken,
        guard: &Guard,
        reloader: Option<Reloader>,
    ) -> i32 {
        let mut was_asked = false;
        loop {
            let kind = tokio::select! {
                kind = either(&mut self.terminate, &mut self.interrupt) => kind,
                _ = self.hangup.recv() => {
                    match &reloader {
                        Some(reloader) => reloader.reload(),
                        None if self.ignores_hangups => {}
                        None => shutdown.cancel(),
                    }
                    continue;
                }
            };
            if was_asked {
                warn!("killing the workloads");
                guard.kill_all();
                return kind.as_raw_value();
            }
            info!("stopping; a second signal kills");
            was_asked = true;
            shutdown.cancel();
        }
    }
}

async fn either(terminate: &mut Signal, interrupt: &mut Signal) -> SignalKind {
    tokio::select! {
        _ = terminate.recv() => SignalKind::terminate(),
        _ = interrupt.recv() => SignalKind::interrupt(),
    }
}

fn is_hangup_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & 1 == 1)
}
