use proptest::{collection, option, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value as Json, json};
use upjet_core::{
    Error, Kind, Settings, Type,
    layout::{Form, Input, Layout},
    versions::{ANNOTATION, Version},
};

use crate::{manifest, queue, versions};

const VERSIONS: [&str; 4] = ["v1", "v1beta1", "v1alpha1", "v2"];

fn convert(from: &str, to: &str, for_provider: Json) -> Json {
    queue(versions())
        .unwrap()
        .convert(manifest("a", from, "one", for_provider), to)
        .unwrap()
}

fn back(object: Json) -> Json {
    queue(versions()).unwrap().convert(object, "v1").unwrap()
}

#[test]
fn fields_are_renamed_retyped_and_unwrapped() {
    let secret = json!({"name": "a", "key": "b"});
    let beta = json!({
        "title": "Mail", "port": "25", "weight": 1.5, "retry": [{"limit": 3}], "passSecretRef": secret,
        "upstreamRef": {"name": "main"}, "routes": [{"retry": [{"jitter": "true"}]}],
    });
    let hub = json!({
        "displayName": "Mail", "port": 25, "weight": "1.5", "retry": {"limit": 3}, "passwordSecretRef": secret,
        "parentRef": {"name": "main"}, "route": [{"retry": {"jitter": true}}],
    });
    assert_eq!(
        convert("v1beta1", "v1", beta.clone()),
        manifest("a", "v1", "one", hub.clone())
    );
    assert_eq!(
        convert("v1", "v1beta1", hub),
        manifest("a", "v1beta1", "one", beta)
    );
}

#[test]
fn a_field_that_a_version_lacks_is_parked_under_its_path() {
    let beta = convert(
        "v1",
        "v1beta1",
        json!({"ttlSeconds": 90, "tenant": {"a": {"topic": "x"}}}),
    );
    assert_eq!(beta["spec"]["forProvider"], json!({"tenant": {"a": {}}}));
    let parked: Json = serde_json::from_str(
        beta["metadata"]["annotations"][ANNOTATION]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    assert_eq!(
        parked,
        json!({"spec.forProvider.ttlSeconds": 90, "spec.forProvider.tenant[a].topic": "x"})
    );
}

/// Clusters hold such annotations, so the fixture never changes.
#[test]
fn reads_and_writes_what_format_1_parked() {
    let hub = json!({"ttlSeconds": 90, "weight": "heavy", "tenant": {"a[%]": {"topic": "x"}}});
    let mut beta = manifest("a", "v1beta1", "one", json!({"tenant": {"a[%]": {}}}));
    beta["metadata"]["annotations"] =
        serde_json::from_str(include_str!("../fixtures/parked-v1.json")).unwrap();
    assert_eq!(convert("v1", "v1beta1", hub.clone()), beta);
    assert_eq!(back(beta), manifest("a", "v1", "one", hub));
}

#[test]
fn an_edit_beats_what_was_parked() {
    let mut beta = convert(
        "v1",
        "v1beta1",
        json!({"weight": "heavy", "tenant": {"a": {"topic": "x"}}}),
    );
    beta["spec"]["forProvider"] = json!({"weight": 7});
    assert_eq!(
        back(beta),
        manifest("a", "v1", "one", json!({"weight": "7"})),
        "and nothing stale stays behind"
    );
}

#[test]
fn a_mangled_annotation_does_not_stop_a_conversion() {
    let mut beta = manifest("a", "v1beta1", "one", json!({"title": "Mail"}));
    beta["metadata"]["annotations"][ANNOTATION] = "{not json".into();
    let hub = back(beta.clone());
    assert_eq!(
        (&hub["spec"]["forProvider"], &hub["metadata"]),
        (&json!({"displayName": "Mail"}), &beta["metadata"])
    );
}

#[test]
fn custom_code_finishes_each_direction() {
    let scale = |from: &'static str, to: &'static str, factor: f64| {
        move |source: &Json, target: &mut Json| {
            let given = source["spec"]["forProvider"][from]
                .as_f64()
                .ok_or_else(|| Error::new("no time to live"))?;
            target["spec"]["forProvider"][to] = (given * factor).into();
            Ok(())
        }
    };
    let old = Version::new()
        .lacks("ttl_seconds")
        .extra("ttl_millis", Type::Number);
    let old = old.convert_with(
        scale("ttlMillis", "ttlSeconds", 0.001),
        scale("ttlSeconds", "ttlMillis", 1000.0),
    );
    let kind = queue(Settings::new().version("v1").also_serve("v0", old)).unwrap();
    let convert = |from, to, fields| kind.convert(manifest("a", from, "one", fields), to);
    assert_eq!(
        convert("v0", "v1", json!({"ttlMillis": 2000})).unwrap()["spec"]["forProvider"],
        json!({"ttlSeconds": 2.0})
    );
    assert_eq!(
        convert("v1", "v0", json!({"ttlSeconds": 3})).unwrap()["spec"]["forProvider"],
        json!({"ttlMillis": 3000.0})
    );
    assert_eq!(
        convert("v1", "v0", json!({})).unwrap_err().to_string(),
        "no time to live"
    );
    assert_eq!(
        convert("v1", "v9", json!({})).unwrap_err().to_string(),
        "Queue has no version v9"
    );
}

#[test]
fn a_mistaken_declaration_is_named() {
    for (versions, expected) in [
        (
            json!({"v0": {"basedOn": "v5"}}),
            "v0: `basedOn` gives it no path to the stored version v1",
        ),
        (
            json!({"v2": {"basedOn": "v3"}, "v3": {"basedOn": "v2"}}),
            "v2: `basedOn` gives it no path to the stored version v1",
        ),
        (json!({"v1": {}}), "v1: this is the stored version"),
        (
            json!({"V0": {}}),
            "V0: this is not a valid Kubernetes version",
        ),
        (
            json!({"v0": {"deprecated": "two\nlines"}}),
            "v0: deprecated: the warning must be one line",
        ),
        (
            json!({"v0": {"lacks": ["route.tpoic"]}}),
            "v0: lacks.route.tpoic: there is no field `tpoic`",
        ),
        (
            json!({"v0": {"lists": ["route"]}}),
            "v0: lists.route: only an object can become a list",
        ),
        (
            json!({"v0": {"types": {"port": "bool"}}}),
            "v0: types.port: only a plain string can become",
        ),
        (
            json!({"v0": {"renamed": {"port": "parentRef"}}}),
            "v0: two fields would both be called `parentRef`",
        ),
        (
            json!({"v0": {"extra": {"port": "string"}}}),
            "v0: extra: the stored version has `port`",
        ),
    ] {
        let settings =
            serde_json::from_value(json!({"version": "v1", "versions": versions})).unwrap();
        let error = queue(settings).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("mail_queue: versions.{expected}")),
            "{error}"
        );
    }
}

