use std::fs;

use tempfile::TempDir;
use upjet::{
    Block, Field, Json, Type, Value, json,
    model::{Nested, Nesting, Shape},
    yaml,
};
use upjet_core::{Scope, layout::Secrets};

use super::*;

fn schemas() -> BTreeMap<String, Arc<Schema>> {
    let text = || Field::optional(Type::String);
    let block = |nested: Nested| Field::optional(Shape::Block(nested));
    let limits = Nested::new(
        Nesting::List,
        Block::new().field("max_size", Field::optional(Type::Number)),
    );
    let queue = Block::new()
        .field("name", text())
        .field("name_prefix", text())
        .field("arn", Field::computed(Type::String))
        .field("region", text())
        .field("policy", text())
        .field("db_key", text().sensitive())
        .field("key_arns", Field::optional(Type::list(Type::String)))
        .field("zone_id", text())
        .field("limits", block(limits.clone().at_most(1)))
        .field("retry", block(limits));
    let key = Block::new()
        .field("arn", Field::computed(Type::String))
        .field("usage", text());
    let types = [
        ("acme_mq_queue", queue),
        ("acme_vault_key", key.clone()),
        ("acme_vault_replica", key),
    ];
    types
        .map(|(name, block)| (name.to_owned(), Arc::new(Schema::new(name, 0, block))))
        .into()
}

fn object(properties: Json) -> Json {
    json!({"type": "object", "properties": properties})
}

fn version(name: &str, storage: bool, spec: &Json, status: Json) -> Json {
    let mut init = spec.clone();
    init.as_object_mut().unwrap().remove("region");
    let spec = object(json!({"forProvider": object(spec.clone()), "initProvider": object(init)}));
    let root =
        object(json!({"spec": spec, "status": object(json!({"atProvider": object(status)}))}));
    json!({"name": name, "storage": storage, "schema": {"openAPIV3Schema": root}})
}

fn crd(group: &str, kind: &str, versions: &[Json]) -> Json {
    let scope = if group.contains(".m.") {
        "Namespaced"
    } else {
        "Cluster"
    };
    let names = json!({"kind": kind, "plural": format!("{}z", kind.to_lowercase())});
    json!({
        "kind": "CustomResourceDefinition",
        "spec": {"group": group, "names": names, "scope": scope, "versions": versions},
    })
}

fn queue_version(name: &str, storage: bool, lists: bool) -> Json {
    let text = json!({"type": "string"});
    let link = |description: &str| json!({"type": "object", "description": description});
    let limits = object(json!({"maxSize": {"type": "number"}}));
    let limits = if lists {
        json!({"type": "array", "items": limits})
    } else {
        limits
    };
    let mut spec = json!({
        "region": text, "limits": limits, "retry": limits, "zoneId": text,
        "turbo": {"type": "boolean"},
        "dbkeySecretRef": {"type": "object"},
        "keyArns": {"type": "array", "items": text},
        "keyArnRefs": link("References to Key in vault to populate keyArns."),
        "keyArnSelector": link("Selector for a list of Key in vault\nto populate keyArns."),
        "zoneIdRef": link("Reference to a Zone in dns to populate zoneId."),
        "zoneIdSelector": link("Selector for a Zone in dns to populate zoneId."),
    });
    if lists {
        spec["legacy"] = text.clone();
        spec["policy"] = text.clone();
    }
    version(
        name,
        storage,
        &spec,
        json!({"id": text, "arn": text, "policy": text, "limits": limits, "retry": limits}),
    )
}

fn key(group: &str, kind: &str) -> Json {
    let text = json!({"type": "string"});
    crd(
        group,
        kind,
        &[version(
            "v1",
            true,
            &json!({"usage": text}),
            json!({"id": text, "arn": text, "usage": text}),
        )],
    )
}

fn crds() -> Vec<Json> {
    vec![
        crd(
            "mq.acme.example.org",
            "Queue",
            &[
                queue_version("v1", false, true),
                queue_version("v2", true, false),
            ],
        ),
        crd(
            "mq.acme.m.example.org",
            "Queue",
            &[queue_version("v1", true, false)],
        ),
        key("vault.acme.example.org", "Key"),
    ]
}

