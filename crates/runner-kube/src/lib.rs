//! The runner for `k8s://`: each run is one Pod, which is never restarted and never deleted by force.
//!
//! Pods outlive this process. Under a term a Pod is named after its group, workload and instance, so
//! the next leader adopts it, and no second one can exist. Give the runner to the agent as its
//! [`Custodian`](soloist_workload::Custodian) too.
//!
//! ```no_run
//! use soloist_runner::{Env, RunSpec, Runner, Secrets};
//! use soloist_runner_kube::KubeRunner;
//!
//! # async fn example() -> Result<(), soloist_runner::Error> {
//! let connect = || async { kube::Client::try_default().await.map_err(|error| error.to_string()) };
//! let pods = KubeRunner::new(soloist_kube_fence::Site::new(connect));
//! let spec = RunSpec::new("greeting", ["echo", "hello"]);
//! let mut run = pods.run_async(&"k8s://busybox".parse()?, &Env::new(), &Secrets::new(), &spec).await?;
//! pods.until_ended(&mut run).await?;
//! pods.cleanup(&run).await
//! # }
//! ```

mod custody;
mod end;
mod follow;
mod logs;
mod pod;
mod start;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde_json::Value;
use soloist_kube_fence::{Error as KubeError, Fence, GROUP_LABEL, Site, label_value};
use soloist_lease::Term;
use soloist_runner::{
    Env, Error, EventKind, Ledger, Lines, Reporter, Resource, RunEvent, RunSpec, Runner,
    RunnerContext, Secrets,
};

use crate::follow::Run;

/// Runs Pods in one cluster. Clones share their runs.
#[derive(Clone)]
pub struct KubeRunner(Arc<Shared>);

struct Shared {
    site: Site,
    runs: Ledger<Arc<Run>>,
    /// The Pods that are being started or followed here, as `NAMESPACE/NAME`, with their workloads.
    own: Mutex<HashMap<String, String>>,
}

impl KubeRunner {
    /// A runner for Pods at this site.
    pub fn new(site: Site) -> Self {
        Self(Arc::new(Shared { site, runs: Ledger::default(), own: Mutex::default() }))
    }

    async fn pods(&self, namespace: &str) -> Result<Api<Pod>, Trouble> {
        Ok(Api::namespaced(self.0.site.client().await?, namespace))
    }

    async fn fence(&self, namespace: &str, term: &Term) -> Result<Fence<Pod>, Trouble> {
        Ok(Fence::new(self.pods(namespace).await?, self.0.site.group()?, term))
    }

    async fn find(&self, run: &RunnerContext) -> Result<(Reporter, Arc<Run>), Error> {
        if self.0.runs.find(&run.id).is_err() {
            self.pick_up(run).await?;
        }
        self.0.runs.find(&run.id)
    }
}

/// Why a step failed, and whether to try it again.
enum Trouble {
    Passing(String),
    Lasting(Error),
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

impl From<KubeError> for Trouble {
    fn from(error: KubeError) -> Self {
        match error {
            KubeError::TermOver => Self::Lasting(Error::TermOver),
            _ if error.may_pass() => Self::Passing(error.to_string()),
            other => Self::Lasting(Error::not_started(other.to_string())),
        }
    }
}

impl From<Trouble> for Error {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Passing(reason) => Self::Unavailable(reason),
            Trouble::Lasting(error) => error,
        }
    }
}

/// Repeats a step through troubles that may pass, and tells of each.
async fn insist<T, Step: Future<Output = Result<T, Trouble>>>(
    step: impl Fn() -> Step,
    tell: impl Fn(&str),
) -> Result<T, Error> {
    let mut pause = Duration::from_millis(100);
    loop {
        match step().await {
            Err(Trouble::Passing(reason)) => tell(&reason),
            outcome => return Ok(outcome?),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(5));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[async_trait]
impl Runner for KubeRunner {
    async fn run_async(
        &self,
        resource: &Resource,
        env: &Env,
        secrets: &Secrets,
        spec: &RunSpec,
    ) -> Result<RunnerContext, Error> {
        self.start(resource, env, secrets, spec).await
    }

    fn render(
        &self,
        resource: &Resource,
        env: &Env,
        has_secrets: bool,
        spec: &RunSpec,
    ) -> Result<Option<Value>, Error> {
        let site = &self.0.site;
        let mut pod = pod::build(resource.target(), env, has_secrets, spec, true, site)?;
        pod.metadata.namespace.clone_from(&spec.placement.namespace);
        let group = site.group().map(|group| label_value(group.as_str()));
        pod.labels_mut().extend(group.map(|group| (GROUP_LABEL.to_owned(), group)));
        Ok(Some(serde_json::json!(pod)))
    }

    async fn status(&self, run: &mut RunnerContext) -> Result<(), Error> {
        *run = self.find(run).await?.0.run();
        Ok(())
    }

    async fn until_changed(&self, run: &mut RunnerContext) -> Result<(), Error> {
        *run = self.find(run).await?.0.until(|now| now != run).await;
        Ok(())
    }

    async fn output(&self, run: &RunnerContext) -> Result<Option<Value>, Error> {
        self.find(run).await?.0.output()
    }

    fn detach(&self, run: &RunnerContext) -> bool {
        let Ok((_, own)) = self.0.runs.find(&run.id) else { return true };
        let is_left = own.term.as_ref().is_none_or(|term| !self.0.site.ends_objects_of(term));
        if is_left {
            self.forget(&own, false);
        }
        is_left
    }

    async fn clear(&self, workload: &str) -> Result<(), Error> {
        self.clear_strays(workload).await
    }

    async fn stop(&self, run: &mut RunnerContext) -> Result<(), Error> {
        let (reporter, own) = self.find(run).await?;
        self.end(&own, None, reporter.until(|run| run.end().is_some())).await?;
        *run = reporter.run();
        Ok(())
    }

    async fn logs(&self, run: &RunnerContext) -> Result<Vec<Lines>, Error> {
        Ok(self.find(run).await?.0.logs())
    }

    async fn cleanup(&self, run: &RunnerContext) -> Result<(), Error> {
        match self.find(run).await {
            Ok((reporter, own)) => self.remove(&reporter, &own).await,
            Err(Error::UnknownRun(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn wait(
        &self,
        timeout: Option<Duration>,
        events: &[EventKind],
    ) -> BoxStream<'static, RunEvent> {
        self.0.runs.wait(timeout, events)
    }
}
