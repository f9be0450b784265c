//! Passes calls to the leader's private API.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::{StreamExt, stream};
use soloist_lease::{Holder, Token};
use soloist_transport::v1::agent_client::AgentClient;
use soloist_transport::{Client, LARGEST_REPLY, Retry};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Api, Reply};
use crate::state::State;

/// How long a leader that has been replaced gets to finish its answer.
const LAST_WORD: Duration = Duration::from_secs(1);

pub(super) enum Route {
    Here,
    Leader(Leader),
}

/// Keeps the connection to the latest leader.
#[derive(Default)]
pub(super) struct Forwarder(Mutex<Option<(Holder, Client)>>);

pub(super) struct Leader {
    state: Arc<State>,
    token: Token,
    client: Client,
}

impl Api {
    pub(super) fn route(&self) -> Result<Route, Status> {
        let State { me, group, .. } = self.state.as_ref();
        let Some((leader, token)) = self.state.leader() else {
            let cause =
                self.state.standing.borrow().store_error.as_ref().map(|error| format!(": {error}"));
            return Err(Retry::Untried.error(format!(
                "`{}` knows of no leader of `{group}`{}",
                me.id,
                cause.unwrap_or_default()
            )));
        };
        if leader == *me {
            return Ok(Route::Here);
        }
        let Some(forwarder) = &self.forwarder else {
            return Err(Retry::Untried.error(format!("the leader's address leads to `{}`, which stands by; if that lasts, check --private-api-advertise", me.id)));
        };
        Ok(Route::Leader(Leader {
            client: forwarder.client(&self.state, leader)?,
            state: self.state.clone(),
            token,
        }))
    }
}

impl Forwarder {
    fn client(&self, state: &State, leader: Holder) -> Result<Client, Status> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, client)) = kept.as_ref().filter(|(known, _)| *known == leader) {
            return Ok(client.clone());
        }
        let cannot = |reason: &str| {
            Retry::Elsewhere.error(format!(
                "`{}` stands by and cannot ask the leader `{}`: {reason}",
                state.me.id, leader.id
            ))
        };
        let remote = state.facilities.peers.as_ref();
        let remote = remote.ok_or_else(|| cannot("it has no --private-api-jwt-file; set up the private API, or ask the leader itself"))?;
        let address =
            state.standing.borrow().address.clone().and_then(|address| address.parse().ok());
        let address = address.ok_or_else(|| cannot("that has no --private-api-listen; set up the private API, or ask the leader itself"))?;
        let client = remote(&format!("the private API of the leader `{}`", leader.id), address)
            .relayed()
            .client();
        let client = client.map_err(|error| cannot(&error.to_string()))?;
        *kept = Some((leader, client.clone()));
        Ok(client)
    }
}

impl Leader {
    /// Only the caller's deadline goes along, and not its credentials.
    pub(super) async fn ask<In, Out, Call: Future<Output = Reply<Out>>>(
        &self,
        request: Request<In>,
        call: impl FnOnce(AgentClient<Client>, Request<In>) -> Call,
    ) -> Reply<Out> {
        let timeout = request.metadata().get("grpc-timeout").cloned();
        let mut request = Request::new(request.into_inner());
        timeout.map(|timeout| request.metadata_mut().insert("grpc-timeout", timeout));
        let client = AgentClient::new(self.client.clone()).max_decoding_message_size(LARGEST_REPLY);
        tokio::select! {
            reply = call(client, request) => reply.map(|reply| reply.into_inner().into()),
            error = self.replaced() => Err(error),
        }
    }

    pub(super) async fn follow<
        In,
        Out: Send + 'static,
        Call: Future<Output = Reply<Streaming<Out>>>,
    >(
        self,
        request: Request<In>,
        call: impl FnOnce(AgentClient<Client>, Request<In>) -> Call,
    ) -> Reply<BoxStream<Out>> {
        let items = self.ask(request, call).await?.into_inner();
        let items = stream::unfold((items, self), |(mut items, leader)| async {
            let item = tokio::select! {
                item = items.next() => item?,
                error = leader.replaced() => Err(error),
            };
            Some((item, (items, leader)))
        });
        Ok(Response::new(items.boxed()))
    }

    /// A frozen leader would keep callers waiting long after it was replaced.
    async fn replaced(&self) -> Status {
        let (successor, _) = self.state.next_term(Some(self.token)).await;
        tokio::time::sleep(LAST_WORD).await;
        Retry::Unknown
            .error(format!("the leader did not answer before `{}` took over", successor.id))
    }
}
