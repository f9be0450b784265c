//! A status, for people.

use soloist_transport::v1::{GroupStatus, Workload};

use crate::output::{BOLD, age, colour, moment, styled, table, text};

pub(super) fn group(status: &GroupStatus) -> String {
    let leader = match status.leader.as_ref().zip(status.token) {
        Some((leader, token)) => {
            format!("{} leads, with the token {token}", styled(colour("leader"), leader))
        }
        None => styled(colour("error"), "no leader is known"),
    };
    let mut lines = vec![format!(
        "Group {}, as {} sees it: {leader}",
        styled(BOLD, &status.group),
        text(&status.id)
    )];
    lines.extend(status.held_until.map(|until| format!("Held until {}", moment(Some(until)))));
    lines.extend(
        status.hub.as_ref().map(|hub| {
            text(format!("Connected to the hub {} as {}", hub.external_url, hub.agent_id))
        }),
    );
    lines.extend(
        status
            .warnings
            .iter()
            .map(|warning| format!("{} {}", styled(colour("warn"), "Warning:"), text(warning))),
    );

    let members = status.members.iter().map(|member| {
        let config = if member.config_hash.is_empty() { "none" } else { &member.config_hash };
        [
            &member.id,
            &member.role,
            &member.version,
            config,
            &format!("{} ago", age(member.last_seen)),
        ]
        .map(str::to_owned)
    });
    let workloads = status.workloads.iter().map(|workload| {
        let is_known = workload.phase != "unknown";
        let known = |value: String| if is_known { value } else { "-".to_owned() };
        [
            workload.name.clone(),
            workload.r#type.clone(),
            workload.phase.clone(),
            known(if workload.healthy { "yes" } else { "no" }.to_owned()),
            known(workload.restarts.to_string()),
            age(workload.last_transition),
            workload.reason().to_owned(),
        ]
    });
    let members = table(["MEMBER", "ROLE", "VERSION", "CONFIG", "SEEN"], "ROLE", members);
    let workloads = match status.workloads.is_empty() {
        true => "There are no workloads.\n".to_owned(),
        false => table(
            ["WORKLOAD", "TYPE", "PHASE", "HEALTHY", "RESTARTS", "FOR", "REASON"],
            "PHASE",
            workloads,
        ),
    };
    format!("{}\n\n{members}\n{workloads}{}", lines.join("\n"), schedules(status))
}

fn schedules(status: &GroupStatus) -> String {
    let row = |workload: &Workload| {
        let details = serde_json::json!(workload)["details"].take();
        let (missed, last) = (details.get("missed")?, &details["lastResult"]);
        let word = |value: &serde_json::Value| value.as_str().unwrap_or("-").to_owned();
        let next = if details["suspended"] == true {
            "suspended".to_owned()
        } else {
            word(&details["nextRun"])
        };
        Some([
            workload.name.clone(),
            next,
            word(&last["scheduledTime"]),
            word(&last["state"]),
            missed.to_string(),
            details["interrupted"].to_string(),
        ])
    };
    let rows: Vec<_> = status.workloads.iter().filter_map(row).collect();
    if rows.is_empty() {
        return String::new();
    }
    format!(
        "\n{}",
        table(
            ["CRON JOB", "NEXT RUN", "LAST RUN", "RESULT", "MISSED", "INTERRUPTED"],
            "RESULT",
            rows
        )
    )
}

pub(super) fn workload(workload: &Workload) -> String {
    let reason = workload.reason.as_ref().map(|reason| format!(" ({})", text(reason)));
    format!(
        "{}: {}{}\n",
        text(&workload.name),
        styled(colour(&workload.phase), &workload.phase),
        reason.unwrap_or_default()
    )
}
