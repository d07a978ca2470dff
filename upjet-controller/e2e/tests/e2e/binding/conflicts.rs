//! The resource that an object would manage belongs to another object, or to a stranger.

use serde_json::{Value, json};
use upjet_e2e::{Result, trust_policy, until};
use upjet_testkit::{Vault, condition};

use super::{annotated, aws, aws_writes, create, id, says, vault_provider, vault_writes};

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

    // A spec that the provider refuses shows no difference, which is no reason to adopt.
    let invalid = json!({"assumeRolePolicy": policy, "path": "/ours/", "maxSessionDuration": 1});
    let role = rig.apply("iam/Role", NAME, invalid).await?;
    let role = rig.cluster.wait_until(&role, "a stop", has_stopped).await?;
    rig.remove(&role).await?;
    assert_eq!(harm(), [""; 0]);
    assert!(says(&role, "maxSessionDuration"), "{role:#}");
    Ok(())
}

#[tokio::test]
async fn a_forcing_field_that_no_read_returns_is_taken_only_on_the_users_word() -> Result {
    const NAME: &str = "strangers-key";
    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl ours";
    let (rig, moto, proxy) = aws().await?;
    moto.query("ec2", "CreateKeyPair", &[("KeyName", NAME)])
        .await?;

    let mark = proxy.mark();
    let spec = json!({"forProvider": {"keyName": NAME, "publicKey": KEY}});
    let manifest = rig.manifest("ec2/KeyPair", NAME, spec);
    let manifest = annotated(manifest, "crossplane.io/external-name", NAME);
    let stop = async || -> Result<Value> {
        let pair = rig.cluster.apply_value(&manifest).await?;
        let was_seen = |now: &Value| condition(now, "Synced")["status"].is_string();
        rig.cluster.wait_until(&pair, "a read", was_seen).await?;
        // Nothing that the first read leaves behind may let a second one adopt it.
        let pair = rig.reconcile(&pair).await?;
        for text in [
            "is not adopted",
            "spec.forProvider.publicKey",
            "upjet.rs/ignore-changes=publicKey",
        ] {
            assert!(says(&pair, text), "{text}: {pair:#}");
        }
        Ok(pair)
    };
    rig.remove(&stop().await?).await?;
    assert_eq!(aws_writes(proxy, mark, NAME), [""; 0]);

    let pair = stop().await?;
    rig.annotate(&pair, "upjet.rs/ignore-changes", "publicKey")
        .await?;
    rig.settled(&pair).await?;
    // The user's word is needed only once.
    rig.annotate(&pair, "upjet.rs/ignore-changes", Value::Null)
        .await?;
    rig.settled(&rig.reconcile(&pair).await?).await?;
    assert_eq!(aws_writes(proxy, mark, NAME), [""; 0]);

    // A backup from Go upjet has no state and may have no status, but says who made the resource.
    rig.cluster
        .patch(&pair, json!({"spec": {"deletionPolicy": "Orphan"}}))
        .await?;
    rig.remove(&pair).await?;
    let made = "crossplane.io/external-create-succeeded";
    let restored = annotated(manifest.clone(), made, "2024-01-01T00:00:00Z");
    rig.remove(&rig.create(&restored).await?).await?;
    assert_eq!(aws_writes(proxy, mark, NAME), ["DeleteKeyPair"]);
    Ok(())
}

#[tokio::test]
async fn a_type_without_an_importer_does_not_take_the_specs_word_for_a_forcing_field() -> Result {
    let (rig, moto, proxy) = aws().await?;
    let make = async |action, parameters: &[(&str, &str)], tag: &str| -> Result<String> {
        let answer = moto.query("ec2", action, parameters).await?;
        let (_, rest) = answer.split_once(&format!("<{tag}>")).ok_or("no ID")?;
        Ok(rest.split('<').next().unwrap_or_default().to_owned())
    };
    let size = [("AvailabilityZone", "us-east-1a"), ("Size", "1")];
    let volume = make("CreateVolume", &size, "volumeId").await?;
    let strangers = make("CreateSnapshot", &[("VolumeId", &volume)], "snapshotId").await?;

    let mark = proxy.mark();
    let fields = json!({"sourceRegion": "us-east-1", "sourceSnapshotId": "snap-0123456789abcdef0"});
    let manifest = rig.manifest("ec2/SnapshotCopy", "copy", json!({"forProvider": fields}));
    let manifest = annotated(manifest, "crossplane.io/external-name", &strangers);
    let copy = rig.cluster.apply_value(&manifest).await?;
    let was_seen = |now: &Value| condition(now, "Synced")["status"].is_string();
    rig.cluster.wait_until(&copy, "a read", was_seen).await?;
    let copy = rig.reconcile(&copy).await?;
    rig.remove(&copy).await?;
    assert_eq!(aws_writes(proxy, mark, &strangers), [""; 0]);
    let ignored = "sourceRegion,sourceSnapshotId";
    assert!(
        says(&copy, "is not adopted") && says(&copy, ignored),
        "{copy:#}"
    );

    // That an object has made a resource does not vouch for the next one that it names.
    let fields = json!({"sourceRegion": "us-east-1", "sourceSnapshotId": strangers});
    let own = create(rig, "ec2/SnapshotCopy", "own-copy", fields).await?;
    let mark = proxy.mark();
    rig.annotate(&own, "crossplane.io/external-name", &*strangers)
        .await?;
    let moved = rig.reconcile(&own).await?;
    assert!(says(&moved, "is not adopted"), "{moved:#}");
    rig.annotate(&own, "crossplane.io/external-name", id(&own))
        .await?;
    rig.remove(&rig.reconcile(&own).await?).await?;

    let vouched = annotated(manifest, "upjet.rs/ignore-changes", ignored);
    rig.remove(&rig.create(&vouched).await?).await?;
    assert_eq!(aws_writes(proxy, mark, &strangers), ["DeleteSnapshot"]);
    Ok(())
}
