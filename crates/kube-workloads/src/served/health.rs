//! What a workload's Pods and claims mean for its status.

use serde_json::{Value, json};
use soloist_kube_pod::{STARTING, Verdict};
use soloist_workload::Phase;

use super::Served;
use crate::view::{Digest, PodDigest, Seen};

const MOST_PODS_SHOWN: usize = 20;
const NO_POD: &str = "it has no Pod yet";

#[derive(Clone, PartialEq)]
pub(super) struct Health {
    pub(super) phase: Phase,
    pub(super) is_ready: bool,
    pub(super) reason: Option<String>,
    /// The UID of the object whose events could say more.
    pub(super) slow: Option<String>,
}

impl Health {
    pub(super) fn ailing(phase: Phase, reason: impl ToString) -> Self {
        Self { phase, is_ready: false, reason: Some(reason.to_string()), slow: None }
    }

    fn of(pod: &PodDigest) -> Self {
        match &pod.verdict {
            Verdict::Pending(reason) => Self {
                slow: (reason == STARTING).then(|| pod.uid.clone()),
                ..Self::ailing(Phase::Pending, reason)
            },
            Verdict::Hopeless(end) => Self::ailing(Phase::Pending, &end.reason),
            Verdict::Ended(end) => {
                Self::ailing(Phase::Backoff, format!("{}; it will be restarted", end.reason))
            }
            Verdict::Running { is_ready: true } => {
                Self::ailing(Phase::Running, "its Pod is not ready")
            }
            Verdict::Running { .. } => {
                Self::ailing(Phase::Running, "it does not pass its readiness probe")
            }
        }
    }
}

impl Served {
    pub(super) fn health(&self, seen: &Seen, template_hash: &str, controller_uid: &str) -> Health {
        let is_current =
            |pod: &PodDigest| !pod.is_going && pod.template_hash.as_deref() == Some(template_hash);
        let (ready, unready): (Vec<_>, Vec<_>) = seen
            .pods()
            .map(|(_, pod)| pod)
            .filter(|pod| is_current(pod))
            .partition(|pod| pod.is_ready);
        let fields = &self.config.fields;
        let serving =
            ready.iter().filter(|pod| pod.is_leader || !self.config.has_standbys()).count();
        let shortfall = match (unready.first(), seen.pods().find(|(_, pod)| !is_current(pod))) {
            _ if ready.len() >= (fields.replicas + fields.standbys) as usize => None,
            (Some(pod), _) => Some(Health::of(pod)),
            (None, Some((name, _))) => Some(Health::ailing(
                Phase::Pending,
                format!("waiting for the earlier Pod {name} to end"),
            )),
            (None, None) => Some(Health {
                slow: Some(controller_uid.to_owned()),
                ..Health::ailing(Phase::Pending, NO_POD)
            }),
        };
        if serving >= fields.replicas as usize {
            let of_a_standby = shortfall
                .and_then(|shortfall| shortfall.reason)
                .map(|reason| format!("a standby is missing: {reason}"));
            return Health {
                phase: Phase::Running,
                is_ready: true,
                reason: of_a_standby.or_else(|| self.unmet_volume(seen)),
                slow: None,
            };
        }
        let unled = || {
            Health::ailing(
                Phase::Running,
                format!(
                    "no Pod both holds the lease and passes its readiness probe; see `soloist logs {}`",
                    self.name
                ),
            )
        };
        shortfall
            .filter(|shortfall| {
                ready.is_empty() || !self.config.has_standbys() || shortfall.phase == Phase::Backoff
            })
            .unwrap_or_else(unled)
    }

    fn unmet_volume(&self, seen: &Seen) -> Option<String> {
        self.config.volumes.volumes.iter().find_map(|volume| {
            let name = volume.claim_name(&self.object_name);
            let Digest::Claim(spec) = seen.get(crate::kind::Kind::PersistentVolumeClaim, &name)? else { return None };
            Some(format!("the claim {name} keeps its earlier `{}`, as Soloist changes no claim; change it with kubectl", volume.unmet_by(spec)?))
        })
    }

    pub(super) fn pod_details(&self, seen: &Seen) -> Value {
        let detail = |(name, pod): (&str, &PodDigest)| {
            let is_active = pod.is_leader || !self.config.has_standbys();
            json!({"name": name, "node": pod.node, "ready": pod.is_ready, "role": if is_active { "active" } else { "standby" }})
        };
        seen.pods().take(MOST_PODS_SHOWN).map(detail).collect()
    }
}
