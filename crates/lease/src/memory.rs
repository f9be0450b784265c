use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use tokio::sync::watch;

use crate::{BootTime, Changes, Entry, Key, LeaseStore, StoreError, Swap, Version};

/// A store within one process, for tests. Clones share their records.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    records: watch::Sender<BTreeMap<Key, Entry>>,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn replace(&self, key: &Key, expected: Option<&Version>, new: Option<Entry>) -> bool {
        self.records.send_if_modified(|records| {
            if records.get(key).map(|entry| &entry.version) != expected {
                return false;
            }
            match new {
                Some(entry) => records.insert(key.clone(), entry),
                None => records.remove(key),
            };
            true
        })
    }
}

#[async_trait]
impl LeaseStore for MemoryStore {
    async fn read(&self, key: &Key, _: BootTime) -> Result<Option<Entry>, StoreError> {
        Ok(self.records.borrow().get(key).cloned())
    }

    async fn compare_and_swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        value: &str,
        _: BootTime,
    ) -> Result<Swap, StoreError> {
        let version = Version::random();
        let written = self.replace(key, expected, Some(Entry::new(version.clone(), value)));
        Ok(if written { Swap::Written(version) } else { Swap::Conflict })
    }

    async fn delete(&self, key: &Key, expected: &Version, _: BootTime) -> Result<bool, StoreError> {
        Ok(self.replace(key, Some(expected), None))
    }

    async fn list(&self, prefix: &str, _: BootTime) -> Result<Vec<(Key, Entry)>, StoreError> {
        let records = self.records.borrow();
        let wanted = records.iter().filter(|(key, _)| key.is_listed_under(prefix));
        Ok(wanted.map(|(key, entry)| (key.clone(), entry.clone())).collect())
    }

    async fn watch(&self, _: &Key, _: BootTime) -> Result<Changes, StoreError> {
        let changes = stream::unfold(self.records.subscribe(), |mut records| async {
            records.changed().await.ok().map(|()| ((), records))
        });
        Ok(changes.boxed())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::sync::Arc;

    use super::*;

    #[tokio::test]
    async fn conforms() {
        let mut groups = HashMap::<_, MemoryStore>::new();
        crate::conformance::check(async |group| {
            Arc::new(groups.entry(group).or_default().clone()) as _
        })
        .await;
    }
}
