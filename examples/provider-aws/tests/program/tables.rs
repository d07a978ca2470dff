//! The tables in `data/`, against the real plugin's schemas.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::OnceCell;
use upjet::{
    Block, Change, Json, Managed, Options, Path, Result, Type, Value, json,
    model::{Step, json::from_plain},
    serde_json,
};
use upjet_core::{Kind, Naming};
use upjet_testkit::{Group, plugin};

const NAMES: &str = include_str!("../../data/external-names.yaml");
const KEYS: &str = include_str!("../../data/connection-keys.yaml");
const CHANGES: &str = include_str!("../../data/ignored-changes.yaml");
/// Types that only a later plugin has, or only the Go provider's fork of it.
const NOT_IN_PLUGIN: [&str; 2] = ["aws_bedrockagentcore_resource_policy", "aws_mq_user"];

fn entries(table: &str) -> BTreeMap<String, Json> {
    let mut entries: BTreeMap<String, Json> = serde_saphyr::from_str(table).unwrap();
    entries.retain(|name, _| !NOT_IN_PLUGIN.contains(&name.as_str()));
    entries
}

/// Every type in a table, with the doubts about its name that `upjet init` can leave.
async fn resolve_all() -> Result<Vec<Arc<Kind>>> {
    let types = [NAMES, KEYS, CHANGES].into_iter().flat_map(entries);
    let resources = types.map(|(name, _)| {
        let doubts = json!({"uncertain": true, "assignedId": true});
        let settings = json!({"group": name.replace('_', "-"), "externalName": doubts});
        (name, settings)
    });
    let dir = crate::settings(&plugin(Group::Aws, "aws").await?, resources.collect())?;
    let options = Options::default();
    let definition = provider_aws::from_file(&dir.path().join("provider.yaml"), &options)?;
    let resolved = definition.resolve(&options).await?;
    resolved.shutdown().await;
    Ok(resolved.catalog().kinds.to_vec())
}

async fn kind(type_name: &str) -> &'static Kind {
    static KINDS: OnceCell<Vec<Arc<Kind>>> = OnceCell::const_new();
    let kinds = KINDS.get_or_try_init(resolve_all).await.unwrap();
    let found = kinds.iter().find(|kind| kind.type_name() == type_name);
    found.unwrap_or_else(|| panic!("{type_name} is in no table"))
}

fn value(kind: &Kind, json: &Json) -> Value {
    from_plain(kind.schema.ty(), json).unwrap()
}

/// Whether a dotted path leads to a string or a number, through any lists on the way.
fn is_scalar(block: &Block, path: &str) -> bool {
    let items = |ty: Type| match ty {
        Type::List(item) | Type::Set(item) => (*item).clone(),
        other => other,
    };
    let mut ty = block.ty();
    for step in path.split('.') {
        ty = match items(ty) {
            item if step.starts_with('#') => item,
            Type::Object(members) if members.contains_key(step) => members[step].clone(),
            _ => return false,
        };
    }
    matches!(ty, Type::String | Type::Number)
}

fn texts(json: &Json) -> Vec<&str> {
    match json {
        Json::Array(items) => items.iter().filter_map(Json::as_str).collect(),
        other => other.as_str().into_iter().collect(),
    }
}

#[tokio::test]
async fn every_external_name_fits_its_schema_and_is_certain() {
    for (name, entry) in entries(NAMES) {
        let kind = kind(&name).await;
        let block = kind.schema.block();
        assert!(!kind.settings.external_name.uncertain, "{name}");
        assert!(is_scalar(block, "id") || !entry["name"].is_null(), "{name}");
        for key in ["id", "name", "unnamed"] {
            let patterns = texts(&entry[key]);
            let variables = patterns.iter().flat_map(|it| it.split('{').skip(1));
            let fields = variables.filter_map(|it| it.split(['}', '|']).next());
            for field in fields.filter(|field| *field != "NAME") {
                assert!(is_scalar(block, field), "{name}: {field}");
                // A field without a value would keep a new object from creating its resource.
                let is_always_set = || field == "region" || block.fields[field].required;
                assert!(key != "unnamed" || is_always_set(), "{name}: {field}");
            }
        }
    }
}

