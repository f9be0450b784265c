//! The agent, as probes, metrics and the dashboard see it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use serde_json::{Value, json};
use soloist_observe::{EVENTS_SHOWN, GroupView, Metrics, Observed, Overview, Timeline};
use soloist_transport::v1::agent_server::Agent;
use soloist_transport::{message, v1};
use soloist_workload::WorkloadStatus;
use tokio::sync::watch;
use tokio::time::timeout;
use tonic::Request;

use super::Api;
use super::status::outline;

const TIME_FOR_EVENTS: Duration = Duration::from_secs(2);

pub(crate) struct Watched {
    api: Api,
    dials_a_hub: bool,
    timeline: watch::Sender<Timeline>,
}

impl Watched {
    pub(crate) fn new(api: Api, dials_a_hub: bool) -> Self {
        Self { api, dials_a_hub, timeline: watch::Sender::default() }
    }

    pub(crate) async fn keep_timeline(self: Arc<Self>) {
        let state = &self.api.state;
        let (mut standing, mut leading) = (state.standing.clone(), state.leading.subscribe());
        loop {
            let leader = state.leader();
            self.timeline.send_modify(|timeline| {
                timeline
                    .note(leader.as_ref().map(|(leader, token)| (leader.id.as_str(), token.get())))
            });
            tokio::select! {
                () = state.closing.cancelled() => return,
                Ok(()) = standing.changed() => {}
                _ = leading.changed() => {}
            }
        }
    }

    async fn group_status(&self) -> v1::GroupStatus {
        let status = self.api.status(Request::new(v1::GetStatusRequest::default())).await;
        status.unwrap_or_else(|error| {
            message!(GroupStatus {
                group: self.api.state.group.as_str(),
                warnings: vec![error.message().to_owned()]
            })
        })
    }

    async fn events(&self) -> Option<Vec<v1::Event>> {
        let request = message!(GetEventsRequest { tail: EVENTS_SHOWN });
        let leaders = async {
            self.api.get_events(Request::new(request)).await?.into_inner().try_collect().await
        };
        match timeout(TIME_FOR_EVENTS, leaders).await {
            Ok(Ok(events)) => Some(events),
            _ => self.api.events(request).ok()?.into_inner().try_collect().await.ok(),
        }
    }
}

#[async_trait]
impl Observed for Watched {
    fn liveness(&self) -> Result<String, String> {
        if self.api.state.pulse.is_stuck() {
            Err("the election is stuck".to_owned())
        } else {
            Ok("ok".to_owned())
        }
    }

    fn readiness(&self) -> Result<String, String> {
        self.liveness()?;
        let standing = self.api.state.standing.borrow().clone();
        match standing.store_error {
            Some(error) => Err(error.to_string()),
            None if !standing.has_asked_store => {
                Err("the lease store has not answered yet".to_owned())
            }
            None => Ok("ok".to_owned()),
        }
    }

    fn leadership(&self, group: Option<&str>) -> Result<String, String> {
        let state = &self.api.state;
        match state.term() {
            _ if group.is_some_and(|group| group != state.group.as_str()) => {
                Err(format!("this is a member of `{}`", state.group))
            }
            Some(term) if term.is_active() => Ok("leader".to_owned()),
            Some(_) => Err("handing over".to_owned()),
            None => Err("standby".to_owned()),
        }
    }

    async fn status(&self) -> Value {
        json!(self.group_status().await)
    }

    async fn overview(&self, _: Option<&str>) -> Overview {
        let (mut overview, mut view) = (Overview::default(), GroupView::default());
        let (status, events) = tokio::join!(self.group_status(), self.events());
        (view.status, view.events, view.timeline) =
            (status, events.unwrap_or_default(), self.timeline.borrow().clone());
        (overview.member, overview.groups) = (Some(self.api.state.me.id.clone()), vec![view]);
        overview
    }

    async fn measure(&self, metrics: &mut Metrics) {
        let state = self.api.state.as_ref();
        let members = outline(state).await.members;
        let standbys = members.iter().filter(|member| member.role == "standby").count() as u32;
        let (group, term) =
            (&[("group", state.group.as_str())], state.term().filter(|term| term.is_active()));
        let time_left =
            term.as_ref().map_or(Duration::ZERO, |term| term.deadline().stop_at.remaining());
        metrics.gauge("soloist_leader", "Whether this member leads.", group, term.is_some());
        metrics.gauge(
            "soloist_standbys",
            "The standbys that have reported lately.",
            group,
            standbys,
        );
        metrics.counter(
            "soloist_leader_transitions_total",
            "The new terms that this member has seen.",
            group,
            self.timeline.borrow().transitions(),
        );
        metrics.gauge(
            "soloist_lease_remaining_seconds",
            "How long the leader may go on without a renewal; 0 on a standby.",
            group,
            time_left.as_secs_f64(),
        );
        metrics.gauge(
            "soloist_store_up",
            "Whether the election's last call to the lease store worked.",
            group,
            self.readiness().is_ok(),
        );
        metrics.counter(
            "soloist_guard_kills_total",
            "Processes ended because the lease's deadline passed, or the guard died.",
            group,
            state.guard.kills(),
        );
        let is_attached = !state.hubs.borrow().is_empty();
        if self.dials_a_hub || is_attached {
            metrics.gauge(
                "soloist_hub_connected",
                "Whether a hub is connected.",
                group,
                is_attached,
            );
        }
        // Only the leader has these, so that no workload is counted twice.
        for workload in state.manager.workloads().iter().filter(|_| term.is_some()) {
            let labels =
                [group[0], ("workload", workload.name()), ("type", workload.workload_type())];
            state
                .manager
                .status(workload.name())
                .iter()
                .for_each(|status| measure_workload(metrics, &labels, status));
            for dropped in state.facilities.logs.iter().map(|logs| logs.dropped(workload.name())) {
                for (destination, lines) in [("stdout", dropped.console), ("file", dropped.files)] {
                    let labels = [&labels[..], &[("destination", destination)]].concat();
                    metrics.counter(
                        "soloist_log_lines_dropped_total",
                        "Lines of output that came too fast to keep.",
                        &labels,
                        lines,
                    );
                }
            }
        }
    }
}

fn measure_workload(metrics: &mut Metrics, labels: &[(&str, &str)], status: &WorkloadStatus) {
    let phase = json!(status.phase);
    let in_phase = [labels, &[("phase", phase.as_str().unwrap_or_default())]].concat();
    metrics.gauge(
        "soloist_workload_phase",
        "Always 1, with the phase that a workload is in.",
        &in_phase,
        1,
    );
    metrics.gauge(
        "soloist_workload_healthy",
        "Whether a workload is ready, or has succeeded.",
        labels,
        status.healthy,
    );
    metrics.counter(
        "soloist_workload_restarts_total",
        "How often a workload has been restarted in this term.",
        labels,
        status.restarts.into(),
    );
    let detail = |key: &str| status.details.get(key);
    if let Some(missed) = detail("missed").and_then(Value::as_u64) {
        metrics.counter(
            "soloist_cron_missed_runs_total",
            "Slots of a cron job that had no run, under any leader.",
            labels,
            missed,
        );
    }
    if let Some(time) =
        detail("lastSuccess").and_then(|time| time.as_str()?.parse::<jiff::Timestamp>().ok())
    {
        metrics.gauge(
            "soloist_cron_last_success_timestamp_seconds",
            "When a cron job last ended well.",
            labels,
            time.as_second() as f64,
        );
    }
}
