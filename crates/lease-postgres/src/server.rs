//! Finding the primary among the hosts, and making sure of the table.

use std::error::Error as _;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, FuturesUnordered};
use soloist_lease::{BootTime, StoreError, StoreErrorKind};
use tokio::sync::mpsc;
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Config, Error, SimpleQueryMessage, SimpleQueryRow};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use crate::PostgresOptions;

/// Each host's head start on the next. One that is silent must not use up the call's time.
const HEAD_START: Duration = Duration::from_millis(50);

/// Whether the server is read-only, whether this user finds the table, and the schemas that have one.
const INSPECT: &str = "SELECT current_setting('transaction_read_only') = 'on', to_regclass('soloist_records_v1') IS NOT NULL, \
    (SELECT string_agg(relnamespace::regnamespace::text, ', ') FROM pg_class WHERE relname = 'soloist_records_v1')";
/// Members whose search paths differ must not each make a table, and each lead.
const CREATE_FIRST_TABLE: &str = "SELECT pg_advisory_xact_lock(hashtext('soloist_records_v1')); DO $$ BEGIN \
    IF NOT EXISTS (SELECT FROM pg_class WHERE relname = 'soloist_records_v1') THEN \
    CREATE TABLE soloist_records_v1 (group_name text NOT NULL, key text NOT NULL, \
    version text NOT NULL, value text NOT NULL, PRIMARY KEY (group_name, key)); END IF; END $$";
const TIME_TO_CREATE: Duration = Duration::from_secs(5);

pub(crate) struct Connection {
    pub(crate) client: Client,
    /// The payloads of notifications.
    pub(crate) notifications: mpsc::Receiver<String>,
    /// Left alone, it would wait for a hung call's reply for ever.
    _driver: AbortOnDropHandle<()>,
}

impl Connection {
    /// The server gives up on locks when we do, or abandoned calls would use up its connections.
    /// Only a simple query can say so in the same message, and leave nothing in the session.
    pub(crate) async fn run(&self, sql: &str, by: BootTime) -> Result<Vec<SimpleQueryRow>, Error> {
        let patience = by.remaining().as_millis().clamp(1, 60_000);
        let sql = format!("SET LOCAL lock_timeout = {patience}; {sql}");
        let row =
            |message| if let SimpleQueryMessage::Row(row) = message { Some(row) } else { None };
        Ok(self.client.simple_query(&sql).await?.into_iter().filter_map(row).collect())
    }
}

pub(crate) struct Server {
    options: PostgresOptions,
    name: String,
    /// What one host has refused, while another that is silent may keep the attempt from ending.
    refusal: Mutex<Option<StoreError>>,
}

impl Server {
    pub(crate) fn new(options: PostgresOptions) -> Self {
        let addresses: Vec<_> =
            options.addresses.iter().map(|(host, port)| format!("{host}:{port}")).collect();
        Self {
            name: format!("PostgreSQL at {}", addresses.join(",")),
            options,
            refusal: Mutex::default(),
        }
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
        let mut telling = None;
        while let Some(outcome) = attempts.next().await {
            match outcome {
                Ok(connection) => {
                    *self.refusal() = None;
                    return Ok(connection);
                }
                // That some hosts are down or are standbys is expected, and says least.
                Err(error) if error.kind() == StoreErrorKind::Unreachable => {
                    _ = telling.get_or_insert(error)
                }
                Err(error) => telling = Some(self.refusal().insert(error).clone()),
            }
        }
        *self.refusal() = None;
        Err(telling.unwrap_or_else(StoreError::timed_out))
    }

    fn refusal(&self) -> MutexGuard<'_, Option<StoreError>> {
        self.refusal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Puts what is known in the place of a bare timeout.
    pub(crate) fn unless_silent(&self, error: StoreError) -> StoreError {
        if error != StoreError::timed_out() {
            return error;
        }
        let silence =
            || StoreError::new(error.kind(), format!("{} did not answer in time", self.name));
        self.refusal().clone().unwrap_or_else(silence)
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

        let connection = Connection { client, notifications, _driver: driver };
        let inspect = async || {
            let row = connection.client.query_typed_one(INSPECT, &[]).await?;
            Ok::<(bool, bool, Option<String>), _>((
                row.try_get(0)?,
                row.try_get(1)?,
                row.try_get(2)?,
            ))
        };
        let (is_read_only, has_table, _) = inspect().await.map_err(explain)?;
        if is_read_only {
            let message = format!(
                "{} is a standby or read-only; add the primary to the URL's hosts",
                self.name
            );
            return Err(StoreError::new(StoreErrorKind::Unreachable, message));
        }
        if !has_table {
            let by = BootTime::now() + TIME_TO_CREATE;
            connection.run(CREATE_FIRST_TABLE, by).await.map_err(explain)?;
            if let (_, false, schemas) = inspect().await.map_err(explain)? {
                let message = format!(
                    "{} has the table soloist_records_v1 in the schema {}, where this user does not find it; \
                     put that schema on the user's search_path, and GRANT USAGE on it",
                    self.name,
                    schemas.unwrap_or_default()
                );
                return Err(StoreError::new(StoreErrorKind::Unsuitable, message));
            }
        }
        Ok(connection)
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
        } else if code.code().starts_with("57P") || *code == SqlState::LOCK_NOT_AVAILABLE {
            (StoreErrorKind::Unreachable, format!("cannot reach {name}: {said}"))
        } else {
            (StoreErrorKind::Other, format!("{name} answered with an error: {said}"))
        };
        StoreError::new(kind, message)
    }
}
