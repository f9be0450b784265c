//! Workloads as custom resources of `soloist.dev/v1alpha1`, whose `spec` is a manifest's `config`.
//! [`definitions`] makes the CRDs, and a [`CrdWatcher`] feeds the resources to a leader's manager.
//!
//! ```no_run
//! use soloist_crd::CrdWatcher;
//! use soloist_kube_fence::Site;
//!
//! let connect = || async { kube::Client::try_default().await.map_err(|error| error.to_string()) };
//! let site = Site::new(connect).with_group("default".parse().unwrap());
//! let feed = CrdWatcher::new(site).namespaces(["shop"]).allow_service_accounts(["shop/reader"]);
//! ```

mod admission;
mod definition;
mod limits;
mod report;
mod resource;
mod schema;
mod watcher;

pub use definition::definitions;
pub use watcher::CrdWatcher;
