//! The tests that every [`LeaseStore`] must pass.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "this is a test suite")]

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;

use crate::{BootTime, Entry, Group, Holder, Key, LeaseRecord, LeaseStore, Swap, Token, Version};

/// Runs the suite, and panics at the first failure.
///
/// `open` makes a new client for a group. The suite draws group names that have never been used.
pub async fn check(mut open: impl AsyncFnMut(Group) -> Arc<dyn LeaseStore>) {
    let fresh = || Group::new(format!("conformance-{}", Version::random().as_str())).unwrap();
    for key in [Key::lease(), Key::new("runs/Team_a/report.v2").unwrap()] {
        let group = fresh();
        let mut clients = Vec::new();
        for _ in 0..8 {
            clients.push(open(group.clone()).await);
        }
        let (one, other) = (clients[0].as_ref(), clients[1].as_ref());
        swaps_only_the_expected_version(one, other, &key).await;
        versions_never_come_back(one, &key).await;
        watches_see_writes_and_deletes(one, other, &key).await;
        a_race_has_one_winner(&clients, &key).await;
        let stranger = open(fresh()).await;
        assert_eq!(stranger.read(&key, soon()).await.unwrap(), None, "groups share nothing");
    }
    lists_by_prefix(open(fresh()).await.as_ref()).await;
    text_stays_text(open(fresh()).await.as_ref()).await;
}

fn soon() -> BootTime {
    BootTime::now() + Duration::from_secs(30)
}

/// Stores may interpret the lease, so every value is a valid lease record.
fn value(number: usize) -> String {
    let mut record = LeaseRecord::default();
    record.holder = Some(Holder::new("tester", "0123456789abcdef"));
    record.lease = Duration::from_millis(2500);
    record.token = Token::new(number as u64);
    record.nonce = format!("nonce-{number}");
    record.encode()
}

async fn put(
    store: &dyn LeaseStore,
    key: &Key,
    expected: Option<&Version>,
    value: &str,
) -> Version {
    match store.compare_and_swap(key, expected, value, soon()).await.unwrap() {
        Swap::Written(version) => version,
        Swap::Conflict => panic!("a write to `{key}` at its current version was refused"),
    }
}

async fn swaps_only_the_expected_version(one: &dyn LeaseStore, other: &dyn LeaseStore, key: &Key) {
    let refused = async |expected| {
        other.compare_and_swap(key, expected, &value(9), soon()).await.unwrap() == Swap::Conflict
    };
    assert_eq!(one.read(key, soon()).await.unwrap(), None);
    let first = put(one, key, None, &value(1)).await;
    assert!(refused(None).await, "a record is created once");

    let second = put(other, key, Some(&first), &value(2)).await;
    assert!(refused(Some(&first)).await, "an old version cannot be replaced");
    assert!(!other.delete(key, &first, soon()).await.unwrap(), "an old version cannot be deleted");
    assert_eq!(one.read(key, soon()).await.unwrap(), Some(Entry::new(second.clone(), value(2))));

    assert!(other.delete(key, &second, soon()).await.unwrap());
    assert!(!other.delete(key, &second, soon()).await.unwrap(), "a record is deleted once");
    assert!(refused(Some(&second)).await, "a deleted record cannot be replaced");
    assert_eq!(one.read(key, soon()).await.unwrap(), None);
}

async fn versions_never_come_back(store: &dyn LeaseStore, key: &Key) {
    let mut seen = HashSet::new();
    for _ in 0..3 {
        let created = put(store, key, None, &value(1)).await;
        let replaced = put(store, key, Some(&created), &value(2)).await;
        assert!(store.delete(key, &replaced, soon()).await.unwrap());
        assert!(seen.insert(created) && seen.insert(replaced), "a version came back");
    }
}

async fn watches_see_writes_and_deletes(
    writer: &dyn LeaseStore,
    watcher: &dyn LeaseStore,
    key: &Key,
) {
    let mut changes = watcher.watch(key, soon()).await.unwrap();
    let mut until_seen = async |expected: Option<&Version>| loop {
        soon().bound(changes.next()).await.flatten().expect("the watch missed a change");
        if watcher.read(key, soon()).await.unwrap().map(|entry| entry.version).as_ref() == expected
        {
            break;
        }
    };
    let created = put(writer, key, None, &value(1)).await;
    until_seen(Some(&created)).await;
    let replaced = put(writer, key, Some(&created), &value(2)).await;
    until_seen(Some(&replaced)).await;
    assert!(writer.delete(key, &replaced, soon()).await.unwrap());
    until_seen(None).await;
}

async fn a_race_has_one_winner(clients: &[Arc<dyn LeaseStore>], key: &Key) {
    let mut expected = None;
    for round in 0..20 {
        let attempts = clients.iter().enumerate().map(async |(index, client)| {
            let value = value(round * 100 + index);
            match client.compare_and_swap(key, expected.as_ref(), &value, soon()).await.unwrap() {
                Swap::Written(version) => Some(Entry::new(version, value)),
                Swap::Conflict => None,
            }
        });
        let winners: Vec<_> = join_all(attempts).await.into_iter().flatten().collect();
        let stored = clients[0].read(key, soon()).await.unwrap().unwrap();
        assert_eq!(winners, std::slice::from_ref(&stored), "round {round}");
        expected = Some(stored.version);
    }
}

async fn lists_by_prefix(store: &dyn LeaseStore) {
    let mut all = Vec::new();
    for (index, key) in ["a/1", "a/B", "a/b", "a_c", "abc", "lease", "z"].into_iter().enumerate() {
        let key = Key::new(key).unwrap();
        let version = put(store, &key, None, &value(index)).await;
        all.push((key, Entry::new(version, value(index))));
    }
    all.retain(|(key, _)| !key.is_lease());
    assert_eq!(store.list("", soon()).await.unwrap(), all);
    assert_eq!(store.list("a/", soon()).await.unwrap(), all[..3]);
    assert_eq!(store.list("a_", soon()).await.unwrap(), all[3..4], "a prefix is not a pattern");
    assert_eq!(store.list("a*", soon()).await.unwrap(), [], "a prefix is not a pattern");

    assert!(store.delete(&all[0].0, &all[0].1.version, soon()).await.unwrap());
    assert_eq!(store.list("a/", soon()).await.unwrap(), all[1..3]);
}

async fn text_stays_text(store: &dyn LeaseStore) {
    let key = Key::new("k".repeat(240)).unwrap();
    let text = "'; -- \"quoted\" \\ $1 %s\r\n\u{1F3BB} ".repeat(1500);
    let version = put(store, &key, None, &text).await;
    assert_eq!(store.read(&key, soon()).await.unwrap(), Some(Entry::new(version, text)));
}
