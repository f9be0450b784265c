use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{BootTime, Key, LeaseStore, StepDown, StoreError, Swap, Term, Token};

const TIME_LIMIT: Duration = Duration::from_secs(5);

/// A group's durable records, as one term sees them. Each bears the token of the last term that
/// touched it, and an older term is refused.
pub struct Records<'a> {
    term: &'a Term,
    store: &'a dyn LeaseStore,
}

/// Why a record could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// A newer term has stamped the record. This term has been ended.
    #[error("the record `{0}` belongs to the newer term {1}")]
    Fenced(Key, Token),
    /// The record does not hold what was expected. It is left as it is.
    #[error("the record `{0}` cannot be read ({1}); repair it or remove it from the lease store")]
    Corrupt(Key, #[source] serde_json::Error),
    /// Only the election writes the lease.
    #[error("the key `lease` is reserved for the election; choose another")]
    Reserved,
    /// The store failed, and a write may or may not have taken effect.
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Serialize, Deserialize)]
struct Stamped {
    format: u32,
    token: Token,
    data: Value,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl<'a> Records<'a> {
    pub(crate) fn new(term: &'a Term, store: &'a dyn LeaseStore) -> Self {
        Self { term, store }
    }

    /// Reads the record, and leaves it open to older terms.
    pub async fn read<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>, RecordError> {
        Self::peek(self.store, key, BootTime::now() + TIME_LIMIT).await
    }

    /// The same, for one who has no term.
    pub async fn peek<T: DeserializeOwned>(
        store: &dyn LeaseStore,
        key: &Key,
        by: BootTime,
    ) -> Result<Option<T>, RecordError> {
        let entry = store.read(key, by).await?;
        let data =
            |text: &str| Option::<T>::deserialize(serde_json::from_str::<Stamped>(text)?.data);
        entry
            .map_or(Ok(None), |entry| data(&entry.value))
            .map_err(|error| RecordError::Corrupt(key.clone(), error))
    }

    /// Stamps the record with this term's token and reads it. No older term can change it after.
    pub async fn claim<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>, RecordError> {
        self.stamp(key, |data| Option::<T>::deserialize(&*data)).await
    }

    /// Replaces the record with what `change` makes of it, and returns that. `change` is called
    /// again if another write came first.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        key: &Key,
        mut change: impl FnMut(Option<T>) -> T,
    ) -> Result<T, RecordError> {
        self.stamp(key, |data| {
            let changed = change(Option::<T>::deserialize(&*data)?);
            *data = serde_json::to_value(&changed)?;
            Ok(changed)
        })
        .await
    }

    /// Removes the record, unless a newer term has it. An older term could then write it anew.
    pub async fn remove(&self, key: &Key) -> Result<(), RecordError> {
        self.claim::<Value>(key).await?;
        let by = BootTime::now() + TIME_LIMIT;
        let is_own = |text: &str| {
            serde_json::from_str::<Stamped>(text)
                .is_ok_and(|record| record.token == self.term.token())
        };
        if let Some(entry) = self.store.read(key, by).await?.filter(|entry| is_own(&entry.value)) {
            self.store.delete(key, &entry.version, by).await?;
        }
        Ok(())
    }

    async fn stamp<T>(
        &self,
        key: &Key,
        mut edit: impl FnMut(&mut Value) -> Result<T, serde_json::Error>,
    ) -> Result<T, RecordError> {
        if key.is_lease() {
            return Err(RecordError::Reserved);
        }
        let token = self.term.token();
        let corrupt = |error| RecordError::Corrupt(key.clone(), error);
        let by = BootTime::now() + TIME_LIMIT;
        while BootTime::now() < by {
            let entry = self.store.read(key, by).await?;
            let mut record = match &entry {
                Some(entry) => serde_json::from_str(&entry.value).map_err(corrupt)?,
                None => Stamped { format: 1, token, data: Value::Null, unknown: Map::new() },
            };
            if record.token > token {
                self.term.step_down(StepDown::outbid(record.token));
                return Err(RecordError::Fenced(key.clone(), record.token));
            }
            record.token = token;
            let outcome = edit(&mut record.data).map_err(corrupt)?;
            let value = serde_json::to_string(&record).map_err(corrupt)?;
            if entry.as_ref().is_some_and(|entry| entry.value == value) {
                return Ok(outcome);
            }
            let expected = entry.as_ref().map(|entry| &entry.version);
            if self.store.compare_and_swap(key, expected, &value, by).await? != Swap::Conflict {
                return Ok(outcome);
            }
        }
        Err(StoreError::timed_out().into())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{Deadline, MemoryStore, TermControl, TermEnd};

    fn term(store: &MemoryStore, token: u64) -> TermControl {
        let deadline = Deadline::after(BootTime::now(), Duration::from_secs(3600));
        TermControl::begin(Token::new(token), "test", deadline, Arc::new(store.clone()))
    }

    #[tokio::test]
    async fn a_claim_shuts_out_older_terms_even_where_nothing_was_stored() {
        let (store, key) = (MemoryStore::new(), Key::new("count").unwrap());
        let (old, new) = (term(&store, 1), term(&store, 2));
        assert_eq!(new.term().records().claim::<u32>(&key).await.unwrap(), None);

        let refused = old.term().records().update(&key, |_| 7).await;
        assert!(matches!(refused, Err(RecordError::Fenced(_, token)) if token.get() == 2));
        assert_eq!(old.term().ended().await, TermEnd::SteppedDown(StepDown::outbid(Token::new(2))));
        assert_eq!(new.term().records().update(&key, |n| n.unwrap_or(0) + 1).await.unwrap(), 1);
    }

    #[tokio::test]
    async fn format_1_opens_and_keeps_unknown_fields() {
        let (store, key) = (MemoryStore::new(), Key::new("stopped").unwrap());
        let (fixture, by) = (include_str!("../fixtures/record-v1.json"), BootTime::now());
        let _ = store.compare_and_swap(&key, None, fixture, by).await.unwrap();

        let newer = term(&store, u64::MAX);
        let names = newer.term().records().claim::<Vec<String>>(&key).await.unwrap();
        assert_eq!(names.unwrap(), ["poller"]);
        let stored = store.read(&key, by).await.unwrap().unwrap().value;
        assert_eq!(stored, fixture.trim().replace("1798000000000", &u64::MAX.to_string()));
    }
}
