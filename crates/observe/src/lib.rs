//! Serves probes, metrics and a dashboard for whatever is [`Observed`]. Nothing here can change anything.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use soloist_observe::{Error, Observed, Observer};
//! use tokio_util::sync::CancellationToken;
//!
//! async fn show(subject: Arc<dyn Observed>) -> Result<(), Error> {
//!     let observer = Observer::bind("127.0.0.1:9400".parse()?, None).await?;
//!     observer.serve(subject, CancellationToken::new()).await;
//!     Ok(())
//! }
//! ```

mod metrics;
mod routes;
mod store;
mod timeline;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
pub use metrics::Metrics;
use serde::Serialize;
use serde_json::Value;
use soloist_lease::LeaseStore;
use soloist_transport::{Address, Listener, ListenerOptions, ServerTls, v1};
pub use timeline::Timeline;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::routes::Routes;
use crate::store::StoreMeters;

/// How many events the dashboard shows of a group.
pub const EVENTS_SHOWN: u32 = 50;
/// One request each, and not for long.
const LONGEST_CONNECTION: Duration = Duration::from_secs(15);
const TIME_TO_ASK: Duration = Duration::from_secs(3);

/// Why an observer could not be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Its address or its certificate cannot be used.
    #[error(transparent)]
    Listen(#[from] soloist_transport::Error),
    /// Its metrics could not be defined.
    #[error("the metrics cannot be defined: {0}")]
    Metrics(String),
}

/// An agent or a hub. Each probe answers at once, with a line for people either way.
#[async_trait]
pub trait Observed: Send + Sync {
    /// `/livez`: fails if only a restart would help.
    fn liveness(&self) -> Result<String, String>;

    /// `/readyz`: fails while it cannot do its work.
    fn readiness(&self) -> Result<String, String>;

    /// `/leader`, or `/leader?group=GROUP`.
    fn leadership(&self, group: Option<&str>) -> Result<String, String>;

    /// `/status`.
    async fn status(&self) -> Value;

    /// What the dashboard shows: this group with its events, or all that there are.
    async fn overview(&self, group: Option<&str>) -> Overview;

    /// `/metrics`.
    async fn measure(&self, metrics: &mut Metrics);
}

/// What the dashboard shows.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Overview {
    /// The id of the member that shows it. A hub has none.
    pub member: Option<String>,
    /// The groups.
    pub groups: Vec<GroupView>,
}

/// One group on the dashboard.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct GroupView {
    /// How it is now.
    pub status: v1::GroupStatus,
    /// Who has led it.
    pub timeline: Timeline,
    /// Its latest events, oldest first.
    pub events: Vec<v1::Event>,
}

/// A bound listener for probes, metrics and the dashboard. It asks callers for no credentials.
pub struct Observer {
    listener: Listener,
    store: Option<StoreMeters>,
}

impl Observer {
    /// Starts to listen.
    pub async fn bind(address: Address, tls: Option<ServerTls>) -> Result<Self, Error> {
        let options = ListenerOptions::new("the observer", address).allow_anyone(true);
        let listener = tls
            .map(ServerTls::for_http1)
            .into_iter()
            .fold(options, ListenerOptions::tls)
            .bind()
            .await?;
        Ok(Self { listener, store: None })
    }

    /// Where it listens.
    pub fn address(&self) -> &Address {
        self.listener.address()
    }

    /// The same store, with its calls' times and errors among the metrics.
    pub fn measure_store(
        &mut self,
        group: &str,
        store: Arc<dyn LeaseStore>,
    ) -> Result<Arc<dyn LeaseStore>, Error> {
        let meters = StoreMeters::new(group).map_err(|error| Error::Metrics(error.to_string()))?;
        Ok(self.store.insert(meters).around(store))
    }

    /// Serves until `closing` fires.
    pub async fn serve(self, subject: Arc<dyn Observed>, closing: CancellationToken) {
        let (routes, closed) = (Arc::new(Routes::new(subject, self.store)), closing.clone());
        let attend = move |io| {
            let (routes, closed) = (routes.clone(), closed.clone());
            async move {
                let answer = service_fn(|request: http::Request<_>| {
                    let routes = routes.clone();
                    async move { routes.answer(request.into_parts().0).await }
                });
                let mut options = http1::Builder::new();
                options
                    .timer(TokioTimer::new())
                    .header_read_timeout(TIME_TO_ASK)
                    .keep_alive(false)
                    .half_close(true)
                    .max_buf_size(64 << 10);
                tokio::select! {
                    _ = options.serve_connection(TokioIo::new(io), answer) => {}
                    () = sleep(LONGEST_CONNECTION) => {}
                    () = closed.cancelled() => {}
                }
            }
        };
        self.listener.serve_raw(attend, closing).await;
    }
}
