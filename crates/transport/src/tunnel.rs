//! A connection inside one gRPC call, on which the side that dialled is the server.
//!
//! It is whole HTTP/2, so streams, flow control and pings work from end to end, and it passes
//! through any proxy that passes gRPC.

use std::io;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, future};
use tokio_util::io::{ReaderStream, StreamReader};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::{Status, Streaming};

use crate::Client;
use crate::client::Hop;
use crate::connection::{self, Io};
use crate::v1::Frame;
use crate::v1::tunnel_client::TunnelClient;

/// Small, as a hub has one for each agent.
const BUFFER: usize = 16 << 10;

/// Opens a tunnel to `hub`, and serves `routes` on it until `closing` fires, or it ends with an error.
pub async fn serve(hub: Client, routes: Routes, closing: &CancellationToken) -> Result<(), Status> {
    let (writer, outbound) = outlet();
    let mut hub = TunnelClient::new(hub);
    let Some(opened) = closing.run_until_cancelled(hub.open(outbound)).await else { return Ok(()) };
    let reason = Arc::new(OnceLock::new());
    let noted = reason.clone();
    let inbound = opened?.into_inner().inspect(move |frame| {
        frame.as_ref().err().map(|status| noted.set(status.clone()));
    });
    let outcome = connection::serve(join(inbound, writer), routes, |_| Ok(()), closing).await;
    if closing.is_cancelled() {
        return Ok(());
    }
    Err(reason.get().cloned().unwrap_or_else(|| {
        let is_silent = outcome.is_err_and(|error| error.is_timeout());
        Status::unavailable(if is_silent {
            "the hub has stopped answering"
        } else {
            "the hub has closed the tunnel"
        })
    }))
}

/// The hub's end of a tunnel: a client for the one who dialled, which errors call `name`, and the
/// frames to reply with. They end when the client is closed.
pub fn accept(name: &str, inbound: Streaming<Frame>) -> (Client, BoxStream<'static, Frame>) {
    let (writer, outbound) = outlet();
    let mut io = Some(Box::new(join(inbound, writer)) as Box<dyn Io>);
    let hop = Hop { name: name.to_owned(), is_relayed: true, ..Hop::default() };
    let client = Client::new(hop, http::Uri::from_static("http://localhost"), move || {
        future::ready(io.take().ok_or_else(|| io::Error::other("its tunnel has closed")))
    });
    (client, outbound.boxed())
}

fn outlet() -> (tokio::io::DuplexStream, impl Stream<Item = Frame> + Send) {
    let (writer, reader) = tokio::io::duplex(BUFFER);
    let frames =
        ReaderStream::with_capacity(reader, BUFFER).filter_map(|bytes| future::ready(bytes.ok()));
    (writer, frames.map(|data| Frame { data: data.into() }))
}

fn join(
    inbound: impl Stream<Item = Result<Frame, Status>> + Send + Unpin + 'static,
    writer: impl Io,
) -> impl Io {
    let bytes = inbound.map(|frame| match frame {
        Ok(frame) => Ok(Bytes::from(frame.data)),
        Err(_) => Err(io::Error::other("its tunnel has broken")),
    });
    tokio::io::join(StreamReader::new(bytes), writer)
}
