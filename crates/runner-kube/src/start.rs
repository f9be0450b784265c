//! Creates a run's Pod, or adopts the one that an earlier term has left.

use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource as _, ResourceExt};
use soloist_kube_fence::{Error as KubeError, Lodging, call};
use soloist_kube_pod::{HASH_ANNOTATION, SECRETS_FILE, Verdict};
use soloist_lease::Term;
use soloist_runner::{Env, Error, Resource, RunSpec, RunnerContext, Secrets};
use tracing::info;

use crate::custody::selector;
use crate::follow::Run;
use crate::pod::{self, SECRET_ANNOTATION};
use crate::{KubeRunner, Trouble, insist, lock};

/// Marks a Pod as this runner's own, so that it is not taken for a stray.
pub(crate) struct Claim {
    runner: KubeRunner,
    pub(crate) id: String,
    pub(crate) workload: String,
    is_released: AtomicBool,
}

impl Claim {
    pub(crate) fn new(runner: &KubeRunner, id: String, workload: &str) -> Self {
        lock(&runner.0.own).insert(id.clone(), workload.to_owned());
        Self {
            runner: runner.clone(),
            id,
            workload: workload.to_owned(),
            is_released: AtomicBool::new(false),
        }
    }

    pub(crate) fn release(&self) {
        if !self.is_released.swap(true, Ordering::SeqCst) {
            lock(&self.runner.0.own).remove(&self.id);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.release();
    }
}

impl KubeRunner {
    pub(crate) async fn start(
        &self,
        resource: &Resource,
        env: &Env,
        secrets: &Secrets,
        spec: &RunSpec,
    ) -> Result<RunnerContext, Error> {
        let (site, has_secrets) = (&self.0.site, !secrets.is_empty());
        let wanted =
            pod::build(resource.target(), env, has_secrets, spec, spec.term.is_some(), site)?;
        let client = site.client().await.map_err(Trouble::from)?;
        let namespace = spec.placement.namespace.as_deref().unwrap_or(client.default_namespace());
        let (pods, id) =
            (self.pods(namespace).await?, format!("{namespace}/{}", wanted.name_any()));
        let claim = Claim::new(self, id.clone(), &spec.name);
        let (pod, is_adopted) = match &spec.term {
            Some(term) => {
                // If this is cut short, `clear` or the next leader finds what it has made.
                let lodging = Lodging::new(&spec.name, namespace, Lodging::POD);
                let placed = insist(
                    || self.place(&wanted, &lodging, term, spec),
                    |reason| (spec.on_progress)(reason),
                );
                spec.cancel.run_until_cancelled(placed).await.unwrap_or(Err(Error::Cancelled))?
            }
            None => (
                call(pods.create(&PostParams::default(), &wanted)).await.map_err(Trouble::from)?,
                false,
            ),
        };
        let mut context = RunnerContext::new(resource.clone(), id);
        if let Some(created) = pod.creation_timestamp().filter(|_| is_adopted) {
            info!(name: "workload.adopted", workload = %spec.name, pod = %context.id, "adopted its Pod");
            context.details.insert("adoptedPodCreatedAt".to_owned(), created.0.as_second().into());
        }
        let has_ended = matches!(Verdict::from(&pod), Verdict::Ended(_));
        let run = Run::new(claim, pod, pods, spec.term.clone());
        let reporter =
            self.follow(context, Some(spec), run.clone(), spec.has_output || !is_adopted);
        let given = spec.cancel.run_until_cancelled(insist(
            || give_secrets(&run, secrets),
            |reason| (spec.on_progress)(reason),
        ));
        if let Some(Err(error)) = given.await {
            self.remove(&reporter, &run).await?;
            return Err(error);
        }
        // One that ended while nobody led must not pass for one that is still starting.
        spec.cancel
            .run_until_cancelled(reporter.until(|run| !has_ended || run.end().is_some()))
            .await;
        Ok(reporter.run())
    }

    /// Gives the Pod, and whether it was there already.
    async fn place(
        &self,
        wanted: &Pod,
        lodging: &Lodging,
        term: &Term,
        spec: &RunSpec,
    ) -> Result<(Pod, bool), Trouble> {
        let site = &self.0.site;
        if spec.only_adopts && !site.lodgings(term).await?.contains(lodging) {
            return Err(Error::UnknownRun(wanted.name_any()).into());
        }
        let turn = site.turn(&spec.name).await;
        site.book(lodging, term).await?;
        drop(turn);
        let fence = self.fence(&lodging.namespace, term).await?;
        let mut found = fence.list(&selector(&spec.name)).await?;
        let is_the_one = |pod: &mut Pod| {
            pod.name_any() == wanted.name_any()
                && pod.annotations().get(HASH_ANNOTATION)
                    == wanted.annotations().get(HASH_ANNOTATION)
                && pod.metadata.deletion_timestamp.is_none()
        };
        let adoptable = found.extract_if(.., is_the_one).next();
        if !spec.only_adopts {
            // An earlier version of it, or an earlier slot's run, may still be running.
            found.retain(|pod| pod.name_any() == wanted.name_any() || !self.is_own(pod));
            self.evict(&found, term, spec.on_progress.as_ref()).await?;
        }
        match adoptable {
            Some(pod) => Ok((
                fence
                    .stamp(&pod)
                    .await?
                    .ok_or(Trouble::Passing("its Pod has just gone".to_owned()))?,
                true,
            )),
            None if spec.only_adopts => Err(Error::UnknownRun(wanted.name_any()).into()),
            None => match fence.create(wanted.clone()).await {
                Err(KubeError::Refused { code: 409, .. }) => Err(Trouble::Passing(format!(
                    "a Pod named {} is in the way; if it is not this group's, remove it",
                    wanted.name_any()
                ))),
                created => Ok((created?, false)),
            },
        }
    }
}

/// After the Pod, and owned by it, so that no crash leaves a Secret behind. The Pod waits for it.
async fn give_secrets(run: &Run, secrets: &Secrets) -> Result<(), Trouble> {
    let Some(name) = run.pod.annotations().get(SECRET_ANNOTATION).cloned() else { return Ok(()) };
    let secret = Secret {
        metadata: ObjectMeta {
            name: Some(name),
            labels: run.pod.metadata.labels.clone(),
            owner_references: run.pod.owner_ref(&()).map(|pod| vec![pod]),
            ..ObjectMeta::default()
        },
        immutable: Some(true),
        string_data: Some([(SECRETS_FILE.to_owned(), secrets.expose_json())].into()),
        ..Secret::default()
    };
    match call(secrets_of(run).create(&PostParams::default(), &secret)).await {
        Ok(_) | Err(KubeError::Refused { code: 409, .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub(crate) fn secrets_of(run: &Run) -> Api<Secret> {
    Api::namespaced(run.pods.clone().into_client(), &run.pod.namespace().unwrap_or_default())
}
