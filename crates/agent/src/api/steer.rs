//! What an operator can have the leader do.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use soloist_lease::{BootTime, RecordError, StepDown, Term};
use soloist_transport::{Backoff, Retry, message, time_limit, v1};
use soloist_workload::{Phase, suggest};
use tokio::sync::OwnedMutexGuard;
use tonic::{Request, Status};
use tracing::info;

use super::{Api, Reply, status};
use crate::leadership::{Names, STOPPED};
use crate::state::State;

const LONGEST_HOLD: Duration = Duration::from_secs(24 * 60 * 60);
/// How long an answer waits to tell whether a start has worked.
const TIME_TO_START: Duration = Duration::from_secs(1);
const STORE_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operation {
    Start,
    Stop,
    Restart,
}

/// Gives each workload's operations their turns, in the order that they came.
#[derive(Default)]
pub(super) struct Steering(Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>);

impl Steering {
    async fn turn(&self, name: &str) -> OwnedMutexGuard<()> {
        let queue = {
            let mut queues = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = queues.get(name).and_then(Weak::upgrade).unwrap_or_default();
            queues.insert(name.to_owned(), Arc::downgrade(&queue));
            queue
        };
        queue.lock_owned().await
    }
}

pub(super) fn deadline<T>(request: &Request<T>) -> BootTime {
    BootTime::now() + time_limit(request.metadata().as_ref())
}

pub(super) fn no_such_workload(state: &State, name: &str) -> Status {
    let workloads = state.manager.workloads();
    let names: Vec<_> = workloads.iter().map(|workload| workload.name()).collect();
    let advice = if names.is_empty() { "it has none".to_owned() } else { suggest(name, &names) };
    Status::not_found(format!("the group `{}` has no workload `{name:.80}`; {advice}", state.group))
}

impl Api {
    pub(super) async fn operate_here(
        &self,
        operation: Operation,
        request: Request<v1::WorkloadRequest>,
    ) -> Reply<v1::Workload> {
        let (by, name) = (deadline(&request), request.into_inner().name);
        let turn = by.bound(self.steering.turn(&name)).await;
        let turn = turn.ok_or_else(|| {
            Status::deadline_exceeded(format!(
                "an earlier operation on `{name}` is still under way, so this one was not made"
            ))
        })?;
        let term = self.steerable_term().await?;
        let state = self.state.clone();
        // It goes on without its caller, or the store and the manager could come to differ.
        let task = tokio::spawn(async move {
            let outcome = operate(&state, &term, operation, &name).await;
            drop(turn);
            outcome
        });
        match by.bound(task).await {
            Some(Ok(outcome)) => outcome.map(Into::into),
            Some(Err(error)) => Err(Status::internal(error.to_string())),
            None => Err(Status::deadline_exceeded(
                "it is still waiting for the workload or the lease store, and goes on; watch it with `soloist status`",
            )),
        }
    }

    pub(super) async fn trigger_here(
        &self,
        request: Request<v1::WorkloadRequest>,
    ) -> Reply<v1::TriggerResponse> {
        let (by, name) = (deadline(&request), request.into_inner().name);
        let triggered = async {
            let _turn = self.steering.turn(&name).await;
            self.steerable_term().await?;
            let workload = self
                .state
                .manager
                .workload(&name)
                .ok_or_else(|| no_such_workload(&self.state, &name))?;
            workload.trigger().await.map_err(|error| {
                Status::failed_precondition(format!("`{name}` is not triggered: {error}"))
            })
        };
        let message = by.bound(triggered).await.ok_or_else(|| {
            Status::deadline_exceeded(
                "the run has not begun yet, and still may; watch it with `soloist status`",
            )
        })??;
        info!(name: "operator.asked", workload = %name, "an operator has triggered it");
        Ok(message!(TriggerResponse { name, message }).into())
    }

