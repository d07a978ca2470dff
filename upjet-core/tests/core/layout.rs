use std::sync::Arc;

use serde_json::{Value as Json, json};
use upjet_core::{
    Block, Field, Hooks, Kind, Mode, Nested, Nesting, Path, Schema, SecretData, Settings, Shape,
    Step, Type, Value, json,
    layout::{Layout, Secrets},
    settings::{ExternalName, Reference},
};

fn block() -> Block {
    let secret = |ty| Field::optional(ty).sensitive();
    let user = Block::new()
        .field("user_name", Field::required(Type::String))
        .field("password", secret(Type::String));
    let blocks = |nesting, most| {
        Field::optional(Shape::Block(
            Nested::new(nesting, user.clone()).at_most(most),
        ))
    };
    Block::new()
        .field("name", Field::required(Type::String))
        .field("arn", Field::computed(Type::String))
        .field("vpc_id", Field::optional(Type::String))
        .field("tags", Field::optional(Type::map(Type::String)))
        .field("passwords", secret(Type::list(Type::String)))
        .field("properties", secret(Type::map(Type::String)))
        .field("user", blocks(Nesting::List, 0))
        .field("guest", blocks(Nesting::Set, 0))
        .field("main_user", blocks(Nesting::List, 1))
}

fn layout() -> Layout {
    let settings = Settings::new()
        .external_name(ExternalName::argument("name"))
        .reference("vpc_id", Reference::to("x_vpc"));
    Kind::new(
        Mode::Resource,
        Arc::new(Schema::new("x_thing", 0, block())),
        settings,
        Hooks::default(),
    )
    .unwrap()
    .layout
    .glance()
    .into_owned()
}

fn value(json: Json) -> Value {
    json::from_block(&block(), &json).unwrap()
}

fn secrets() -> Secrets {
    let mut secrets = Secrets::default();
    secrets.found.insert(
        (String::new(), "s".into()),
        Arc::new(SecretData::new().with("a", "1").with("b", "2")),
    );
    secrets
}

fn path(dotted: &str) -> Path {
    dotted
        .split('.')
        .map(|word| {
            word.parse()
                .map_or_else(|_| Step::Attribute(word.into()), Step::Index)
        })
        .collect()
}

#[test]
fn a_spec_is_read_with_its_secrets() {
    let key = |key| json!({"name": "s", "key": key});
    let spec = json!({
        "vpcId": "v", "vpcIdRef": {"name": "r"}, "tags": {"snake_key": "t"},
        "mainUser": {"userName": "m", "passwordSecretRef": key("a")}, "user": [{"passwordSecretRef": key("b")}],
        "passwordsSecretRef": [key("b"), key("a")], "propertiesSecretRef": {"name": "s"},
    });
    let config = json!({
        "vpc_id": "v", "tags": {"snake_key": "t"}, "main_user": [{"user_name": "m", "password": "1"}],
        "user": [{"password": "2"}], "passwords": ["2", "1"], "properties": {"a": "1", "b": "2"},
    });
    assert_eq!(
        layout().read_spec(&spec, &secrets()).unwrap(),
        value(config)
    );
    assert_eq!(
        Vec::from_iter(layout().secret_refs(&spec).into_iter().map(|it| it.key)),
        ["a", "b", "a", "", "b"]
    );
}

#[test]
fn a_bad_spec_names_the_field_and_the_cause() {
    for (spec, message) in [
        (
            json!({"arn": "a"}),
            "this version of the provider has no argument `arn`",
        ),
        (
            json!({"name": "a"}),
            "this version of the provider has no argument `name`",
        ),
        (
            json!({"mainUser": {"userName": []}}),
            "mainUser.userName: expected a string",
        ),
        (
            json!({"propertiesSecretRef": {"name": "x"}}),
            "propertiesSecretRef: Secret x does not exist",
        ),
        (
            json!({"user": [{"passwordSecretRef": {"name": "s", "key": "z"}}]}),
            r#"user[0].passwordSecretRef: Secret s has no key "z""#,
        ),
    ] {
        let error = layout().read_spec(&spec, &secrets()).unwrap_err();
        assert_eq!(
            error.render(|path| layout().manifest_path(path).to_string()),
            message
        );
    }
}

#[test]
fn a_deletion_does_without_missing_secrets() {
    let mut secrets = secrets();
    secrets.optional = true;
    assert_eq!(
        layout()
            .read_spec(&json!({"propertiesSecretRef": {"name": "x"}}), &secrets)
            .unwrap(),
        value(json!({}))
    );
}