#[tokio::test]
async fn every_connection_key_and_ignored_change_fits_its_schema() {
    for (name, keys) in entries(KEYS) {
        let block = kind(&name).await.schema.block();
        for path in keys.as_object().unwrap().values().flat_map(texts) {
            assert!(is_scalar(block, path), "{name}: {path}");
        }
    }
    for (name, rules) in entries(CHANGES) {
        let block = kind(&name).await.schema.block();
        for (field, rule) in rules.as_object().unwrap() {
            assert!(block.fields.contains_key(field), "{name}: {field}");
            for member in ["by", "ifSet", "member"]
                .iter()
                .flat_map(|it| texts(&rule[it]))
            {
                assert!(
                    is_scalar(block, &format!("{field}.{member}")),
                    "{name}: {member}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_state_gives_the_name_that_go_writes_and_the_name_gives_an_id() {
    for (type_name, state, name, id) in [
        (
            "aws_kms_alias",
            json!({"id": "alias/team/orders"}),
            "team/orders",
            "alias/team/orders",
        ),
        (
            "aws_iam_policy",
            json!({"id": "arn:aws:iam::1:policy/team/reader", "path": "/team/"}),
            "reader",
            "arn:<partition>:iam::<account>:policy/team/reader",
        ),
        (
            "aws_networkfirewall_rule_group",
            json!({"id": "arn:aws:n:r:1:stateful-rulegroup/web", "type": "STATEFUL", "region": "r"}),
            "web",
            "arn:<partition>:network-firewall:r:<account>:stateful-rulegroup/web",
        ),
        (
            "aws_cloudwatch_event_rule",
            json!({"id": "nightly"}),
            "nightly",
            "nightly",
        ),
        (
            "aws_identitystore_user",
            json!({"id": "d-1/u-2", "identity_store_id": "d-1"}),
            "u-2",
            "d-1/u-2",
        ),
        (
            "aws_api_gateway_stage",
            json!({"id": "ags-api-live", "rest_api_id": "api", "stage_name": "live"}),
            "api/live",
            "api/live",
        ),
        (
            "aws_lambda_runtime_management_config",
            json!({"function_name": "f"}),
            "f,$LATEST",
            "f",
        ),
    ] {
        let kind = kind(type_name).await;
        let state = value(kind, &state);
        assert_eq!(
            kind.hooks.external_name(&state).unwrap().as_deref(),
            Some(name)
        );
        assert_eq!(kind.hooks.id(name, &state).unwrap().as_deref(), Some(id));
    }
}

#[tokio::test]
async fn a_whole_id_serves_as_an_external_name_too() {
    let kind = kind("aws_identitystore_user").await;
    let config = value(kind, &json!({"identity_store_id": "d-1"}));
    let id = kind.hooks.id("d-1/u-2", &config).unwrap();
    assert_eq!(id.as_deref(), Some("d-1/u-2"));
}

#[tokio::test]
async fn a_name_can_fill_an_argument_inside_a_block() {
    let kind = kind("aws_eks_identity_provider_config").await;
    let object: Managed = serde_json::from_str(r#"{"metadata": {"name": "staff"}}"#).unwrap();
    let mut config = value(kind, &json!({"oidc": [{"client_id": "c"}]}));
    kind.hooks.inject_config(&mut config, &object).unwrap();
    let name = config.get("oidc").elements()[0].get("identity_provider_config_name");
    assert_eq!(name.as_str(), Some("staff"));
    assert_eq!(kind.settings.external_name.naming(), Naming::Chosen);
}

#[tokio::test]
async fn connection_keys_number_the_items_of_lists_as_go_does() {
    let node = |name: &str| json!({"name": name, "endpoint": [{"address": name}]});
    let cluster = json!({
        "cluster_endpoint": [{"port": 6379}],
        "shards": [{"name": "0001", "nodes": [node("a"), node("b")]}],
    });
    let kind = kind("aws_memorydb_cluster").await;
    let details = kind
        .hooks
        .connection_details(&value(kind, &cluster))
        .unwrap();
    assert_eq!(
        details.expose_all().collect::<Vec<_>>(),
        [
            ("cluster_endpoint_0_port", &b"6379"[..]),
            ("shard_node_1_1_endpoint_address", b"a"),
            ("shard_node_1_2_endpoint_address", b"b"),
        ]
    );
}

/// Whether a change at the dotted `path` is kept, when its top-level field has these values.
async fn is_kept(type_name: &str, path: &str, observed: Json, wanted: Json) -> bool {
    let kind = kind(type_name).await;
    let field = path.split('.').next().unwrap();
    let [prior, config] = [observed, wanted].map(|it| value(kind, &json!({field: it})));
    let step = |step: &str| {
        step.parse()
            .map_or(Step::Attribute(step.into()), Step::Index)
    };
    let path: Path = path.split('.').map(step).collect();
    let other = Change::new(Path::attribute("region"), "here", "there");
    let change = Change::new(
        path.clone(),
        prior.at(&path).clone(),
        config.at(&path).clone(),
    );
    let mut changes = vec![other.clone(), change];
    kind.hooks
        .custom_diff(&mut changes, &prior, &config)
        .unwrap();
    assert_eq!(changes[0], other);
    changes.len() == 2
}

#[tokio::test]
async fn only_a_later_engine_version_is_applied() {
    for (why, observed, wanted, expected) in [
        ("AWS has upgraded it", "15.7", "15.4", false),
        ("any minor version will do", "15.7", "15", false),
        ("parts are numbers", "15.7", "15.10", true),
        ("a major upgrade", "15.7", "16.1", true),
        (
            "words are skipped",
            "8.0.mysql_aurora.3.04.1",
            "8.0.mysql_aurora.3.05.0",
            true,
        ),
        ("it is more exact", "15", "15.4", true),
    ] {
        let kept = is_kept(
            "aws_db_instance",
            "engine_version",
            observed.into(),
            wanted.into(),
        );
        assert_eq!(kept.await, expected, "{why}");
    }
}

#[tokio::test]
async fn a_set_differs_only_in_the_members_that_count() {
    let parameter = |value, method| json!([{"name": "n", "value": value, "apply_method": method}]);
    let observed = parameter("1", "pending-reboot");
    for (wanted, expected) in [
        (parameter("1", "immediate"), false),
        (parameter("2", "immediate"), true),
        (json!([]), true),
    ] {
        let kept = is_kept(
            "aws_db_parameter_group",
            "parameter",
            observed.clone(),
            wanted,
        );
        assert_eq!(kept.await, expected);
    }
    let address = |ip: Option<&str>| json!({"subnet_id": "s", "ip": ip});
    for (ip, expected) in [("10.0.0.1", false), ("10.0.0.3", true)] {
        let observed = json!([address(Some("10.0.0.1")), address(Some("10.0.0.2"))]);
        let wanted = json!([address(None), address(Some(ip))]);
        let kept = is_kept(
            "aws_route53_resolver_endpoint",
            "ip_address",
            observed,
            wanted,
        );
        assert_eq!(kept.await, expected, "{ip}");
    }
}

#[tokio::test]
async fn a_policy_differs_only_in_what_it_means() {
    let stored = json!({"Version": "2008-10-17", "Statement": [
        {"Action": ["b", "a"], "Principal": {"AWS": "arn:aws:iam::1:root"}},
    ]});
    let policy = |actions| json!({"Statement": {"Action": actions, "Principal": {"AWS": ["1"]}}});
    for (wanted, expected) in [
        (policy(["a", "b"]).to_string(), false),
        (policy(["a", "c"]).to_string(), true),
        ("{".into(), true),
    ] {
        let kept = is_kept(
            "aws_sqs_queue",
            "policy",
            stored.to_string().into(),
            wanted.into(),
        );
        assert_eq!(kept.await, expected);
    }
}

#[tokio::test]
async fn another_way_to_say_the_same_is_no_change() {
    let forward = |arn| json!([{"target_group": [{"arn": arn}]}]);
    let both = json!([{"target_group_arn": "a", "forward": forward("a")}]);
    for (path, wanted, expected) in [
        (
            "action.0.forward.0",
            json!({"target_group_arn": "a"}),
            false,
        ),
        ("action.0.forward.0", json!({"target_group_arn": "b"}), true),
        (
            "action.0.target_group_arn",
            json!({"forward": forward("a")}),
            false,
        ),
        (
            "action.0.target_group_arn",
            json!({"forward": forward("b")}),
            true,
        ),
    ] {
        let kept = is_kept("aws_lb_listener_rule", path, both.clone(), json!([wanted]));
        assert_eq!(kept.await, expected, "{path}: {wanted}");
    }
    for (revision, expected) in [(3, false), (4, true)] {
        let arn = format!("arn:aws:ecs:r:1:task-definition/web:{revision}");
        let kept = is_kept(
            "aws_ecs_service",
            "task_definition",
            "web:3".into(),
            arn.into(),
        );
        assert_eq!(kept.await, expected);
    }
    for (name, expected) in [(None, false), (Some("expiry"), true)] {
        let observed = json!([{"attribute_name": "expiry", "enabled": true}]);
        let wanted = json!([{"attribute_name": name, "enabled": false}]);
        let kept = is_kept("aws_dynamodb_table", "ttl.0.enabled", observed, wanted);
        assert_eq!(kept.await, expected);
    }
}
