//! What a hub has pushed, as a source of config.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use atomic_write_file::AtomicWriteFile;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use soloist_leader::BoxError;
use soloist_manager::{Changes, Manager, Source};
use soloist_transport::v1::ApplyConfigRequest;
use soloist_workload::WorkloadConfig;
use tracing::{error, info};

use crate::Error;

/// The last good manifest from a hub. It is kept on disk, so that the agent starts without the hub.
pub struct PushedConfig {
    file: PathBuf,
    folder: PathBuf,
    /// Locked through each change.
    applied: Mutex<Option<Stored>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    format: u32,
    revision: u64,
    file_name: String,
    manifest: String,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl PushedConfig {
    /// Gives `manager` what is kept in `file`, if anything. Relative paths in a pushed manifest start
    /// at `folder`. A kept manifest that is damaged is logged and left, so that a new push can mend it.
    /// One that clashes with what `manager` already has is an error.
    pub fn open(file: PathBuf, folder: PathBuf, manager: &Manager) -> Result<Self, Error> {
        let made = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(file.parent().unwrap_or(Path::new(".")));
        let config = Self { file, folder, applied: Mutex::default() };
        made.and_then(|()| AtomicWriteFile::open(&config.file)?.discard())
            .map_err(|error| config.unwritable(error))?;
        match config.restore(manager) {
            Ok(Some((stored, configs))) => {
                manager.apply(&Source::Hub, &configs)?;
                *config.applied() = Some(stored);
            }
            Ok(None) => {}
            Err(reason) => {
                error!(name: "config.refused", "the pushed config in {} cannot be used; push it again: {reason}", config.file.display());
            }
        }
        Ok(config)
    }

    fn restore(
        &self,
        manager: &Manager,
    ) -> Result<Option<(Stored, Vec<WorkloadConfig>)>, BoxError> {
        let stored = match fs::read(&self.file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            bytes => serde_json::from_slice(&bytes?)?,
        };
        let configs = self.validate(&stored, manager)?;
        Ok(Some((stored, configs)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.applied().is_none()
    }

    /// This waits for the disk. If the manifest is refused, nothing changes.
    pub(crate) fn apply(
        &self,
        push: ApplyConfigRequest,
        manager: &Manager,
    ) -> Result<Changes, Error> {
        let mut applied = self.applied();
        let ApplyConfigRequest { revision, file_name, manifest, catching_up, .. } = push;
        if catching_up && applied.as_ref().is_some_and(|own| own.revision >= revision) {
            return Ok(Changes::default());
        }
        let unknown = applied.as_ref().map(|own| own.unknown.clone()).unwrap_or_default();
        let stored = Stored { format: 1, revision, file_name, manifest, unknown };
        let configs = self.validate(&stored, manager)?;
        // All that a full disk could refuse comes before the change, and only the rename after it.
        let staged = self.stage(&stored).map_err(|error| self.unwritable(error))?;
        let changes = manager.apply(&Source::Hub, &configs)?;
        *applied = Some(stored);
        let Changes { added, changed, removed, .. } = &changes;
        info!(name: "config.applied", revision, ?added, ?changed, ?removed, "applied a pushed config");
        staged.commit().map_err(|error| self.unwritable(error))?;
        Ok(changes)
    }

    fn validate(&self, stored: &Stored, manager: &Manager) -> Result<Vec<WorkloadConfig>, Error> {
        Ok(soloist_manifest::load_text(
            &stored.file_name,
            &stored.manifest,
            &self.folder,
            manager.catalog(),
        )?)
    }

    fn stage(&self, stored: &Stored) -> io::Result<AtomicWriteFile> {
        let mut file = AtomicWriteFile::open(&self.file)?;
        file.set_permissions(Permissions::from_mode(0o600))?;
        file.write_all(&serde_json::to_vec(stored)?)?;
        file.sync_all()?;
        Ok(file)
    }

    fn unwritable(&self, error: io::Error) -> Error {
        Error::PushedConfig(self.file.clone(), error)
    }

    fn applied(&self) -> MutexGuard<'_, Option<Stored>> {
        self.applied.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use soloist_transport::message;

    use super::*;

    #[tokio::test]
    async fn format_1_opens_keeps_unknown_fields_and_gives_way_only_to_a_new_push() {
        let folder = tempfile::tempdir().unwrap();
        let (file, manager) = (folder.path().join("g.json"), Manager::new(Default::default()));
        fs::write(&file, include_str!("../fixtures/pushed-v1.json")).unwrap();
        let config = PushedConfig::open(file.clone(), "/".into(), &manager).unwrap();
        let kept_after = |catching_up: bool| {
            config
                .apply(
                    message!(ApplyConfigRequest { revision: 7u64, manifest: "[]", catching_up }),
                    &manager,
                )
                .unwrap();
            serde_json::from_slice::<Value>(&fs::read(&file).unwrap()).unwrap()
        };
        assert_eq!(kept_after(true)["revision"], 1_798_000_000_000u64);
        let kept = kept_after(false);
        assert!(kept["revision"] == 7 && kept["fromLater"] == true);
    }
}
