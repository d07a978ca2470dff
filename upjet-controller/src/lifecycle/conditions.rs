//! The types and reasons of conditions and events.
//!
//! They are public API, as are the prefixes of messages, and are Crossplane's where it has them.

use std::time::Duration;

use serde::Deserialize;
use upjet_core::{
    Error, Managed,
    managed::{Condition, Status},
    settings::Timeouts,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConditionType {
    Ready,
    Synced,
    UpToDate,
    LastAsyncOperation,
    /// For kstatus, which would call any object done that is ready.
    Reconciling,
    Test,
}

/// The two conditions that objects are counted by.
#[derive(Clone, Copy)]
pub(crate) struct Standing {
    pub is_ready: bool,
    pub is_synced: bool,
}

/// The reason of a condition, which also gives the condition's type and whether it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Available,
    Creating,
    Deleting,
    Unavailable,
    ReconcileSuccess,
    ReconcileError,
    ReconcilePaused,
    ObserveMatched,
    UpdateRequested,
    UpdateRestricted,
    UpdateFailed,
    AsyncSuccess,
    AsyncFailure(Operation),
    TestUpToDate,
}

/// A call that changes a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Create,
    Update,
    Delete,
}

/// Why a reconcile failed.
#[derive(Debug)]
pub(crate) struct Failure {
    pub stage: Stage,
    pub error: Error,
}

/// The part of a reconcile that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Initialize,
    Policy,
    Resolve,
    Connect,
    Observe,
    Operation(Operation),
    Publish,
    Store,
    /// The resource needs a replacement that will not be made.
    RefuseUpdate,
    UpdateLoop,
    RecreationLoop,
    Conflict,
    /// What was found, or missed, may not be the object's resource.
    Binding,
    DeletionWait,
}

/// A Kubernetes event about an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Event {
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
    /// The fields that an update changed.
    pub changed_fields: Option<String>,
}

/// The object's status without `atProvider`, which is most of it and costly to parse.
pub(crate) fn conditions_of(object: &Managed) -> Status {
    #[derive(Default, Deserialize)]
    struct Conditions {
        conditions: Vec<Condition>,
    }
    let parsed: Conditions = serde_json::from_str(object.status_json()).unwrap_or_default();
    let mut status = Status::default();
    status.conditions = parsed.conditions;
    status
}

impl Standing {
    pub(crate) fn of(object: &Managed) -> Self {
        let status = conditions_of(object);
        Self {
            is_ready: ConditionType::Ready.holds(&status),
            is_synced: ConditionType::Synced.holds(&status),
        }
    }
}

impl ConditionType {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ready => "Ready",
            Self::Synced => "Synced",
            Self::UpToDate => "UpToDate",
            Self::LastAsyncOperation => "LastAsyncOperation",
            Self::Reconciling => "Reconciling",
            Self::Test => "Test",
        }
    }

    pub(crate) fn of(self, status: &Status) -> Option<&Condition> {
        status.condition(self.name())
    }

    pub(crate) fn holds(self, status: &Status) -> bool {
        status.holds(self.name())
    }
}

impl Reason {
    /// The condition's type, whether it holds, and the reason as it is written.
    pub(crate) fn parts(self) -> (ConditionType, bool, &'static str) {
        use ConditionType::{LastAsyncOperation, Ready, Synced, Test, UpToDate};
        match self {
            Self::Available => (Ready, true, "Available"),
            Self::Creating => (Ready, false, "Creating"),
            Self::Deleting => (Ready, false, "Deleting"),
            Self::Unavailable => (Ready, false, "Unavailable"),
            Self::ReconcileSuccess => (Synced, true, "ReconcileSuccess"),
            Self::ReconcileError => (Synced, false, "ReconcileError"),
            Self::ReconcilePaused => (Synced, false, "ReconcilePaused"),
            Self::ObserveMatched => (UpToDate, true, "ObserveMatched"),
            Self::UpdateRequested => (UpToDate, false, "UpdateRequested"),
            Self::UpdateRestricted => (UpToDate, false, "UpdateRestricted"),
            Self::UpdateFailed => (UpToDate, false, "UpdateFailed"),
            Self::AsyncSuccess => (LastAsyncOperation, true, "Success"),
            Self::AsyncFailure(Operation::Create) => {
                (LastAsyncOperation, false, "AsyncCreateFailure")
            }
            Self::AsyncFailure(Operation::Update) => {
                (LastAsyncOperation, false, "AsyncUpdateFailure")
            }
            Self::AsyncFailure(Operation::Delete) => {
                (LastAsyncOperation, false, "AsyncDeleteFailure")
            }
            Self::TestUpToDate => (Test, true, "UpToDate"),
        }
    }

    /// Whether `status` has a condition with this reason.
    pub(crate) fn is_in(self, status: &Status) -> bool {
        let (condition_type, _, reason) = self.parts();
        condition_type
            .of(status)
            .is_some_and(|condition| condition.reason == reason)
    }
}

impl Operation {
    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
        }
    }

    pub(crate) fn timeout(self, timeouts: &Timeouts) -> Option<Duration> {
        match self {
            Self::Create => timeouts.create,
            Self::Update => timeouts.update,
            Self::Delete => timeouts.delete,
        }
    }

    pub(super) fn success_event(self) -> Event {
        let (reason, noun) = match self {
            Self::Create => ("CreatedExternalResource", "creation"),
            Self::Update => ("UpdatedExternalResource", "update"),
            Self::Delete => ("DeletedExternalResource", "deletion"),
        };
        Event::normal(
            reason,
            format!("Successfully requested {noun} of external resource"),
        )
    }
}

impl Stage {
    pub(crate) fn failed(self, error: Error) -> Failure {
        Failure { stage: self, error }
    }

    pub(super) fn event_reason(self) -> &'static str {
        match self {
            Self::Initialize => "CannotInitializeManagedResource",
            Self::Policy => "CannotUseInvalidManagementPolicy",
            Self::Resolve => "CannotResolveResourceReferences",
            Self::Connect => "CannotConnectToProvider",
            Self::Observe => "CannotObserveExternalResource",
            Self::Operation(Operation::Create) => "CannotCreateExternalResource",
            Self::Operation(Operation::Update) | Self::RefuseUpdate => {
                "CannotUpdateExternalResource"
            }
            Self::Operation(Operation::Delete) => "CannotDeleteExternalResource",
            Self::Publish => "CannotPublishConnectionDetails",
            Self::Store => "CannotUpdateManagedResource",
            Self::UpdateLoop => "UpdateLoopDetected",
            Self::RecreationLoop => "CreateLoopDetected",
            Self::Conflict => "ExternalResourceConflict",
            Self::Binding => "ExternalResourceNotBound",
            Self::DeletionWait => "DeletionWaiting",
        }
    }

    /// What the message of `Synced` begins with.
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Connect => "connect failed: ",
            Self::Observe => "observe failed: ",
            Self::Operation(Operation::Create) => "create failed: ",
            Self::Operation(Operation::Update) | Self::RefuseUpdate => "update failed: ",
            Self::Operation(Operation::Delete) => "delete failed: ",
            Self::Store => "cannot update managed resource: ",
            Self::Initialize
            | Self::Policy
            | Self::Resolve
            | Self::Publish
            | Self::UpdateLoop
            | Self::RecreationLoop
            | Self::Conflict
            | Self::Binding
            | Self::DeletionWait => "",
        }
    }
}

impl Event {
    pub(crate) fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            is_warning: false,
            reason,
            message: message.into(),
            changed_fields: None,
        }
    }

    pub(crate) fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            is_warning: true,
            ..Self::normal(reason, message)
        }
    }
}
