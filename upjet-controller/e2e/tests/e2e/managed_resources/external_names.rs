use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, annotation, trust_policy};

use super::rigs::{aws, aws_writes, policy_document, role_column, scopes, sql, with};

#[tokio::test]
async fn an_external_name_fills_its_argument_and_its_template() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let name = scope.name("Chosen Name");
        let named = |kind, fields: Value| {
            let manifest = scope.manifest(kind, "renamed", json!({"forProvider": fields}));
            with(manifest, "annotations", json!({EXTERNAL_NAME: name}))
        };
        let role = rig.create(&named("sql/Role", json!({}))).await?;
        assert_eq!(role_column(postgres, &name, "1").await?, "1");
        let schema = rig
            .create(&named("sql/Schema", json!({"database": "postgres"})))
            .await?;
        assert_eq!(
            schema["status"]["atProvider"]["id"],
            format!("postgres.{name}")
        );
        assert_eq!(
            [&role, &schema].map(|object| annotation(object, EXTERNAL_NAME)),
            [&name, &name]
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_template_finds_a_resource_by_name_and_parses_a_name_from_an_id() -> Result {
    let (rig, moto, proxy) = aws().await?;
    for scope in scopes(rig) {
        let name = scope.name("handmade");
        let mark = proxy.mark();
        moto.query(
            "iam",
            "CreatePolicy",
            &[
                ("PolicyName", &name),
                ("PolicyDocument", &policy_document()),
            ],
        )
        .await?;
        let policy = scope
            .create(
                "iam/Policy",
                "handmade",
                json!({"policy": policy_document()}),
            )
            .await?;
        assert_eq!(aws_writes(proxy, mark, &name), [""; 0]);

        let found = scope
            .create(
                "data/Policy",
                "by-arn",
                json!({"arn": policy["status"]["atProvider"]["id"]}),
            )
            .await?;
        assert_eq!(annotation(&found, EXTERNAL_NAME), name);
    }
    Ok(())
}

#[tokio::test]
async fn a_resource_identity_is_stored_with_the_name_and_survives_an_update() -> Result {
    let (rig, ..) = aws().await?;
    let identity = |role: &Value| {
        serde_json::from_str::<Value>(annotation(role, "upjet.rs/state"))
            .map(|it| it["data"]["identity"].clone())
    };
    for scope in scopes(rig) {
        let role = scope
            .create(
                "iam/Role",
                "identified",
                json!({"assumeRolePolicy": trust_policy()}),
            )
            .await?;
        assert!(identity(&role)?.is_array(), "{role:#}");
        let updated = rig
            .settled(&rig.edit(&role, json!({"maxSessionDuration": 7200})).await?)
            .await?;
        assert_eq!(updated["status"]["atProvider"]["maxSessionDuration"], 7200);
        assert_eq!(identity(&updated)?, identity(&role)?);
    }
    Ok(())
}
