//! What applies at creation only.

use serde_json::json;
use upjet_e2e::Result;

use super::{
    assert_unchanged,
    aws::{Aws, element},
    event, postgres,
};

#[tokio::test]
async fn a_list_in_for_provider_takes_the_place_of_a_longer_initial_one() -> Result {
    let (mut rig, server) = postgres("").await?;
    let spec = json!({"forProvider": {}, "initProvider": {"searchPath": ["one", "two", "three"]}});
    let role = rig
        .create(&rig.manifest("postgresql/Role", "searcher", spec))
        .await?;
    let path = || server.sql("SELECT unnest(rolconfig) FROM pg_roles WHERE rolname = 'searcher'");
    assert_eq!(path().await?.trim(), "search_path=one, two, three");

    let mark = server.mark();
    rig.settled(&rig.edit(&role, json!({"searchPath": ["two"]})).await?)
        .await?;
    rig.assert_silence(&[&role]).await?;
    assert_eq!(path().await?.trim(), "search_path=two");
    let writes = server.writes_since(mark)?;
    let updates = writes
        .iter()
        .filter(|write| write.sql.contains(r#""searcher" SET search_path"#));
    assert_eq!(updates.count(), 1, "{writes:?}");
    Ok(())
}

#[tokio::test]
async fn a_set_in_for_provider_wins_whole_whatever_the_order() -> Result {
    let (rig, server) = postgres("").await?;
    server
        .sql("CREATE ROLE readers; CREATE ROLE writers")
        .await?;
    let spec = json!({"forProvider": {"roles": ["writers"]}, "initProvider": {"roles": ["readers", "writers"]}});
    let role = rig
        .create(&rig.manifest("postgresql/Role", "joiner", spec))
        .await?;
    let query = "SELECT roleid::regrole::text FROM pg_auth_members WHERE member = 'joiner'::regrole ORDER BY 1";
    let memberships =
        async || -> Result<String> { Ok(server.sql(query).await?.trim().replace('\n', " ")) };
    assert_eq!(memberships().await?, "writers");

    for (section, roles, expected, is_update) in [
        ("initProvider", ["writers", "readers"], "writers", false),
        (
            "forProvider",
            ["writers", "readers"],
            "readers writers",
            true,
        ),
        (
            "forProvider",
            ["readers", "writers"],
            "readers writers",
            false,
        ),
    ] {
        let mark = server.mark();
        rig.cluster
            .patch(&role, json!({"spec": {section: {"roles": roles}}}))
            .await?;
        assert_unchanged(&rig, &[&role]).await?;
        assert_eq!(memberships().await?, expected);
        let wrote = server
            .writes_since(mark)?
            .iter()
            .any(|write| write.sql.contains("joiner"));
        assert_eq!(wrote, is_update, "{section}: {roles:?}");
    }
    Ok(())
}

#[tokio::test]
async fn initial_values_changed_from_outside_survive_polls_other_updates_and_a_restart() -> Result {
    let mut aws = Aws::start("needed").await?;
    let Aws { rig, proxy, .. } = &aws;
    let spec = json!({"initProvider": {"tags": {"stage": "initial"}, "maxSessionDuration": 7200}});
    let role = rig.create(&aws.role("handed-over", spec)).await?;
    let created = aws.iam("GetRole", "handed-over", &[]).await?;
    assert_eq!(
        (
            element(&created, "MaxSessionDuration"),
            element(&created, "Value")
        ),
        ("7200", "initial")
    );

    let mark = proxy.mark();
    aws.iam(
        "UpdateRole",
        "handed-over",
        &[("MaxSessionDuration", "9000")],
    )
    .await?;
    aws.iam(
        "TagRole",
        "handed-over",
        &[
            ("Tags.member.1.Key", "stage"),
            ("Tags.member.1.Value", "theirs"),
        ],
    )
    .await?;
    rig.cluster
        .wait_until(&role, "the new tag", |it| {
            it["status"]["atProvider"]["tags"]["stage"] == "theirs"
        })
        .await?;
    aws.assert_silence(&[&role]).await?;
    assert_eq!(aws.writes(mark, "handed-over"), [""; 0]);

    let role = rig
        .settled(&rig.edit(&role, json!({"tags": {"team": "ours"}})).await?)
        .await?;
    let observed = &role["status"]["atProvider"];
    let tags = json!({"stage": "theirs", "team": "ours"});
    assert_eq!(
        (
            &observed["maxSessionDuration"],
            &observed["tags"],
            &observed["tagsAll"]
        ),
        (&json!(9000), &tags, &tags)
    );
    aws.rig.assert_silence(&[&role]).await?;
    assert_eq!(aws.writes(mark, "handed-over"), ["TagRole"]);
    Ok(())
}

#[tokio::test]
async fn an_ignored_path_that_names_no_field_gives_a_warning_and_the_others_hold() -> Result {
    let (rig, server) = postgres("").await?;
    let mut role = rig.manifest(
        "postgresql/Role",
        "misspelled",
        json!({"forProvider": {"connectionLimit": 3}}),
    );
    role["metadata"]["annotations"] =
        json!({"upjet.rs/ignore-changes": "conectionLimit, connectionLimit"});
    let role = rig.create(&role).await?;
    let warning = event(&rig, &role, "InvalidIgnoreChanges").await?;
    assert!(
        warning.contains("`conectionLimit` names no field"),
        "{warning}"
    );

    server
        .sql("ALTER ROLE misspelled CONNECTION LIMIT 9")
        .await?;
    rig.cluster
        .wait_until(&role, "the new limit", |it| {
            it["status"]["atProvider"]["connectionLimit"] == 9
        })
        .await?;
    assert_unchanged(&rig, &[&role]).await?;
    assert_eq!(
        rig.cluster.get(&role).await?["status"]["atProvider"]["connectionLimit"],
        9
    );
    Ok(())
}
