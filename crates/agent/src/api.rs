//! The agent's gRPC services: each call is answered here, or passed to the leader.

mod forward;
mod member;
mod observed;
mod status;
mod steer;
mod streams;

use std::sync::Arc;

use async_trait::async_trait;
use soloist_transport::v1::agent_server::Agent;
use soloist_transport::{GROUP_HEADER, MEMBER_HEADER, message, v1};
use tokio::sync::Semaphore;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};
use tracing::info;
use tracing::level_filters::LevelFilter;

use self::forward::{Forwarder, Route};
pub(crate) use self::observed::Watched;
use self::steer::{Operation, Steering};
use crate::state::State;

const MOST_STREAMS: usize = 128;

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(crate) struct Api {
    state: Arc<State>,
    /// `None` on the private API: what has been forwarded once is never forwarded again.
    forwarder: Option<Arc<Forwarder>>,
    steering: Arc<Steering>,
    streams: Arc<Semaphore>,
}

impl Api {
    pub(crate) fn new(state: Arc<State>) -> Self {
        Self {
            state,
            forwarder: Some(Arc::default()),
            steering: Arc::default(),
            streams: Arc::new(Semaphore::new(MOST_STREAMS)),
        }
    }

    pub(crate) fn for_peers(&self) -> Self {
        Self { forwarder: None, ..self.clone() }
    }

    async fn operate(
        &self,
        operation: Operation,
        request: Request<v1::WorkloadRequest>,
    ) -> Reply<v1::Workload> {
        let Route::Leader(leader) = self.route()? else {
            return self.operate_here(operation, request).await;
        };
        match operation {
            Operation::Start => {
                leader
                    .ask(request, |mut client, request| async move { client.start(request).await })
                    .await
            }
            Operation::Stop => {
                leader
                    .ask(request, |mut client, request| async move { client.stop(request).await })
                    .await
            }
            Operation::Restart => {
                leader
                    .ask(
                        request,
                        |mut client, request| async move { client.restart(request).await },
                    )
                    .await
            }
        }
    }

    fn changes(&self, changes: soloist_manager::Changes) -> Reply<v1::Changes> {
        let soloist_manager::Changes { added, changed, removed, .. } = changes;
        Ok(message!(Changes { member: &self.state.me.id, added, changed, removed }).into())
    }
}

/// Refuses a call that is meant for another group or member.
pub(crate) fn check_addressee(state: &State, request: Request<()>) -> Result<Request<()>, Status> {
    let (group, id) = (state.group.as_str(), &state.me.id);
    for (header, flag, own) in [(GROUP_HEADER, "--group", group), (MEMBER_HEADER, "--member", id)] {
        if request.metadata().get(header).is_some_and(|wanted| wanted.as_bytes() != own.as_bytes())
        {
            return Err(Status::not_found(format!(
                "this is the member `{id}` of the group `{group}`; check {flag} and the address"
            )));
        }
    }
    Ok(request)
}

#[async_trait]
impl Agent for Api {
    async fn get_status(&self, request: Request<v1::GetStatusRequest>) -> Reply<v1::GroupStatus> {
        self.status(request).await.map(Response::new)
    }

    async fn get_events(
        &self,
        request: Request<v1::GetEventsRequest>,
    ) -> Reply<BoxStream<v1::Event>> {
        let Ok(Route::Leader(leader)) = self.route() else {
            return self.events(request.into_inner());
        };
        let own = *request.get_ref();
        // When the leader is gone, a standby's own events are the ones that tell why.
        match leader
            .follow(request, |mut client, request| async move { client.get_events(request).await })
            .await
        {
            Err(error) if error.code() == tonic::Code::Unavailable => self.events(own),
            events => events,
        }
    }

