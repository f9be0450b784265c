//! What the cluster has of the group, kept by one watch for each kind and namespace in use.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::Pod;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use soloist_kube_fence::{
    Error, GROUP_LABEL, News, WORKLOAD_LABEL, follow, label_value, short_hash,
};
use soloist_kube_pod::{HASH_ANNOTATION, LEADER_LABEL, MAIN, Verdict, is_going};
use soloist_lease::{Group, Term, Token};
use tokio::sync::watch;

use crate::kind::Kind;

/// One workload's part of the view.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Seen {
    pub(crate) objects: BTreeMap<(Kind, String), Digest>,
    pub(crate) troubles: BTreeMap<Kind, Error>,
}

impl Seen {
    pub(crate) fn get(&self, kind: Kind, name: &str) -> Option<&Digest> {
        self.objects.get(&(kind, name.to_owned()))
    }

    /// Those that have not ended for good.
    pub(crate) fn pods(&self) -> impl Iterator<Item = (&str, &PodDigest)> {
        self.objects.iter().filter_map(|((_, name), digest)| match digest {
            Digest::Pod(pod) if !pod.is_over => Some((name.as_str(), pod)),
            _ => None,
        })
    }
}

/// All that is kept of an object.
#[derive(Clone, PartialEq)]
pub(crate) enum Digest {
    /// A hash of all that can drift.
    Fingerprint(String),
    /// Its spec.
    Claim(Value),
    Pod(PodDigest),
}

#[derive(Clone, PartialEq)]
pub(crate) struct PodDigest {
    pub(crate) uid: String,
    pub(crate) node: Option<String>,
    pub(crate) template_hash: Option<String>,
    pub(crate) verdict: Verdict,
    pub(crate) restarts: u32,
    /// As its Service sees it, which may not be as its node last said.
    pub(crate) is_ready: bool,
    pub(crate) is_leader: bool,
    pub(crate) is_going: bool,
    is_over: bool,
}

pub(crate) fn fingerprint(object: &DynamicObject) -> Digest {
    let own: Vec<_> =
        object.annotations().iter().filter(|(key, _)| key.starts_with("soloist.dev/")).collect();
    let metadata = &object.metadata;
    let whole = json!([
        metadata.uid,
        metadata.deletion_timestamp,
        metadata.labels,
        own,
        object.data["spec"]
    ]);
    Digest::Fingerprint(short_hash(&whole.to_string(), 32))
}

fn of_pod(pod: &Pod) -> Digest {
    let status = pod.status.clone().unwrap_or_default();
    let main = status.container_statuses.iter().flatten().find(|container| container.name == MAIN);
    let mut conditions = status.conditions.iter().flatten();
    Digest::Pod(PodDigest {
        uid: pod.uid().unwrap_or_default(),
        node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        template_hash: pod.annotations().get(HASH_ANNOTATION).cloned(),
        verdict: pod.into(),
        restarts: main.map_or(0, |main| main.restart_count.unsigned_abs()),
        is_ready: conditions
            .any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        is_leader: pod.labels().contains_key(LEADER_LABEL),
        is_going: is_going(pod),
        is_over: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")),
    })
}

struct Sighting {
    workload: String,
    name: String,
    digest: Digest,
}

impl Sighting {
    fn new(object: &impl ResourceExt, digest: Digest) -> Self {
        let workload = object.labels().get(WORKLOAD_LABEL).cloned().unwrap_or_default();
        Self { workload, name: object.name_any(), digest }
    }
}

#[derive(Default)]
pub(crate) struct View(Mutex<(Token, Namespaces)>);

type Namespaces = HashMap<String, Arc<Mutex<Namespace>>>;

#[derive(Default)]
struct Namespace {
    followed: HashSet<Kind>,
    troubles: BTreeMap<Kind, Error>,
    /// By the value of their label.
    workloads: HashMap<String, watch::Sender<Seen>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whose objects to follow.
pub(crate) struct Subject<'a> {
    pub(crate) client: Client,
    pub(crate) group: &'a Group,
    pub(crate) namespace: &'a str,
    pub(crate) workload: &'a str,
}

