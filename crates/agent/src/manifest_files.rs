//! Manifest files as a source of config.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use soloist_manager::{Changes, Manager, Source};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tracing::{error, info};

use crate::Error;
use crate::settle::{Snapshot, Writers};

/// How often the files are looked at. Looking, unlike inotify, sees every kind of replacement.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How many looks in a row must agree before a change is read.
const LOOKS_TO_SETTLE: u32 = 3;

/// Files and folders whose workloads a manager has been given.
pub struct ManifestFiles {
    paths: Arc<[PathBuf]>,
    loaded: Snapshot,
    reloader: Reloader,
}

/// Asks for the files to be read again, whether or not they seem to have changed.
#[derive(Clone, Debug, Default)]
pub struct Reloader(Arc<Notify>);

impl Reloader {
    /// Asks, and does not wait.
    pub fn reload(&self) {
        self.0.notify_one();
    }
}

impl ManifestFiles {
    /// Reads the files and gives their workloads to `manager`.
    pub async fn load(paths: Vec<PathBuf>, manager: &Manager) -> Result<Self, Error> {
        let paths = Arc::from(paths);
        let files =
            Self { loaded: Snapshot::take(&paths).await?, paths, reloader: Reloader::default() };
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
        let (mut latest, mut agreeing_looks, mut asked) =
            (self.loaded.clone(), LOOKS_TO_SETTLE, false);
        let mut has_told = false;
        loop {
            let is_being_written = writers.any(&latest);
            let is_due = asked || (latest != self.loaded && agreeing_looks >= LOOKS_TO_SETTLE);
            if is_due && is_being_written && !std::mem::replace(&mut has_told, true) {
                info!(
                    "the manifest is still being written; it is read when its writer has finished"
                );
            }
            if is_due && !is_being_written {
                match self.reload(&latest, manager).await {
                    Ok(Some(Changes { added, changed, removed, .. })) => {
                        info!(?added, ?changed, ?removed, "reloaded")
                    }
                    Ok(None) => {}
                    Err(refusal) => {
                        error!("the manifest is refused, and nothing has changed");
                        refusal.to_string().lines().for_each(|line| error!("{line}"));
                    }
                }
                (self.loaded, asked, has_told) = (latest.clone(), false, false);
            }
            asked |= tokio::time::timeout(LOOK_EVERY, self.reloader.0.notified()).await.is_ok();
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