#[test]
fn secrets_go_to_the_connection_secret_and_nowhere_else() {
    let state = value(json!({
        "arn": "a", "user": [{"user_name": "u", "password": "1"}, {"password": ""}], "main_user": {"password": "2"},
        "passwords": ["3"], "properties": {"k": "4"},
    }));
    let layout = layout();
    assert_eq!(
        layout.write_status(&state),
        json!({"arn": "a", "user": [{"userName": "u"}, {}], "mainUser": {}})
    );
    assert_eq!(
        layout.write_spec(&state),
        json!({"user": [{"userName": "u"}, {}], "mainUser": {}})
    );
    for (at, shown) in [
        ("user.0.password", "(sensitive)"),
        ("passwords.0", "(sensitive)"),
        ("user.0", r#"{"userName":"u"}"#),
    ] {
        assert_eq!(layout.show(&path(at), state.at(&path(at))), shown);
    }
    let details = layout.connection_details(&state);
    let details = details
        .expose_all()
        .map(|(key, bytes)| format!("{key}={}", bytes.escape_ascii()));
    assert_eq!(
        Vec::from_iter(details),
        [
            "attribute.main_user.0.password=2",
            "attribute.password.0=3",
            "attribute.propertie.k=4",
            "attribute.user.0.password=1"
        ]
    );
}

#[test]
fn a_status_is_read_without_what_no_longer_fits() {
    let status = json!({"arn": "a", "gone": 1, "tags": [], "mainUser": {"userName": "m"}});
    assert_eq!(
        layout().read_status(&status),
        value(json!({"arn": "a", "main_user": {"user_name": "m"}}))
    );
}

#[test]
fn only_plain_arguments_are_put_in_a_spec() {
    let mut spec = json!({});
    for (at, fits) in [
        ("main_user.0.user_name", true),
        ("main_user.0.password", false),
        ("arn", false),
        ("user.0.user_name", false),
    ] {
        assert_eq!(
            layout().put_in_spec(&mut spec, &path(at), &"x".into()),
            fits,
            "{at}"
        );
    }
    assert_eq!(spec, json!({"mainUser": {"userName": "x"}}));
}

#[test]
fn patterns_are_written_in_manifest_names() {
    let tag = |key: &str| path("tags").join(Step::Key(key.into()));
    for (text, covered, other) in [
        ("spec.forProvider.vpcId", path("vpc_id"), path("arn")),
        (
            "mainUser.userName",
            path("main_user.0.user_name"),
            path("main_user.0"),
        ),
        (
            "user.userName",
            path("user.7.user_name"),
            path("user.7.password"),
        ),
        ("user[1]", path("user.1.password"), path("user.0.password")),
        (r#"tags["a.b,c"]"#, tag("a.b,c"), tag("a")),
        ("tags[*]", tag("a"), path("tags")),
    ] {
        let [Ok(pattern)] = &layout().patterns(text)[..] else {
            panic!("{text} is not one pattern")
        };
        assert!(
            pattern.covers(&covered) && !pattern.covers(&other),
            "{text}"
        );
    }
    let parsed = layout().patterns("vpc_id, tags[, arn,\r\n guest[0].userName");
    assert_eq!(
        Vec::from_iter(
            parsed
                .into_iter()
                .filter_map(|pattern| Some(pattern.err()?.to_string()))
        ),
        [
            "`vpc_id` names no field",
            "`tags[` is not a path",
            "`guest[0].userName` names an item of a set, which has no address; name the set, or a field of all its items"
        ]
    );
}

#[test]
fn an_initial_item_of_a_set_never_joins_one_that_it_contradicts() {
    use upjet_core::{
        Block, Field, Hooks, Kind, Mode, Nested, Nesting, Schema, Settings, Shape, Type,
    };
    let rule = Block::new()
        .field("port", Field::optional(Type::Number))
        .field("source", Field::optional(Type::String));
    let rules = Field::optional(Shape::Block(Nested::new(Nesting::Set, rule)));
    let schema = Schema::new("net_firewall", 0, Block::new().field("rule", rules));
    let kind = Kind::new(
        Mode::Resource,
        schema.into(),
        Settings::new(),
        Hooks::default(),
    )
    .unwrap();
    let wanted = json!({"rule": [{"port": 22}, {"port": 443}]});
    for (given, aligned, strays) in [
        (
            json!({"source": "a"}),
            json!({"port": 22, "source": "a"}),
            0,
        ),
        (
            json!({"port": 443, "source": "a"}),
            json!({"port": 443, "source": "a"}),
            0,
        ),
        (json!({"port": 80}), json!({"port": 80}), 1),
    ] {
        let mut initial = json!({"rule": [given]});
        assert_eq!(kind.layout.align_sets(&wanted, &mut initial).len(), strays);
        assert_eq!(initial["rule"][0], aligned);
    }
}