impl View {
    /// Follows a workload's objects of these kinds, for as long as the term lasts.
    pub(crate) fn watch(
        &self,
        subject: &Subject<'_>,
        kinds: &[Kind],
        term: &Term,
    ) -> watch::Receiver<Seen> {
        let shared = {
            let (token, namespaces) = &mut *lock(&self.0);
            if *token < term.token() {
                (*token, *namespaces) = (term.token(), HashMap::new());
            }
            namespaces.entry(subject.namespace.to_owned()).or_default().clone()
        };
        let mut namespace = lock(&shared);
        for kind in kinds.iter().copied().filter(|kind| namespace.followed.insert(*kind)) {
            let (mut news, shared, term) = (subject.follow(kind), shared.clone(), term.clone());
            tokio::spawn(async move {
                let mut news = std::pin::pin!(news.by_ref().take_until(term.ended()));
                while let Some(news) = news.next().await {
                    lock(&shared).note(kind, news);
                }
            });
        }
        namespace.workload(label_value(subject.workload)).subscribe()
    }
}

impl Subject<'_> {
    fn follow(&self, kind: Kind) -> BoxStream<'static, News<Sighting>> {
        let selector =
            format!("{GROUP_LABEL}={},{WORKLOAD_LABEL}", label_value(self.group.as_str()));
        let api = Api::<DynamicObject>::namespaced_with(
            self.client.clone(),
            self.namespace,
            &kind.resource(),
        );
        match kind {
            Kind::Pod => {
                let pods = Api::namespaced(self.client.clone(), self.namespace);
                follow(pods, &selector, |pod| Sighting::new(&pod, of_pod(&pod)))
            }
            Kind::PersistentVolumeClaim => follow(api, &selector, |claim| {
                Sighting::new(&claim, Digest::Claim(claim.data["spec"].clone()))
            }),
            _ => follow(api, &selector, |object| Sighting::new(&object, fingerprint(&object))),
        }
    }
}

impl Namespace {
    fn workload(&mut self, label: String) -> &watch::Sender<Seen> {
        let blank = || Seen { troubles: self.troubles.clone(), ..Seen::default() };
        self.workloads.entry(label).or_insert_with(|| watch::Sender::new(blank()))
    }

    fn note(&mut self, kind: Kind, news: News<Sighting>) {
        match news {
            News::Changed(Sighting { workload, name, digest }) => {
                self.workload(workload).send_if_modified(|seen| {
                    seen.objects.insert((kind, name), digest.clone()) != Some(digest)
                });
            }
            News::Gone(Sighting { workload, name, .. }) => {
                self.workload(workload)
                    .send_modify(|seen| drop(seen.objects.remove(&(kind, name))));
                self.workloads
                    .retain(|_, seen| !seen.is_closed() || !seen.borrow().objects.is_empty());
            }
            News::All(all) => {
                self.troubles.remove(&kind);
                let mut by_workload = HashMap::<_, Vec<_>>::new();
                for Sighting { workload, name, digest } in all {
                    self.workload(workload.clone());
                    by_workload.entry(workload).or_default().push(((kind, name), digest));
                }
                // All are woken, as an object may have come and gone unseen.
                for (workload, seen) in &self.workloads {
                    seen.send_modify(|seen| {
                        seen.troubles.remove(&kind);
                        seen.objects.retain(|(other, _), _| *other != kind);
                        seen.objects.extend(by_workload.remove(workload).unwrap_or_default());
                    });
                }
            }
            News::Trouble(error) if self.troubles.get(&kind) == Some(&error) => {}
            News::Trouble(error) => {
                self.troubles.insert(kind, error);
                self.workloads.values().for_each(|seen| {
                    seen.send_modify(|seen| seen.troubles.clone_from(&self.troubles))
                });
            }
        }
    }
}
