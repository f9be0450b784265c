//! What all of a group's Pods have in common, whether they stand alone or a controller makes them:
//! their spec, what their status means, and the label that marks a leader's.
//!
//! ```
//! use soloist_runner::{Env, RunSpec};
//!
//! let greeting = RunSpec::new("greeting", ["echo", "hello"]);
//! let spec = soloist_kube_pod::pod_spec("busybox", &Env::new(), None, &greeting, None);
//! assert_eq!(spec["containers"][0]["command"][1], "hello");
//! ```

mod label;
mod spec;
mod verdict;

pub use label::{LEADER_LABEL, LeaderLabel};
pub use spec::{literal, pod_spec, without_blanks};
pub use verdict::{STARTING, Verdict, is_going, latest_event};

/// The name of the container that runs the workload.
pub const MAIN: &str = "main";
/// The annotation that has a hash of the spec that Soloist asked for.
pub const HASH_ANNOTATION: &str = "soloist.dev/spec-hash";
/// The annotation that has the id of the leader that created a Pod.
pub const LEADER_ANNOTATION: &str = "soloist.dev/leader";
/// The key under which a run's Secret has its secrets.
pub const SECRETS_FILE: &str = "credentials.json";
