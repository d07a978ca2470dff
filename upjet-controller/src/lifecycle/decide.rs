//! The next step of a reconcile.

use std::time::Duration;

use upjet_core::managed::Action;

use super::{
    create::{Absence, Doubt},
    facts::{Bookkeeping, Diff, Facts, Found, Pace},
    precheck::Intent,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Add the finalizer and the provider config's usage.
    Claim,
    /// Store the external name, the checkpoint and late-initialized values.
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
}

/// Why a resource is not replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    NotAllowed,
    Policies,
    NotRequested,
}

/// The [decision](decide), after whatever must be written to the cluster first.
pub(crate) fn next_step(facts: Facts, bookkeeping: Bookkeeping) -> Step {
    match (facts.found, facts.intent) {
        (Found::Resource(_), Intent::Keep) if bookkeeping.needs_claim => Step::Claim,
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
        (Found::AnothersResource, Intent::Keep) => Decision::Finish(Verdict::Conflict),
        (Found::AnothersResource, Intent::Delete) => Decision::Release,
        (Found::Resource(_), Intent::Delete) if facts.done.deleted => {
            Decision::Finish(Verdict::AwaitingAbsence)
        }
        (Found::Resource(_), Intent::Delete) => Decision::Delete,
        (Found::Resource(diff), Intent::Keep) => when_kept(facts, diff),
    }
}

fn when_absent(facts: Facts, absence: Absence) -> Decision {
    let verdict = match (absence, facts.intent) {
        (Absence::CreateUnconfirmed, _) => Verdict::CreateUnconfirmed,
        (Absence::MayBeHidden, _) => Verdict::AwaitingExistence,
        _ if facts.done.created => Verdict::AwaitingExistence,
        (Absence::Proven | Absence::Doubtful(_), Intent::Delete) => return Decision::Release,
        (_, Intent::Keep) if !facts.policies.allow(Action::Create) => Verdict::Missing,
        (Absence::Doubtful(doubt), Intent::Keep) => Verdict::CreateRefused(doubt),
        (Absence::Proven, Intent::Keep) => return Decision::Create,
    };
    Decision::Finish(verdict)
}

fn when_kept(facts: Facts, diff: Diff) -> Decision {
    let Facts { policies, done, .. } = facts;
    let verdict = match diff {
        Diff::InSync => Verdict::InSync,
        Diff::Unknown => Verdict::NotCompared,
        _ if !policies.allow(Action::Update) => Verdict::UpdateForbidden,

        Diff::Update(Pace::AtOnce) if done.updated => Verdict::StillDiffers,
        Diff::Update(Pace::Slowed(wait)) if done.updated || !wait.is_zero() => {
            Verdict::UpdateLoop(wait)
        }
        Diff::Update(_) => return Decision::Update,

        Diff::Replace { allowed: false, .. } => Verdict::ReplacementRefused(Refusal::NotAllowed),
        Diff::Replace { .. }
            if !policies.allow(Action::Delete) || !policies.allow(Action::Create) =>
        {
            Verdict::ReplacementRefused(Refusal::Policies)
        }
        Diff::Replace { requested, .. } if !requested || done.created => {
            Verdict::ReplacementRefused(Refusal::NotRequested)
        }
        Diff::Replace { .. } if done.deleted => Verdict::AwaitingAbsence,
        Diff::Replace { .. } => return Decision::Replace,
    };
    Decision::Finish(verdict)
}
