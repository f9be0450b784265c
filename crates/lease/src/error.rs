/// Why a call to a store failed. A failed write may still have taken effect.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    kind: StoreErrorKind,
    message: String,
}

/// The broad cause of a [`StoreError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The store cannot be reached, or did not answer in time.
    Unreachable,
    /// The credentials were refused, or cannot be loaded.
    Credentials,
    /// A TLS certificate was refused, or cannot be loaded.
    Certificate,
    /// The caller lacks a permission.
    Denied,
    /// The store is set up in a way that cannot keep a lease safely.
    Unsuitable,
    /// Anything else.
    Other,
}

impl StoreError {
    /// An error with a message for the operator, which must hold no credentials.
    pub fn new(kind: StoreErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The error for a call that passed its deadline.
    pub fn timed_out() -> Self {
        Self::new(StoreErrorKind::Unreachable, "the lease store did not answer in time")
    }

    /// The error for a call that failed on its way to or from `server`, such as "Redis at db:6379".
    pub fn in_transit(server: &str, error: &dyn std::error::Error) -> Self {
        // Clients wrap TLS errors in several ways, which all keep the text.
        let causes = std::iter::successors(Some(error), |error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        if ["certificate", "fatal alert"].iter().any(|sign| cause.to_lowercase().contains(sign)) {
            let advice = if cause.contains("UnsupportedCertVersion") {
                "its certificate is X.509 version 1; issue it again with a subjectAltName"
            } else {
                "check the certificates, the authority and the host's name"
            };
            let message = format!("TLS with {server} failed ({cause}); {advice}");
            return Self::new(StoreErrorKind::Certificate, message);
        }
        Self::new(StoreErrorKind::Unreachable, format!("cannot reach {server}: {cause}"))
    }

    /// The broad cause.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }
}
