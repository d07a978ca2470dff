use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use upjet_core::{Error, managed::annotation};

use super::*;
use crate::lifecycle::{
    connection::{SECRET_TYPE, SecretControl, secret_control},
    record::create_start,
    requeue::{Requeue, is_settled, poll_interval},
};

#[test]
fn retries_double_up_to_a_minute_or_the_poll() {
    let waits = |poll| {
        let wait = |backoffs| Requeue::Backoff.delay(backoffs, Duration::from_secs(poll), 0.5);
        [1, 2, 3, 7, 900].map(|backoffs| wait(backoffs).unwrap().as_secs())
    };
    assert_eq!(waits(600), [1, 2, 4, 60, 60]);
    assert_eq!(waits(3), [1, 2, 3, 3, 3]);
}

#[test]
fn a_wait_that_an_error_or_an_annotation_asks_for_is_kept_within_reason() {
    let after = |wait| Requeue::after_error(&Error::new("busy").retry_after(wait));
    assert_eq!(
        after(Duration::ZERO),
        Requeue::After(Duration::from_secs(1))
    );
    assert_eq!(
        after(Duration::MAX),
        Requeue::After(Duration::from_hours(24))
    );
    for (text, seconds) in [
        ("90s", 90),
        ("1ms", 1),
        ("0s", 600),
        ("soon", 600),
        ("900years", 600),
    ] {
        let object =
            object(&json!({"metadata": {"annotations": {annotation::POLL_INTERVAL: text}}}));
        assert_eq!(
            poll_interval(&object, Duration::from_secs(600)).as_secs(),
            seconds,
            "{text}"
        );
    }
}

#[test]
fn an_object_whose_update_was_cut_short_is_not_at_rest() {
    for (reason, expected) in [
        ("ObserveMatched", true),
        ("UpdateRestricted", true),
        ("UpdateRequested", false),
        ("UpdateFailed", false),
    ] {
        let conditions = json!([
            {"type": "Ready", "status": "True"},
            {"type": "Synced", "status": "True", "observedGeneration": 2},
            {"type": "UpToDate", "reason": reason},
        ]);
        let object =
            object(&json!({"metadata": {"generation": 2}, "status": {"conditions": conditions}}));
        assert_eq!(is_settled(&object, &object.status()), expected, "{reason}");
    }
}

#[test]
fn a_create_begins_after_the_last_one_ended_even_if_the_clock_went_back() {
    let annotations = json!({annotation::CREATE_FAILED: "2030-01-01T00:00:00Z"});
    let object = object(&json!({"metadata": {"annotations": annotations}}));
    let start = |now: &str| create_start(&object, now.parse().unwrap()).to_string();
    assert_eq!(start("2020-01-01T00:00:00Z"), "2030-01-01T00:00:01Z");
    assert_eq!(start("2031-01-01T00:00:00Z"), "2031-01-01T00:00:00Z");
}

#[test]
fn a_connection_secret_is_taken_only_from_nobody_or_from_the_object_before_a_restore() {
    let owner = |name: &str, uid: &str| OwnerReference {
        api_version: "db.example.org/v1".into(),
        kind: "User".into(),
        name: name.into(),
        uid: uid.into(),
        controller: Some(true),
        ..OwnerReference::default()
    };
    for (why, owners, secret_type, expected) in [
        (
            "its own",
            vec![owner("app", "1")],
            "Opaque",
            Some(SecretControl::Ours),
        ),
        (
            "restored",
            vec![owner("app", "0")],
            SECRET_TYPE,
            Some(SecretControl::Adoptable),
        ),
        ("another's", vec![owner("web", "2")], SECRET_TYPE, None),
        (
            "left behind",
            vec![],
            SECRET_TYPE,
            Some(SecretControl::Adoptable),
        ),
        ("a person's", vec![], "Opaque", None),
    ] {
        assert_eq!(
            secret_control(&owner("app", "1"), &owners, secret_type).ok(),
            expected,
            "{why}"
        );
    }
}
