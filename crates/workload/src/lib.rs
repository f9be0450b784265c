//! What a workload is, whatever its type. A type is a [`WorkloadFactory`] in a [`Catalog`].
//!
//! [`decode`] reads a config as people write it, and finds all its problems in one pass:
//!
//! ```
//! use soloist_workload::{Period, decode};
//!
//! #[derive(Debug, serde::Deserialize)]
//! struct Nap {
//!     length: Period,
//! }
//!
//! let nap: Nap = decode(&serde_json::json!({"length": "1m30s"}), |_| Vec::new()).unwrap();
//! assert_eq!(nap.length.get().as_secs(), 90);
//!
//! let problems = decode::<Nap>(&serde_json::json!({"lenght": 90}), |_| Vec::new()).unwrap_err();
//! assert_eq!(problems[0].message, "unknown key; did you mean `length`?");
//! ```

mod catalog;
mod config;
mod custody;
mod decode;
mod dependencies;
mod fields;
mod output;
mod parts;
mod period;
mod problem;
mod routine;
mod status;

use std::sync::Arc;

use async_trait::async_trait;
pub use catalog::Catalog;
pub use config::{WorkloadConfig, namespace_of};
pub use custody::{Custodian, Wanted};
pub use decode::decode;
pub use dependencies::dependency_cycles;
pub use fields::{Command, Variables};
pub use output::{Output, OutputRequest};
pub use parts::Parts;
pub use period::{InvalidPeriod, Period};
pub use problem::{Problem, suggest};
pub use routine::{Halt, Routine, Supervised};
use serde_json::Value;
use soloist_lease::Term;
pub use status::{Phase, WorkloadStatus};
use tokio::sync::watch;

/// One thing that a leader keeps running. It may be started and stopped any number of times.
#[async_trait]
pub trait Workload: Send + Sync {
    /// Its name, unique within the group.
    fn name(&self) -> &str;

    /// The name of its type.
    fn workload_type(&self) -> &str;

    /// Starts it under `term`, without waiting for it to be ready. Does nothing if it is started.
    async fn start(&self, term: Term) -> Result<(), Error>;

    /// Stops it. `Ok` promises that nothing of it is running any more.
    async fn stop(&self) -> Result<(), Error>;

    /// Lets go of it at the end of a term. Only what a successor can adopt is left running.
    async fn detach(&self) -> Result<(), Error> {
        self.stop().await
    }

    /// Stops it for good, and removes what a stop keeps for the next start.
    async fn remove(&self) -> Result<(), Error> {
        self.stop().await
    }

    /// Whether its next version takes it over where it stands. Then it is detached, and not removed.
    fn is_adopted_by(&self, _next: &WorkloadConfig) -> bool {
        false
    }

    /// What it has printed, if that is kept where it runs and not by the agent.
    fn output(&self, _request: OutputRequest) -> Option<Output> {
        None
    }

    /// The Kubernetes objects that it would create.
    async fn objects(&self) -> Result<Vec<Value>, Error> {
        Ok(Vec::new())
    }

    /// Starts a run now, besides those that it would make by itself, and says what it has done.
    async fn trigger(&self) -> Result<String, Error> {
        Err(Error::untriggerable())
    }

    /// Follows its status.
    fn watch(&self) -> watch::Receiver<WorkloadStatus>;

    /// Its status now.
    fn status(&self) -> WorkloadStatus {
        self.watch().borrow().clone()
    }
}

/// One type of workload.
pub trait WorkloadFactory: Send + Sync {
    /// What configs write as their `type`, in lower case.
    fn workload_type(&self) -> &str;

    /// The JSON Schema of `config`, with no references.
    fn schema(&self) -> Value;

    /// Checks `config.config`, and returns it in one spelling, with defaults filled in and paths
    /// made absolute. Configs that mean the same must give equal values.
    fn validate(&self, config: &WorkloadConfig) -> Result<Value, Vec<Problem>>;

    /// Builds a workload from a validated config, without starting anything.
    fn build(&self, config: &WorkloadConfig) -> Result<Arc<dyn Workload>, Error>;
}

/// Why a workload could not be built, started or stopped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl From<Vec<Problem>> for Error {
    fn from(problems: Vec<Problem>) -> Self {
        Self(problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("; "))
    }
}

impl Error {
    /// An error with a message for the operator, which must hold no secret.
    pub fn new(message: impl ToString) -> Self {
        Self(message.to_string())
    }

    fn untriggerable() -> Self {
        Self::new("only a `cronjob`, a `task` or a `batch` can be triggered; use `soloist restart`")
    }
}
