//! A [`LeaseStore`] in Redis: one hash for each group, a script for the swap, and pub/sub.
//!
//! ```
//! use soloist_lease::{Group, Password};
//! use soloist_lease_redis::{RedisOptions, RedisStore};
//!
//! let options = RedisOptions::parse("redis://soloist@127.0.0.1:6379/2")?.password(Password::text("example"));
//! let store = RedisStore::new(options, &Group::new("reports")?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod options;
mod server;
mod stored;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
pub use options::RedisOptions;
use redis::{Cmd, FromRedisValue, cmd};
use soloist_lease::{
    BootTime, Changes, Connections, Entry, Group, Key, LeaseStore, StoreError, Swap, Version,
};

use crate::server::{Connection, Server};

/// Takes the hash, and the field, the expected version, the new content and the channel.
/// An empty version expects no record, and empty content deletes it.
const SWAP: &str = "
    local current = redis.call('HGET', KEYS[1], ARGV[1])
    if (current and string.match(current, '^[^ ]*') or '') ~= ARGV[2] then return 0 end
    if ARGV[3] == '' then
        redis.call('HDEL', KEYS[1], ARGV[1])
    else
        redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
    end
    redis.pcall('PUBLISH', ARGV[4], '')
    return 1";

/// One group's records in Redis. Nothing in it has a TTL.
pub struct RedisStore {
    server: Arc<Server>,
    connections: Connections<Connection>,
    hash: String,
}

impl RedisStore {
    /// Checks the options and the files that they name. It connects when it is first used.
    pub fn new(options: RedisOptions, group: &Group) -> Result<Self, StoreError> {
        options.client()?;
        let server = Arc::new(Server::new(options));
        let shared = server.clone();
        let connections = Connections::new(move || shared.clone().connect());
        Ok(Self { server, connections, hash: format!("soloist:v1:{group}") })
    }

    /// Channels are not divided by database, as keys are.
    fn channel(&self, key: &Key) -> String {
        format!("{}:{}:{key}", self.hash, self.server.database())
    }

    /// Sends the command that `build` makes from the server's run id, and returns that id too.
    async fn ask<T: FromRedisValue>(
        &self,
        key: Option<&Key>,
        by: BootTime,
        build: impl FnOnce(&str) -> Cmd,
    ) -> Result<(String, T), StoreError> {
        let call = |mut connection: Connection| async move {
            let answer = build(&connection.run).query_async(&mut connection.redis).await;
            let answer =
                (connection.run.clone(), answer.map_err(|error| self.server.explain(&error))?);
            Ok((connection, answer))
        };
        self.connections.call(key, by, call).await
    }

    async fn swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        by: BootTime,
        content: impl FnOnce(&str) -> String,
    ) -> Result<(String, bool), StoreError> {
        let build = |run: &str| {
            let mut script = cmd("EVAL");
            script
                .arg(SWAP)
                .arg(1)
                .arg(&self.hash)
                .arg(key.as_str())
                .arg(expected.map_or("", stored::stamp_of));
            script.arg(content(run)).arg(self.channel(key));
            script
        };
        self.ask(Some(key), by, build).await
    }
}

#[async_trait]
impl LeaseStore for RedisStore {
    async fn read(&self, key: &Key, by: BootTime) -> Result<Option<Entry>, StoreError> {
        let (run, content): (_, Option<Vec<u8>>) = self
            .ask(Some(key), by, |_| cmd("HGET").arg(&self.hash).arg(key.as_str()).clone())
            .await?;
        Ok(content.map(|content| stored::decode(key, &content, &run)))
    }

    async fn compare_and_swap(
        &self,
        key: &Key,
        expected: Option<&Version>,
        value: &str,
        by: BootTime,
    ) -> Result<Swap, StoreError> {
        let stamp = Version::random();
        let (run, written) =
            self.swap(key, expected, by, |run| stored::encode(stamp.as_str(), run, value)).await?;
        Ok(if written {
            Swap::Written(stored::version(stamp.as_str(), &run))
        } else {
            Swap::Conflict
        })
    }

    async fn delete(
        &self,
        key: &Key,
        expected: &Version,
        by: BootTime,
    ) -> Result<bool, StoreError> {
        Ok(self.swap(key, Some(expected), by, |_| String::new()).await?.1)
    }

    async fn list(&self, prefix: &str, by: BootTime) -> Result<Vec<(Key, Entry)>, StoreError> {
        let (run, all): (_, BTreeMap<String, Vec<u8>>) =
            self.ask(None, by, |_| cmd("HGETALL").arg(&self.hash).clone()).await?;
        let record = |(field, content): (String, Vec<u8>)| {
            let key = Key::new(field).ok().filter(|key| key.is_listed_under(prefix))?;
            Some((key.clone(), stored::decode(&key, &content, &run)))
        };
        Ok(all.into_iter().filter_map(record).collect())
    }

    async fn watch(&self, key: &Key, by: BootTime) -> Result<Changes, StoreError> {
        let subscription = by
            .bound(self.server.subscribe(self.channel(key)))
            .await
            .ok_or_else(StoreError::timed_out)??;
        Ok(subscription.into_on_message().map(drop).boxed())
    }

    fn may_lose_writes(&self) -> bool {
        true
    }
}
