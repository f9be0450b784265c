use std::time::SystemTime;

use futures::stream::BoxStream;

use crate::Error;

/// Whole lines that a workload has printed, each batch with the time of its last.
pub type Output = BoxStream<'static, Result<(SystemTime, Vec<u8>), Error>>;

/// Which part of a workload's output is wanted. By default, all that there is now.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct OutputRequest {
    /// Only what is later than this.
    pub after: Option<SystemTime>,
    /// Only this many of the last lines.
    pub tail: Option<u64>,
    /// Whether to go on with what it prints from now.
    pub follows: bool,
}
