//! An agent: it campaigns for a group's lease, runs the group's workloads while it leads, and
//! answers for the group over gRPC.
//!
//! ```no_run
//! use soloist_agent::{Agent, Error, ManifestFiles};
//! use soloist_leader::{CancellationToken, LeaderElector};
//! use soloist_lease::Group;
//!
//! async fn serve(group: Group, elector: LeaderElector, manager: soloist_manager::Manager, guard: soloist_guard::Guard) -> Result<(), Error> {
//!     let files = ManifestFiles::load(vec!["soloist.yaml".into()], &manager).await?;
//!     Agent::new(group, elector, manager, guard).follow(files).run(CancellationToken::new()).await
//! }
//! ```

mod api;
mod events;
mod leadership;
mod manifest_files;
mod members;
mod pushed;
mod serving;
mod settle;
mod state;

use std::future::pending;
use std::sync::Arc;

pub use events::Events;
pub use manifest_files::{ManifestFiles, Reloader};
pub use members::forget_member;
pub use pushed::PushedConfig;
pub use serving::{About, ApiOptions};
use soloist_guard::Guard;
use soloist_leader::{CancellationToken, LeaderElector, Standing};
use soloist_lease::{Group, StoreErrorKind};
use soloist_manager::{Feed, Manager};
use soloist_workload::Custodian;

use crate::state::State;

/// Why an agent could not start, or did not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The manifest has problems.
    #[error(transparent)]
    Manifest(#[from] soloist_manifest::Refusal),
    /// The manager refused the manifest's workloads.
    #[error(transparent)]
    Manager(#[from] soloist_manager::Error),
    /// The election could not be run.
    #[error(transparent)]
    Election(#[from] soloist_leader::Error),
    /// The agent with this id holds the lease, and this one was told not to wait.
    #[error("the lease is held by {0:?}")]
    Held(String),
    /// The store is set up in a way that cannot keep a lease safely.
    #[error(transparent)]
    UnsuitableStore(soloist_lease::StoreError),
    /// The pushed config cannot be kept in this file.
    #[error("cannot keep the pushed config in {path}: {1}; choose a writable --state-dir", path = .0.display())]
    PushedConfig(std::path::PathBuf, #[source] std::io::Error),
    /// The API could not be set up.
    #[error(transparent)]
    Transport(#[from] soloist_transport::Error),
    /// Reading the manifest was cut short.
    #[error("the manifest could not be read: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
}

/// One member of a group.
pub struct Agent {
    group: Group,
    elector: LeaderElector,
    manager: Manager,
    guard: Guard,
    files: Option<ManifestFiles>,
    pushed: Option<PushedConfig>,
    feed: Option<Box<dyn Feed>>,
    custodians: Vec<Arc<dyn Custodian>>,
    api: ApiOptions,
    stands_by: bool,
}

impl Agent {
    /// An agent that runs the workloads of `manager`, whose host processes are under `guard`.
    pub fn new(group: Group, elector: LeaderElector, manager: Manager, guard: Guard) -> Self {
        Self {
            group,
            elector,
            manager,
            guard,
            files: None,
            pushed: None,
            feed: None,
            custodians: Vec::new(),
            api: ApiOptions::default(),
            stands_by: true,
        }
    }

    /// Reloads these files when they change.
    #[must_use]
    pub fn follow(self, files: ManifestFiles) -> Self {
        Self { files: Some(files), ..self }
    }

    /// Runs what a hub pushes, and so lets whoever may call its API run anything.
    #[must_use]
    pub fn accept_config(self, pushed: PushedConfig) -> Self {
        Self { pushed: Some(pushed), ..self }
    }

    /// While it leads, also runs the workloads of this feed.
    #[must_use]
    pub fn feed(self, feed: impl Feed + 'static) -> Self {
        Self { feed: Some(Box::new(feed)), ..self }
    }

    /// Has `custodian` see to what outlives terms, as each begins and ends.
    #[must_use]
    pub fn custodian(mut self, custodian: impl Custodian + 'static) -> Self {
        self.custodians.push(Arc::new(custodian));
        self
    }

    /// Sets where and how it answers calls.
    #[must_use]
    pub fn api(self, api: ApiOptions) -> Self {
        Self { api, ..self }
    }

    /// With `false`, it gives up with [`Error::Held`] on seeing a live holder of the lease.
    /// A dead one is still waited out, or nobody would ever take over.
    #[must_use]
    pub fn stand_by(self, stands_by: bool) -> Self {
        Self { stands_by, ..self }
    }

    /// Runs until `shutdown` fires, then stops the workloads and hands over.
    pub async fn run(mut self, shutdown: CancellationToken) -> Result<(), Error> {
        let shutdown = shutdown.child_token();
        let state = Arc::new(State::new(&mut self));
        let _closes_if_dropped = state.closing.clone().drop_guard();
        let mut tasks = std::mem::take(&mut self.api.doors).serve(&state).await?;
        tasks.spawn(members::take_part(state.clone()));

        let files = self.files.take();
        let follow_files = async {
            match files {
                Some(files) => files.follow(&self.manager).await,
                None => pending().await,
            }
        };
        let mut refusal = None;
        let give_up_if_need_be = async {
            refusal =
                Some(self.until_reason_to_give_up().await).filter(|_| !shutdown.is_cancelled());
            shutdown.cancel();
            pending().await
        };
        let outcome = tokio::select! {
            outcome = leadership::campaign(&state, &self.elector, &self.guard, shutdown.clone()) => outcome,
            () = follow_files => Ok(()),
            () = state.keep_hashing() => Ok(()),
            () = state.keep_trimming() => Ok(()),
            () = give_up_if_need_be => Ok(()),
        };
        state.close(tasks).await;
        outcome?;
        refusal.map_or(Ok(()), Err)
    }

    async fn until_reason_to_give_up(&self) -> Error {
        let mut standing = self.elector.standing();
        standing.mark_changed();
        let mut has_joined = false;
        while standing.changed().await.is_ok() {
            let Standing { leader, leader_seems_alive, store_error, .. } =
                standing.borrow_and_update().clone();
            has_joined |= leader.is_some();
            match (leader.filter(|_| leader_seems_alive), store_error) {
                (Some(leader), _) if !self.stands_by && leader != *self.elector.holder() => {
                    return Error::Held(leader.id);
                }
                // Once it has joined, an agent outlasts whatever happens to the store.
                (_, Some(error)) if !has_joined && error.kind() == StoreErrorKind::Unsuitable => {
                    return Error::UnsuitableStore(error);
                }
                _ => {}
            }
        }
        pending().await
    }
}
