//! Connecting to a server, and checking that it can keep a lease.

use std::sync::{Arc, Once};

use redis::aio::{MultiplexedConnection, PubSub};
use redis::{AsyncConnectionConfig, Client, ErrorKind, RedisError, cmd};
use soloist_lease::{StoreError, StoreErrorKind};
use tracing::warn;

use crate::RedisOptions;

pub(crate) struct Connection {
    pub(crate) redis: MultiplexedConnection,
    /// The server's run id; empty if it will not say.
    pub(crate) run: String,
}

pub(crate) struct Server {
    options: RedisOptions,
    name: String,
    warn_once: Once,
}

impl Server {
    pub(crate) fn new(options: RedisOptions) -> Self {
        Self { name: format!("Redis at {}", options.info.addr()), options, warn_once: Once::new() }
    }

    pub(crate) fn database(&self) -> i64 {
        self.options.info.redis_settings().db()
    }

    async fn client(&self) -> Result<Client, StoreError> {
        let options = self.options.clone();
        tokio::task::spawn_blocking(move || options.client())
            .await
            .map_err(|error| StoreError::in_transit(&self.name, &error))?
    }

    pub(crate) async fn connect(self: Arc<Self>) -> Result<Connection, StoreError> {
        // Each call brings its own deadline.
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connected =
            self.client().await?.get_multiplexed_async_connection_with_config(&config).await;
        let mut redis = connected.map_err(|error| self.explain(&error))?;
        let info: String = match cmd("INFO").query_async(&mut redis).await {
            Ok(info) => info,
            Err(refusal) if matches!(refusal.code(), Some("NOPERM" | "ERR")) => String::new(),
            Err(error) => return Err(self.explain(&error)),
        };
        let field =
            |name: &str| info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        match field("maxmemory_policy") {
            Some(policy) if policy.starts_with("allkeys") && !self.options.allow_eviction => {
                let message = format!(
                    "{} has the maxmemory-policy {policy:?}, which can drop the lease; set it to noeviction or a \
                     volatile-* policy, or add allow-eviction=true to the URL",
                    self.name
                );
                return Err(StoreError::new(StoreErrorKind::Unsuitable, message));
            }
            Some(_) => {}
            None => self.warn_once.call_once(|| {
                warn!("the eviction policy of {} cannot be read; allow the INFO command, or make sure that it is not allkeys-*", self.name);
            }),
        }
        Ok(Connection { run: field("run_id").unwrap_or_default().replace(' ', ""), redis })
    }

    pub(crate) async fn subscribe(&self, channel: String) -> Result<PubSub, StoreError> {
        let mut subscription =
            self.client().await?.get_async_pubsub().await.map_err(|error| self.explain(&error))?;
        subscription.subscribe(channel).await.map_err(|error| self.explain(&error))?;
        Ok(subscription)
    }

    pub(crate) fn explain(&self, error: &RedisError) -> StoreError {
        let name = &self.name;
        let (kind, message) = match (error.kind(), error.code()) {
            (ErrorKind::AuthenticationFailed, _) | (_, Some("WRONGPASS")) => {
                (StoreErrorKind::Credentials, format!("{name} refused the user name or password"))
            }
            (_, Some("NOAUTH")) => (
                StoreErrorKind::Credentials,
                format!("{name} needs a password, and none was given"),
            ),
            (_, Some("NOPERM")) => {
                let rule = "~soloist:* &soloist:* +eval +hget +hgetall +hset +hdel +publish +subscribe +select +info";
                (
                    StoreErrorKind::Denied,
                    format!(
                        "{name} denied a command ({error}); the ACL rule `{rule}` grants what is needed"
                    ),
                )
            }
            (_, Some("READONLY")) => {
                (StoreErrorKind::Other, format!("{name} is a replica; use the primary's address"))
            }
            (_, Some("MOVED" | "ASK")) => (
                StoreErrorKind::Unsuitable,
                format!("{name} is part of a Redis Cluster; use a single primary"),
            ),
            (_, Some(_)) => {
                (StoreErrorKind::Other, format!("{name} answered with an error: {error}"))
            }
            (_, None) => return StoreError::in_transit(name, error),
        };
        StoreError::new(kind, message)
    }
}
