//! The ways in which a reconcile can stop early, and the words for each stage and operation.
//!
//! Reasons and the prefixes of messages are Crossplane's, and public API.

use std::time::Duration;

use upjet_core::{Error, settings::Timeouts};

use crate::api::ApiError;

/// Why a reconcile stopped early.
#[derive(Debug)]
pub(super) enum Halt {
    Failed(Stage, Error),
    /// Someone else changed the object, or it is no longer ours.
    Superseded,
    /// We changed the spec, so the observation is out of date.
    Restart,
    /// There is no object left to report on.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Initialize,
    Policy,
    Resolve,
    Connect,
    Observe,
    Operation(Mutation),
    Publish,
    Store,
    /// The resource needs an update that will not be made.
    Refuse,
    Loop,
    Conflict,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mutation {
    Create,
    Update,
    Delete,
}

/// What is being done about a difference.
#[derive(Clone, Copy)]
pub(super) enum Progress {
    Requested,
    Restricted,
    Failed,
}

impl Halt {
    pub(super) fn from_write(error: ApiError) -> Self {
        match error {
            _ if error.is_conflict() => Self::Superseded,
            _ => Stage::Store.failed()(error.into()),
        }
    }
}

impl Stage {
    pub(super) fn failed(self) -> impl Fn(Error) -> Halt {
        move |error| Halt::Failed(self, error)
    }

    /// The reason of the event, and the prefix of the message in `Synced`.
    pub(super) fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::Initialize => ("CannotInitializeManagedResource", ""),
            Self::Policy => ("CannotUseInvalidManagementPolicy", ""),
            Self::Resolve => ("CannotResolveResourceReferences", ""),
            Self::Connect => ("CannotConnectToProvider", "connect failed: "),
            Self::Observe => ("CannotObserveExternalResource", "observe failed: "),
            Self::Operation(Mutation::Create) => {
                ("CannotCreateExternalResource", "create failed: ")
            }
            Self::Operation(Mutation::Update) | Self::Refuse => {
                ("CannotUpdateExternalResource", "update failed: ")
            }
            Self::Operation(Mutation::Delete) => {
                ("CannotDeleteExternalResource", "delete failed: ")
            }
            Self::Publish => ("CannotPublishConnectionDetails", ""),
            Self::Store => (
                "CannotUpdateManagedResource",
                "cannot update managed resource: ",
            ),
            Self::Loop => ("UpdateLoopDetected", ""),
            Self::Conflict => ("ExternalResourceConflict", ""),
        }
    }
}

impl Mutation {
    /// The verb, the noun, the reason of its event, and its reason for a failure in `LastAsyncOperation`.
    pub(super) fn wording(self) -> [&'static str; 4] {
        match self {
            Self::Create => [
                "create",
                "creation",
                "CreatedExternalResource",
                "AsyncCreateFailure",
            ],
            Self::Update => [
                "update",
                "update",
                "UpdatedExternalResource",
                "AsyncUpdateFailure",
            ],
            Self::Delete => [
                "delete",
                "deletion",
                "DeletedExternalResource",
                "AsyncDeleteFailure",
            ],
        }
    }

    pub(super) fn verb(self) -> &'static str {
        self.wording()[0]
    }

    pub(super) fn past_tense(self) -> String {
        format!("{}d", self.verb())
    }

    pub(super) fn timeout(self, timeouts: &Timeouts) -> Option<Duration> {
        match self {
            Self::Create => timeouts.create,
            Self::Update => timeouts.update,
            Self::Delete => timeouts.delete,
        }
    }
}