/// Values of `form`, with many that another version's type cannot hold exactly.
fn values(form: &Form, in_spec: bool) -> BoxedStrategy<Json> {
    match form {
        Form::Leaf(Type::Bool) => any::<bool>().prop_map(Json::from).boxed(),
        Form::Leaf(Type::Number) => prop_oneof![
            any::<i64>().prop_map(Json::from),
            (-1e22..1e22).prop_map(Json::from),
            Just(json!(0.1))
        ]
        .boxed(),
        Form::Leaf(_) => "true|false|True|NaN|1e999|[-+]?[0-9]{0,21}(\\.[0-9]0?)?|\\PC{0,3}"
            .prop_map(Json::from)
            .boxed(),
        Form::List(item) => collection::vec(values(item, in_spec), 0..3)
            .prop_map(Json::from)
            .boxed(),
        Form::Map(entry) => {
            collection::btree_map("[a.\\[\\]%@]{0,3}", values(entry, in_spec), 0..3)
                .prop_map(Json::from_iter)
                .boxed()
        }
        form => objects(form.layout().unwrap(), in_spec),
    }
}

fn objects(layout: &Layout, in_spec: bool) -> BoxedStrategy<Json> {
    let named = || Just(json!({"name": "a"})).boxed();
    let fields = layout.members.iter().flat_map(|member| {
        let plain = (member.name.clone(), values(&member.form, in_spec));
        match &member.input {
            Input::Secret { field, .. } => {
                Vec::from_iter(in_spec.then(|| (field.clone(), named())))
            }
            Input::Reference(link) if in_spec => vec![plain, (link.ref_field.clone(), named())],
            Input::None if in_spec => Vec::new(),
            _ => vec![plain],
        }
    });
    let fields: Vec<_> = fields
        .map(|(name, values)| option::of((Just(name), values)))
        .collect();
    fields
        .prop_map(|fields| fields.into_iter().flatten().collect())
        .boxed()
}

fn manifests(kind: &Kind, version: &'static str) -> impl Strategy<Value = Json> + use<> {
    let layout = kind
        .spokes
        .iter()
        .find(|spoke| spoke.name == version)
        .map_or(&*kind.layout, |spoke| &spoke.layout);
    (
        objects(layout, true),
        objects(layout, true),
        objects(layout, false),
    )
        .prop_map(move |(given, initial, seen)| {
            let mut object = manifest("a", version, "one", given);
            object["spec"]["initProvider"] = initial;
            object["status"]["atProvider"] = seen;
            object
        })
}

#[test]
fn a_tour_of_any_versions_loses_nothing() {
    let kind = queue(versions()).unwrap();
    for home in VERSIONS {
        let config = ProptestConfig {
            cases: 200,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        };
        proptest!(config, |(object in manifests(&kind, home), tour in collection::vec(select(&VERSIONS[..]), 1..4))| {
            let stops = tour.into_iter().chain([home]);
            prop_assert_eq!(stops.fold(object.clone(), |object, version| kind.convert(object, version).unwrap()), object);
        });
    }
}