    async fn get_logs(
        &self,
        request: Request<v1::GetLogsRequest>,
    ) -> Reply<BoxStream<v1::LogChunk>> {
        let logs = self.state.facilities.logs.clone().ok_or_else(|| {
            Status::failed_precondition("`logs` does not apply to `soloist run`, whose command writes straight to its stdout and stderr")
        })?;
        let is_leaderless = self.state.leader().is_none() && !request.get_ref().follow;
        match if is_leaderless { Route::Here } else { self.route()? } {
            Route::Here => self.logs(logs, request.into_inner()).await,
            Route::Leader(leader) => {
                leader
                    .follow(
                        request,
                        |mut client, request| async move { client.get_logs(request).await },
                    )
                    .await
            }
        }
    }

    async fn start(&self, request: Request<v1::WorkloadRequest>) -> Reply<v1::Workload> {
        self.operate(Operation::Start, request).await
    }

    async fn stop(&self, request: Request<v1::WorkloadRequest>) -> Reply<v1::Workload> {
        self.operate(Operation::Stop, request).await
    }

    async fn restart(&self, request: Request<v1::WorkloadRequest>) -> Reply<v1::Workload> {
        self.operate(Operation::Restart, request).await
    }

    async fn trigger(&self, request: Request<v1::WorkloadRequest>) -> Reply<v1::TriggerResponse> {
        match self.route()? {
            Route::Here => self.trigger_here(request).await,
            Route::Leader(leader) => {
                leader
                    .ask(
                        request,
                        |mut client, request| async move { client.trigger(request).await },
                    )
                    .await
            }
        }
    }

    async fn step_down(
        &self,
        request: Request<v1::StepDownRequest>,
    ) -> Reply<v1::StepDownResponse> {
        match self.route()? {
            Route::Here => self.step_down_here(request).await,
            Route::Leader(leader) => {
                leader
                    .ask(
                        request,
                        |mut client, request| async move { client.step_down(request).await },
                    )
                    .await
            }
        }
    }

    async fn hold(&self, request: Request<v1::HoldRequest>) -> Reply<v1::HoldResponse> {
        match self.route()? {
            Route::Here => self.hold_here(request).await,
            Route::Leader(leader) => {
                leader
                    .ask(request, |mut client, request| async move { client.hold(request).await })
                    .await
            }
        }
    }

    async fn reload(&self, request: Request<v1::ReloadRequest>) -> Reply<v1::Changes> {
        let reloader = self.state.reloader.as_ref().ok_or_else(|| {
            Status::failed_precondition("`reload` does not apply to `soloist run`, or to an agent without -f: there are no files to read")
        })?;
        let outcome = steer::deadline(&request).bound(reloader.reload_and_wait()).await;
        let outcome = outcome.ok_or_else(|| {
            Status::deadline_exceeded(
                "the manifest is still being written; it is read when its writer has finished",
            )
        })?;
        self.changes(outcome.map_err(|refusal| Status::invalid_argument(abridged(refusal)))?)
    }

    async fn set_log_level(
        &self,
        request: Request<v1::SetLogLevelRequest>,
    ) -> Reply<v1::SetLogLevelResponse> {
        let v1::SetLogLevelRequest { level, grpc, .. } = request.into_inner();
        let level = level.parse::<LevelFilter>().ok().filter(|_| !level.is_empty());
        let level = level.ok_or_else(|| {
            Status::invalid_argument("the level must be off, error, warn, info, debug or trace")
        })?;
        let setters = self.state.facilities.log_levels.as_ref();
        let (set_own, set_grpc) = setters
            .ok_or_else(|| Status::failed_precondition("this program's log level is fixed"))?;
        (if grpc { set_grpc } else { set_own })(level);
        info!(grpc, "the log level is now {level}");
        Ok(message!(SetLogLevelResponse { member: &self.state.me.id }).into())
    }
}

/// An error's text travels in a header, of which peers take only so much.
fn abridged(text: impl ToString) -> String {
    const LONGEST: usize = 2000;
    let text = text.to_string();
    if text.len() <= LONGEST {
        return text;
    }
    let start = &text[..text.floor_char_boundary(LONGEST)];
    format!(
        "{}\nand more; `soloist validate` shows all",
        start.rsplit_once('\n').map_or(start, |(lines, _)| lines)
    )
}
