use upjet_core::{Origin, managed::Action};

use super::*;
use crate::lifecycle::{
    decide::{Decision, Step, Verdict, decide, next_step},
    precheck::{Precheck, precheck},
};

#[test]
fn creates_exactly_when_absence_is_proven_and_it_may() {
    for facts in all_facts() {
        let expected = facts.found == Found::Nothing(Absence::Proven)
            && facts.intent == Intent::Keep
            && facts.policies.allow(Action::Create)
            && (facts.recreation.wait().is_zero() || facts.done.deleted)
            && !facts.done.created;
        assert_eq!(decide(facts) == Decision::Create, expected, "{facts:?}");
    }
}

#[test]
fn updates_only_its_own_resource_once_and_at_its_pace() {
    for facts in all_facts() {
        let is_due = matches!(
            facts.found,
            Found::Resource(Diff::Update(Pace::AtOnce | Pace::Slowed(Duration::ZERO)))
        );
        let expected = is_due
            && facts.intent == Intent::Keep
            && facts.policies.allow(Action::Update)
            && !facts.done.updated;
        assert_eq!(decide(facts) == Decision::Update, expected, "{facts:?}");
    }
}

#[test]
fn replaces_only_for_an_edit_or_a_renewal_with_leave_and_never_what_it_has_just_made() {
    for facts in all_facts() {
        let is_due = |cause| {
            facts.found
                == Found::Resource(Diff::Replace {
                    allowed: true,
                    cause,
                })
        };
        let expected = (is_due(Cause::Edit)
            || (is_due(Cause::Renewal) && facts.recreation.wait().is_zero()))
            && facts.intent == Intent::Keep
            && [Action::Create, Action::Update, Action::Delete]
                .into_iter()
                .all(|action| facts.policies.allow(action))
            && !facts.done.created
            && !facts.done.deleted;
        assert_eq!(decide(facts) == Decision::Replace, expected, "{facts:?}");
    }
}

#[test]
fn deletes_only_its_own_resource_and_releases_only_when_none_can_be_left() {
    for facts in all_facts() {
        let is_own = matches!(facts.found, Found::Resource(_));
        let deletes = is_own
            && facts.intent == Intent::Delete
            && !facts.done.deleted
            && facts.deletion_wait.is_none();
        assert_eq!(decide(facts) == Decision::Delete, deletes, "{facts:?}");
        if decide(facts) == Decision::Release {
            let may_be_left = is_own
                || matches!(
                    facts.found,
                    Found::Nothing(
                        Absence::MayBeHidden
                            | Absence::CreateUnconfirmed
                            | Absence::PlaceUnconfirmed
                    ) | Found::Foreign(Foreign::PlaceUnconfirmed)
                );
            assert!(facts.intent == Intent::Delete && !may_be_left, "{facts:?}");
        }
    }
}

#[test]
fn says_in_sync_only_of_its_own_matching_resource() {
    for facts in all_facts() {
        let expected = facts.found == Found::Resource(Diff::InSync) && facts.intent == Intent::Keep;
        assert_eq!(
            decide(facts) == Decision::Finish(Verdict::InSync),
            expected,
            "{facts:?}"
        );
    }
}

#[test]
fn a_resource_is_claimed_and_recorded_before_it_is_changed_and_anothers_never() {
    for facts in all_facts() {
        for bookkeeping in all_bookkeeping() {
            let is_behind = bookkeeping.needs_claim || bookkeeping.needs_record;
            match next_step(facts, bookkeeping) {
                Step::Claim if decide(facts) == Decision::Finish(Verdict::PlaceUnconfirmed) => {}
                Step::ConfirmPlace | Step::Claim | Step::Record => {
                    assert!(matches!(facts.found, Found::Resource(_)), "{facts:?}")
                }
                Step::Act(Decision::Update | Decision::Replace) => assert!(!is_behind, "{facts:?}"),
                Step::Act(Decision::Delete) => assert!(!bookkeeping.create_is_pending, "{facts:?}"),
                Step::Act(decision) => assert_eq!(decision, decide(facts)),
            }
        }
    }
}

#[test]
fn an_object_goes_without_a_look_only_if_it_orphans_or_never_had_a_resource() {
    let policies: Vec<_> = all_policies().into_iter().map(Some).chain([None]).collect();
    for history in all_histories() {
        for (policies, intent) in policies
            .iter()
            .flat_map(|policies| INTENTS.map(|intent| (*policies, intent)))
        {
            let may_delete = policies.is_some_and(|policies| policies.allow(Action::Delete));
            let never_had_one = !history.is_named
                && !history.was_observed
                && matches!(history.origin, Origin::Untried | Origin::Failed);
            let holds = match precheck(intent, false, policies, history) {
                Precheck::Ignore => {
                    intent == Intent::Delete && history.finalizer == Finalizer::Absent
                }
                Precheck::Pause => policies.is_some_and(Policies::is_empty),
                Precheck::Orphan => intent == Intent::Delete && policies.is_some() && !may_delete,
                Precheck::Release => intent == Intent::Delete && may_delete && never_had_one,
                // The later decisions rely on this, and do not ask about Delete again.
                Precheck::Proceed => intent == Intent::Keep || may_delete || policies.is_none(),
            };
            assert!(holds, "{intent:?} {policies:?} {history:?}");
            assert!(matches!(
                precheck(intent, true, policies, history),
                Precheck::Pause | Precheck::Ignore
            ));
        }
    }
}
