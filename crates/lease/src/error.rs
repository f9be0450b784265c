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

    /// The broad cause.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }
}
