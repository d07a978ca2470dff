//! Version 1 of the stored format. Clusters hold these bytes, so the fixtures never change.

use serde_json::{json, value::to_raw_value};
use upjet_core::{Identity, Value};
use upjet_state::{
    Binding, Envelope, Fingerprints, FormatError, PlaceLedger, Record, ResourceKey, SECRET_KEY,
    SECRET_TYPE, SECRET_WRITER, SpecMark, Storage, named_place, secret_name,
};

const RESERVED: &str = include_str!("fixtures/v1/reserved.json");
const INLINE: &str = include_str!("fixtures/v1/inline.json");
const POINTER: &str = include_str!("fixtures/v1/pointer.json");
const SECRET: &str = include_str!("fixtures/v1/secret.json");
const BOUND: &str = include_str!("fixtures/v1/bound.json");
const LEFT_OUT: &str = include_str!("fixtures/v1/left-out.json");
const PLACES: &str = include_str!("fixtures/v1/places.json");

fn envelope(text: &str) -> Envelope {
    Envelope::parse(text.as_bytes()).expect("an envelope")
}

fn record(text: &str) -> Record {
    let envelope = envelope(text);
    let Storage::Here(data) = envelope.storage() else {
        panic!("it holds no data")
    };
    Record::parse(data).expect("a record")
}

