//! What the derive macros make of a struct.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use upjet::{
    Attribute, Block, ConnectionDetails, ExternalName, Field, Lookup, Reference, Result, Settings,
    Terraformed, Type, Value,
    model::{Nested, Nesting, Shape},
};
use upjet_core::Hooks;

#[derive(Terraformed)]
#[upjet(type = "acme_net_vpc")]
struct Network;

/// A firewall.
///
/// It guards a network.
#[derive(Terraformed, Deserialize)]
#[upjet(group = "net", persist_state, settings = |settings| settings.asynchronous(false))]
#[upjet(connection_details = details, lookup = lookup)]
#[expect(dead_code, reason = "only the schema is used")]
struct WebFirewall {
    #[upjet(external_name)]
    name: String,
    /// Where it runs.
    #[upjet(replace, default = "north")]
    r#type: String,
    #[upjet(computed, optional)]
    #[serde(rename = "speed")]
    rate: f64,
    #[upjet(computed, sensitive)]
    token: String,
    #[upjet(json, ignore_changes)]
    policy: Option<String>,
    labels: BTreeMap<String, BTreeSet<u8>>,
    rules: Vec<Rule>,
    grid: Vec<Vec<Rule>>,
    #[serde(skip)]
    cache: std::time::Duration,
}

#[derive(Attribute, Deserialize)]
#[expect(dead_code, reason = "only the schema is used")]
struct Rule {
    #[upjet(reference = Network, attribute = "arn")]
    source: String,
    #[upjet(sensitive)]
    key: Option<String>,
}

fn details(state: &Value) -> Result<ConnectionDetails> {
    Ok(ConnectionDetails::new().with("host", state.get("name").as_str().unwrap_or_default()))
}

async fn lookup(interrupted: Lookup) -> Result<Option<String>> {
    Ok(Some(interrupted.object.metadata.uid.clone()))
}

#[test]
fn fields_become_the_schema() {
    let rule = Block::new()
        .field("source", Field::required(Type::String))
        .field("key", Field::optional(Type::String).sensitive());
    let expected = Block::new()
        .describe("A firewall.\n\nIt guards a network.")
        .field("name", Field::required(Type::String).replaces())
        .field(
            "type",
            Field::optional(Type::String)
                .replaces()
                .describe("Where it runs."),
        )
        .field("speed", Field::optional_computed(Type::Number))
        .field("token", Field::computed(Type::String).sensitive())
        .field("policy", Field::optional(Type::String))
        .field(
            "labels",
            Field::optional(Type::map(Type::set(Type::Number))),
        )
        .field(
            "grid",
            Field::optional(Type::list(Type::list(rule.ty()))).sensitive(),
        )
        .field(
            "rules",
            Field::optional(Shape::Attributes(Nested::new(Nesting::List, rule))),
        );
    assert_eq!(WebFirewall::schema(), Some(expected));
}

#[test]
fn attributes_become_settings_and_hooks() {
    let network = Reference::to("acme_net_vpc").attribute("arn");
    let expected = Settings::new()
        .group("net")
        .kind("WebFirewall")
        .persist_state()
        .asynchronous(false)
        .external_name(ExternalName::argument("name"))
        .default_value("type", "north")
        .json_field("policy")
        .ignore_changes("policy")
        .reference("rules.source", network.clone())
        .reference("grid.source", network);
    assert_eq!(
        (WebFirewall::TYPE, WebFirewall::settings()),
        ("web_firewall", expected)
    );
    let details = Hooks::of::<WebFirewall>()
        .connection_details(&Value::object([("name", "wall".into())]))
        .unwrap();
    assert_eq!(details.expose("host"), Some(b"wall".as_slice()));
}

#[test]
fn a_unit_struct_leaves_all_to_the_plugin() {
    assert_eq!(
        (Network::schema(), Network::settings()),
        (None, Settings::new())
    );
}
