//! What has been seen of one run's Pods, and what that says of its nodes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use soloist_adapter::{Phase, SPREAD_LABEL, Status};
use soloist_bisect::Outcome;
use soloist_kube_pod::{STARTING, Verdict};

/// Besides one for each node, for a controller that keeps making Pods.
const MOST_EXTRA_PODS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub(super) struct Sight {
    pub(super) name: String,
    pub(super) node: Option<String>,
    /// The one that failed, or else its first.
    pub(super) container: Option<String>,
    pub(super) has_restarted: bool,
    pub(super) failure: Option<String>,
    /// A launcher does not test the node that it is on, and nor does a Pod that is preempted or drained.
    tests_its_node: bool,
    complaint: Option<String>,
}

impl From<Pod> for Sight {
    fn from(pod: Pod) -> Self {
        let (spec, status) =
            (pod.spec.clone().unwrap_or_default(), pod.status.clone().unwrap_or_default());
        let exit_code = |container: &ContainerStatus| {
            let ends = [&container.state, &container.last_state]
                .into_iter()
                .flatten()
                .flat_map(|state| &state.terminated);
            ends.map(|end| end.exit_code).find(|code| *code != 0)
        };
        let has_failed = status.phase.as_deref() == Some("Failed");
        // A sidecar is among the init containers, and is killed even when all goes well.
        let is_a_sidecar = |name: &str| {
            spec.init_containers
                .iter()
                .flatten()
                .any(|init| init.name == name && init.restart_policy.is_some())
        };
        let containers =
            status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
        let failed = containers
            .filter(|container| !is_a_sidecar(&container.name))
            .find_map(|container| Some((container, exit_code(container)?)));
        let failure = match failed {
            Some((_, code)) => Some(format!("exited with code {code}")),
            None => has_failed
                .then(|| format!("failed: {:.300}", status.message.as_deref().unwrap_or_default())),
        };
        let is_disturbed = status.conditions.iter().flatten().any(|condition| {
            condition.type_ == "DisruptionTarget"
                && condition.status == "True"
                && condition.reason.as_deref() != Some("TerminationByKubelet")
        });
        Self {
            name: pod.name_any(),
            node: spec.node_name,
            container: failed
                .map(|(container, _)| container.name.clone())
                .or(spec.containers.first().map(|first| first.name.clone())),
            has_restarted: failed.is_some_and(|(container, _)| {
                container.state.as_ref().is_some_and(|state| state.terminated.is_none())
            }),
            // Controllers end the Pods that a job no longer needs.
            failure: failure.filter(|_| pod.metadata.deletion_timestamp.is_none() && !is_disturbed),
            tests_its_node: pod.labels().contains_key(SPREAD_LABEL) && !is_disturbed,
            complaint: match Verdict::from(&pod) {
                Verdict::Pending(reason) => Some(reason).filter(|reason| reason != STARTING),
                Verdict::Hopeless(end) => Some(end.reason),
                _ => None,
            },
        }
    }
}

/// As when a queue takes its nodes back. Each kind has this in its reason.
pub(super) fn is_suspended(job: &Status) -> bool {
    job.phase == Phase::Pending && job.reason.contains("Suspend")
}

pub(super) struct Sights<'a> {
    nodes: &'a [String],
    pub(super) pods: BTreeMap<String, Sight>,
}

impl<'a> Sights<'a> {
    pub(super) fn of(nodes: &'a [String]) -> Self {
        Self { nodes, pods: BTreeMap::new() }
    }

    /// A failure, and what a Pod waited for, outlast the Pod's later states.
    pub(super) fn note(&mut self, mut sight: Sight) {
        match self.pods.get(&sight.name) {
            Some(earlier) if earlier.failure.is_some() => return,
            Some(earlier) => sight.complaint = sight.complaint.or(earlier.complaint.clone()),
            None if self.pods.len() >= self.nodes.len() + MOST_EXTRA_PODS => return,
            None => {}
        }
        self.pods.insert(sight.name.clone(), sight);
    }

    /// The scheduler keeps apart only Pods that run. So a job can succeed, one Pod after another, without these.
    pub(super) fn absent(&self) -> Vec<String> {
        let tested: std::collections::HashSet<_> =
            self.pods.values().filter(|pod| pod.tests_its_node).flat_map(|pod| &pod.node).collect();
        self.nodes.iter().filter(|node| !tested.contains(node)).cloned().collect()
    }

    /// The outcome and its reason, if the run is over. A retry could pass on another node, so one failed Pod is enough.
    pub(super) fn judge(&self, job: &Status, is_late: bool) -> Option<(Outcome, String)> {
        let (absent, has_ended) =
            (self.absent(), matches!(job.phase, Phase::Succeeded | Phase::Failed));
        let jobs_word =
            format!("{}: {:.600}", job.reason, job.message).trim_end_matches([':', ' ']).to_owned();
        let complaint = self.pods.values().find_map(|pod| pod.complaint.clone());
        if is_suspended(job) {
            return is_late.then_some((Outcome::NotRun(Vec::new()), jobs_word));
        } else if !absent.is_empty() {
            let reason =
                format!("no Pod ran on {}: {}", absent.join(", "), complaint.unwrap_or(jobs_word));
            return (has_ended || is_late).then_some((Outcome::NotRun(absent), reason));
        }
        let failure = self.pods.values().find_map(|pod| {
            Some(format!("its Pod on {} {}", pod.node.as_ref()?, pod.failure.as_ref()?))
        });
        match (failure, job.phase) {
            (Some(failure), _) => Some((Outcome::Failed, failure)),
            (None, Phase::Succeeded) => Some((Outcome::Passed, String::new())),
            (None, Phase::Failed) => Some((Outcome::Failed, jobs_word)),
            _ => is_late.then(|| {
                (
                    Outcome::Failed,
                    format!("it did not end in time: {}", complaint.unwrap_or(jobs_word)),
                )
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_run_that_had_all_its_nodes_says_anything() {
        let nodes = ["a", "b"].map(str::to_owned);
        let judge = |pods: &[(&str, bool)], phase, is_late| {
            let mut sights = Sights::of(&nodes);
            for (index, (node, fails)) in pods.iter().enumerate() {
                let (name, failure) = (index.to_string(), fails.then(String::new));
                sights.note(Sight {
                    name,
                    node: Some((*node).to_owned()),
                    failure,
                    tests_its_node: true,
                    ..Sight::default()
                });
            }
            sights.judge(&Status::new(phase, "", ""), is_late).map(|(outcome, _)| outcome)
        };
        let without_b = Some(Outcome::NotRun(vec!["b".to_owned()]));
        assert_eq!(judge(&[("a", false), ("a", false)], Phase::Succeeded, false), without_b);
        assert_eq!(judge(&[("a", true)], Phase::Running, true), without_b);
        assert_eq!(judge(&[("a", true)], Phase::Running, false), None);
        assert_eq!(
            judge(&[("a", false), ("b", true), ("a", false)], Phase::Succeeded, false),
            Some(Outcome::Failed)
        );
        assert_eq!(
            judge(&[("a", false), ("b", false)], Phase::Running, true),
            Some(Outcome::Failed)
        );
        assert_eq!(
            judge(&[("a", false), ("b", false)], Phase::Succeeded, true),
            Some(Outcome::Passed)
        );
    }
}
