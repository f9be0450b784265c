use std::fmt::Debug;

use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use soloist_lease::{Group, StepDown, Term, Token};

use crate::{Error, GROUP_LABEL, TOKEN_ANNOTATION, call, label_value};

/// How often a write is tried while others keep changing the object.
const MOST_TRIES: usize = 10;

/// Creates an object, with no fence. A field that the API server does not know is an error, and is not dropped.
pub async fn create_strictly<K: Resource + Clone + Serialize + DeserializeOwned>(
    api: &Api<K>,
    object: &K,
) -> Result<K, Error> {
    post(api, object, "fieldValidation=Strict").await
}

/// kube has no option for strict validation.
async fn post<K: Resource + Clone + Serialize + DeserializeOwned>(
    api: &Api<K>,
    object: &K,
    query: &str,
) -> Result<K, Error> {
    let request = http::Request::post(format!("{}?{query}", api.resource_url()))
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(json!(object).to_string().into_bytes());
    let request =
        request.map_err(|error| Error::Unfit(format!("its namespace is not valid: {error}")))?;
    call(api.clone().into_client().request(request)).await
}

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

    /// The object of this name, unless it is another group's or bears a newer token.
    pub async fn get(&self, name: &str) -> Result<Option<K>, Error> {
        let found = call(self.api.get_opt(name)).await?;
        found.iter().try_for_each(|found| self.check(found)).map(|()| found)
    }

    /// Creates an object that bears the group and the token.
    pub async fn create(&self, mut object: K) -> Result<K, Error> {
        if !self.term.is_active() {
            return Err(Error::TermOver);
        }
        self.mark(&mut object);
        create_strictly(&self.api, &object).await
    }

    /// Fails if Kubernetes would refuse to create it as invalid, or cannot say. It creates nothing.
    pub async fn rehearse(&self, object: &K) -> Result<(), Error> {
        match post(&self.api, object, "fieldValidation=Strict&dryRun=All").await {
            // The object that it is to replace still has its name, and its share of any quota.
            Ok(_) | Err(Error::Refused { code: 403 | 409, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Replaces an object with what `change` makes of its latest version, and adopts it.
    /// `None` means that it has gone.
    pub async fn update(&self, object: &K, change: impl Fn(&mut K)) -> Result<Option<K>, Error> {
        self.write(object, |mut latest| {
            change(&mut latest);
            self.mark(&mut latest);
            async move {
                call(self.api.replace(&latest.name_any(), &PostParams::default(), &latest)).await
            }
        })
        .await
    }

    /// Adopts an object, which no older term can change after that. `None` means that it has gone.
    pub async fn stamp(&self, object: &K) -> Result<Option<K>, Error> {
        self.write(object, |latest| async move {
            let (name, version) = (latest.name_any(), latest.resource_version());
            let stamp = json!({"metadata": {"resourceVersion": version, "annotations": {TOKEN_ANNOTATION: self.term.token().to_string()}}});
            call(self.api.patch(&name, &PatchParams::default(), &Patch::Merge(stamp))).await
        })
        .await
    }

    /// Asks for an object to be deleted, with its own grace period or this many seconds, and never by force.
    pub async fn delete(&self, object: &K, grace: Option<u32>) -> Result<(), Error> {
        let grace_period_seconds = grace.map(|seconds| seconds.max(1));
        self.delete_with(
            object,
            &DeleteParams { grace_period_seconds, ..DeleteParams::background() },
        )
        .await
    }

    /// Asks for an object to be deleted after all that it owns. It keeps its name taken until then.
    pub async fn delete_with_dependents(&self, object: &K) -> Result<(), Error> {
        self.delete_with(object, &DeleteParams::foreground()).await
    }

    async fn delete_with(&self, object: &K, options: &DeleteParams) -> Result<(), Error> {
        let deleted = self.write(object, |latest| async move {
            let (name, resource_version, uid) =
                (latest.name_any(), latest.resource_version(), latest.uid());
            let preconditions = Some(Preconditions { resource_version, uid });
            let options = DeleteParams { preconditions, ..options.clone() };
            call(self.api.delete(&name, &options)).await
        });
        deleted.await.map(drop)
    }

    async fn write<T, Write>(
        &self,
        object: &K,
        write: impl Fn(K) -> Write,
    ) -> Result<Option<T>, Error>
    where
        Write: Future<Output = Result<T, Error>>,
    {
        let (mut latest, mut tries) = (object.clone(), 1);
        loop {
            self.check(&latest)?;
            match write(latest).await {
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

    fn mark(&self, object: &mut K) {
        object.labels_mut().insert(GROUP_LABEL.to_owned(), self.group.clone());
        object.annotations_mut().insert(TOKEN_ANNOTATION.to_owned(), self.term.token().to_string());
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
