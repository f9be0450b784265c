//! Finding the primary among the hosts, and making sure of the table.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, FuturesUnordered};
use soloist_lease::{StoreError, StoreErrorKind};
use tokio::sync::mpsc;
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use crate::PostgresOptions;

/// Each host's head start on the next. One that is silent must not use up the call's time.
const HEAD_START: Duration = Duration::from_millis(50);

const INSPECT: &str = "SELECT current_setting('transaction_read_only') = 'on', to_regclass('soloist_records_v1') IS NOT NULL";
const CREATE_TABLE: &str = "CREATE TABLE IF NOT EXISTS soloist_records_v1 (group_name text NOT NULL, key text NOT NULL, \
                            version text NOT NULL, value text NOT NULL, PRIMARY KEY (group_name, key))";

pub(crate) struct Connection {
    pub(crate) client: Client,
    /// The payloads of notifications.
    pub(crate) notifications: mpsc::Receiver<String>,
    /// Left alone, it would wait for a hung call's reply for ever.
    _driver: AbortOnDropHandle<()>,
}

pub(crate) struct Server {
    options: PostgresOptions,
    name: String,
}

impl Server {
    pub(crate) fn new(options: PostgresOptions) -> Self {
        let addresses: Vec<_> =
            options.addresses.iter().map(|(host, port)| format!("{host}:{port}")).collect();
        Self { name: format!("PostgreSQL at {}", addresses.join(",")), options }
    }

    pub(crate) fn listens(&self) -> bool {
        self.options.listens
    }

    pub(crate) async fn connect(self: Arc<Self>) -> Result<Connection, StoreError> {
        let server = self.clone();
        let files = tokio::task::spawn_blocking(move || server.options.read_files()).await;
        let (configs, tls) =
            files.map_err(|error| StoreError::in_transit(&self.name, &error))??;
        let mut attempts: FuturesUnordered<_> = (0..)
            .zip(configs)
            .map(|(place, config)| self.connect_to(config, tls.clone(), HEAD_START * place))
            .collect();
        let mut errors = Vec::new();
        while let Some(outcome) = attempts.next().await {
            match outcome {
                Ok(connection) => return Ok(connection),
                Err(error) => errors.push(error),
            }
        }
        // That some hosts are down or are standbys is expected, and says least.
        Err(errors
            .into_iter()
            .min_by_key(|error| error.kind() == StoreErrorKind::Unreachable)
            .unwrap_or_else(StoreError::timed_out))
    }

    async fn connect_to(
        &self,
        config: Config,
        tls: MakeRustlsConnect,
        delay: Duration,
    ) -> Result<Connection, StoreError> {
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        let explain = |error| self.explain(&error);
        let (client, mut connection) = config.connect(tls).await.map_err(explain)?;
        let (notify, notifications) = mpsc::channel(64);
        let driver = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut messages = stream::poll_fn(|context| connection.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let AsyncMessage::Notification(notification) = message {
                    let _ = notify.try_send(notification.payload().to_owned());
                }
            }
        }));

        let inspect = async || {
            let row = client.query_typed_one(INSPECT, &[]).await?;
            Ok::<(bool, bool), _>((row.try_get(0)?, row.try_get(1)?))
        };
        let (is_read_only, has_table) = inspect().await.map_err(explain)?;
        if is_read_only {
            let message = format!(
                "{} is a standby or read-only; add the primary to the URL's hosts",
                self.name
            );
            return Err(StoreError::new(StoreErrorKind::Unreachable, message));
        }
        // Of many who create it at once all but one can fail, in several ways, and find it there.
        if !has_table
            && let Err(error) = client.batch_execute(CREATE_TABLE).await
            && !inspect().await.map_err(explain)?.1
        {
            return Err(explain(error));
        }
        Ok(Connection { client, notifications, _driver: driver })
    }

    pub(crate) fn wrong_table(&self, column: &str) -> StoreError {
        let message = format!(
            "in {}, the column `{column}` of soloist_records_v1 is not `text NOT NULL`; correct the table",
            self.name
        );
        StoreError::new(StoreErrorKind::Unsuitable, message)
    }

    pub(crate) fn explain(&self, error: &Error) -> StoreError {
        let name = &self.name;
        let Some(refusal) = error.as_db_error() else {
            return match error.source().map(ToString::to_string).as_deref() {
                Some("password missing") => StoreError::new(
                    StoreErrorKind::Credentials,
                    format!("{name} needs a password, and none was given"),
                ),
                _ => StoreError::in_transit(name, error),
            };
        };
        let (code, said) = (refusal.code(), refusal.message());
        // PgBouncer has one code for everything.
        let (kind, message) = if code.code().starts_with("28")
            || said.contains("authentication failed")
        {
            (
                StoreErrorKind::Credentials,
                format!("{name} refused the user name or password: {said}"),
            )
        } else if *code == SqlState::INSUFFICIENT_PRIVILEGE {
            let advice = "have the table soloist_records_v1 created, and GRANT SELECT, INSERT, UPDATE, DELETE on it to this user";
            (StoreErrorKind::Denied, format!("{name} said: {said}; {advice}"))
        } else if code.code().starts_with("57P") {
            (StoreErrorKind::Unreachable, format!("cannot reach {name}: {said}"))
        } else {
            (StoreErrorKind::Other, format!("{name} answered with an error: {said}"))
        };
        StoreError::new(kind, message)
    }
}
