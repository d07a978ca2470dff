use serde_json::{Value as Json, json};
use upjet_core::{
    Managed, Origin,
    managed::{Action, FINALIZER, FINALIZER_MANAGER, Policies, annotation},
};

fn policies(spec: Json) -> upjet_core::Result<Policies> {
    Policies::of(&serde_json::from_value(spec).unwrap())
}

fn object(metadata: Json) -> Managed {
    serde_json::from_str(&json!({"metadata": metadata}).to_string()).unwrap()
}

#[test]
fn exactly_crossplanes_policy_sets_are_legal() {
    let legal = [
        "", "O", "OC", "OU", "OD", "OL", "OCU", "OCD", "OCL", "OUL", "OCUD", "OCUL", "OCDL",
        "OCUDL",
    ];
    let actions = [
        Action::Observe,
        Action::Create,
        Action::Update,
        Action::Delete,
        Action::LateInitialize,
    ];
    for bits in 0..32 {
        let chosen: Vec<_> = actions
            .into_iter()
            .filter(|action| bits & *action as u8 != 0)
            .collect();
        let names: Vec<_> = chosen.iter().map(|action| format!("{action:?}")).collect();
        let letters: String = names.iter().map(|name| &name[..1]).collect();
        let parsed = policies(json!({"managementPolicies": names}));
        let allowed = parsed
            .ok()
            .map(|set| Vec::from_iter(actions.into_iter().filter(|action| set.allow(*action))));
        assert_eq!(
            allowed,
            legal.contains(&letters.as_str()).then_some(chosen),
            "{letters}"
        );
    }
    assert_eq!(
        policies(json!({"managementPolicies": ["*"]})),
        Ok(Policies::ALL)
    );
    let error = policies(json!({"managementPolicies": ["*", "Observe"]})).unwrap_err();
    assert!(
        error
            .to_string()
            .contains("a value([* Observe]) which is not supported"),
        "{error}"
    );
}

#[test]
fn orphaning_beats_every_policy() {
    for names in [json!(null), json!(["Observe", "Delete"])] {
        let deletes = |policy| {
            policies(json!({"managementPolicies": names, "deletionPolicy": policy})).unwrap()
        };
        assert_eq!(
            ["Delete", "Orphan"].map(|policy| deletes(policy).allow(Action::Delete)),
            [true, false]
        );
    }
}

#[test]
fn an_apply_can_remove_only_a_finalizer_that_it_alone_owns() {
    let owner = |manager: &str, operation: &str, finalizer: &str| {
        let fields = json!({"f:metadata": {"f:finalizers": {format!("v:\"{finalizer}\""): {}}}});
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    };
    let ours = owner(FINALIZER_MANAGER, "Apply", FINALIZER);
    for (managers, applied) in [
        (json!([ours]), true),
        (json!([ours, owner("other", "Apply", "other")]), true),
        (json!([ours, owner("other", "Apply", FINALIZER)]), false),
        (
            json!([owner(FINALIZER_MANAGER, "Update", FINALIZER)]),
            false,
        ),
        (json!([]), false),
    ] {
        let metadata =
            object(json!({"finalizers": ["other", FINALIZER], "managedFields": managers})).metadata;
        assert_eq!(
            (metadata.finalizer_index, metadata.finalizer_applied),
            (Some(1), applied),
            "{managers}"
        );
    }
}

#[test]
fn decoding_keeps_the_controller_and_drops_kubectls_copy() {
    let object = object(json!({
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}", annotation::EXTERNAL_NAME: "a"},
        "ownerReferences": [{"uid": "1"}, {"uid": "2", "controller": true}],
    }));
    assert_eq!(
        Vec::from_iter(object.metadata.annotations.iter()),
        [(annotation::EXTERNAL_NAME, "a")]
    );
    assert_eq!(object.metadata.controller.as_deref(), Some("2"));
}

#[test]
fn labels_keep_any_text() {
    let pairs = [
        ("", "3:a"),
        ("1:", ""),
        ("a", "é:\0\n"),
        ("b", "12"),
        ("ü", "b"),
    ];
    let labels = object(json!({"labels": std::collections::BTreeMap::from(pairs)}))
        .metadata
        .labels;
    assert_eq!(Vec::from_iter(labels.iter()), pairs);
    assert_eq!(
        ["1:", "b", "12"].map(|name| labels.get(name)),
        [Some(""), Some("12"), None]
    );
}

#[test]
fn the_latest_create_annotation_tells_the_origin() {
    let [never, early, late] = ["", "2020-01-01T00:00:00Z", "2020-01-01T00:00:01Z"];
    for (pending, succeeded, failed, origin) in [
        (never, never, never, Origin::Untried),
        (early, never, never, Origin::Interrupted),
        (late, early, never, Origin::Interrupted),
        (late, late, early, Origin::Created),
        (early, early, late, Origin::Failed),
    ] {
        let annotations = json!({
            annotation::CREATE_PENDING: pending, annotation::CREATE_SUCCEEDED: succeeded, annotation::CREATE_FAILED: failed,
        });
        assert_eq!(object(json!({"annotations": annotations})).origin(), origin);
    }
}

/// Clusters hold such objects, so the fixture never changes.
#[test]
fn an_object_of_format_1_means_what_it_did() {
    use annotation::*;
    let object: Managed = serde_json::from_str(include_str!("../fixtures/object-v1.json")).unwrap();
    assert_eq!(
        (object.external_name(), object.origin()),
        (Some("pet-1"), Origin::Created)
    );
    let second = |name| object.time(name).map(|time| time.as_second() % 60);
    assert_eq!(
        [CREATE_FAILED, CREATE_PENDING, CREATE_SUCCEEDED, REPLACING].map(second),
        [0, 1, 2, 3].map(Some)
    );
    for name in [ALLOW_CREATE, ALLOW_REPLACEMENT, DISTINCT, LATE_INITIALIZED] {
        assert!(object.is_marked(name), "{name}");
    }
    assert!(object.annotation(IGNORE_CHANGES).is_some() && object.annotation(STATE).is_some());
    assert_eq!(
        (
            object.metadata.finalizer_index,
            object.metadata.finalizer_applied
        ),
        (Some(0), true)
    );
    assert_eq!(
        json!(object.status()),
        serde_json::from_str::<Json>(object.status_json()).unwrap()
    );
}

#[test]
fn an_object_comes_back_whole_from_its_bytes() {
    let ours = json!({
        "manager": FINALIZER_MANAGER,
        "operation": "Apply",
        "fieldsV1": {"f:metadata": {"f:annotations": {".": {}, "f:a/b": {}}}},
    });
    let leaving = object(json!({
        "namespace": "team",
        "deletionTimestamp": "2026-01-02T03:04:05.000000006Z",
        "labels": {"": "", "12:é": "3"},
        "finalizers": ["theirs", FINALIZER],
        "ownerReferences": [{"uid": "owner", "controller": true}],
        "managedFields": [ours],
    }));
    assert_eq!(*leaving.metadata.applied_annotations, ["a/b"]);
    assert_eq!(leaving.metadata.labels.get("12:é"), Some("3"));
    let stored = serde_json::from_str(include_str!("../fixtures/object-v1.json")).unwrap();
    for object in [object(json!({})), leaving, stored] {
        let bytes = object.to_bytes().unwrap();
        let back = Managed::from_bytes(&object.metadata.uid, &bytes).unwrap();
        assert_eq!(format!("{back:?}"), format!("{object:?}"));
    }
}
