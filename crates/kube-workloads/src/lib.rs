//! The types `service`, a Deployment and its Service; `persistent`, a StatefulSet with its Service and volume
//! claims; and `batch`, a job of any kind that has an adapter. Their objects outlive agents: each leader adopts
//! them. A [`Bisection`] runs such jobs to find a faulty node.
//!
//! ```no_run
//! use soloist_kube_fence::Site;
//! use soloist_kube_workloads::KubeWorkloads;
//!
//! let connect = || async { kube::Client::try_default().await.map_err(|error| error.to_string()) };
//! let objects = KubeWorkloads::new(Site::new(connect).with_group("shop".parse().unwrap()));
//! let mut types = soloist_workload::Catalog::new();
//! objects.register(&mut types);
//! // Give `objects` to the agent as a custodian too.
//! ```

mod batch;
mod bisection;
mod blueprint;
mod custody;
mod kind;
mod output;
mod removal;
mod served;
mod view;

use std::sync::Arc;
use std::time::Duration;

use kube::Api;
use kube::api::{ApiResource, DynamicObject};
use soloist_adapter::Adapters;
use soloist_kube_fence::{Error, Fence, Site};
use soloist_lease::Term;
use soloist_workload::Catalog;
use tokio::sync::Semaphore;

pub use crate::bisection::{Bisection, PodLog, Progress, Run};
pub use crate::blueprint::Blueprint;
use crate::kind::Kind;
use crate::served::Factory;
use crate::view::View;

/// How many workloads may be calling Kubernetes at once.
const MOST_CALLERS: usize = 16;

/// One group's workloads of these types. It is their [`Custodian`](soloist_workload::Custodian) too.
#[derive(Clone)]
pub struct KubeWorkloads {
    site: Site,
    grace: Duration,
    standby_image: String,
    standby_account: Option<String>,
    adapters: Adapters,
    view: Arc<View>,
    callers: Arc<Semaphore>,
}

impl KubeWorkloads {
    /// The image that `cargo xtask dist` makes of this version.
    pub const DEFAULT_STANDBY_IMAGE: &str =
        concat!("localhost/soloist:", env!("CARGO_PKG_VERSION"));

    /// Workloads at this site, which must have a group.
    pub fn new(site: Site) -> Self {
        Self {
            site,
            grace: Duration::from_secs(10),
            standby_image: Self::DEFAULT_STANDBY_IMAGE.to_owned(),
            standby_account: None,
            adapters: Adapters::builtin(),
            view: Arc::default(),
            callers: Arc::new(Semaphore::new(MOST_CALLERS)),
        }
    }

    /// Sets the `gracePeriod` of workloads that name none; 10 s by default.
    #[must_use]
    pub fn default_grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Sets the image, with `soloist` on its `PATH`, from which Pods with standbys copy the program.
    #[must_use]
    pub fn standby_image(self, image: impl Into<String>) -> Self {
        Self { standby_image: image.into(), ..self }
    }

    /// Sets the service account of Pods with standbys that name none; the site's by default.
    #[must_use]
    pub fn standby_service_account(self, name: impl Into<String>) -> Self {
        Self { standby_account: Some(name.into()), ..self }
    }

    /// Sets the kinds that a `batch` can be; the built-in ones by default.
    #[must_use]
    pub fn adapters(self, adapters: Adapters) -> Self {
        Self { adapters, ..self }
    }

    /// Adds its types to `catalog`.
    pub fn register(&self, catalog: &mut Catalog) {
        for kind in Kind::CONTROLLERS {
            catalog.register(Factory { home: self.clone(), kind });
        }
        catalog.register(batch::Factory(self.clone()));
    }

    async fn fence(
        &self,
        kind: Kind,
        namespace: &str,
        term: &Term,
    ) -> Result<Fence<DynamicObject>, Error> {
        self.fence_for(&kind.resource(), namespace, term).await
    }

    async fn fence_for(
        &self,
        kind: &ApiResource,
        namespace: &str,
        term: &Term,
    ) -> Result<Fence<DynamicObject>, Error> {
        let api = Api::namespaced_with(self.site.client().await?, namespace, kind);
        Ok(Fence::new(api, self.site.group()?, term))
    }

    async fn namespace(&self, named: Option<&str>) -> Result<String, Error> {
        Ok(match named {
            Some(named) => named.to_owned(),
            None => self.site.client().await?.default_namespace().to_owned(),
        })
    }
}
