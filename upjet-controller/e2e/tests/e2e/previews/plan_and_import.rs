//! What applying manifests would change, and manifests for resources that exist already.

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, Rig, annotation, trust_policy};
use upjet_testkit::{Moto, Postgres, Proxy, Signal, object};

use super::{Answer, assert_says, preview};
use crate::provider;

fn plan(rig: &Rig, manifests: &[&Value]) -> Result<Answer> {
    let file = rig.dir.path().join("manifests.yaml");
    std::fs::write(
        &file,
        manifests
            .iter()
            .map(|manifest| format!("---\n{manifest}\n"))
            .collect::<String>(),
    )?;
    preview(
        rig,
        "plan",
        &[
            "--detailed-exitcode",
            "-f",
            file.to_str().ok_or("not UTF-8")?,
        ],
    )
}

#[tokio::test]
async fn a_plan_shows_each_change_masks_secrets_and_writes_nothing() -> Result {
    let postgres = Postgres::start().await?;
    let definition = "
resources:
  postgresql_role: {externalName: {argument: name}}
  postgresql_database:
    externalName: {argument: name}
    references: {owner: {type: postgresql_role}}
";
    let rig = provider("postgresql", definition)
        .credentials(postgres.provider_config())
        .start()
        .await?;
    rig.secret("login", json!({"password": "first-marker"}))
        .await?;
    let password = json!({"namespace": rig.namespace, "name": "login", "key": "password"});
    let role = |name, arguments: Value| {
        rig.manifest("postgresql/Role", name, json!({"forProvider": arguments}))
    };
    let database = |name, arguments: Value| {
        rig.manifest(
            "postgresql/Database",
            name,
            json!({"forProvider": arguments}),
        )
    };
    let owner = role(
        "owner",
        json!({"connectionLimit": 5, "login": true, "passwordSecretRef": password}),
    );
    let shop = database(
        "shop",
        json!({"ownerRef": {"name": "owner"}, "encoding": "UTF8"}),
    );
    rig.create(&owner).await?;
    rig.create(&shop).await?;
    rig.stop(Signal::Term).await?;
    let api = rig.cluster.mark();
    let sql = postgres.mark();

    assert_says(&plan(&rig, &[&owner, &shop])?, 0, &["Plan: 2 unchanged."]);

    let mut rotated = object("v1", "Secret", &rig.namespace, "login");
    rotated["stringData"] = json!({"password": "second-marker"});
    let edited = role(
        "owner",
        json!({"connectionLimit": 9, "passwordSecretRef": password}),
    );
    let mut recoded = database(
        "shop",
        json!({"ownerRef": {"name": "owner"}, "encoding": "SQL_ASCII"}),
    );
    let reader = role("reader", json!({"login": true}));
    let reports = database("reports", json!({"ownerRef": {"name": "reader"}}));
    let answer = plan(&rig, &[&rotated, &edited, &recoded, &reader, &reports])?;
    let expected = [
        "spec.forProvider.connectionLimit: 5 -> 9",
        "spec.forProvider.login: true -> false",
        "spec.forProvider.passwordSecretRef: (sensitive) -> (sensitive)",
        r#"spec.forProvider.encoding: "UTF8" -> "SQL_ASCII" (forces replacement)"#,
        "reader: create\n    spec.forProvider.login: true",
        "reports: create",
        "Plan: 2 to create, 1 to update, 1 refused.",
    ];
    assert_says(&answer, 2, &expected);
    assert!(!(answer.out + &answer.errors).contains("-marker"));

    recoded["metadata"]["annotations"] = json!({"upjet.rs/allow-replacement": "true"});
    assert_says(&plan(&rig, &[&recoded])?, 2, &["Plan: 1 to replace."]);
    assert_says(
        &plan(&rig, &[&role("bad", json!({"connectionLimit": -5}))])?,
        1,
        &["spec.forProvider.connectionLimit: "],
    );
    assert_says(
        &plan(&rig, &[&role("bad", json!({"conectionLimit": 1}))])?,
        1,
        &["no argument `conectionLimit`"],
    );
    let unquoted = plan(&rig, &[&role("bad", json!({"roles": ["a", 1.10]}))])?;
    assert_eq!(
        unquoted.errors,
        "error: Role bad: spec.forProvider.roles[1]: it must be text; quote it\n"
    );
    assert_says(
        &plan(
            &rig,
            &[&database("bad", json!({"ownerRef": {"name": "nobody"}}))],
        )?,
        1,
        &["\"nobody\" does not exist"],
    );
    assert_says(
        &preview(&rig, "plan", &["--detailed-exitcode", "--no-such-flag"])?,
        1,
        &[],
    );

    assert_eq!(rig.writes_since(api)?, []);
    assert_eq!(postgres.writes_since(sql)?, []);
    Ok(())
}

