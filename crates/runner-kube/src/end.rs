//! Deletes Pods, and waits until they have gone.

use std::sync::atomic::Ordering;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};
use kube::runtime::wait::{await_condition, conditions};
use soloist_kube_fence::{Error as KubeError, call};
use soloist_lease::Term;
use soloist_runner::{Error, Reporter};
use tokio::time::timeout;
use tracing::warn;

use crate::follow::Run;
use crate::pod::SECRET_ANNOTATION;
use crate::start::secrets_of;
use crate::{KubeRunner, Trouble, insist, lock};

/// How long a Pod gets to go, beyond its grace period, when no term can go on waiting for it.
const TIME_TO_END: Duration = Duration::from_secs(30);
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(3);

pub(crate) fn id_of(pod: &Pod) -> String {
    format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any())
}

fn grace_of(pod: &Pod) -> Duration {
    Duration::from_secs(
        pod.spec
            .as_ref()
            .and_then(|spec| spec.termination_grace_period_seconds)
            .unwrap_or(0)
            .unsigned_abs(),
    )
}

impl KubeRunner {
    pub(crate) fn is_own(&self, pod: &Pod) -> bool {
        lock(&self.0.own).contains_key(&id_of(pod))
    }

    pub(crate) async fn delete(&self, run: &Run, grace: Option<u32>) -> Result<(), Trouble> {
        if let Some(term) = &run.term {
            return Ok(self
                .fence(&run.pod.namespace().unwrap_or_default(), term)
                .await?
                .delete(&run.pod, grace)
                .await?);
        }
        let preconditions = Some(Preconditions { uid: run.pod.uid(), resource_version: None });
        match call(run.pods.delete(
            &run.pod.name_any(),
            &DeleteParams {
                preconditions,
                grace_period_seconds: grace,
                ..DeleteParams::background()
            },
        ))
        .await
        {
            Ok(_) | Err(KubeError::Refused { code: 404 | 409, .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Deletes a run's Pod, and waits for `ended`. A term waits for as long as it lasts.
    pub(crate) async fn end(
        &self,
        run: &Run,
        grace: Option<u32>,
        ended: impl Future,
    ) -> Result<(), Error> {
        run.was_stopped.store(true, Ordering::SeqCst);
        let (id, limit) = (&run.claim.id, grace_of(&run.pod) + TIME_TO_END);
        let work = async {
            insist(
                || self.delete(run, grace),
                |reason| warn!("the Pod {id} is not deleted yet: {reason}"),
            )
            .await?;
            let mut ended = std::pin::pin!(ended);
            if timeout(limit, &mut ended).await.is_err() {
                warn!(workload = %run.claim.workload, "the Pod {id} has not ended, and nothing takes its place until it has; check its node");
                ended.await;
            }
            Ok(())
        };
        match &run.term {
            Some(term) => self.within(term, limit, work).await,
            None => timeout(limit, work).await.unwrap_or_else(|_| {
                Err(Error::Unavailable(format!("the Pod {id} has not ended; check its node")))
            }),
        }
    }

    /// Does `work` for as long as the term lasts, and for `more` if its Pods are to end with it.
    pub(crate) async fn within(
        &self,
        term: &Term,
        more: Duration,
        work: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        self.0.site.within(term, more, work).await.unwrap_or(Err(Error::TermOver))
    }

    pub(crate) async fn remove(&self, reporter: &Reporter, run: &Run) -> Result<(), Error> {
        let gone =
            async { tokio::join!(run.gone.cancelled(), reporter.until(|run| run.end().is_some())) };
        // What runs is killed, and a finished run's sidecars get their grace period.
        let outcome = self.end(run, reporter.run().end().is_none().then_some(1), gone).await;
        self.forget(run, outcome.is_ok());
        outcome?;
        // Kubernetes would collect it, but later.
        if let Some(secret) = run.pod.annotations().get(SECRET_ANNOTATION) {
            let _ = call(secrets_of(run).delete(secret, &DeleteParams::background())).await;
        }
        if let Some(term) = &run.term {
            // If this fails the record only says too much, until the next try.
            let _ = self.unbook_if_empty(&run.claim.workload, term).await;
        }
        Ok(())
    }

    /// Deletes Pods that are not wanted, and waits a moment for them to go.
    pub(crate) async fn evict(
        &self,
        pods: &[Pod],
        term: &Term,
        tell: &(dyn Fn(&str) + Send + Sync),
    ) -> Result<(), Trouble> {
        for pod in pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
            self.fence(&pod.namespace().unwrap_or_default(), term).await?.delete(pod, None).await?;
        }
        for pod in pods {
            let reason = format!("waiting for the earlier Pod {} to end", id_of(pod));
            tell(&reason);
            let (name, uid) = (pod.name_any(), pod.uid().unwrap_or_default());
            let gone = await_condition(
                self.pods(&pod.namespace().unwrap_or_default()).await?,
                &name,
                conditions::is_deleted(&uid),
            );
            timeout(LOOK_AGAIN_AFTER, gone)
                .await
                .ok()
                .and_then(Result::ok)
                .ok_or(Trouble::Passing(reason))?;
        }
        Ok(())
    }
}
