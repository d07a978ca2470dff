use serde_json::{Value, json};
use upjet_e2e::{Result, annotation, name as name_of, until};
use upjet_testkit::object;

use super::rigs::{aws, aws_writes, scopes, sql};
use crate::provider;

#[tokio::test]
async fn a_password_follows_its_secret_and_outlives_it() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let name = scope.name("keyholder");
        let logs_in = async |password| postgres.sql_as(&name, password, "SELECT 1").await.is_ok();
        let published = || rig.cluster.secret(&rig.namespace, &name);
        let secret = rig
            .secret(&scope.name("password"), json!({"text": "first-password"}))
            .await?;
        let spec = json!({
            "forProvider": {"login": true, "passwordSecretRef": scope.secret_key("password", "text")},
            "writeConnectionSecretToRef": scope.secret_ref("keyholder"),
        });
        let role = rig
            .create(&scope.manifest("sql/Role", "keyholder", spec))
            .await?;
        assert!(logs_in("first-password").await);
        let details = json!({"attribute.password": "first-password", "endpoint": "127.0.0.1", "username": name});
        assert_eq!(json!(published().await?), details);

        rig.secret(name_of(&secret), json!({"text": "second-password"}))
            .await?;
        until("the new password", || async {
            Ok(published().await?["attribute.password"] == "second-password")
        })
        .await?;
        assert!(logs_in("second-password").await && !logs_in("first-password").await);

        rig.cluster.delete(&secret).await?;
        rig.failure(&role, &format!("{} does not exist", name_of(&secret)))
            .await?;
        assert!(logs_in("second-password").await);
        let shown = json!([
            rig.cluster.get(&role).await?,
            rig.cluster.events(&role).await?,
            rig.controller.output()
        ]);
        assert!(
            !["first-password", "second-password"]
                .iter()
                .any(|password| shown.to_string().contains(password))
        );
        rig.remove(&role).await?;
        assert!(!logs_in("second-password").await);
    }
    Ok(())
}

#[tokio::test]
async fn a_connection_secret_that_is_someone_elses_is_left_alone() -> Result {
    let (rig, _) = sql().await?;
    for scope in scopes(rig) {
        let name = scope.name("occupied");
        let theirs = rig.secret(&name, json!({"username": "theirs"})).await?;
        let spec =
            json!({"forProvider": {}, "writeConnectionSecretToRef": scope.secret_ref("occupied")});
        let role = scope.apply_spec("sql/Role", "occupied", spec).await?;
        rig.failure(
            &role,
            "refusing to modify uncontrolled secret of type \"Opaque\"",
        )
        .await?;
        assert_eq!(rig.cluster.get(&theirs).await?, theirs);

        rig.cluster.delete(&theirs).await?;
        let role = rig.settled(&role).await?;
        let ours = rig
            .cluster
            .get(&object("v1", "Secret", &rig.namespace, &name))
            .await?;
        assert_eq!(ours["type"], "connection.crossplane.io/v1alpha1");
        assert_eq!(
            ours["metadata"]["ownerReferences"][0]["uid"],
            role["metadata"]["uid"]
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_field_that_the_author_marks_sensitive_comes_from_a_secret_and_shows_nowhere() -> Result {
    const TEXT: &str = "for your eyes only";
    let rig = provider("local", "resources: {local_file: {sensitive: [content]}}")
        .poll("1h")
        .start()
        .await?;
    for scope in scopes(&rig) {
        let path = rig.dir.path().join(scope.name("letter"));
        rig.secret(&scope.name("letter"), json!({"text": TEXT}))
            .await?;
        let fields =
            json!({"filename": path, "contentSecretRef": scope.secret_key("letter", "text")});
        let file = scope.create("local/File", "letter", fields).await?;
        assert_eq!(std::fs::read_to_string(path)?, TEXT);
        assert!(!file.to_string().contains(TEXT), "{file:#}");
        assert!(
            scope
                .apply(
                    "local/File",
                    "plain",
                    json!({"filename": "x", "content": TEXT})
                )
                .await
                .is_err()
        );
    }
    assert!(!rig.controller.output().contains(TEXT));
    Ok(())
}

#[tokio::test]
async fn a_write_only_value_is_sent_with_each_new_version_and_kept_nowhere() -> Result {
    let (rig, moto, proxy) = aws().await?;
    for scope in scopes(rig) {
        let name = scope.name("token");
        let stored = || async {
            let reply = moto
                .json(
                    "ssm",
                    "AmazonSSM.GetParameter",
                    &json!({"Name": name, "WithDecryption": true}),
                )
                .await;
            reply.map(|reply| reply["Parameter"]["Value"].clone())
        };
        rig.secret(&name, json!({"text": "unspoken-1"})).await?;
        let fields = json!({"type": "SecureString", "valueWoSecretRef": scope.secret_key("token", "text"), "valueWoVersion": 1});
        let spec = json!({"forProvider": fields, "writeConnectionSecretToRef": scope.secret_ref("token-out")});
        let parameter = rig
            .create(&scope.manifest("ssm/Parameter", "token", spec))
            .await?;
        assert_eq!(stored().await?, "unspoken-1");

        let mark = proxy.mark();
        rig.secret(&name, json!({"text": "unspoken-2"})).await?;
        rig.settled(&rig.reconcile(&parameter).await?).await?;
        assert_eq!(aws_writes(proxy, mark, &name), [""; 0]);
        let parameter = rig
            .settled(&rig.edit(&parameter, json!({"valueWoVersion": 2})).await?)
            .await?;
        assert_eq!(stored().await?, "unspoken-2");

        assert!(!parameter.to_string().contains("unspoken"), "{parameter:#}");
        for secret in rig.cluster.list("v1", "Secret", &rig.namespace).await? {
            let data = json!(
                rig.cluster
                    .secret(&rig.namespace, name_of(&secret))
                    .await
                    .unwrap_or_default()
            );
            assert!(
                data["text"].is_string() || !data.to_string().contains("unspoken"),
                "{secret:#}"
            );
        }
        let envelope: Value = serde_json::from_str(annotation(&parameter, "upjet.rs/state"))?;
        assert_eq!(
            envelope["secret"], true,
            "a fingerprint of the value belongs in a Secret"
        );
    }
    Ok(())
}
