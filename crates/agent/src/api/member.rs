//! What a hub asks of a member.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use soloist_transport::v1::member_server::Member;
use soloist_transport::{message, v1};
use tokio::task::spawn_blocking;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};
use tracing::{error, info, warn};

use super::{Api, Reply, abridged};
use crate::state::State;
use crate::{About, Error};

#[async_trait]
impl Member for Api {
    async fn introduce(&self, _: Request<v1::IntroduceRequest>) -> Reply<v1::Introduction> {
        let State { group, me, pushed, facilities, .. } = self.state.as_ref();
        let About { version, commit, pod, namespace } = facilities.about.clone();
        let (accepts_config, presence) = (pushed.is_some(), presence(&self.state));
        Ok(message!(Introduction {
            group: group.as_str(),
            id: &me.id,
            instance: &me.instance,
            version,
            commit,
            pod,
            namespace,
            accepts_config,
            presence
        })
        .into())
    }

    async fn attach(&self, request: Request<v1::Welcome>) -> Reply<BoxStream<v1::Presence>> {
        let attachment = Attachment::begin(self.state.clone(), request.into_inner());
        let changes = stream::unfold((attachment, None), |(attachment, told)| async move {
            let now = attachment
                .state
                .closing
                .run_until_cancelled(next_presence(&attachment.state, told))
                .await?;
            Some((Ok(now.clone()), (attachment, Some(now))))
        });
        Ok(Response::new(changes.boxed()))
    }

    async fn apply_config(&self, request: Request<v1::ApplyConfigRequest>) -> Reply<v1::Changes> {
        let pushed = self
            .state
            .pushed
            .clone()
            .ok_or_else(|| Status::permission_denied("it has no --accept-config"))?;
        let manager = self.state.manager.clone();
        let outcome = spawn_blocking(move || pushed.apply(request.into_inner(), &manager)).await;
        let refusal = match outcome.unwrap_or_else(|error| Err(error.into())) {
            Ok(changes) => return self.changes(changes),
            Err(refusal @ (Error::Manifest(_) | Error::Manager(_))) => {
                Status::invalid_argument(abridged(refusal))
            }
            Err(other) => Status::failed_precondition(other.to_string()),
        };
        error!(name: "config.refused", "a pushed config is refused: {}", refusal.message().replace('\n', "; "));
        Err(refusal)
    }
}

fn presence(state: &State) -> v1::Presence {
    let token = state.leader().map_or(0, |(_, token)| token.get());
    message!(Presence {
        role: state.role(),
        token,
        config_hash: state.config_hash.borrow().as_str()
    })
}

async fn next_presence(state: &State, told: Option<v1::Presence>) -> v1::Presence {
    let (mut standing, mut leading, mut config_hash) =
        (state.standing.clone(), state.leading.subscribe(), state.config_hash.subscribe());
    loop {
        let now = presence(state);
        if Some(&now) != told.as_ref() {
            return now;
        }
        tokio::select! {
            Ok(()) = standing.changed() => {}
            _ = leading.changed() => {}
            _ = config_hash.changed() => {}
        }
    }
}

/// A hub's stream, which goes when its connection does.
struct Attachment {
    state: Arc<State>,
    welcome: v1::Welcome,
}

impl Attachment {
    fn begin(state: Arc<State>, welcome: v1::Welcome) -> Self {
        info!(name: "hub.connected", url = welcome.external_url, agent_id = welcome.agent_id, "connected to the hub");
        state.hubs.send_modify(|hubs| hubs.push(welcome.clone()));
        Self { state, welcome }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.state.hubs.send_modify(|hubs| {
            hubs.iter().position(|hub| *hub == self.welcome).map(|place| hubs.remove(place));
        });
        if !self.state.closing.is_cancelled() {
            warn!(name: "hub.lost", url = self.welcome.external_url, "lost the hub; workloads go on without it");
        }
    }
}
