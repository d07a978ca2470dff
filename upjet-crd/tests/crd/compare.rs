use serde_json::{Value as Json, json};
use upjet_core::{
    Block, Field, Mode, Nested, Nesting, Scope, Settings, Shape, Type, versions::Version,
};
use upjet_crd::{incompatibilities, managed_crd};

use crate::{catalog, kind};

fn crd(block: Block, settings: Settings) -> Json {
    let catalog = catalog(
        "old",
        vec![kind(Mode::Resource, "old_thing", block, settings)],
    );
    managed_crd(&catalog, &catalog.kinds[0], Scope::Cluster).unwrap()
}

fn with(field: Field) -> Json {
    crd(Block::new().field("size", field), Settings::new())
}

fn report(old: &Json, new: Option<&Json>) -> Vec<String> {
    let lines = incompatibilities(old, new)
        .into_iter()
        .map(|found| found.to_string());
    lines
        .map(|line| {
            line.strip_prefix("things.old.old.example.org")
                .unwrap()
                .trim_start_matches([':', ' '])
                .into()
        })
        .collect()
}

#[test]
fn reports_changes_that_break_a_manifest() {
    let text = || Field::optional(Type::String);
    let nested = |field| {
        Field::optional(Shape::Block(Nested::new(
            Nesting::List,
            Block::new().field("unit", field),
        )))
    };
    for (old, new, first) in [
        (
            text(),
            Field::optional(Type::Number),
            "spec.forProvider.size: the type changes from string to number",
        ),
        (
            text(),
            text().sensitive(),
            "spec.forProvider.size: the field is removed",
        ),
        (
            text(),
            Field::required(Type::String),
            "spec: a new rule applies: spec.forProvider.size is a required parameter",
        ),
        (
            nested(text()),
            nested(Field::computed(Type::String)),
            "spec.forProvider.size[*].unit: the field is removed",
        ),
        (
            Field::optional(Type::Dynamic),
            text(),
            "spec.forProvider.size: the type changes from anything to string",
        ),
        (
            Field::optional(Type::list(Type::String)),
            Field::optional(Type::set(Type::String)),
            "spec.forProvider.size: the list becomes a set, which refuses duplicates",
        ),
    ] {
        assert_eq!(
            report(&with(old), Some(&with(new)))[0],
            format!("v1alpha1 {first}")
        );
    }
}

#[test]
fn accepts_changes_that_only_allow_more() {
    let old = with(Field::required(Type::String));
    let more = Block::new()
        .field("size", Field::required(Type::String))
        .field("colour", Field::optional(Type::Bool));
    for (why, new) in [
        ("nothing changed", old.clone()),
        (
            "no longer required",
            with(Field::optional(Type::String).describe("New text.")),
        ),
        ("any type", with(Field::optional(Type::Dynamic))),
        ("a new field", crd(more.clone(), Settings::new())),
        (
            "a new version",
            crd(
                more,
                Settings::new()
                    .version("v1")
                    .also_serve("v1alpha1", Version::new().lacks("colour")),
            ),
        ),
    ] {
        assert_eq!(report(&old, Some(&new)), [""; 0], "{why}");
    }
}

#[test]
fn reports_what_is_no_longer_served() {
    let mut old = crd(
        Block::new(),
        Settings::new()
            .version("v1")
            .also_serve("v1alpha1", Version::new()),
    );
    let new = crd(Block::new(), Settings::new().version("v1"));
    assert_eq!(report(&old, None), ["the kind is no longer served"]);
    assert_eq!(
        report(&old, Some(&new)),
        ["v1alpha1: the version is removed"]
    );
    old["status"] = json!({"storedVersions": ["v1alpha1", "v1"]});
    assert_eq!(
        report(&old, Some(&new)),
        ["v1alpha1: the version is removed, and objects may be stored in it"]
    );
}

#[test]
fn reports_tighter_constraints() {
    let old = with(Field::optional(Type::String));
    let spec = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    for (field, keyword, value, expected) in [
        (
            "forProvider",
            "required",
            json!(["size"]),
            "forProvider.size: the field becomes required",
        ),
        (
            "deletionPolicy",
            "enum",
            json!(["Delete"]),
            r#"deletionPolicy: only ["Delete"] is allowed"#,
        ),
        (
            "deletionPolicy",
            "default",
            json!("Orphan"),
            r#"deletionPolicy: the default changes from "Delete" to "Orphan""#,
        ),
        (
            "managementPolicies",
            "maxItems",
            json!(1),
            "managementPolicies: maxItems becomes 1",
        ),
    ] {
        let mut new = old.clone();
        new.pointer_mut(spec).unwrap()[field][keyword] = value;
        assert_eq!(
            report(&old, Some(&new)),
            [format!("v1alpha1 spec.{expected}")]
        );
    }
}
