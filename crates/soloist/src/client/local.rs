//! Finds the members on this host by their sockets.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use soloist_lease::Group;
use soloist_transport::v1::member_client::MemberClient;
use soloist_transport::{Address, Remote, v1};
use tonic::{Request, Status};

use crate::failure::Failure;
use crate::state_dir;

/// A frozen member must not hide the others for long.
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);

/// The group that is meant when none is named.
pub(super) async fn only_group(
    state_dir: &state_dir::Flag,
    workload: Option<&str>,
) -> Result<Option<Group>, Failure> {
    let groups: BTreeSet<_> =
        state_dir.sockets().await?.into_iter().map(|(group, _)| group).collect();
    let likely: Vec<_> = groups
        .iter()
        .filter(|group| {
            groups.len() == 1 || [workload, Some("default")].contains(&Some(group.as_str()))
        })
        .collect();
    match likely[..] {
        [group] => Ok(Group::new(group).ok()),
        _ if groups.is_empty() => Ok(None),
        _ => Err(Failure::usage(format!(
            "several groups run here; choose one with --group: {}",
            Vec::from_iter(groups).join(", ")
        ))),
    }
}

/// What to call the server, and its socket: the leader if it is here, any member if not, or else a hub.
pub(super) async fn find(
    state_dir: &state_dir::Flag,
    group: &str,
    member: Option<&str>,
) -> Result<Result<(&'static str, Address), Status>, Failure> {
    let mut sockets = state_dir.sockets().await?;
    sockets.retain(|(own, _)| own == group);
    let mut answers: FuturesUnordered<_> = sockets
        .iter()
        .map(|(_, address)| async move { (introduce(address).await, address) })
        .collect();
    let (mut found, mut failure) = (None, None);
    while let Some((answer, address)) = answers.next().await {
        match answer {
            Ok(answer) if member.is_some_and(|id| id != answer.id) => {}
            Ok(answer) => {
                found = Some(("the local agent", address.clone()));
                if member.is_some()
                    || answer.presence.is_some_and(|presence| presence.role == "leader")
                {
                    break;
                }
            }
            Err(error) => failure = Some(error),
        }
    }
    let hub = state_dir.hub_socket()?;
    let has_hub = hub.path().is_some_and(|path| path.exists()) && !hub.is_abandoned().await;
    let root = state_dir.root()?;
    Ok(found.or(has_hub.then_some(("the local hub", hub))).ok_or_else(|| {
        let wanted = member.map(|id| format!(" `{id}`")).unwrap_or_default();
        failure.unwrap_or(Status::unavailable(format!(
            "no member{wanted} of the group `{group}` is running under {}; check the user, --state-dir and --group, or give an --address",
            root.display()
        )))
    }))
}

async fn introduce(address: &Address) -> Result<v1::Introduction, Status> {
    let client = Remote::new("the local agent", address.clone()).client();
    let mut request = Request::new(v1::IntroduceRequest::default());
    request.set_timeout(TIME_TO_ANSWER);
    let mut client =
        MemberClient::new(client.map_err(|error| Status::internal(error.to_string()))?);
    Ok(client.introduce(request).await?.into_inner())
}
