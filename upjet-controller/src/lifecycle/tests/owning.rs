use tokio::time::Instant;
use upjet_core::{Observation, Path, Replacement, Value, managed::annotation};
use upjet_state::Binding;

use super::*;
use crate::lifecycle::{
    binding::{for_create, name_to_find, other_name, unused_allow_create},
    deletion::{self, Referrers, Stall},
    ownership::{Evidence, Relation, contradictions, foreign, unverified},
    recreation::Recreations,
};

fn all_evidence() -> Vec<Evidence> {
    let places = [Place::Same, Place::OtherSettings, Place::Unconfirmed];
    let unbound = [Relation::Known, Relation::FirstSeen];
    let mut all = Vec::new();
    for relation in places.map(Relation::Bound).into_iter().chain(unbound) {
        for [
            reads_back,
            is_waived,
            has_other_owner,
            contradicts_spec,
            is_unverified,
            was_compared,
            is_deleting,
        ] in flags()
        {
            all.push(Evidence {
                relation,
                reads_back,
                is_waived,
                has_other_owner,
                contradicts_spec,
                is_unverified,
                was_compared,
                is_deleting,
            });
        }
    }
    all
}

fn annotated(name: &str, value: &str) -> Managed {
    object(&json!({"metadata": {"name": "app", "annotations": {name: value}}}))
}

fn bound_to(name: &str) -> Binding {
    Binding {
        name: Some(name.into()),
        ..Binding::default()
    }
}

#[test]
fn a_resource_is_ours_only_with_no_other_owner_and_in_a_place_that_is_vouched_for() {
    for evidence in all_evidence() {
        let may_take = match evidence.relation {
            Relation::Bound(Place::Unconfirmed) => {
                evidence.reads_back || (evidence.is_waived && !evidence.is_deleting)
            }
            Relation::Bound(_) | Relation::Known => true,
            Relation::FirstSeen => {
                evidence.was_compared
                    && !evidence.contradicts_spec
                    && !evidence.is_unverified
                    && !evidence.is_deleting
            }
        };
        assert_eq!(
            foreign(evidence).is_none(),
            may_take && !evidence.has_other_owner,
            "{evidence:?}"
        );
    }
}

#[test]
fn a_conflict_is_reported_ahead_of_a_namesake() {
    for evidence in all_evidence() {
        if evidence.relation == Relation::FirstSeen && evidence.has_other_owner {
            assert_eq!(foreign(evidence), Some(Foreign::Conflict));
        }
    }
}

#[test]
fn a_resource_that_an_update_would_rename_is_a_namesake() {
    let mount = Value::object([
        ("id", "pki".into()),
        ("path", "pki".into()),
        ("note", "old".into()),
    ]);
    for (field, expected) in [("path", 1), ("note", 0)] {
        let seen = Observation::found(mount.clone()).compare(field, Value::from("mine"));
        assert_eq!(contradictions(&seen).count(), expected, "{field}");
    }
}

#[test]
fn a_forcing_field_that_a_read_leaves_empty_is_unverified() {
    for (read, forces, expected) in [
        (Value::Null, true, 1),
        ("".into(), true, 1),
        (Value::Null, false, 0),
        ("theirs".into(), true, 0),
    ] {
        let state = Value::object([("id", "disk".into()), ("key", read.clone())]);
        let mut seen = Observation::found(state).compare("key", "mine");
        seen.replacement = forces.then(|| Replacement::new(vec![Path::attribute("key")], false));
        assert_eq!(unverified(&seen).count(), expected, "{read:?}, {forces}");
    }
}

#[test]
fn a_name_that_a_create_has_replaced_does_not_move_the_object() {
    let pinned = annotated(annotation::EXTERNAL_NAME, "vpc-pinned");
    assert_eq!(
        other_name(&pinned, Some(&bound_to("vpc-1"))),
        Some("vpc-pinned")
    );

    let mut binding = for_create(Naming::Assigned, &pinned, None, jiff::Timestamp::UNIX_EPOCH);
    binding.name = Some("vpc-1".into());
    assert_eq!(other_name(&pinned, Some(&binding)), None);
    assert_eq!(
        name_to_find(Naming::Assigned, &pinned, Some(&binding)),
        Some("vpc-1")
    );
}

#[test]
fn each_value_of_allow_create_allows_one_create() {
    let allowed = annotated(annotation::ALLOW_CREATE, "true");
    let former = bound_to("vpc-1");
    assert_eq!(unused_allow_create(&allowed, Some(&former)), Some("true"));

    let binding = for_create(
        Naming::Assigned,
        &allowed,
        Some(&former),
        jiff::Timestamp::UNIX_EPOCH,
    );
    assert_eq!(unused_allow_create(&allowed, Some(&binding)), None);
    for (value, expected) in [("again-1", Some("again-1")), ("false", None), ("", None)] {
        let object = annotated(annotation::ALLOW_CREATE, value);
        assert_eq!(unused_allow_create(&object, Some(&binding)), expected);
    }
}

#[test]
fn a_deletion_waits_for_referrers_until_none_has_gone_for_five_minutes() {
    let referrers = |names: &[&str]| Referrers {
        any_live: false,
        deleting: names.iter().map(|name| (*name).to_owned()).collect(),
    };
    let object = object(&json!({"metadata": {}}));
    let start = Instant::now();
    let first = Stall::at(None, &referrers(&["a", "b"]), start);
    let wait = |names: &[&str], seconds| {
        let now = start + Duration::from_secs(seconds);
        let stall = Stall::at(Some(first), &referrers(names), now);
        deletion::wait(&object, &referrers(names), stall, Duration::ZERO, now)
    };
    assert_eq!(wait(&["a", "b"], 299), Some(DeletionWait::Referrer));
    assert_eq!(wait(&["a", "b"], 300), None);
    assert_eq!(wait(&["a"], 300), Some(DeletionWait::Referrer));
    assert_eq!(wait(&[], 0), None);
}

#[test]
fn creates_that_do_not_last_slow_down_until_the_spec_is_edited() {
    let now = Instant::now();
    let poll = Duration::from_secs(30);
    let mut recreations = None;
    let mut waits = Vec::new();
    for _ in 0..6 {
        let latest = Recreations::after(recreations, 1, now);
        waits.push(latest.pace(1, poll, now).wait().as_secs());
        assert_eq!(latest.pace(2, poll, now), Pace::AtOnce);
        recreations = Some(latest);
    }
    assert_eq!(waits, [0, 5, 10, 20, 30, 30]);
}
