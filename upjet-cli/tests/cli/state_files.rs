//! What `import --from-state` makes of odd and broken files. It needs no cluster.

use serde_json::{Value, json};
use upjet::yaml;
use upjet_testkit::{Group, plugin_dir};

use crate::support::{PETS, Project};

const IMPORT: [&str; 4] = [
    "import",
    "--namespace=secrets",
    "--from-state",
    "state.json",
];

struct Answer {
    code: Option<i32>,
    manifests: Vec<Value>,
    errors: String,
}

fn pet(extra: Value) -> Value {
    let mut instance = json!({
        "schema_version": 0,
        "attributes": {"id": "a-marker", "length": 2, "separator": "-", "prefix": "marker", "keepers": null},
    });
    for (name, value) in extra.as_object().unwrap() {
        instance[name] = value.clone();
    }
    instance
}

fn block(name: &str, instances: &[Value]) -> Value {
    json!({
        "mode": "managed",
        "type": "random_pet",
        "name": name,
        "provider": "provider[\"registry.opentofu.org/hashicorp/random\"]",
        "instances": instances,
    })
}

fn state(blocks: &[Value]) -> String {
    json!({"version": 4, "resources": blocks}).to_string()
}

fn import(project: &Project, text: impl AsRef<[u8]>) -> Answer {
    project.write("state.json", text);
    let output = project.command(&IMPORT).output().unwrap();
    project.write("out.yaml", output.stdout);
    Answer {
        code: output.status.code(),
        manifests: yaml::read(&project.dir().join("out.yaml"), 4).unwrap(),
        errors: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Answer {
    fn pets(&self) -> Vec<&str> {
        let pets = self.manifests.iter().filter(|it| it["kind"] == "Pet");
        pets.map(|it| it["metadata"]["name"].as_str().unwrap())
            .collect()
    }
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_named_with_the_cause_and_never_quoted() {
    let project = Project::new(PETS).await;
    let whole = state(&[block("a", &[pet(json!({}))])]);
    for (text, cause) in [
        (
            r#"{"meta": {}, "encrypted_data": "marker", "encryption_version": "v0"}"#,
            "it is encrypted",
        ),
        (&whole[..whole.len() / 2], "it is truncated"),
        (
            r#"{"version": 5, "resources": {}}"#,
            "format version 5 is too new",
        ),
        (r#"{"version": 3, "modules": []}"#, "format version is 3"),
        (
            r#"{"format_version": "1.0", "values": {}}"#,
            "what `show -json` prints",
        ),
        (
            r#"{"version": 4, "resources": "marker"}"#,
            "it is not a state file",
        ),
        (
            &whole.replace("managed", "Managed"),
            "it is not a state file",
        ),
        (r#"{"version": 4}"#, "holds no resource"),
        ("password = marker", "it is not valid JSON at line 1"),
        ("", "it is empty"),
    ] {
        let answer = import(&project, text);
        assert_eq!((answer.code, answer.manifests.len()), (Some(1), 0));
        let errors = answer.errors;
        assert!(
            errors.starts_with("error: state.json: ") && errors.contains(cause),
            "{errors}"
        );
        assert!(!errors.contains("marker"), "{errors}");
    }
    project.assert_fails(&["import", "--from-state=/dev/zero"], "larger than 256 MiB");
}

#[tokio::test]
async fn a_state_that_powershell_has_saved_gives_the_same_manifests() {
    let project = Project::new(PETS).await;
    let text = state(&[block("a", &[pet(json!({}))])]);
    let saved = format!("\u{feff}{text}\r\n");
    let wide: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let plain = import(&project, text);
    assert_eq!(plain.pets(), ["a"]);
    assert_eq!(import(&project, wide).manifests, plain.manifests);
}

#[tokio::test]
async fn a_block_that_cannot_move_stays_whole_with_terraform_and_the_others_move() {
    let project = Project::new(PETS).await;
    let mut other = block("unserved", &[pet(json!({}))]);
    other["type"] = "random_uuid".into();
    let good = block("good", &[pet(json!({}))]);
    let answer = import(&project, state(&[good.clone(), other]));
    assert_eq!((answer.code, answer.pets()), (Some(0), vec!["good"]));
    let cause = "left out: random_uuid.unserved: provider-random serves no random_uuid";
    assert!(
        answer.errors.contains(cause) && answer.errors.contains("holds secrets"),
        "{}",
        answer.errors
    );

    let hidden = json!([[{"type": "get_attr", "value": "prefix"}]]);
    for (fault, cause) in [
        (
            json!({"status": "tainted"}),
            "Terraform has yet to replace it",
        ),
        (
            json!({"deposed": "00000001"}),
            "Terraform has yet to replace it",
        ),
        (
            json!({"schema_version": 9}),
            "a later version of the provider",
        ),
        (
            json!({"attributes": {"length": ["marker"]}}),
            "its state does not fit",
        ),
        (
            json!({"attributes": null, "attributes_flat": {}}),
            "its attributes are in the form of",
        ),
        (
            json!({"sensitive_attributes": hidden}),
            "Terraform keeps its `prefix` secret",
        ),
        (
            json!({"attributes": {"id": "x".repeat(1 << 20)}}),
            "its state is larger than",
        ),
    ] {
        let mut faulty = pet(fault);
        faulty["index_key"] = 1.into();
        let bad = block("bad", &[pet(json!({"index_key": 0})), faulty]);
        let answer = import(&project, state(&[bad, good.clone()]));
        let errors = &answer.errors;
        assert_eq!(
            (answer.code, answer.pets()),
            (Some(1), vec!["good"]),
            "{errors}"
        );
        assert!(
            errors.contains(&format!("left out: random_pet.bad[1]: {cause}")),
            "{errors}"
        );
        assert_eq!(errors.matches("from = ").count(), 1, "{errors}");
        assert!(!errors.contains("marker"), "{errors}");
    }
}

#[tokio::test]
async fn each_address_gets_its_own_name_and_stays_text() {
    let project = Project::new(PETS).await;
    let keyed = |key: &str| pet(json!({"index_key": key}));
    let mut nested = block("a", &[keyed("B"), keyed("b"), keyed("\"]\n${x}")]);
    nested["module"] = r#"module.m["]"].module.n[0]"#.into();
    nested["provider"] = "provider[\"registry.opentofu.org/hashicorp/random\"].far_away".into();
    let injected = block("x\n}\nresource y", &[pet(json!({}))]);
    let answer = import(&project, state(&[nested, injected]));

    let [upper, lower, odd] = answer.pets()[..] else {
        panic!("{}", answer.errors)
    };
    assert!(
        upper != lower && upper.starts_with("m-n-0-a-b-") && odd == "m-n-0-a-n-x",
        "{upper} {odd}"
    );
    assert_eq!(
        answer.manifests[1]["spec"]["providerConfigRef"]["name"],
        "far-away"
    );
    let block = "removed {\n  from = module.m.module.n.random_pet.a\n  lifecycle {\n    destroy = false\n  }\n}\n";
    assert_eq!(answer.errors.matches("removed {").count(), 1);
    assert!(
        answer.errors.contains(block) && answer.errors.contains("its address is invalid"),
        "{}",
        answer.errors
    );
}

#[tokio::test]
async fn removed_blocks_overwrite_no_file() {
    let project = Project::new(PETS).await;
    project.write("state.json", state(&[block("a", &[pet(json!({}))])]));
    project.write("main.tf", "mine");
    project.assert_fails(
        &[&IMPORT[..], &["--removed-blocks=main.tf"]].concat(),
        "cannot write main.tf",
    );
}

#[tokio::test]
async fn an_id_with_a_secret_in_it_is_not_printed() {
    let project =
        Project::new(PETS.replace("random_pet: {", "random_pet: {sensitive: [prefix], ")).await;
    let answer = import(&project, state(&[block("a", &[pet(json!({}))])]));
    assert_eq!((answer.code, answer.manifests.len()), (Some(1), 0));
    assert!(
        answer.errors.contains("its ID holds one of its secrets"),
        "{}",
        answer.errors
    );
}

#[tokio::test]
async fn a_time_that_the_provider_chose_is_not_fixed_in_the_spec() {
    let kinds = "name: provider-time\nrootGroup: time.example.org\nterraform: {source: hashicorp/time}\nresources: {time_rotating: {}}";
    let project = Project::new(kinds).await;
    let (start, end) = ("2030-01-01T00:00:00Z", "2030-01-04T00:00:00Z");
    let attributes =
        json!({"id": start, "rfc3339": start, "rotation_days": 3, "rotation_rfc3339": end});
    let mut rotating = block("a", &[pet(json!({"attributes": attributes}))]);
    rotating["type"] = "time_rotating".into();
    let answer = import(&project, state(&[rotating]));
    assert_eq!(
        answer.manifests[1]["spec"]["forProvider"],
        json!({"rotationDays": 3})
    );
}

#[tokio::test]
async fn a_set_that_terraform_hides_is_shown_only_when_asked_and_then_without_its_secrets() {
    let kinds = "name: provider-aws\nrootGroup: aws.example.org\nterraform: {source: hashicorp/aws}\nresources: {aws_mq_broker: {}}";
    let project = Project::with_plugins(kinds, plugin_dir(Group::Aws).await.unwrap());
    let user = json!({"username": "shown", "password": "marker-password"});
    let mut broker = block(
        "a",
        &[pet(json!({
            "attributes": {"id": "b-1", "user": [user]},
            "sensitive_attributes": [[{"type": "get_attr", "value": "user"}]],
        }))],
    );
    broker["type"] = "aws_mq_broker".into();
    let answer = import(&project, state(&[broker]));
    assert_eq!((answer.code, answer.manifests.len()), (Some(1), 0));
    assert!(
        answer.errors.contains("--reveal aws_mq_broker.user"),
        "{}",
        answer.errors
    );

    let manifests = project.output(&[&IMPORT[..], &["--reveal=aws_mq_broker.user"]].concat());
    assert!(
        manifests.contains("username: shown") && !manifests.contains("marker"),
        "{manifests}"
    );

    project.write("provider.yaml", kinds.replace("{}", "{sensitive: [user]}"));
    let errors = project.command(&IMPORT).output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&errors).contains("has secret fields of its own"));
}
