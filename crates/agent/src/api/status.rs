//! The group, as this member can see it.

use std::time::{Duration, SystemTime};

use soloist_lease::{BootTime, Records};
use soloist_transport::{message, to_struct, v1};
use tonic::{Request, Status};

use super::Api;
use super::forward::Route;
use crate::leadership::{Names, STOPPED};
use crate::members::Report;
use crate::state::State;

/// A status is wanted most when something is down, so it waits only briefly for others.
const STORE_LIMIT: Duration = Duration::from_secs(1);
const LEADER_LIMIT: Duration = Duration::from_secs(3);
const STOPPED_BY_OPERATOR: &str = "an operator has stopped it";

impl Api {
    pub(super) async fn status(
        &self,
        mut request: Request<v1::GetStatusRequest>,
    ) -> Result<v1::GroupStatus, Status> {
        let state = self.state.as_ref();
        request.set_timeout(LEADER_LIMIT);
        let from_leader = match self.route() {
            Ok(Route::Here) => Ok(leaders_view(state).await),
            Ok(Route::Leader(leader)) => {
                let reply = leader.ask(request, |mut client, request| async move {
                    client.get_status(request).await
                });
                reply.await.map(tonic::Response::into_inner)
            }
            Err(error) if self.forwarder.is_none() => return Err(error),
            Err(error) => Err(error),
        };
        let mut status = match from_leader {
            Ok(status) => status,
            Err(error) => stores_view(state, error.message()).await,
        };
        (status.id, status.role) = (state.me.id.clone(), state.role().to_owned());
        status.hub = state.hubs.borrow().last().cloned();
        let store_error = state.standing.borrow().store_error.clone();
        status.warnings.extend(store_error.map(|error| format!("on `{}`, {error}", state.me.id)));
        Ok(status)
    }
}

async fn leaders_view(state: &State) -> v1::GroupStatus {
    let mut status = outline(state).await;
    let leading = state.leading.borrow().clone();
    let held_for = leading.as_ref().map(|leading| leading.term.held_until().remaining());
    status.held_until =
        held_for.filter(|left| !left.is_zero()).map(|left| (SystemTime::now() + left).into());
    let holdup = leading.and_then(|leading| match leading.term.is_active() {
        true => leading.obstacle,
        false => Some("it is handing over".to_owned()),
    });
    let holdup = holdup.map(|holdup| format!("the leader has not started it, as {holdup}"));
    status.warnings.extend(state.sight.borrow().warnings.iter().cloned());
    let stopped = state.manager.kept_stopped();
    let names = state.manager.workloads().into_iter().map(|workload| workload.name().to_owned());
    status.workloads =
        names.filter_map(|name| workload(state, &name, stopped.contains(&name))).collect();
    for workload in status
        .workloads
        .iter_mut()
        .filter(|workload| !workload.healthy && workload.reason.is_none())
    {
        workload.reason.clone_from(&holdup);
    }
    status
}

/// The workloads are this member's own, as the store does not have the leader's.
async fn stores_view(state: &State, why: &str) -> v1::GroupStatus {
    let stopped = Records::peek::<Names>(
        state.members.store.as_ref(),
        &STOPPED,
        BootTime::now() + STORE_LIMIT,
    );
    let (mut status, stopped) = tokio::join!(outline(state), stopped);
    let stopped = stopped.ok().flatten().unwrap_or_default();
    for own in state.manager.workloads() {
        let stopped_by_operator = stopped.contains(own.name());
        let (phase, reason) = match &status.leader {
            _ if stopped_by_operator => ("stopped", STOPPED_BY_OPERATOR),
            Some(_) => ("unknown", "only the leader knows"),
            None => ("unknown", "no leader is known"),
        };
        status.workloads.push(message!(Workload {
            name: own.name(),
            r#type: own.workload_type(),
            phase,
            reason: reason.to_owned(),
            stopped_by_operator
        }));
    }
    status.warnings.push(why.to_owned());
    status
}

pub(super) async fn outline(state: &State) -> v1::GroupStatus {
    let listed = state.members.list(BootTime::now() + STORE_LIMIT).await;
    let leader = state.leader();
    let mut warnings = Vec::new();
    let is_current = listed.is_ok();
    let listed = listed.unwrap_or_else(|error| {
        warnings.push(format!("the list of members may be out of date: {error}"));
        state.members.last_list()
    });
    let mut members = vec![member(Report::own(state), state.role())];
    for other in listed.into_iter().filter(|other| !other.is(&state.me)) {
        let role = match &leader {
            Some((leader, _)) if other.is(leader) => "leader",
            _ if is_current && other.report.is_silent() => "silent",
            _ => "standby",
        };
        members.push(member(other.report, role));
    }
    members.sort_by(|a, b| a.id.cmp(&b.id));
    let mut hashes =
        members.iter().filter(|member| member.role != "silent").map(|member| &member.config_hash);
    if hashes.next().is_some_and(|first| hashes.any(|hash| hash != first)) {
        warnings.push("the members' configs differ, so a failover may change what runs".to_owned());
    }
    let (leader, token) = leader.map(|(leader, token)| (leader.id, token.get())).unzip();
    message!(GroupStatus { group: state.group.as_str(), leader, token, members, warnings })
}

fn member(report: Report, role: &str) -> v1::GroupMember {
    message!(GroupMember {
        last_seen: Some(report.seen_at().into()),
        id: report.id,
        role,
        version: report.version,
        config_hash: report.config_hash
    })
}

pub(super) fn workload(
    state: &State,
    name: &str,
    stopped_by_operator: bool,
) -> Option<v1::Workload> {
    let (workload, status) = state.manager.workload(name).zip(state.manager.status(name))?;
    Some(message!(Workload {
        name,
        r#type: workload.workload_type(),
        phase: serde_json::json!(status.phase).as_str().unwrap_or_default(),
        healthy: status.healthy,
        restarts: status.restarts,
        reason: if stopped_by_operator {
            Some(STOPPED_BY_OPERATOR.to_owned())
        } else {
            status.explanation()
        },
        last_error: status.last_error,
        last_transition: Some(status.last_transition.into()),
        stopped_by_operator,
        details: to_struct(status.details),
    }))
}
