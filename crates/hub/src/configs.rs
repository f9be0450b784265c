//! Each group's pushed manifests, in a file for each group.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use soloist_lease::Group;
use tokio::sync::watch;

use crate::Error;
use crate::disk::{self, unix_ms};

const MOST_GROUPS: usize = 50_000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Revision {
    pub(crate) revision: u64,
    pub(crate) file_name: String,
    pub(crate) manifest: String,
    /// Whether a member has refused it.
    #[serde(default)]
    refused: bool,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pushes {
    format: u32,
    pub(crate) latest: Option<Revision>,
    /// The latest that any member has applied, for a newcomer that refuses `latest` as the others did.
    pub(crate) last_applied: Option<Revision>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl Pushes {
    /// Whether the latest has been refused, and applied by nobody. An operator takes that for the end of it.
    pub(crate) fn is_latest_rejected(&self) -> bool {
        self.latest
            .as_ref()
            .is_some_and(|latest| latest.refused && !self.has_been_applied(latest.revision))
    }

    pub(crate) fn has_been_applied(&self, revision: u64) -> bool {
        self.last_applied.as_ref().is_some_and(|applied| applied.revision >= revision)
    }
}

pub(crate) struct Configs {
    folder: PathBuf,
    groups: Mutex<HashMap<String, watch::Sender<Pushes>>>,
    /// Held while a file is written, so that readers need not wait for the disk.
    writing: Mutex<()>,
}

impl Configs {
    pub(crate) fn open(folder: PathBuf) -> Result<Self, Error> {
        disk::make_folder(&folder)?;
        let mut groups = HashMap::new();
        for entry in folder.read_dir().map_err(disk::failed(&folder))? {
            let entry = entry.map_err(disk::failed(&folder))?;
            let name = entry.file_name();
            if let Some(group) =
                name.to_str().and_then(|name| Group::new(name.strip_suffix(".json")?).ok())
            {
                groups.extend(
                    disk::read(&entry.path())?
                        .map(|pushes| (group.to_string(), watch::Sender::new(pushes))),
                );
            }
        }
        Ok(Self { folder, groups: Mutex::new(groups), writing: Mutex::default() })
    }

    pub(crate) fn watch(&self, group: &str) -> watch::Receiver<Pushes> {
        self.of(group).subscribe()
    }

    /// Stores a manifest, and gives its revision. This waits for the disk.
    pub(crate) fn push(
        &self,
        group: &Group,
        file_name: String,
        manifest: String,
    ) -> Result<u64, Error> {
        let mut revision = 0;
        self.change(group.as_str(), |pushes| {
            // With the time in it, it rises even after the hub's data is lost.
            revision = unix_ms()
                .max(pushes.latest.as_ref().map_or(0, |latest| latest.revision.saturating_add(1)));
            pushes.latest = Some(Revision {
                revision,
                file_name,
                manifest,
                refused: false,
                unknown: Map::new(),
            });
            true
        })?;
        Ok(revision)
    }

    /// This waits for the disk.
    pub(crate) fn note_answer(
        &self,
        group: &str,
        push: Revision,
        is_applied: bool,
    ) -> Result<(), Error> {
        self.change(group, |pushes| match pushes.latest.as_mut() {
            Some(latest) if !is_applied => {
                latest.revision == push.revision && !std::mem::replace(&mut latest.refused, true)
            }
            _ => {
                let is_new = is_applied && !pushes.has_been_applied(push.revision);
                pushes.last_applied = Some(push);
                is_new
            }
        })
    }

    fn change(&self, group: &str, change: impl FnOnce(&mut Pushes) -> bool) -> Result<(), Error> {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let is_full = {
            let groups = self.groups.lock().unwrap_or_else(PoisonError::into_inner);
            groups.len() >= MOST_GROUPS && !groups.contains_key(group)
        };
        if is_full {
            return Err(Error::Full("groups"));
        }
        let current = self.of(group);
        let mut pushes = current.borrow().clone();
        if change(&mut pushes) {
            disk::write(&self.folder.join(format!("{group}.json")), &pushes)?;
            current.send_replace(pushes);
        }
        Ok(())
    }

    fn of(&self, group: &str) -> watch::Sender<Pushes> {
        let none = || {
            watch::Sender::new(Pushes {
                format: 1,
                latest: None,
                last_applied: None,
                unknown: Map::new(),
            })
        };
        self.groups
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(group.to_owned())
            .or_insert_with(none)
            .clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_and_keeps_unknown_fields() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a.b.json");
        std::fs::write(&file, include_str!("../fixtures/config-v1.json")).unwrap();
        let configs = Configs::open(folder.path().to_owned()).unwrap();
        assert!(
            configs.push(&Group::new("a.b").unwrap(), "new".into(), "[]".into()).unwrap()
                > 1_798_000_000_001
        );

        let stored: Value = disk::read(&file).unwrap().unwrap();
        assert_eq!(
            [&stored["latest"]["manifest"], &stored["lastApplied"]["manifest"]],
            ["[]", "workloads: []\n"]
        );
        assert_eq!([&stored["lastApplied"]["fromLater"], &stored["fromLater"]], [1, 2]);
    }
}