    fn active_term(&self) -> Result<Term, Status> {
        let term = self.state.term().filter(Term::is_active);
        term.ok_or_else(|| {
            Retry::Untried.error(format!("the leader `{}` is handing over", self.state.me.id))
        })
    }

    async fn steerable_term(&self) -> Result<Term, Status> {
        let mut leading = self.state.leading.subscribe();
        let is_clear = leading
            .wait_for(|leading| leading.as_ref().is_none_or(|leading| leading.obstacle.is_none()));
        let _ = tokio::time::timeout(TIME_TO_START, is_clear).await;
        let (term, leading) = (self.active_term()?, leading.borrow().clone());
        match leading.and_then(|leading| leading.obstacle) {
            Some(obstacle) => Err(Retry::Untried
                .error(format!("the leader `{}` is not ready, as {obstacle}", self.state.me.id))),
            None => Ok(term),
        }
    }

    pub(super) async fn step_down_here(
        &self,
        request: Request<v1::StepDownRequest>,
    ) -> Reply<v1::StepDownResponse> {
        let (by, me) = (deadline(&request), &self.state.me.id);
        let mut step_down = StepDown::because("an operator asked it to step down");
        if let Some(successor) = request.into_inner().to {
            self.check_successor(&successor).await?;
            step_down = step_down.to(successor);
        }
        let term = self.active_term()?;
        if let Some(error) = &self.state.standing.borrow().store_error {
            return Err(Status::failed_precondition(format!(
                "nobody could take over, so `{me}` stays: {error}"
            )));
        }
        term.step_down(step_down);
        let next = by.bound(self.state.next_term(Some(term.token()))).await;
        let (leader, token) = next.ok_or_else(|| Status::deadline_exceeded(format!("`{me}` is stepping down, and nobody has taken over yet; watch it with `soloist status`")))?;
        Ok(message!(StepDownResponse { previous: me, leader: leader.id, token: token.get() })
            .into())
    }

    async fn check_successor(&self, id: &str) -> Result<(), Status> {
        let members = self.state.members.list(BootTime::now() + STORE_LIMIT).await;
        let members = members.map_err(|error| {
            Status::failed_precondition(format!("the members cannot be listed: {error}"))
        })?;
        let standbys = members
            .iter()
            .filter(|member| !member.is(&self.state.me) && !member.report.is_silent());
        let standbys: Vec<_> = standbys.map(|member| member.report.id.as_str()).collect();
        let advice = match standbys.as_slice() {
            ids if ids.contains(&id) => return Ok(()),
            _ if id == self.state.me.id => "it leads already".to_owned(),
            [] => "there is none".to_owned(),
            ids => suggest(id, ids),
        };
        Err(Status::not_found(format!(
            "`{id:.253}` is not a standby of `{}`; {advice}",
            self.state.group
        )))
    }

    pub(super) async fn hold_here(
        &self,
        request: Request<v1::HoldRequest>,
    ) -> Reply<v1::HoldResponse> {
        let by = deadline(&request).min(BootTime::now() + STORE_LIMIT * 2);
        let length =
            request.into_inner().duration.and_then(|length| Duration::try_from(length).ok());
        let length = length.filter(|length| *length <= LONGEST_HOLD);
        let length = length.ok_or_else(|| {
            Status::invalid_argument("a hold lasts from 0, which ends it, to 24h")
        })?;
        let (turn, state) = (self.steering.turn("(hold)").await, self.state.clone());
        let term = self.active_term()?;
        let task = tokio::spawn(async move {
            let outcome = hold(&state, &term, length, by).await;
            drop(turn);
            outcome
        });
        task.await.map_err(|error| Status::internal(error.to_string()))?.map(Into::into)
    }
}

