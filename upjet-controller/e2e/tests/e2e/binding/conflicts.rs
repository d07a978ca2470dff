//! The resource that an object would manage belongs to another object, or to a stranger.

use serde_json::{Value, json};
use upjet_e2e::{Result, trust_policy, until};
use upjet_testkit::{Vault, condition};

use super::{aws, aws_writes, create, says, vault_provider, vault_writes};

fn policy(path: &str) -> String {
    format!("path \"{path}\" {{ capabilities = [\"read\"] }}")
}

#[tokio::test]
async fn the_later_of_two_upserts_reports_the_conflict_and_deletes_nothing() -> Result {
    const PATH: &str = "sys/policies/acl/dup";
    const CONFLICT: &str = "is already managed by";
    let vault = Vault::shared().await?;
    let rig = vault_provider(vault).await?;
    let fields = |path| json!({"name": "dup", "policy": policy(path)});
    let first = create(&rig, "vault/Policy", "first", fields("first")).await?;
    let holds_the_firsts_text = || async {
        let stored = vault.read(PATH).await?;
        Ok(stored.is_some_and(|stored| stored["policy"] == policy("first")))
    };

    // Bindings count whole seconds, and within one neither is the later.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let second = rig
        .apply("vault/Policy", "second", fields("second"))
        .await?;
    let conflict = rig.failure(&second, CONFLICT).await?;
    assert!(conflict.contains("first"), "{conflict}");
    until("the first policy to be back", holds_the_firsts_text).await?;

    let mark = vault.mark();
    let second = rig.reconcile(&second).await?;
    assert!(says(&second, CONFLICT), "{second:#}");
    rig.remove(&second).await?;
    rig.reconcile(&first).await?;
    rig.settled(&first).await?;
    assert_eq!(vault_writes(vault, mark, PATH), [""; 0]);
    assert!(holds_the_firsts_text().await?);

    rig.remove(&first).await?;
    assert_eq!(vault.read(PATH).await?, None);
    Ok(())
}

#[tokio::test]
async fn a_namesake_that_differs_in_a_forcing_field_is_neither_changed_nor_deleted() -> Result {
    const NAME: &str = "strangers-role";
    let (rig, moto, proxy) = aws().await?;
    let policy = trust_policy();
    let namesake = [
        ("RoleName", NAME),
        ("Path", "/theirs/"),
        ("AssumeRolePolicyDocument", &policy),
    ];
    moto.query("iam", "CreateRole", &namesake).await?;

    let mark = proxy.mark();
    let harm = || aws_writes(proxy, mark, NAME);
    let fields = json!({"assumeRolePolicy": policy, "path": "/ours/", "description": "ours"});
    let role = rig.apply("iam/Role", NAME, fields).await?;
    let has_stopped = |now: &Value| condition(now, "Synced")["status"] == "False";
    let role = rig.cluster.wait_until(&role, "a stop", has_stopped).await?;
    rig.remove(&role).await?;

    assert_eq!(harm(), [""; 0]);
    moto.query("iam", "GetRole", &[("RoleName", NAME)]).await?;
    assert!(
        says(&role, "is not adopted") && says(&role, "spec.forProvider.path"),
        "{role:#}"
    );
    Ok(())
}
