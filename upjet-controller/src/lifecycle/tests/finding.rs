use upjet_core::{Checkpoint, Error, Outcome, Purpose, Search};

use super::*;
use crate::lifecycle::{
    create::{CreateEnd, CreationGrace, absence},
    search::{failed_read_is_absence, is_malformed_id_error, search},
};

const PURPOSES: [Purpose; 3] = [Purpose::Manage, Purpose::Report, Purpose::Delete];

fn all_cases() -> impl Iterator<Item = (KindTraits, History)> {
    all_kinds().into_iter().flat_map(|kind| {
        all_histories()
            .into_iter()
            .map(move |history| (kind, history))
    })
}

fn malformed() -> Error {
    Error::new("unexpected format for ID (app), expected ROLE:POLICY")
}

#[test]
fn absence_is_never_proven_where_the_search_could_have_missed_a_resource() {
    for (kind, history) in all_cases() {
        let cannot_be_looked_for = history.origin == Origin::Interrupted
            && kind.naming == Naming::Assigned
            && !kind.state.is_logical();
        let was_looked_for_by_a_guess = kind.id_form != IdForm::Known
            && history.checkpoint != Checkpointed::Yes
            && (history.was_observed || history.origin == Origin::Created)
            && !history.allows_create;
        if cannot_be_looked_for || was_looked_for_by_a_guess {
            assert_ne!(
                absence(kind, history, Place::Same, CreationGrace::Over),
                Absence::Proven,
                "{kind:?} {history:?}"
            );
        }
        if history.origin == Origin::Created {
            assert_eq!(
                absence(kind, history, Place::Same, CreationGrace::MayBeRunning),
                Absence::MayBeHidden
            );
        }
    }
}

#[test]
fn absence_in_what_may_be_another_place_proves_nothing_unless_the_user_says_so() {
    for (kind, history) in all_cases() {
        for place in [Place::OtherSettings, Place::Unconfirmed] {
            let there = absence(kind, history, place, CreationGrace::Over);
            if history.allows_create {
                assert_eq!(
                    there,
                    absence(kind, history, Place::Same, CreationGrace::Over)
                );
            } else {
                assert!(
                    matches!(
                        there,
                        Absence::PlaceUnconfirmed | Absence::CreateUnconfirmed
                    ),
                    "{kind:?} {history:?}"
                );
            }
        }
    }
}

#[test]
fn a_name_never_becomes_a_secret() {
    for (kind, history) in all_cases() {
        if kind.state == (StateSource::Logical { has_secrets: true }) {
            for purpose in PURPOSES {
                assert_ne!(search(kind, history, purpose, None), Search::Import);
            }
        }
    }
}

#[test]
fn a_new_object_and_a_recorded_resource_that_vanished_may_be_created() {
    for (kind, history) in all_cases() {
        let is_new = history.origin == Origin::Untried
            && !history.is_named
            && !history.was_observed
            && history.finalizer != Finalizer::Updated;
        let is_recorded = history.origin != Origin::Interrupted
            && history.checkpoint == Checkpointed::Yes
            && history.has_state_annotation;
        if is_new || is_recorded {
            assert_eq!(
                absence(kind, history, Place::Same, CreationGrace::Over),
                Absence::Proven,
                "{kind:?} {history:?}"
            );
        }
    }
}

#[test]
fn no_state_is_made_up_for_a_logical_resource_and_lost_state_never_blocks_a_deletion() {
    for (kind, history) in all_cases() {
        let lost = (history.checkpoint == Checkpointed::Lost).then_some("why");
        for purpose in PURPOSES {
            let search = search(kind, history, purpose, lost);
            let is_blocked = matches!(search, Search::StateLost(_));
            let by_id = matches!(search, Search::ById | Search::ByStatus);
            assert!(
                is_blocked || by_id != kind.state.is_logical(),
                "{kind:?} {history:?}"
            );
            if purpose == Purpose::Delete || kind.state == StateSource::Read {
                assert!(!is_blocked, "{kind:?} {history:?}");
            } else if lost.is_some() {
                assert!(is_blocked, "{kind:?} {history:?}");
            }
        }
    }
}

#[test]
fn a_failed_read_passes_for_absence_only_before_a_first_create_by_a_guessed_id() {
    for (kind, history) in all_cases() {
        for purpose in PURPOSES {
            if failed_read_is_absence(kind, history, purpose, "app", &malformed()) {
                let has_existed = history.was_observed || history.origin == Origin::Created;
                assert!(kind.id_form != IdForm::Known && purpose != Purpose::Report);
                assert!(
                    history.checkpoint != Checkpointed::Yes
                        && (history.allows_create || !has_existed)
                );
            }
        }
    }
}

#[test]
fn only_a_malformed_id_passes_for_absence() {
    let denied = || Error::new("reading Role (app): StatusCode: 403, api error AccessDenied");
    for (error, name, expected) in [
        (malformed(), "app", true),
        (
            Error::new("StatusCode: 400, InvalidParameter: Invalid parameter: TopicArn"),
            "app",
            true,
        ),
        (denied(), "app", false),
        (
            Error::new("exceeded maximum number of attempts, api error Throttling"),
            "app",
            false,
        ),
        (
            Error::new("timeout while waiting for state to become 'success'"),
            "app",
            false,
        ),
        (
            Error::new("api error InvalidClientTokenId: the security token is invalid"),
            "app",
            false,
        ),
        (Error::new("Unexpected Identity Change"), "app", false),
        (
            Error::new("reading Role (InvalidInput): AccessDenied"),
            "InvalidInput",
            false,
        ),
        (malformed().and(denied()), "app", false),
        (malformed().uncertain(), "app", false),
    ] {
        assert_eq!(is_malformed_id_error(&error, name), expected, "{error}");
    }
}

#[test]
fn a_failed_create_counts_as_ended_only_if_it_says_what_it_left() {
    let error = || Error::new("timed out");
    let mut with_checkpoint = Outcome::done();
    with_checkpoint.checkpoint = Some(Checkpoint::new(&1, false).unwrap());
    for (why, outcome, end) in [
        ("no error", Outcome::done(), CreateEnd::Succeeded),
        (
            "passed on with `?`",
            Outcome::done().failed(error()),
            CreateEnd::Unknown,
        ),
        (
            "nothing was made",
            Outcome::done().failed(error().nothing_created()),
            CreateEnd::Failed,
        ),
        (
            "one of two causes is open",
            Outcome::done().failed(error().nothing_created().and(error())),
            CreateEnd::Unknown,
        ),
        (
            "it is named",
            Outcome::named("id").failed(error()),
            CreateEnd::Failed,
        ),
        (
            "it has a checkpoint",
            with_checkpoint.failed(error()),
            CreateEnd::Failed,
        ),
        (
            "no answer came",
            Outcome::named("id").failed(error().uncertain()),
            CreateEnd::Unknown,
        ),
    ] {
        assert_eq!(CreateEnd::of(&outcome), end, "{why}");
    }
}