async fn operate(
    state: &State,
    term: &Term,
    operation: Operation,
    name: &str,
) -> Result<v1::Workload, Status> {
    let (was_stopped, stops) =
        (state.manager.kept_stopped().contains(name), operation == Operation::Stop);
    // The mark on a workload that has since been removed can still be cleared.
    if state.manager.workload(name).is_none() && (stops || !was_stopped) {
        return Err(no_such_workload(state, name));
    }
    // A restart needs no store, unless it undoes a stop.
    if operation != Operation::Restart || was_stopped {
        remember(term, name, stops).await?;
    }
    let verb = format!("{operation:?}").to_lowercase();
    info!(name: "operator.asked", workload = %name, "an operator has asked for a {verb}");
    let done = match operation {
        Operation::Start => state.manager.start_workload(name).await,
        Operation::Stop => state.manager.stop_workload(name).await,
        Operation::Restart => state.manager.restart_workload(name).await,
    };
    match done {
        Err(soloist_manager::Error::Unknown(_)) => return Err(no_such_workload(state, name)),
        done => done.map_err(|error| Status::internal(error.to_string()))?,
    }
    if let Some(mut status) =
        state.manager.workload(name).filter(|_| !stops).map(|workload| workload.watch())
    {
        let has_started =
            status.wait_for(|status| !matches!(status.phase, Phase::Stopped | Phase::Pending));
        let _ = tokio::time::timeout(TIME_TO_START, has_started).await;
    }
    status::workload(state, name, stops).ok_or_else(|| no_such_workload(state, name))
}

/// A write that has failed may yet land, so giving up would let the store and the manager differ.
async fn remember(term: &Term, name: &str, is_stopped: bool) -> Result<(), Status> {
    let change = |names: Option<Names>| {
        let mut names = names.unwrap_or_default();
        _ = if is_stopped { names.insert(name.to_owned()) } else { names.remove(name) };
        names
    };
    let mut backoff = Backoff::up_to(Duration::from_secs(2));
    loop {
        match term.records().update(&STOPPED, change).await {
            // A successor may have read the record before this write.
            _ if !term.is_active() => {
                return Err(Retry::Unknown.error(
                    "the leader's term ended during the call, which may have had its effect",
                ));
            }
            Ok(_) => return Ok(()),
            Err(RecordError::Store(_)) => backoff.pause().await,
            Err(error) => return Err(Status::failed_precondition(error.to_string())),
        }
    }
}

async fn hold(
    state: &State,
    term: &Term,
    length: Duration,
    by: BootTime,
) -> Result<v1::HoldResponse, Status> {
    let (earlier, until, wall_clock) =
        (term.held_until(), BootTime::now() + length, SystemTime::now() + length);
    // What the store says must have come down too, if this hold is shorter than the last.
    let longest_lease = state.lease + length / 7 * 10 + Duration::from_millis(100);
    let mut standing = state.standing.clone();
    let mut is_in_force = false;
    // Each request prompts a write, and coming down takes a second one, once the guard has heard.
    while !is_in_force && BootTime::now() < by {
        if !term.is_active() {
            return Err(Retry::Untried.error("the leader's term ended during the call"));
        }
        term.hold_until(until);
        let written = standing.wait_for(|standing| {
            term.deadline().stop_at >= until && standing.lease <= Some(longest_lease)
        });
        is_in_force =
            matches!(tokio::time::timeout(Duration::from_millis(100), written).await, Ok(Ok(_)));
    }
    if !is_in_force {
        term.hold_until(earlier);
        let cause = state.standing.borrow().store_error.as_ref().map(|error| format!(": {error}"));
        return Err(Status::unavailable(format!(
            "the hold is unchanged, as the lease store has not confirmed it{}",
            cause.unwrap_or_default()
        )));
    }
    if length.is_zero() {
        info!(name: "hold.ended", "an operator has ended the hold");
        return Ok(v1::HoldResponse::default());
    }
    info!(name: "hold.began", "an operator holds this term for {}", humantime::format_duration(length));
    Ok(message!(HoldResponse { held_until: Some(wall_clock.into()) }))
}
