//! The next step of a reconcile.

use std::time::Duration;

use upjet_core::managed::Action;

use super::{
    create::{Absence, Doubt},
    deletion::DeletionWait,
    facts::{Bookkeeping, Cause, Diff, Facts, Found, Pace},
    ownership::Foreign,
    precheck::Intent,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Note that the provider config's credentials lead to the place that the object is bound in.
    ConfirmPlace,
    /// Add the finalizer and the provider config's usage.
    Claim,
    /// Store the binding, the external name, the checkpoint and late-initialized values.
    Record,
    Act(Decision),
}

/// What becomes of the resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Create,
    Update,
    /// Delete the resource so that it is created again.
    Replace,
    Delete,
    /// Remove the finalizer.
    Release,
    Finish(Verdict),
}

/// How a reconcile ends when there is nothing more that it may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    InSync,
    /// The resource could be read but not compared.
    NotCompared,
    /// The resource differs, and the policies forbid an update.
    UpdateForbidden,
    /// The resource still differs after its update.
    StillDiffers,
    /// Updates do not remove the difference, and the next waits this long.
    UpdateLoop(Duration),
    ReplacementRefused(Refusal),
    /// The resource does not exist, and the policies forbid creating it.
    Missing,
    /// A new resource is not visible yet.
    AwaitingExistence,
    /// A deleted resource is still visible.
    AwaitingAbsence,
    /// A create may or may not have left a resource, and only a person can tell.
    CreateUnconfirmed,
    /// The resource was not found, but creating it could make a second one.
    CreateRefused(Doubt),
    /// Another object manages the resource.
    Conflict,
    /// A resource of that name exists, but it is not the one that the spec describes.
    Namesake,
    /// The provider config may lead to another place than the one that the object is bound in.
    PlaceUnconfirmed,
    /// The external name names nothing, while the bound resource exists.
    Misnamed,
    /// New resources keep vanishing or falling due, and the next waits this long.
    RecreationLoop(Duration),
    DeletionWaits(DeletionWait),
}

/// Why a resource is not replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    NotAllowed,
    RenewalNotAllowed,
    Policies,
    NotRequested,
}

/// The [decision](decide), after whatever must be written to the cluster first.
pub(crate) fn next_step(facts: Facts, bookkeeping: Bookkeeping) -> Step {
    match (facts.found, facts.intent) {
        (Found::Resource(_), _) if bookkeeping.confirms_place => Step::ConfirmPlace,
        // The finalizer also keeps a resource that is out of sight from being let go in silence.
        (
            Found::Resource(_)
            | Found::Foreign(Foreign::PlaceUnconfirmed)
            | Found::Nothing(Absence::PlaceUnconfirmed),
            Intent::Keep,
        ) if bookkeeping.needs_claim => Step::Claim,
        (Found::Resource(_), Intent::Keep) if bookkeeping.needs_record => Step::Record,
        // Once the resource is gone, nothing would show what became of the interrupted create.
        (Found::Resource(_), Intent::Delete)
            if bookkeeping.create_is_pending && !facts.done.deleted =>
        {
            Step::Record
        }
        _ => Step::Act(decide(facts)),
    }
}

pub(crate) fn decide(facts: Facts) -> Decision {
    match (facts.found, facts.intent) {
        (Found::Nothing(absence), _) => when_absent(facts, absence),
        (Found::Foreign(Foreign::PlaceUnconfirmed), _) => {
            Decision::Finish(Verdict::PlaceUnconfirmed)
        }
        (Found::Foreign(_), Intent::Delete) => Decision::Release,
        (Found::Foreign(Foreign::Conflict), Intent::Keep) => Decision::Finish(Verdict::Conflict),
        (Found::Foreign(Foreign::Namesake), Intent::Keep) => Decision::Finish(Verdict::Namesake),
        (Found::Foreign(Foreign::NotCompared), Intent::Keep) => {
            Decision::Finish(Verdict::NotCompared)
        }
        (Found::Resource(_), Intent::Delete) if facts.done.deleted => {
            Decision::Finish(Verdict::AwaitingAbsence)
        }
        (Found::Resource(_), Intent::Delete) => match facts.deletion_wait {
            Some(wait) => Decision::Finish(Verdict::DeletionWaits(wait)),
            None => Decision::Delete,
        },
        (Found::Resource(diff), Intent::Keep) => when_kept(facts, diff),
    }
}

fn when_absent(facts: Facts, absence: Absence) -> Decision {
    let wait = facts.recreation.wait();
    let verdict = match (absence, facts.intent) {
        (Absence::CreateUnconfirmed, _) => Verdict::CreateUnconfirmed,
        (Absence::PlaceUnconfirmed, _) => Verdict::PlaceUnconfirmed,
        (Absence::MayBeHidden, _) => Verdict::AwaitingExistence,
        _ if facts.done.created => Verdict::AwaitingExistence,
        (Absence::Proven | Absence::Doubtful(_), Intent::Delete) => return Decision::Release,
        (_, Intent::Keep) if !facts.policies.allow(Action::Create) => Verdict::Missing,
        (Absence::Doubtful(doubt), Intent::Keep) => Verdict::CreateRefused(doubt),
        // A replacement that has deleted the resource is never left half done.
        (Absence::Proven, Intent::Keep) if !wait.is_zero() && !facts.done.deleted => {
            Verdict::RecreationLoop(wait)
        }
        (Absence::Proven, Intent::Keep) => return Decision::Create,
    };
    Decision::Finish(verdict)
}

fn when_kept(facts: Facts, diff: Diff) -> Decision {
    let Facts { policies, done, .. } = facts;
    let verdict = match diff {
        Diff::InSync => Verdict::InSync,
        Diff::Unknown => Verdict::NotCompared,
        Diff::Misnamed => Verdict::Misnamed,
        _ if !policies.allow(Action::Update) => Verdict::UpdateForbidden,

        Diff::Update(Pace::AtOnce) if done.updated => Verdict::StillDiffers,
        Diff::Update(Pace::Slowed(wait)) if done.updated || !wait.is_zero() => {
            Verdict::UpdateLoop(wait)
        }
        Diff::Update(_) => return Decision::Update,

        Diff::Replace { allowed, cause } => return when_outdated(facts, allowed, cause),
    };
    Decision::Finish(verdict)
}

/// What becomes of a resource that only a replacement can bring in line.
fn when_outdated(facts: Facts, is_allowed: bool, cause: Cause) -> Decision {
    let Facts { policies, done, .. } = facts;
    let may_replace = policies.allow(Action::Delete) && policies.allow(Action::Create);
    let wait = facts.recreation.wait();
    let verdict = match cause {
        Cause::Other => Verdict::ReplacementRefused(Refusal::NotRequested),
        Cause::Edit if done.created => Verdict::ReplacementRefused(Refusal::NotRequested),
        _ if !may_replace => Verdict::ReplacementRefused(Refusal::Policies),
        Cause::Edit if !is_allowed => Verdict::ReplacementRefused(Refusal::NotAllowed),
        Cause::Renewal if !is_allowed => Verdict::ReplacementRefused(Refusal::RenewalNotAllowed),
        Cause::Renewal if done.created || !wait.is_zero() => Verdict::RecreationLoop(wait),
        _ if done.deleted => Verdict::AwaitingAbsence,
        _ => return Decision::Replace,
    };
    Decision::Finish(verdict)
}
