//! The keys of `provider.yaml` that shape a comparison.

use serde_json::json;
use upjet_e2e::{Result, until};

use super::{assert_unchanged, postgres};
use crate::provider;

#[tokio::test]
async fn the_authors_defaults_are_enforced_and_ignored_fields_are_not() -> Result {
    let settings = "ignoreChanges: [connection_limit], defaults: {login: true, search_path: ['{{ .metadata.name }}']}";
    let (rig, server) = postgres(settings).await?;
    let plain = rig
        .settled(
            &rig.apply("postgresql/Role", "plain", json!({"connectionLimit": 3}))
                .await?,
        )
        .await?;
    rig.settled(
        &rig.apply("postgresql/Role", "locked", json!({"login": false}))
            .await?,
    )
    .await?;
    let role = async |name: &str| -> Result<String> {
        let query = format!(
            "SELECT rolcanlogin, rolconnlimit, rolconfig FROM pg_roles WHERE rolname = '{name}'"
        );
        Ok(server.sql(&query).await?.trim().into())
    };
    assert_eq!(role("plain").await?, "t|3|{search_path=plain}");
    assert_eq!(
        role("locked").await?,
        "f|-1|{search_path=locked}",
        "the spec beats a default"
    );

    server
        .sql("ALTER ROLE plain NOLOGIN CONNECTION LIMIT 9")
        .await?;
    until("the repair", || async {
        Ok(role("plain").await?.starts_with('t'))
    })
    .await?;
    rig.polls(&[&plain], 1).await?;
    assert_unchanged(&rig, &[&plain]).await?;
    assert_eq!(role("plain").await?, "t|9|{search_path=plain}");
    assert_eq!(
        rig.cluster.get(&plain).await?["spec"]["forProvider"],
        json!({"connectionLimit": 3})
    );
    Ok(())
}

#[tokio::test]
async fn a_json_field_differs_only_when_its_meaning_does() -> Result {
    let rig = provider("local", "resources: {local_file: {jsonFields: [content]}}")
        .poll("1h")
        .start()
        .await?;
    let path = rig.dir.path().join("settings.json");
    let content = r#"{"a":1,"b":[1,2]}"#;
    let file = rig
        .apply(
            "local/File",
            "settings",
            json!({"filename": path, "content": content}),
        )
        .await?;
    rig.settled(&file).await?;

    rig.settled(
        &rig.edit(&file, json!({"content": r#"{ "b": [1, 2], "a": 1.0 }"#}))
            .await?,
    )
    .await?;
    assert_eq!(std::fs::read_to_string(&path)?, content);
    rig.edit(&file, json!({"content": r#"{"a":1,"b":[2,1]}"#}))
        .await?;
    rig.failure(&file, "changing spec.forProvider.content requires")
        .await?;
    Ok(())
}
