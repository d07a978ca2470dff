//! The decisions, checked over every combination of their inputs.

mod deciding;
mod finding;
mod owning;
mod reporting;

use std::time::Duration;

use serde_json::{Value as Json, json};
use upjet_core::{
    Managed, Naming, Origin,
    managed::{Policies, Spec},
};

use super::{
    create::{Absence, Doubt},
    deletion::DeletionWait,
    facts::{Bookkeeping, Cause, Diff, Done, Facts, Found, Pace},
    history::{Checkpointed, Finalizer, History, IdForm, KindTraits, StateSource},
    ownership::{Foreign, Place},
    precheck::Intent,
};

const INTENTS: [Intent; 2] = [Intent::Keep, Intent::Delete];
const PACES: [Pace; 3] = [
    Pace::AtOnce,
    Pace::Slowed(Duration::ZERO),
    Pace::Slowed(Duration::from_secs(5)),
];

/// Every combination of `N` booleans.
fn flags<const N: usize>() -> impl Iterator<Item = [bool; N]> {
    (0..1_u32 << N).map(|bits| std::array::from_fn(|bit| bits & (1 << bit) != 0))
}

fn all_policies() -> Vec<Policies> {
    let names = ["Observe", "Create", "Update", "Delete", "LateInitialize"];
    let mut all = Vec::new();
    for chosen in flags::<5>() {
        let listed: Vec<_> = names
            .iter()
            .zip(chosen)
            .filter(|(_, is_chosen)| *is_chosen)
            .map(|(name, _)| name)
            .collect();
        let spec: Spec = serde_json::from_value(json!({"managementPolicies": listed})).unwrap();
        all.extend(Policies::of(&spec));
    }
    all
}

fn all_kinds() -> Vec<KindTraits> {
    let mut all = Vec::new();
    for naming in [Naming::Chosen, Naming::Derived, Naming::Assigned] {
        for id_form in [IdForm::Known, IdForm::Guessed, IdForm::Unrelated] {
            for state in [
                StateSource::Read,
                StateSource::Stored,
                StateSource::Logical { has_secrets: false },
                StateSource::Logical { has_secrets: true },
            ] {
                all.push(KindTraits {
                    naming,
                    id_form,
                    state,
                });
            }
        }
    }
    all
}

fn all_histories() -> Vec<History> {
    use Checkpointed::{ForAnotherName, Lost, No, Yes};
    let mut all = Vec::new();
    for origin in [
        Origin::Untried,
        Origin::Interrupted,
        Origin::Failed,
        Origin::Created,
    ] {
        for checkpoint in [No, Yes, ForAnotherName, Lost] {
            for finalizer in [Finalizer::Absent, Finalizer::Applied, Finalizer::Updated] {
                for [
                    is_named,
                    was_observed,
                    has_state_annotation,
                    has_pending_annotation,
                    allows_create,
                ] in flags()
                {
                    all.push(History {
                        origin,
                        is_named,
                        was_observed,
                        checkpoint,
                        finalizer,
                        has_state_annotation,
                        has_pending_annotation,
                        allows_create,
                    });
                }
            }
        }
    }
    all
}

fn all_findings() -> Vec<Found> {
    let absences = [
        Absence::Proven,
        Absence::MayBeHidden,
        Absence::CreateUnconfirmed,
        Absence::PlaceUnconfirmed,
        Absence::Doubtful(Doubt::GoCreateUnconfirmed),
        Absence::Doubtful(Doubt::IdentityUncertain),
        Absence::Doubtful(Doubt::ImportedFromElsewhere),
    ];
    let foreign = [
        Foreign::Conflict,
        Foreign::Namesake,
        Foreign::NotCompared,
        Foreign::PlaceUnconfirmed,
    ];
    let replacements = [Cause::Edit, Cause::Renewal, Cause::Other]
        .into_iter()
        .flat_map(|cause| [false, true].map(|allowed| Diff::Replace { allowed, cause }));
    let diffs = [Diff::InSync, Diff::Unknown, Diff::Misnamed]
        .into_iter()
        .chain(PACES.map(Diff::Update))
        .chain(replacements);
    diffs
        .map(Found::Resource)
        .chain(absences.map(Found::Nothing))
        .chain(foreign.map(Found::Foreign))
        .collect()
}

fn all_facts() -> Vec<Facts> {
    let mut all = Vec::new();
    for policies in all_policies() {
        for found in all_findings() {
            for intent in INTENTS {
                for [created, updated, deleted, waits] in flags() {
                    all.extend(PACES.map(|recreation| Facts {
                        intent,
                        policies,
                        found,
                        done: Done {
                            created,
                            updated,
                            deleted,
                        },
                        recreation,
                        deletion_wait: waits.then_some(DeletionWait::Finalizer),
                    }));
                }
            }
        }
    }
    all
}

fn all_bookkeeping() -> impl Iterator<Item = Bookkeeping> {
    flags().map(
        |[confirms_place, needs_claim, needs_record, create_is_pending]| Bookkeeping {
            confirms_place,
            needs_claim,
            needs_record,
            create_is_pending,
        },
    )
}

fn object(json: &Json) -> Managed {
    serde_json::from_str(&json.to_string()).unwrap()
}
