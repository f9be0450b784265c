//! Writes to Kubernetes objects that a deposed leader cannot make.
//!
//! An object bears its group in a label, and in an annotation the token of the last term that wrote it.
//! Every change is conditional on the version in which that token was checked.
//!
//! ```
//! use k8s_openapi::api::core::v1::Pod;
//! use soloist_kube_fence::{Error, Fence};
//! use soloist_lease::{Group, Term};
//!
//! async fn adopt(client: kube::Client, group: &Group, term: &Term) -> Result<(), Error> {
//!     let pods = Fence::<Pod>::new(kube::Api::default_namespaced(client), group, term);
//!     for pod in pods.list("").await? {
//!         pods.stamp(&pod).await?;
//!     }
//!     Ok(())
//! }
//! ```

mod error;

use std::fmt::Debug;

pub use error::{Error, call};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use soloist_lease::{Group, StepDown, Term, Token};

/// The label that names an object's group.
pub const GROUP_LABEL: &str = "soloist.dev/group";
/// The annotation that has the token of the last term that wrote an object.
pub const TOKEN_ANNOTATION: &str = "soloist.dev/token";
/// How often a write is tried while others keep changing the object.
const MOST_TRIES: usize = 10;

/// One term's access to its group's objects of one kind, in one namespace.
#[derive(Clone)]
pub struct Fence<K> {
    api: Api<K>,
    group: String,
    term: Term,
}

impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned> Fence<K> {
    /// Access through `api`.
    pub fn new(api: Api<K>, group: &Group, term: &Term) -> Self {
        Self { api, group: label_value(group.as_str()), term: term.clone() }
    }

    /// The group's objects that also match this label selector, which may be empty.
    pub async fn list(&self, selector: &str) -> Result<Vec<K>, Error> {
        let selector = format!("{GROUP_LABEL}={},{selector}", self.group);
        Ok(call(self.api.list(&ListParams::default().labels(selector.trim_end_matches(','))))
            .await?
            .items)
    }

    /// Creates an object that bears the group and the token.
    pub async fn create(&self, mut object: K) -> Result<K, Error> {
        if !self.term.is_active() {
            return Err(Error::TermOver);
        }
        object.labels_mut().insert(GROUP_LABEL.to_owned(), self.group.clone());
        object.annotations_mut().insert(TOKEN_ANNOTATION.to_owned(), self.term.token().to_string());
        call(self.api.create(&PostParams::default(), &object)).await
    }

    /// Adopts an object, which no older term can change after that. `None` means that it has gone.
    pub async fn stamp(&self, object: &K) -> Result<Option<K>, Error> {
        self.write(object, |name, version, _| async move {
            let stamp = json!({"metadata": {"resourceVersion": version, "annotations": {TOKEN_ANNOTATION: self.term.token().to_string()}}});
            call(self.api.patch(&name, &PatchParams::default(), &Patch::Merge(stamp))).await
        })
        .await
    }

    /// Asks for an object to be deleted, with its own grace period or this many seconds, and never by force.
    pub async fn delete(&self, object: &K, grace: Option<u32>) -> Result<(), Error> {
        let deleted = self.write(object, |name, resource_version, uid| async move {
            let preconditions = Some(Preconditions { resource_version, uid });
            let options = DeleteParams {
                preconditions,
                grace_period_seconds: grace.map(|seconds| seconds.max(1)),
                ..DeleteParams::background()
            };
            call(self.api.delete(&name, &options)).await
        });
        deleted.await.map(drop)
    }

    async fn write<T, Write>(
        &self,
        object: &K,
        write: impl Fn(String, Option<String>, Option<String>) -> Write,
    ) -> Result<Option<T>, Error>
    where
        Write: Future<Output = Result<T, Error>>,
    {
        let (mut latest, mut tries) = (object.clone(), 1);
        loop {
            self.check(&latest)?;
            match write(latest.name_any(), latest.resource_version(), latest.uid()).await {
                Err(Error::Refused { code: 404, .. }) => return Ok(None),
                Err(Error::Refused { code: 409, .. }) if tries < MOST_TRIES => tries += 1,
                outcome => return outcome.map(Some),
            }
            match call(self.api.get_opt(&object.name_any())).await? {
                Some(found) if found.uid() == object.uid() => latest = found,
                _ => return Ok(None),
            }
        }
    }

    fn check(&self, object: &K) -> Result<(), Error> {
        if object.labels().get(GROUP_LABEL) != Some(&self.group) {
            return Err(Error::Foreign(object.name_any()));
        }
        let theirs = object
            .annotations()
            .get(TOKEN_ANNOTATION)
            .and_then(|token| token.parse().ok())
            .map(Token::new);
        if let Some(newer) = theirs.filter(|theirs| *theirs > self.term.token()) {
            self.term.step_down(StepDown::outbid(newer));
            return Err(Error::TermOver);
        }
        // A term that is handing over may still tidy up, for as long as its lease is renewed.
        if self.term.deadline().stop_at.remaining().is_zero() {
            Err(Error::TermOver)
        } else {
            Ok(())
        }
    }
}

/// A group's or workload's name as a label's value, which cannot end in punctuation.
pub fn label_value(name: &str) -> String {
    if name.ends_with(|last: char| last.is_ascii_alphanumeric()) {
        name.to_owned()
    } else {
        format!("{name:.61}.0")
    }
}
