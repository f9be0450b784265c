//! An agent: it campaigns for a group's lease, and runs the group's workloads while it leads.
//!
//! ```no_run
//! use soloist_agent::{Agent, Error, ManifestFiles};
//! use soloist_leader::{CancellationToken, LeaderElector};
//!
//! async fn serve(elector: LeaderElector, manager: soloist_manager::Manager, guard: soloist_guard::Guard) -> Result<(), Error> {
//!     let files = ManifestFiles::load(vec!["soloist.yaml".into()], &manager).await?;
//!     Agent::new(elector, manager, guard).follow(files).run(CancellationToken::new()).await
//! }
//! ```

mod manifest_files;
mod settle;

use std::future::{pending, ready};
use std::sync::{Mutex, PoisonError};

pub use manifest_files::{ManifestFiles, Reloader};
use soloist_guard::Guard;
use soloist_leader::{CancellationToken, LeaderElector, Standing, Term};
use soloist_lease::StoreErrorKind;
use soloist_manager::Manager;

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
    /// Reading the manifest was cut short.
    #[error("the manifest could not be read: {0}")]
    Interrupted(#[from] tokio::task::JoinError),
}

/// One member of a group.
pub struct Agent {
    elector: LeaderElector,
    manager: Manager,
    guard: Guard,
    files: Option<ManifestFiles>,
    stands_by: bool,
}

impl Agent {
    /// An agent that runs the workloads of `manager`, whose host processes are under `guard`.
    pub fn new(elector: LeaderElector, manager: Manager, guard: Guard) -> Self {
        Self { elector, manager, guard, files: None, stands_by: true }
    }

    /// Reloads these files when they change.
    #[must_use]
    pub fn follow(self, files: ManifestFiles) -> Self {
        Self { files: Some(files), ..self }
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
        tokio::select! {
            outcome = self.campaign(shutdown.clone()) => outcome?,
            () = follow_files => {}
            () = give_up_if_need_be => {}
        }
        refusal.map_or(Ok(()), Err)
    }

    async fn campaign(&self, shutdown: CancellationToken) -> Result<(), soloist_leader::Error> {
        let current = Mutex::new(None);
        let swap = |term| {
            std::mem::replace(&mut *current.lock().unwrap_or_else(PoisonError::into_inner), term)
        };
        let lead = |term: Term| {
            self.guard.protect(&term);
            self.manager.start_all(&term);
            swap(Some(term));
            ready(())
        };
        let hand_over = || async {
            let stopped = self.manager.stop_all().await;
            // Only the guard can tell that no process at all is left.
            if let Some(term) = swap(None) {
                self.guard.finish(&term).await?;
            }
            Ok(stopped?)
        };
        self.elector.run(shutdown, lead, hand_over).await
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
