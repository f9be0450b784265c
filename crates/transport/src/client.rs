use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use http::{HeaderMap, HeaderValue, Request, Response, Uri};
use http_body::Frame;
use hyper_util::rt::TokioIo;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::{Channel, Endpoint};
use tower::{Service, ServiceExt};

use crate::connection::Io;
use crate::{CONNECTION_WINDOW, Credential, PING_EVERY, PING_LIMIT, Retry, STREAM_WINDOW};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30);

/// How long a server has to answer a call with these headers, or to begin its stream: a little less
/// than the caller waits, so that the error from furthest along is the one that it sees.
pub fn time_limit(headers: &HeaderMap) -> Duration {
    let patience = patience(headers);
    patience - (patience / 10).min(Duration::from_millis(500))
}

fn patience(headers: &HeaderMap) -> Duration {
    let stated = || {
        let text = headers.get("grpc-timeout")?.to_str().ok()?;
        let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
        let nanos = [3_600_000_000_000, 60_000_000_000, 1_000_000_000, 1_000_000, 1_000, 1]
            ["HMSmun".find(unit)?];
        Some(Duration::from_nanos(count.parse::<u64>().ok()?.saturating_mul(nanos)))
    };
    stated().unwrap_or(DEFAULT_TIME_LIMIT)
}

/// A connection to one server, for the clients in [`v1`](crate::v1). Clones share it.
///
/// A call that sets no timeout gets 30 s. A failure on the way becomes a gRPC error that names the
/// server, so a proxy can pass replies on as they are.
#[derive(Clone)]
pub struct Client {
    channel: Channel,
    hop: Arc<Hop>,
    closed: CancellationToken,
}

#[derive(Clone, Default)]
pub(crate) struct Hop {
    pub(crate) name: String,
    pub(crate) headers: HeaderMap,
    pub(crate) credential: Option<Credential>,
    pub(crate) is_relayed: bool,
    /// What to add when the server hangs up before any reply.
    pub(crate) advice: &'static str,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NotConnected(io::Error);

impl Client {
    pub(crate) fn new<Dialling>(
        hop: Hop,
        origin: Uri,
        mut dial: impl FnMut() -> Dialling + Send + 'static,
    ) -> Self
    where
        Dialling: Future<Output = io::Result<Box<dyn Io>>> + Send + 'static,
    {
        let closed = CancellationToken::new();
        let channel = Endpoint::from_static("http://localhost")
            .origin(origin)
            .executor(UntilClosed(closed.clone()))
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_LIMIT)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .connect_with_connector_lazy(tower::service_fn(move |_| {
                dial().map_ok(TokioIo::new).map_err(NotConnected)
            }));
        Self { channel, hop: Arc::new(hop), closed }
    }

    /// Hangs up for good, on calls under way and on clones too.
    pub fn close(&self) {
        self.closed.cancel();
    }
}

#[derive(Clone)]
struct UntilClosed(CancellationToken);

impl<Task: Future<Output = ()> + Send + 'static> hyper::rt::Executor<Task> for UntilClosed {
    fn execute(&self, task: Task) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}

impl Service<Request<Body>> for Client {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let Self { channel, hop, .. } = self.clone();
        let headers = request.headers_mut();
        let limit = if hop.is_relayed { time_limit(headers) } else { patience(headers) };
        headers.extend(hop.headers.clone());
        headers.extend(
            hop.credential
                .as_ref()
                .and_then(Credential::header)
                .map(|token| (http::header::AUTHORIZATION, token)),
        );
        let onward = limit.as_millis();
        let onward = if onward < 100_000_000 {
            format!("{onward}m")
        } else {
            format!("{}H", onward / 3_600_000)
        };
        headers.extend(
            HeaderValue::try_from(onward)
                .map(|value| (http::HeaderName::from_static("grpc-timeout"), value)),
        );
        async move {
            let failure = match tokio::time::timeout(limit, channel.oneshot(request)).await {
                Ok(Ok(response)) => {
                    return Ok(response.map(|body| Body::new(Reply { body: Some(body), hop })));
                }
                Ok(Err(error)) => hop.explain(&error, hop.advice),
                Err(_) => hop.timed_out(),
            };
            Ok(failure.into_http())
        }
        .boxed()
    }
}

impl Hop {
    fn timed_out(&self) -> Status {
        Status::deadline_exceeded(format!("{} did not answer in time", self.name))
    }

    fn explain(&self, error: &(dyn Error + 'static), advice: &str) -> Status {
        let mut causes: Vec<_> =
            std::iter::successors(Some(error), |error| (*error).source()).collect();
        let name = &self.name;
        let (retry, message) = match causes.pop().unwrap_or(error) {
            cause if cause.is::<tonic::TimeoutExpired>() => return self.timed_out(),
            cause if cause.is::<NotConnected>() => {
                (Retry::Untried, format!("cannot reach {name}: {cause}"))
            }
            cause => (Retry::Unknown, format!("lost the connection to {name}: {cause}{advice}")),
        };
        if self.is_relayed { retry.error(message) } else { Status::unavailable(message) }
    }
}

/// A reply's body, which ends in a gRPC error if its connection breaks.
struct Reply {
    body: Option<Body>,
    hop: Arc<Hop>,
}

impl http_body::Body for Reply {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(context)).map(|frame| {
            frame.unwrap_or_else(|error| {
                self.body = None;
                let mut trailers = HeaderMap::new();
                let _ = self.hop.explain(&error, "").add_header(&mut trailers);
                Frame::trailers(trailers)
            })
        });
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}
