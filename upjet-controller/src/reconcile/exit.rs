//! Why a write fails, and why a reconcile ends early.

use std::time::Duration;

use upjet_core::Error;

use crate::{
    cluster::api::ApiError,
    lifecycle::conditions::{Failure, Stage},
};

/// Why a reconcile ended before it reached a verdict.
#[derive(Debug)]
pub(crate) enum EarlyExit {
    Failed(Failure),
    /// Someone else changed the object, or it is no longer this replica's.
    Superseded,
    /// We changed the spec, so the observation is out of date.
    SpecChanged,
    /// Something is expected within this time that would change the verdict, so none is given yet.
    Waiting(Duration),
    /// There is no object left to report on.
    Gone,
}

/// Why something was not written to the cluster.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WriteError {
    /// The write was based on a version that is no longer the latest.
    #[error("the object has been modified")]
    Stale,
    #[error("{0}")]
    Gone(String),
    /// We lack the right, which a starting API server says for a while about everything.
    #[error("{0}")]
    Forbidden(String),
    /// The API server would refuse the same write again, or we refuse to make it.
    #[error("{0}")]
    Refused(String),
    /// The write may work later, and may even have landed.
    #[error("{0}")]
    Unavailable(String),
}

impl EarlyExit {
    /// The error, if this is a failure.
    pub(crate) fn error(&self) -> Option<&Error> {
        match self {
            Self::Failed(failure) => Some(&failure.error),
            _ => None,
        }
    }
}

impl WriteError {
    /// Whether repeating the write at once is pointless.
    pub(crate) fn is_permanent(&self) -> bool {
        matches!(self, Self::Gone(_) | Self::Forbidden(_) | Self::Refused(_))
    }

    /// The same error, with `context` before its message.
    pub(crate) fn context(mut self, context: &str) -> Self {
        match &mut self {
            Self::Stale => {}
            Self::Gone(message)
            | Self::Forbidden(message)
            | Self::Refused(message)
            | Self::Unavailable(message) => {
                *message = format!("{context}: {message}");
            }
        }
        self
    }
}

impl From<ApiError> for WriteError {
    fn from(error: ApiError) -> Self {
        let message = error.to_string();
        if error.is_conflict() {
            Self::Stale
        } else if error.is_not_found() {
            Self::Gone(message)
        } else if error.is_forbidden() {
            Self::Forbidden(message)
        } else if error.is_permanent() {
            Self::Refused(message)
        } else {
            Self::Unavailable(message)
        }
    }
}

impl From<WriteError> for EarlyExit {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Stale => Self::Superseded,
            _ => Stage::Store.failed(Error::new(error)).into(),
        }
    }
}

impl From<Failure> for EarlyExit {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}
