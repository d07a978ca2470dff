//! The output for an awkward schema is a file in the tree, so the compiler and clippy check it too.

use std::sync::Arc;

use upjet::{
    Block, Field, Reference, Settings, Terraformed, Type, api, json,
    model::{Nested, Nesting, Schema, Shape},
};
use upjet_core::{Catalog, Hooks, Kind, Mode};

#[path = "../../../tests/fixtures/odd_types.rs"]
#[expect(
    unreachable_pub,
    dead_code,
    reason = "generated code is written for a library"
)]
mod odd;

const DESCRIPTION: &str =
    "Ends */ a \"comment\" \\ [link] <b>\r\n```\nnot rust\n```\n\n    indented\n- item \u{202e}\0";

fn settings() -> Settings {
    let defaults =
        json!({"text": "\"# \\ \n \u{202e}", "big": 9_000_000_000_u64, "list": [null, -1.5, true]});
    Settings::new()
        .kind("Option")
        .reference("ref", Reference::to("odd_self"))
        .default_value("any", defaults)
}

fn catalog() -> Catalog {
    let text = || Field::optional(Type::String);
    let nested = |nesting, block| Field::optional(Shape::Block(Nested::new(nesting, block)));
    let rule = Block::new().field(
        "port",
        Field::required(Type::Number).describe("1. Uses `a [b]`, not * or ~~~."),
    );
    let block = Block::new()
        .describe(DESCRIPTION)
        .field("type", text().describe(DESCRIPTION))
        .field(
            "self",
            text().describe(format!("{} # not a heading", "x".repeat(88))),
        )
        .field("ref", Field::optional(Type::list(Type::String)))
        .field("3d", Field::optional(Type::Bool))
        .field("a-b", text())
        .field("a_b", text())
        .field("größe", text())
        .field("any", Field::optional(Type::Dynamic))
        .field("token", text().sensitive())
        .field("string", nested(Nesting::Set, rule.clone()))
        .field(
            "parameters",
            nested(
                Nesting::Map,
                rule.field("arn", Field::computed(Type::String)),
            ),
        )
        .field("empty", nested(Nesting::Single, Block::new()));
    let kind = |mode, block, settings| {
        Arc::new(
            Kind::new(
                mode,
                Arc::new(Schema::new("odd_self", 0, block)),
                settings,
                Hooks::default(),
            )
            .unwrap(),
        )
    };
    let kinds = vec![
        kind(Mode::Resource, block, settings()),
        kind(Mode::DataSource, Block::new(), Settings::new()),
    ];
    Catalog::new("provider-odd", "odd.example.org", kinds).unwrap()
}

#[test]
fn the_compiled_fixture_is_what_we_generate() {
    let code = super::render(&catalog()).unwrap();
    assert!(
        code == include_str!("../../../tests/fixtures/odd_types.rs"),
        "the fixture should hold:\n{code}"
    );
}

#[test]
fn settings_survive_the_trip_through_source() {
    assert_eq!(odd::odd_self::Option2::settings(), settings());
}

#[test]
fn odd_fields_keep_their_manifest_names() {
    let for_provider = json!({
        "type": "t", "self": "s", "3d": true, "a-b": "dash", "aB": "camel", "größe": "g",
        "any": {"x": [1]},
        "ref": ["a"], "refRefs": [{"name": "a"}], "refSelector": {"matchLabels": {"k": "v"}},
        "tokenSecretRef": {"name": "s", "key": "k"},
        "string": [{"port": 1}],
        "parameters": {"k": {"port": 1.5}},
        "empty": {},
    });
    let object: api::Object<odd::odd_self::Option2> =
        api::Object::new("a", serde_json::from_value(for_provider.clone()).unwrap());
    let manifest = json!({
        "apiVersion": "odd.odd.m.example.org/v1alpha1",
        "kind": "Option",
        "metadata": {"name": "a"},
        "spec": {"forProvider": for_provider},
    });
    assert_eq!(serde_json::to_value(object).unwrap(), manifest);
}
