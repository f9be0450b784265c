//! The guard: a small process that is the parent of all host workloads, and ends them by the
//! lease's deadline even if the agent has crashed or frozen.
//!
//! A program uses both halves. It starts a copy of itself with [`Guard::start`], and that copy
//! calls [`serve`] before it starts any thread.
//!
//! ```no_run
//! use soloist_guard::{Guard, GuardOptions, Program};
//!
//! # async fn agent(term: soloist_lease::Term) -> Result<(), soloist_guard::Error> {
//! let guard = Guard::start(GuardOptions::new(["guard"])).await?;
//! let child = guard.spawn(&term, Program::new(["sleep", "60"]), None).await?;
//! println!("{:?}", child.ended().await);
//! guard.finish(&term).await
//! # }
//! # fn guard() -> Result<(), soloist_guard::Error> {
//! // In the copy, which was started with the argument `guard`:
//! if let Some(orphaned) = soloist_guard::serve()? {
//!     println!("the agent died; the work of term {} is gone", orphaned.token);
//! }
//! # Ok(())
//! # }
//! ```

#![allow(unsafe_code, reason = "starting processes takes calls that have no safe wrapper")]

mod agent;
mod memory;
mod processes;
mod program;
mod protocol;
mod server;

pub use agent::{Child, Guard, GuardOptions};
pub use memory::return_freed_memory;
pub use program::{Account, Ending, Exit, Isolation, Program};
#[cfg(fuzzing)]
pub use protocol::decode_everything;
pub use server::{Orphaned, serve};

/// Why the guard could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The guard process could not be started, or cannot work on this host.
    #[error("the guard cannot start: {0}")]
    Start(String),
    /// The term has ended, so nothing may start under it.
    #[error("the term has ended")]
    TermOver,
    /// The program could not be started.
    #[error("{message}")]
    #[non_exhaustive]
    Spawn {
        /// What failed, and why.
        message: String,
        /// What a shell would exit with: 127 if the program was not found, otherwise 126.
        exit_code: i32,
    },
    /// The guard has been shut down.
    #[error("the guard has been shut down")]
    ShutDown,
    /// A system call failed.
    #[error("the guard failed: {0}")]
    Io(#[from] std::io::Error),
}
