//! What an observation found, in the terms that decisions are made in.

use std::time::Duration;

use upjet_core::{Observation, managed::Policies};

use super::{create::Absence, deletion::DeletionWait, ownership::Foreign, precheck::Intent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Facts {
    pub intent: Intent,
    pub policies: Policies,
    pub found: Found,
    pub done: Done,
    /// How soon a resource that has vanished or is due for renewal may be made again.
    pub recreation: Pace,
    pub deletion_wait: Option<DeletionWait>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Found {
    Nothing(Absence),
    /// A resource that is not this object's.
    Foreign(Foreign),
    Resource(Diff),
}

/// How a resource compares with the spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Diff {
    InSync,
    /// It could be read but not compared.
    Unknown,
    /// An update can remove the difference.
    Update(Pace),
    /// Only a replacement can remove the difference.
    Replace {
        /// The object has the allow-replacement annotation.
        allowed: bool,
        cause: Cause,
    },
    /// It is not compared, because the external name has been changed to one that names nothing.
    Misnamed,
}

/// What has brought about the need for a replacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The user's own edit.
    Edit,
    /// The provider asks for a new resource, as for a certificate that is about to expire.
    Renewal,
    /// Drift, or a change of the provider or the CRD.
    Other,
}

/// How soon an operation may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    AtOnce,
    /// Earlier ones did not help, so the next must wait this much longer.
    Slowed(Duration),
}

/// The operations that have succeeded in this reconcile. Each runs at most once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Done {
    pub created: bool,
    pub updated: bool,
    pub deleted: bool,
}

/// What must be written to the cluster about a resource that was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bookkeeping {
    /// The resource shows that changed credentials lead to its place, which is not noted yet.
    pub confirms_place: bool,
    /// The finalizer or the provider config's usage is missing.
    pub needs_claim: bool,
    /// The observation holds a name, a checkpoint or late-initialized values that are not stored.
    pub needs_record: bool,
    /// The create-pending annotation still says that a create has no result.
    pub create_is_pending: bool,
}

impl Pace {
    /// The time until the operation may run.
    pub(crate) fn wait(self) -> Duration {
        match self {
            Self::AtOnce => Duration::ZERO,
            Self::Slowed(wait) => wait,
        }
    }
}

impl Diff {
    /// The difference that `seen` reports for an existing resource.
    pub(crate) fn of(seen: &Observation, allows_replacement: bool, pace: Pace) -> Self {
        if seen.error.is_some() {
            Self::Unknown
        } else if let Some(replacement) = &seen.replacement {
            let cause = if replacement.requested {
                Cause::Edit
            } else if replacement.renewal {
                Cause::Renewal
            } else {
                Cause::Other
            };
            Self::Replace {
                allowed: allows_replacement,
                cause,
            }
        } else if seen.changes.is_empty() {
            Self::InSync
        } else {
            Self::Update(pace)
        }
    }
}