#[tokio::test]
async fn an_imported_manifest_applies_with_no_change_to_the_resource() -> Result {
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let start = proxy.mark();
    let role = [
        ("RoleName", "Legacy_App"),
        ("AssumeRolePolicyDocument", &trust_policy()),
        ("Description", "yes: ours"),
        ("MaxSessionDuration", "7200"),
    ];
    moto.query("iam", "CreateRole", &role).await?;
    moto.query(
        "iam",
        "TagRole",
        &[
            ("RoleName", "Legacy_App"),
            ("Tags.member.1.Key", "a.b"),
            ("Tags.member.1.Value", "on"),
        ],
    )
    .await?;
    let network = moto
        .query("ec2", "CreateVpc", &[("CidrBlock", "10.9.0.0/16")])
        .await?;
    let vpc_id = network
        .split(['<', '>'])
        .find(|text| text.starts_with("vpc-") && !text.contains("cidr"))
        .ok_or("no ID")?;
    let definition =
        "resources: {aws_iam_role: {externalName: {argument: name}}, aws_vpc: {group: ec2}}";
    let rig = provider("aws", definition)
        .credentials(proxy.provider_config())
        .start()
        .await?;

    let role = preview(&rig, "import", &["aws_iam_role", "Legacy_App"])?;
    let vpc = preview(
        &rig,
        "import",
        &["--into", &rig.namespace, "aws_vpc", vpc_id],
    )?;
    assert_says(&role, 0, &["name: legacy-app", "maxSessionDuration: 7200"]);
    assert_says(&vpc, 0, &["10.9.0.0/16"]);
    assert_eq!((role.errors.as_str(), vpc.errors.as_str()), ("", ""));
    let role = rig
        .settled(&rig.cluster.apply_one(&role.out).await?)
        .await?;
    let vpc = rig.settled(&rig.cluster.apply_one(&vpc.out).await?).await?;
    assert_eq!(
        (
            annotation(&role, EXTERNAL_NAME),
            annotation(&vpc, EXTERNAL_NAME)
        ),
        ("Legacy_App", vpc_id)
    );
    assert_eq!(role["spec"]["forProvider"]["tags"], json!({"a.b": "on"}));
    rig.polls(&[&role, &vpc], 1).await?;
    assert_eq!(proxy.writes_since(start), []);

    let missing = preview(&rig, "import", &["aws_iam_role", "nobody"])?;
    assert_eq!(
        (missing.code, missing.errors.trim()),
        (
            Some(1),
            "error: there is no aws_iam_role with the ID \"nobody\""
        )
    );
    Ok(())
}

#[tokio::test]
async fn a_difference_deep_in_a_long_value_is_what_is_shown() -> Result {
    let rig = provider("random", "resources: {random_pet: {}}")
        .start()
        .await?;
    let pet = |word: &str, is_pretty| {
        let document = json!({"a": "x".repeat(900), "effect": word, "z": "y".repeat(900)});
        let text = if is_pretty {
            format!("{document:#}")
        } else {
            document.to_string()
        };
        rig.manifest(
            "random/Pet",
            "long",
            json!({"forProvider": {"keepers": {"policy": text}}}),
        )
    };
    let object = rig.create(&pet("Allow", false)).await?;
    let edited = pet("Deny", true);
    let parts = [
        r#"x\",\"effect\":\"Allow\",\"z\""#,
        r#"x\",\"effect\":\"Deny\",\"z\""#,
    ];
    let answer = plan(&rig, &[&edited])?;
    assert_says(&answer, 2, &parts);
    assert!(answer.out.len() < 1000, "{}", answer.out);

    rig.cluster.apply_value(&edited).await?;
    let shows = |it: &Value| {
        parts
            .iter()
            .all(|part| upjet_e2e::message(it, "UpToDate").contains(part))
    };
    rig.cluster
        .wait_until(&object, "the difference", shows)
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_kind_without_its_crd_is_named() -> Result {
    let rig = provider("random", "resources:\n  random_pet:\n")
        .start()
        .await?;
    let file = rig.dir.path().join("provider.yaml");
    std::fs::write(&file, std::fs::read_to_string(&file)? + "  random_uuid:\n")?;
    let answer = plan(&rig, &[&rig.manifest("random/UUID", "a", json!({}))])?;
    assert!(
        answer.errors.contains("does not serve uuids.random."),
        "{}",
        answer.errors
    );
    Ok(())
}