#[test]
fn an_annotation_opens_whole() {
    let record = record(INLINE);
    assert_eq!(
        (&*record.name, record.id(), record.schema_version),
        ("web", "eu-west-1/web", 2)
    );
    assert!(record.incomplete && record.state.is_none() && !record.has_opaque_private());
    let instance = record.instance(Value::Null);
    assert_eq!(instance.private, br#"{"schema_version":"2"}"#);
    assert_eq!(
        instance.identity,
        Some(Identity::new(1, b"\x81\xa2id\xa3web".to_vec()))
    );
}

#[test]
fn the_fields_that_are_left_out_open_whole() {
    let expected = ["ingress".into(), "subnets".into()];
    assert_eq!(record(LEFT_OUT).left_out, expected.into());
    assert!(record(INLINE).left_out.is_empty());
}

#[test]
fn a_secret_opens_whole_under_its_annotations_token() {
    assert!(matches!(envelope(RESERVED).storage(), Storage::Reserved));
    assert!(matches!(envelope(POINTER).storage(), Storage::Secret));
    assert_eq!(envelope(POINTER).token(), envelope(SECRET).token());
    let record = record(SECRET);
    assert_eq!(
        (&*record.name, record.id(), record.schema_version),
        ("none", "none", 3)
    );
    assert_eq!(
        record.state,
        Some(json!({"id": "none", "length": 12, "result": "not-a-secret"}))
    );
    assert_eq!(record.instance(Value::Null).private, b"\0opaque");
    assert!(record.has_opaque_private() && !record.incomplete);
}

#[test]
fn what_is_written_today_is_the_fixture_byte_for_byte() {
    let reserved = envelope(RESERVED);
    assert_eq!(reserved.to_json(), RESERVED.trim_end());
    assert_eq!(reserved.pointing_to_secret().to_json(), POINTER.trim_end());
    for fixture in [INLINE, SECRET, LEFT_OUT] {
        assert_eq!(
            reserved
                .holding(&to_raw_value(&record(fixture)).unwrap())
                .to_json(),
            fixture.trim_end()
        );
    }
}

#[test]
fn a_binding_opens_whole_and_is_written_back_byte_for_byte() {
    let expected = Binding {
        name: Some("vpc-0a1b2c3d".into()),
        config: "ProviderConfig default".into(),
        place: Some("5d41402abc4b2a76".into()),
        locators: [("region".into(), "eu-west-1".into())].into(),
        settings: [("project".into(), "shop".into())].into(),
        since: 1_800_000_000,
        created: true,
        assigned: Some("7d793037a0760186".into()),
        key: Some(ResourceKey::Global("9e107d9d372bb682".into())),
        replaced: vec!["vpc-pinned".into()],
        used_allow_create: Some("true".into()),
        spec: Some(SpecMark::InSyncAt(3)),
    };
    assert_eq!(envelope(BOUND).binding, Some(expected));
    assert_eq!(envelope(BOUND).to_json(), BOUND.trim_end());
    assert_eq!(envelope(POINTER).binding, None);
}

/// A change here would make every object doubt its credentials.
#[test]
fn credentials_and_settings_lead_to_the_places_that_they_did() {
    let ledger = PlaceLedger::parse(PLACES.as_bytes()).unwrap();
    let keys = json!({"access_key": "not-a-key", "region": "eu-west-1"});
    assert_eq!(ledger.places_of(&keys), ["5d41402abc4b2a76"]);
    assert_eq!(ledger.to_json(), PLACES.trim_end());
    let server = json!({"address": "https://vault.example.org", "token": "not-a-token"});
    assert_eq!(named_place(&server).as_deref(), Some("2dcbd3d53e49eeaa"));
}

/// A change here would make every stored resource look edited, and so allow its replacement.
#[test]
fn fingerprints_stay_the_same() {
    let config = Value::object([
        ("zone", "eu-west-1a".into()),
        ("unset", Value::Null),
        ("disk", vec![Value::object([("size", 20.into())])].into()),
        ("ports", Value::set([443.into(), 80.into()])),
        (
            "tags",
            Value::map([("team", "a".into()), ("app", "b".into())]),
        ),
    ]);
    assert_eq!(record(INLINE).applied, Some(Fingerprints::of(&config)));
}

#[test]
fn the_secret_is_found_where_it_was_put() {
    assert_eq!(
        (SECRET_TYPE, SECRET_KEY, SECRET_WRITER),
        ("upjet.rs/state", "state", "upjet.rs/written-by")
    );
    assert_eq!(
        secret_name("random.example.org", "Password", None, "db"),
        "upjet-state-password-db-020911fdbee995e4"
    );
    let namespaced =
        |name: &str| secret_name("random.m.example.org", "Password", Some("team"), name);
    assert_eq!(
        namespaced("db.main"),
        "upjet-state-password-db-main-336f13022fca2c25"
    );
    assert_eq!(
        namespaced(&"a".repeat(253)),
        format!("upjet-state-password-{}-fb06fbf0c51160b8", "a".repeat(55))
    );
}

#[test]
fn a_later_version_is_told_from_damage() {
    for later in [
        r#"{"version":2,"token":"t"}"#,
        r#"{"version":2,"token":[]}"#,
    ] {
        assert!(
            matches!(
                Envelope::parse(later.as_bytes()),
                Err(FormatError::Newer(2))
            ),
            "{later}"
        );
    }
    let cut_short = (0..SECRET.trim_end().len()).map(|length| &SECRET[..length]);
    for damaged in cut_short.chain([r#"{"version":0,"token":"t"}"#, r#"{"version":1}"#, "null"]) {
        assert!(
            matches!(
                Envelope::parse(damaged.as_bytes()),
                Err(FormatError::Damaged)
            ),
            "{damaged}"
        );
    }
    assert!(matches!(
        Record::parse(r#"{"name":"a","schemaVersion":0,"private":"?"}"#),
        Err(FormatError::Damaged)
    ));
}

#[test]
fn members_that_a_later_release_adds_are_ignored() {
    let extended = INLINE
        .replace(r#""token""#, r#""new":1,"token""#)
        .replace(r#""name""#, r#""new":1,"name""#);
    assert!(record(&extended) == record(INLINE));
}

#[test]
fn an_imported_state_opens_and_is_written_the_same() {
    let stored = include_str!("fixtures/v1/imported.json");
    let record = record(stored);
    assert!(record.imported && record.state == Some(json!({"id": "web"})));
    assert_eq!(Envelope::imported(&record).to_json(), stored.trim());
}
