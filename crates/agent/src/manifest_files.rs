//! Manifest files as a source of config.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use soloist_manager::{Changes, Manager, Source};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{error, info};

use crate::Error;
use crate::settle::{Snapshot, Writers};

/// How often the files are looked at while something is going on in their folders.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// And otherwise. Looking, unlike inotify, sees every kind of replacement.
const IDLY_EVERY: Duration = Duration::from_secs(2);
/// How many looks in a row must agree before a change is read.
const LOOKS_TO_SETTLE: u32 = 3;

/// Files and folders whose workloads a manager has been given.
pub struct ManifestFiles {
    paths: Arc<[PathBuf]>,
    loaded: Snapshot,
    reloader: Reloader,
    requests: mpsc::Receiver<Waiter>,
}

type Waiter = oneshot::Sender<Result<Changes, String>>;

/// Asks for the files to be read again, whether or not they seem to have changed.
#[derive(Clone, Debug)]
pub struct Reloader(mpsc::Sender<Waiter>);

impl Reloader {
    /// Asks, and does not wait.
    pub fn reload(&self) {
        // If the queue is full, a reload is on its way.
        let _ = self.0.try_send(oneshot::channel().0);
    }

    /// Asks, and gives what has changed or why nothing has.
    pub(crate) async fn reload_and_wait(&self) -> Result<Changes, String> {
        let (waiter, outcome) = oneshot::channel();
        let _ = self.0.send(waiter).await;
        outcome.await.unwrap_or_else(|_| Err("the agent is exiting".to_owned()))
    }
}

impl ManifestFiles {
    /// Reads the files and gives their workloads to `manager`.
    pub async fn load(paths: Vec<PathBuf>, manager: &Manager) -> Result<Self, Error> {
        let paths = Arc::from(paths);
        let (reloader, requests) = mpsc::channel(16);
        let files = Self {
            loaded: Snapshot::take(&paths).await?,
            paths,
            reloader: Reloader(reloader),
            requests,
        };
        let (paths, catalog) = (files.paths.clone(), manager.catalog().clone());
        manager.apply(
            &Source::Files,
            &spawn_blocking(move || soloist_manifest::load(&paths, &catalog)).await??,
        )?;
        Ok(files)
    }

    /// The way to ask for a reload once an agent follows these files.
    pub fn reloader(&self) -> Reloader {
        self.reloader.clone()
    }

    /// Never returns.
    pub(crate) async fn follow(mut self, manager: &Manager) {
        let mut writers = Writers::new();
        let (mut latest, mut agreeing_looks) = (self.loaded.clone(), LOOKS_TO_SETTLE);
        let (mut waiters, mut has_told) = (Vec::<Waiter>::new(), false);
        loop {
            let (is_being_written, looked_at) = (writers.any(&latest), Instant::now());
            let is_due =
                !waiters.is_empty() || (latest != self.loaded && agreeing_looks >= LOOKS_TO_SETTLE);
            if is_due && is_being_written && !std::mem::replace(&mut has_told, true) {
                info!(
                    "the manifest is still being written; it is read when its writer has finished"
                );
            }
            if is_due && !is_being_written {
                if let Some(outcome) = self.reload(&latest, manager).await.transpose() {
                    let outcome = outcome.map_err(|refusal| refusal.to_string());
                    tell(&outcome);
                    waiters.drain(..).for_each(|waiter| drop(waiter.send(outcome.clone())));
                }
                (self.loaded, has_told) = (latest.clone(), false);
            }
            let is_idle = latest == self.loaded && waiters.is_empty();
            let next_look = async {
                if is_idle {
                    let _ = timeout(IDLY_EVERY, writers.until_stirring()).await;
                }
                // After a quiet spell, the first look is not put off.
                sleep_until(looked_at + LOOK_EVERY).await;
            };
            if let Some(waiter) =
                tokio::select! { waiter = self.requests.recv() => waiter, () = next_look => None }
            {
                waiters.retain(|waiter| !waiter.is_closed());
                waiters.push(waiter);
            }
            if let Ok(snapshot) = Snapshot::take(&self.paths).await {
                agreeing_looks =
                    if snapshot == latest { agreeing_looks.saturating_add(1) } else { 1 };
                latest = snapshot;
            }
        }
    }

    /// `None` means that the files changed while they were read, so the next look finds them new.
    async fn reload(&self, before: &Snapshot, manager: &Manager) -> Result<Option<Changes>, Error> {
        let (paths, catalog) = (self.paths.clone(), manager.catalog().clone());
        let configs = spawn_blocking(move || soloist_manifest::load(&paths, &catalog)).await?;
        if Snapshot::take(&self.paths).await? != *before {
            return Ok(None);
        }
        let manager = manager.clone();
        Ok(Some(
            spawn_blocking(move || Ok::<_, Error>(manager.apply(&Source::Files, &configs?)?))
                .await??,
        ))
    }
}

fn tell(outcome: &Result<Changes, String>) {
    match outcome {
        Ok(Changes { added, changed, removed, .. }) => {
            info!(name: "config.applied", ?added, ?changed, ?removed, "reloaded")
        }
        Err(refusal) => {
            error!(name: "config.refused", "the manifest is refused, and nothing has changed");
            refusal.lines().for_each(|line| error!(name: "config.refused", "{line}"));
        }
    }
}
