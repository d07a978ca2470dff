use std::sync::Arc;

use serde_json::{Value as Json, json};
use upjet_core::{
    Block, Catalog, DefinitionError, Field, Hooks, Kind, Mode, Schema, Scope, Type, names,
};

#[test]
fn names_are_those_of_go_upjet() {
    for (terraform, manifest) in [
        ("vpc_id", "vpcId"),
        ("checksum_crc32c", "checksumCrc32C"),
        ("m2ts_settings", "m2tsSettings"),
    ] {
        assert_eq!(names::field(terraform), manifest);
    }
    for (terraform, group, kind) in [
        (
            "aws_rds_cluster_parameter_group",
            "rds",
            "ClusterParameterGroup",
        ),
        ("null_resource", "null", "Resource"),
        ("aws_vpc_ipv4_cidr_arn", "vpc", "IPv4CidrArn"),
        (
            "aws_iam_openid_connect_provider",
            "iam",
            "OpenIDConnectProvider",
        ),
    ] {
        assert_eq!(
            names::group_and_kind(terraform),
            (group.into(), kind.into())
        );
    }
    let kinds = "QueuePolicy Key Alias API Bus PlaceIndex NetworkInsightsAnalysis EndpointAccess MethodSettings";
    let plurals = "queuepolicies keys aliases apis buses placeindices networkinsightsanalyses endpointaccesses methodsettings";
    assert_eq!(
        kinds
            .split(' ')
            .map(names::plural)
            .collect::<Vec<_>>()
            .join(" "),
        plurals
    );
}

fn kind(type_name: &str, settings: Json) -> Result<Arc<Kind>, DefinitionError> {
    let block = Block::new()
        .field("name", Field::required(Type::String))
        .field("size", Field::optional(Type::Number));
    let schema = Arc::new(Schema::new(type_name, 0, block));
    Kind::new(
        Mode::Resource,
        schema,
        serde_json::from_value(settings).unwrap(),
        Hooks::default(),
    )
    .map(Arc::new)
}

#[test]
fn a_contradictory_definition_names_its_type_and_setting() {
    for (settings, problem) in [
        (
            json!({"group": "A_b"}),
            "`A_b` is not a valid Kubernetes group",
        ),
        (
            json!({"externalName": {"argument": "size"}}),
            "no string argument `size`",
        ),
        (
            json!({"externalName": {"template": "{{ .parameters.x }}"}}),
            ".parameters.x names no field",
        ),
        (
            json!({"ignoreChanges": ["x"]}),
            "ignoreChanges: there is no field `x`",
        ),
        (
            json!({"defaults": {"size": true}}),
            "defaults: size: expected a number",
        ),
        (
            json!({"references": {"name": {"type": "x_y_z"}}}),
            "references.name: set either",
        ),
        (
            json!({"references": {"name": {"type": "x_y_other", "attribute": "arn"}}}),
            "has no `arn`",
        ),
        (
            json!({"references": {"name": {"type": "x_y_other", "refField": "size"}}}),
            "both be called `size`",
        ),
        (
            json!({"plural": "others"}),
            "others.y is taken by x_y_other",
        ),
    ] {
        let other = kind("x_y_other", json!({})).unwrap();
        let catalog = kind("x_y_thing", settings)
            .and_then(|kind| Catalog::new("x", "x.example.org", vec![kind, other]));
        let error = catalog.unwrap_err().to_string();
        assert!(
            error.starts_with("x_y_thing: ") && error.contains(problem),
            "{error}"
        );
    }
}

#[test]
fn a_catalog_needs_a_domain_and_derives_both_groups_from_it() {
    let kind = kind("x_y_thing", json!({})).unwrap();
    let catalog = Catalog::new("x", "x.example.org", vec![kind.clone()]).unwrap();
    assert_eq!(
        Scope::ALL.map(|scope| catalog.group(&kind, scope)),
        ["y.x.example.org", "y.x.m.example.org"]
    );
    assert_eq!(
        Catalog::new("x", "example", vec![]).unwrap_err().subject,
        "rootGroup"
    );
    assert_eq!(
        Catalog::new("X", "x.example.org", vec![])
            .unwrap_err()
            .subject,
        "name"
    );
}
