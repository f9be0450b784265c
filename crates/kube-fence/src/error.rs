use std::time::Duration;

use kube::client::AuthError;
use soloist_lease::RecordError;

pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Why a call to Kubernetes failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The term is over, or has just been ended because the object bears a newer token.
    #[error("the term has ended")]
    TermOver,
    /// The object of this name is another's.
    #[error(
        "{0} was not made for this workload, and is left alone; remove it, or rename the workload"
    )]
    Foreign(String),
    /// The API server has said no.
    #[error("Kubernetes says: {message}")]
    #[non_exhaustive]
    Refused {
        /// The HTTP status.
        code: u16,
        /// Its reason.
        message: String,
    },
    /// The call may work later, and a write may have taken effect.
    #[error("cannot reach Kubernetes: {0}")]
    Unreachable(String),
    /// There is no cluster to call, for this reason.
    #[error("{0}")]
    NoCluster(String),
    /// The group's objects are in the cluster whose `kube-system` has this UID.
    #[error(
        "the group's Pods are in another cluster, whose kube-system has the UID {0}; have a member there lead, and hand over with --on-handover stop"
    )]
    Elsewhere(String),
    /// The object cannot be made as it is asked for, for this reason.
    #[error("{0}")]
    Unfit(String),
    /// Something else has to happen first.
    #[error("waiting for {0}")]
    Waiting(String),
}

impl Error {
    pub(crate) fn too_slow() -> Self {
        Self::Unreachable("it did not answer in time".to_owned())
    }

    /// Whether the same call may work later, with nobody's help.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Elsewhere(_) | Self::Waiting(_))
    }
}

impl From<RecordError> for Error {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::Fenced(..) => Self::TermOver,
            other => Self::Waiting(format!("the lease store: {other}")),
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        let causes = || {
            std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source())
        };
        match &error {
            kube::Error::Api(status) if status.code < 500 && status.code != 429 => {
                Self::Refused { code: status.code, message: format!("{:.600}", status.message) }
            }
            kube::Error::Api(status) => {
                Self::Unreachable(format!("it answered {}: {:.300}", status.code, status.message))
            }
            // Such an error quotes a plugin's command line, variables and output.
            _ if causes().any(|cause| cause.is::<AuthError>()) => Self::Unreachable(
                "the credentials cannot be loaded; see what `kubectl auth whoami` says".to_owned(),
            ),
            _ => Self::Unreachable(causes().last().map(ToString::to_string).unwrap_or_default()),
        }
    }
}

/// Makes a call within ten seconds, as kube itself sets no deadline.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    let answer = tokio::time::timeout(TIME_LIMIT, request).await;
    Ok(answer.map_err(|_| Error::too_slow())??)
}
