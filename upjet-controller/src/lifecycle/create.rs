//! "May I create?" Every rule that keeps one object from making two resources is here.
//!
//! The other half of that guarantee is the write that `reconcile::create_intent` makes before a
//! create, which fails if these rules were applied to a stale object.

use std::time::Duration;

use jiff::Timestamp;
use upjet_core::{Managed, Naming, Origin, Outcome, managed::annotation};

use super::{
    history::{Checkpointed, History, KindTraits},
    ownership::Place,
    search::{Identity, identity},
};

/// What not finding the resource is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Absence {
    /// There is no resource.
    Proven,
    /// A create made one moments ago, and the backend may not show it yet.
    MayBeHidden,
    /// A create was interrupted and may have left one that cannot be looked for.
    CreateUnconfirmed,
    /// It was looked for in what may be another place than the one that it is bound in.
    PlaceUnconfirmed,
    /// There may be one that the search missed. Only a person can tell.
    Doubtful(Doubt),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    /// Go upjet was stopped during a create. It records success when it starts one, and the ID only
    /// afterwards.
    GoCreateUnconfirmed,
    /// There has been a resource, and the ID that it was looked for by is a guess.
    IdentityUncertain,
    /// Terraform had the resource, perhaps in another place than the provider config leads to.
    ImportedFromElsewhere,
}

/// Whether the backend may still be hiding a new resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum CreationGrace {
    #[default]
    MayBeRunning,
    Over,
}

/// How a create ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CreateEnd {
    Succeeded,
    /// It made nothing, or it made something that the outcome identifies.
    Failed,
    /// It may have made something that nobody can name.
    Unknown,
}

pub(crate) fn absence(
    kind: KindTraits,
    history: History,
    place: Place,
    grace: CreationGrace,
) -> Absence {
    // Nothing of an unrecorded logical resource was published, so it is as good as none.
    let can_be_found_unnamed = kind.naming != Naming::Assigned || kind.state.is_logical();
    let go_left_no_name = kind.naming == Naming::Assigned
        && !history.is_named
        && history.origin == Origin::Created
        && history.has_pending_annotation
        && history.is_from_go();

    if history.origin == Origin::Interrupted && !can_be_found_unnamed {
        Absence::CreateUnconfirmed
    } else if place != Place::Same && !history.allows_create {
        Absence::PlaceUnconfirmed
    } else if grace == CreationGrace::MayBeRunning && made_a_resource(kind, history) {
        Absence::MayBeHidden
    } else if go_left_no_name {
        Absence::Doubtful(Doubt::GoCreateUnconfirmed)
    } else if history.checkpoint == Checkpointed::Imported && !history.allows_create {
        Absence::Doubtful(Doubt::ImportedFromElsewhere)
    } else if identity(kind, history) == Identity::GuessedExisting {
        Absence::Doubtful(Doubt::IdentityUncertain)
    } else {
        Absence::Proven
    }
}

/// Whether the last create made a resource. One that fails half way makes one too.
fn made_a_resource(kind: KindTraits, history: History) -> bool {
    // A create begins by clearing the checkpoint and any assigned name. If either is there after a
    // failure, it belongs to what the failed create left behind.
    let left_something = history.checkpoint != Checkpointed::No
        || (history.is_named && kind.naming != Naming::Chosen);
    match history.origin {
        Origin::Created => true,
        Origin::Failed => left_something,
        _ => false,
    }
}

impl CreationGrace {
    /// The grace of `object`'s last create for an observation that began at `observed_at`. However
    /// late the answer came, it says nothing about the time after that.
    pub(crate) fn at(self, object: &Managed, length: Duration, observed_at: Timestamp) -> Self {
        let ended =
            [annotation::CREATE_SUCCEEDED, annotation::CREATE_FAILED].map(|name| object.time(name));
        let is_recent =
            |ended: Timestamp| observed_at.duration_since(ended).unsigned_abs() < length;
        // A replacement has seen the resource, and destroys it on purpose.
        let is_replacing = object.annotation(annotation::REPLACING).is_some();
        if ended.into_iter().flatten().max().is_some_and(is_recent) && !is_replacing {
            self
        } else {
            Self::Over
        }
    }

    /// The grace once the resource has been seen. A backend may show a new resource and then hide
    /// it again, which is harmless only if a second create would collide with its name.
    pub(crate) fn after_sighting(self, naming: Naming) -> Self {
        match naming {
            Naming::Assigned => self,
            Naming::Chosen | Naming::Derived => Self::Over,
        }
    }
}

impl CreateEnd {
    pub(crate) fn of(outcome: &Outcome) -> Self {
        let identifies_resource = outcome.external_name.is_some() || outcome.checkpoint.is_some();
        match &outcome.error {
            None => Self::Succeeded,
            Some(error) if error.is_uncertain() => Self::Unknown,
            Some(error) if error.is_nothing_created() || identifies_resource => Self::Failed,
            // It may be a timeout that an author passed on with `?`.
            Some(_) => Self::Unknown,
        }
    }
}
