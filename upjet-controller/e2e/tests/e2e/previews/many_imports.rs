//! `import` with many IDs, and with none.

use serde_json::json;
use upjet_e2e::{EXTERNAL_NAME, Result, Rig, annotation};
use upjet_testkit::{Moto, Proxy, Signal, Vault};

use super::{assert_says, preview};
use crate::provider;

/// Waits until the cluster serves the kinds, which is a moment after their CRDs are installed.
async fn wait_for_kinds(rig: &Rig, group: &str, kinds: &[&str]) -> Result {
    let api_version = format!("{group}.{}.example.org/v1alpha1", rig.namespace);
    for kind in kinds {
        rig.cluster.list(&api_version, kind, "").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_hundred_ids_take_one_login_and_one_that_fails_stops_no_other() -> Result {
    let vault = Vault::start().await?;
    let mut ids: Vec<_> = (0..98).map(|number| format!("team-{number}")).collect();
    ids.extend(["a.b", "a_b"].map(String::from));
    for id in &ids {
        let policy = json!({"policy": format!("path \"{id}\" {{ capabilities = [\"read\"] }}")});
        vault
            .request("PUT", &format!("sys/policies/acl/{id}"), &policy)
            .await?;
    }
    let setup = provider(
        "vault",
        "resources: {vault_policy: {externalName: {argument: name}}, vault_mount: {}}",
    );
    let rig = setup.credentials(vault.provider_config()).start().await?;
    wait_for_kinds(&rig, "vault", &["Policy", "Mount"]).await?;
    rig.stop(Signal::Term).await?;
    let start = vault.mark();

    let mut arguments = vec!["--prefix=old", "vault_policy", "team-0"];
    arguments.extend(ids.iter().map(String::as_str));
    let answer = preview(&rig, "import", &arguments)?;
    assert_says(
        &answer,
        0,
        &["name: old-team-97\n", "name: old-a-b\n", "name: old-a-b-"],
    );
    assert_eq!(vault.writes_since(start)?, ["auth/token/create"]);

    let objects = rig.cluster.dry_run(&answer.out).await?;
    assert_eq!(objects.len(), 100);
    for object in objects {
        let text = object["spec"]["forProvider"]["policy"]
            .as_str()
            .unwrap_or_default();
        assert!(
            text.contains(&format!("\"{}\"", annotation(&object, EXTERNAL_NAME))),
            "{object}"
        );
    }

    vault
        .request("POST", "sys/mounts/there", &json!({"type": "kv"}))
        .await?;
    let answer = preview(&rig, "import", &["vault_mount", "nobody", "there"])?;
    assert_says(&answer, 1, &["path: there"]);
    assert_eq!(
        answer.errors,
        "error: there is no vault_mount with the ID \"nobody\"\n"
    );
    Ok(())
}

#[tokio::test]
async fn the_plugins_list_finds_the_resources_that_a_filter_leaves() -> Result {
    let moto = Moto::shared().await?;
    let statement = json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"});
    let document = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
    for (name, path) in [
        ("listed-a", "/listed/"),
        ("listed-b", "/listed/"),
        ("unlisted", "/other/"),
    ] {
        let policy = [
            ("PolicyName", name),
            ("Path", path),
            ("PolicyDocument", &document),
        ];
        moto.query("iam", "CreatePolicy", &policy).await?;
    }
    let proxy = Proxy::start(moto).await?;
    let setup = provider(
        "aws",
        "resources: {aws_iam_policy: {}, aws_iam_group_membership: {}}",
    );
    let rig = setup.credentials(proxy.provider_config()).start().await?;
    wait_for_kinds(&rig, "iam", &["Policy", "GroupMembership"]).await?;
    let start = proxy.mark();

    let filter = "--filter=path_prefix=/listed/";
    let answer = preview(&rig, "import", &["aws_iam_policy", "--all", filter])?;
    assert_says(&answer, 0, &["name: listed-a", "name: listed-b"]);
    assert_eq!(answer.errors, "");
    let objects = rig.cluster.apply(&answer.out).await?;
    assert_eq!(rig.all_settled(&objects).await?.len(), 2);
    assert_eq!(proxy.writes_since(start), []);

    for (arguments, cause) in [
        (
            &["aws_iam_policy", "--all", "--filter=colour=red"][..],
            "colour: no such field (it takes path_prefix)",
        ),
        (
            &["aws_iam_group_membership", "--all"],
            "the plugin cannot list aws_iam_group_membership",
        ),
    ] {
        let errors = preview(&rig, "import", arguments)?.errors;
        assert!(errors.contains(cause), "{errors}");
    }
    Ok(())
}
