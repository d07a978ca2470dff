//! What an observation found, in the terms that decisions are made in.

use std::time::Duration;

use upjet_core::{Observation, managed::Policies};

use super::{create::Absence, precheck::Intent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Facts {
    pub intent: Intent,
    pub policies: Policies,
    pub found: Found,
    pub done: Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Found {
    Nothing(Absence),
    /// A resource that another object manages.
    AnothersResource,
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
        /// The user's own edit caused the difference.
        requested: bool,
    },
}

/// How soon an update may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    AtOnce,
    /// Earlier updates did not help, so the next must wait this much longer.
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
    /// The finalizer or the provider config's usage is missing.
    pub needs_claim: bool,
    /// The observation holds a name, a checkpoint or late-initialized values that are not stored.
    pub needs_record: bool,
    /// The create-pending annotation still says that a create has no result.
    pub create_is_pending: bool,
}

impl Diff {
    /// The difference that `seen` reports for an existing resource.
    pub(crate) fn of(seen: &Observation, allows_replacement: bool, pace: Pace) -> Self {
        if seen.error.is_some() {
            Self::Unknown
        } else if let Some(replacement) = &seen.replacement {
            Self::Replace {
                allowed: allows_replacement,
                requested: replacement.requested,
            }
        } else if seen.changes.is_empty() {
            Self::InSync
        } else {
            Self::Update(pace)
        }
    }
}