fn infer_files(files: &[(&str, String)]) -> Inferred {
    let dir = TempDir::new().unwrap();
    for (name, text) in files {
        fs::write(dir.path().join(name), text).unwrap();
    }
    let schemas = plugin().schemas;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let inferred = crds::infer(dir.path(), "acme", None, &schemas, None);
    runtime.block_on(inferred).unwrap()
}

fn plugin() -> Plugin {
    let mut provider = ProviderSchema::default();
    provider.resources = schemas();
    Plugin {
        source: "example/acme".into(),
        version: None,
        schemas: provider,
    }
}

fn infer_crds(crds: &[Json]) -> Inferred {
    infer_files(&[("all.yaml", yaml::to_string(crds).unwrap())])
}

fn queue(crds: &[Json]) -> Arc<Kind> {
    let settings = infer_crds(crds).kinds["acme_mq_queue"].settings.clone();
    Arc::new(
        Kind::new(
            Mode::Resource,
            schemas()["acme_mq_queue"].clone(),
            settings,
            Hooks::default(),
        )
        .unwrap(),
    )
}

#[test]
fn settings_follow_the_crds() {
    let expected = json!({
        "group": "mq", "kind": "Queue", "plural": "queuez", "version": "v2",
        "versions": {
            "v1": {"lists": ["limits", "retry"], "extra": {"legacy": "string", "turbo": "bool"}},
        },
        "namespaced": {"version": "v1"},
        "refuseParked": true,
        "evaluateExpressions": true,
        "externalName": {"argument": "name", "uncertain": true},
        "fields": {
            "db_key": {"secretField": "dbkeySecretRef"},
            "key_arns": {"appears": "spec"},
            "name": {"appears": "nowhere"},
            "name_prefix": {"appears": "nowhere"},
            "policy": {"appears": "status"},
            "region": {"appears": "spec", "identifier": true},
            "retry": {"shape": "object"},
            "zone_id": {"appears": "spec"},
        },
        "references": {
            "key_arns": {
                "type": "acme_vault_key",
                "attribute": "arn",
                "unconfirmed": true,
                "refField": "keyArnRefs",
                "selectorField": "keyArnSelector",
            },
            "zone_id": {"unserved": "Zone.dns"},
        },
    });
    assert_eq!(json!(queue(&crds()).settings), expected);
}

#[test]
fn each_scope_reads_and_writes_its_own_crd() {
    let kind = queue(&crds());
    let namespaced = kind.in_scope(Scope::Namespaced);
    assert_eq!(
        (
            kind.spokes.len(),
            namespaced.spokes.len(),
            namespaced.version.as_str()
        ),
        (1, 0, "v1")
    );

    let read = |spec| kind.layout.read_spec(&spec, &Secrets::default());
    assert_eq!(
        read(json!({"retry": {"maxSize": 3}}))
            .unwrap()
            .get("retry")
            .elements()
            .len(),
        1
    );
    assert!(
        read(json!({"turbo": true}))
            .unwrap_err()
            .to_string()
            .contains("turbo")
    );
    let state = Value::object([("name", "q".into()), ("arn", "a".into())]);
    assert_eq!(
        kind.layout.write_status(&state),
        json!({"arn": "a"}),
        "the CRD has no place for the name"
    );
}

#[test]
fn a_field_of_an_old_version_is_kept_and_refused() {
    let kind = queue(&crds());
    for field in ["legacy", "policy"] {
        let spec = json!({"forProvider": {"limits": [{"maxSize": 1}], field: "x"}});
        let old = json!({
            "apiVersion": "mq.acme.example.org/v1",
            "metadata": {"name": "q"},
            "spec": spec,
        });
        let stored = kind.convert(old.clone(), "v2").unwrap();
        assert_eq!(
            stored["spec"]["forProvider"],
            json!({"limits": {"maxSize": 1}})
        );
        let refusal = kind
            .check_parked(&serde_json::from_str(&stored.to_string()).unwrap())
            .unwrap_err();
        assert!(refusal.to_string().contains(field), "{refusal}");
        assert_eq!(kind.convert(stored, "v1").unwrap(), old);
    }
}

#[test]
fn a_stored_version_with_lists_converts_to_a_later_one_with_objects() {
    let versions = [
        queue_version("v1", true, true),
        queue_version("v2", false, false),
    ];
    let kind = queue(&[crd("mq.acme.example.org", "Queue", &versions)]);
    let stored = json!({
        "apiVersion": "mq.acme.example.org/v1",
        "spec": {"forProvider": {"limits": [{"maxSize": 1}]}},
    });
    kind.layout
        .read_spec(&stored["spec"]["forProvider"], &Secrets::default())
        .unwrap();
    assert_eq!(
        kind.convert(stored, "v2").unwrap()["spec"]["forProvider"],
        json!({"limits": {"maxSize": 1}})
    );
}

#[test]
fn what_is_foreign_or_doubtful_is_reported_by_name() {
    let alien = crd(
        "x.acme.example.org",
        "Alien",
        &[version(
            "v1",
            true,
            &json!({"ufo": {"type": "string"}}),
            json!({}),
        )],
    );
    let mut all = crds();
    all.pop();
    all.extend([
        key("vault.other.example.org", "Key"),
        key("z.acme.example.org", "Odd\nresources: 1"),
        alien,
    ]);
    all.push(key("safe.acme.example.org", "Thing"));
    let inferred = infer_files(&[
        ("a.yaml", yaml::to_string(&all).unwrap()),
        ("broken.yaml", "a: [".into()),
    ]);
    let report = inferred.report();
    let text = inferred.to_yaml(&plugin()).unwrap();
    for expected in [
        "keyz.vault.other.example.org",
        "alienz.x.acme",
        "broken.yaml",
        "z.z.acme",
    ] {
        assert!(
            report.contains(expected) && text.contains(expected),
            "{expected}\n{report}"
        );
    }
    assert!(report.contains("thingz.safe.acme.example.org"), "{report}");
    assert!(
        text.contains("`turbo`") && text.contains("Zone.dns"),
        "{text}"
    );
    assert!(inferred.kinds.contains_key("acme_mq_queue"));
    drop(upjet::Definition::from_yaml(&text).unwrap());
    let doubtful = infer_crds(&[key("safe.acme.example.org", "Thing")]);
    assert!(doubtful.report().contains("it may be acme_vault_"));
    let text = doubtful.to_yaml(&plugin()).unwrap();
    let served = |text: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        yaml::read::<Json>(file.path(), 1).unwrap()[0]["resources"].clone()
    };
    assert_eq!(served(&text), Json::Null);
    assert!(
        served(&text.replace("\n#  ", "\n  "))
            .to_string()
            .contains("Thing")
    );
}

#[test]
fn the_crds_of_one_group_make_a_provider_of_that_name() {
    for (crds, expected) in [
        (crds(), "provider-acme"),
        (
            vec![key("vault.acme.example.org", "Key")],
            "provider-acme-vault",
        ),
        (vec![key("acme.acme.example.org", "Key")], "provider-acme"),
        // Go's name, and so its Lease, follows the API groups and not the plugin.
        (
            vec![key("vault.ac.example.org", "Key")],
            "provider-ac-vault",
        ),
    ] {
        let text = infer_crds(&crds).to_yaml(&plugin()).unwrap();
        assert_eq!(
            upjet::Definition::from_yaml(&text).unwrap().name(),
            expected
        );
    }
}

#[test]
fn a_folder_means_the_same_however_it_is_saved() {
    let all = crds();
    let text = yaml::to_string(&all).unwrap();
    let clean = infer_crds(&all).to_yaml(&plugin()).unwrap();
    for (how, files) in [
        (
            "BOM and CRLF",
            vec![("a.yml", format!("\u{feff}{}", text.replace('\n', "\r\n")))],
        ),
        (
            "empty documents",
            vec![("a.yaml", format!("---\n# none\n---\n{text}---\n"))],
        ),
        (
            "a List",
            vec![(
                "a.json",
                format!("{:#}", json!({"kind": "List", "items": all})),
            )],
        ),
        (
            "other files",
            vec![
                ("a.yaml", text.clone()),
                ("README.md", "[".into()),
                ("k.yaml", "kind: Kustomization".into()),
            ],
        ),
        (
            "one each",
            ["c.json", "b.json", "a.json"]
                .into_iter()
                .zip(all.iter().map(Json::to_string))
                .collect(),
        ),
    ] {
        assert_eq!(
            infer_files(&files).to_yaml(&plugin()).unwrap(),
            clean,
            "{how}"
        );
    }
}
