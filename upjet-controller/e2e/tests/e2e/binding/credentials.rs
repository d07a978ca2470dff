//! Credentials change: to another account's by mistake, or to new ones for the same account.

use std::time::Duration;

use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, trust_policy};
use upjet_testkit::{Moto, Proxy, Signal, Vault, When};

use super::{
    aws_provider, aws_writes, create, elements, id, says, stops_without, vault_provider,
    vault_writes, vpcs,
};

const ALLOW_CREATE: &str = "upjet.rs/allow-create";
const UNCONFIRMED: &str = "cannot tell whether this is still the same place";

async fn set_credentials(rig: &Rig, block: &Value) -> Result {
    let data = json!({"json": block.to_string()});
    rig.secret("credentials", data).await.map(drop)
}

/// Changes only the keys, and waits until the provider uses them.
async fn set_keys(rig: &Rig, proxy: &Proxy, access_key: &str) -> Result {
    let mut block = proxy.provider_config();
    block["access_key"] = access_key.into();
    block["secret_key"] = format!("secret of {access_key}").into();
    let access_key = access_key.to_owned();
    let signed = When::call(move |call| call.access_key == access_key);
    let used = proxy.delay(signed, Duration::ZERO);
    set_credentials(rig, &block).await?;
    Ok(used.wait_hits(1).await?)
}

/// An access key that the emulator takes for another account's.
async fn key_of_another_account(moto: &Moto) -> Result<String> {
    let parameters = [
        ("RoleArn", "arn:aws:iam::210987654321:role/stranger"),
        ("RoleSessionName", "stranger"),
    ];
    let reply = moto.query("sts", "AssumeRole", &parameters).await?;
    Ok(elements(&reply, "AccessKeyId").remove(0))
}

async fn create_vpcs(rig: &Rig, count: usize, range: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for index in 0..count {
        let fields = json!({"cidrBlock": range});
        objects.push(rig.apply("ec2/VPC", &format!("vpc{index}"), fields).await?);
    }
    rig.all_settled(&objects).await
}

fn ids(objects: &[Value]) -> Vec<&str> {
    let mut ids: Vec<_> = objects.iter().map(id).collect();
    ids.sort_unstable();
    ids
}

/// Deletes the object's VPC from outside, and waits until there is one in its place.
async fn assert_is_repaired(rig: &Rig, moto: &Moto, object: &Value, range: &str) -> Result {
    let count = vpcs(moto, range).await?.len();
    moto.query("ec2", "DeleteVpc", &[("VpcId", id(object))])
        .await?;
    rig.reconcile(object).await?;
    let is_new = |now: &Value| ![id(object), ""].contains(&id(now));
    rig.cluster.wait_until(object, "a new VPC", is_new).await?;
    let repaired = rig.settled(object).await?;
    let existing = vpcs(moto, range).await?;
    assert_eq!(existing.len(), count);
    assert!(existing.iter().any(|vpc| vpc == id(&repaired)));
    Ok(())
}

#[tokio::test]
async fn another_accounts_keys_create_nothing_twice() -> Result {
    const RANGE: &str = "10.103.0.0/16";
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let rig = aws_provider(&proxy).poll("2s").start().await?;
    let first = create_vpcs(&rig, 5, RANGE).await?;

    let mark = proxy.mark();
    let duplicates = || aws_writes(&proxy, mark, "10.103.");
    set_keys(&rig, &proxy, &key_of_another_account(moto).await?).await?;
    for object in &first {
        stops_without(&rig, object, UNCONFIRMED, duplicates).await?;
    }

    // What is created with the wrong keys reads back with them, and that proves nothing.
    let fields = json!({"cidrBlock": "10.104.0.0/16"});
    let newcomer = create(&rig, "ec2/VPC", "newcomer", fields).await?;
    rig.reconcile(&newcomer).await?;
    for object in &first {
        let object = rig.reconcile(object).await?;
        assert!(says(&object, UNCONFIRMED), "{object:#}");
    }
    assert_eq!(duplicates(), [""; 0]);

    let reverted = proxy.mark();
    set_credentials(&rig, &proxy.provider_config()).await?;
    assert_eq!(ids(&rig.all_settled(&first).await?), ids(&first));
    let any_write = || aws_writes(&proxy, reverted, "");
    stops_without(&rig, &newcomer, UNCONFIRMED, any_write).await?;
    assert_eq!(vpcs(moto, RANGE).await?, ids(&first));
    assert_eq!(duplicates(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_setting_that_every_account_has_is_no_witness() -> Result {
    const RANGE: &str = "10.108.0.0/16";
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let rig = aws_provider(&proxy).poll("2s").start().await?;
    let vpc = create_vpcs(&rig, 1, RANGE).await?.remove(0);
    // Its Read succeeds in any account, and returns the ID that it was given.
    let fields = json!({"enabled": false});
    let setting = create(&rig, "ec2/DefaultEncryption", "everywhere", fields).await?;

    let mark = proxy.mark();
    let harm = || aws_writes(&proxy, mark, "");
    set_keys(&rig, &proxy, &key_of_another_account(moto).await?).await?;
    stops_without(&rig, &vpc, UNCONFIRMED, harm).await?;
    rig.reconcile(&setting).await?;
    let vpc = rig.reconcile(&vpc).await?;
    assert!(says(&vpc, UNCONFIRMED), "{vpc:#}");
    assert_eq!(harm(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_swap_while_the_controller_is_down_is_noticed() -> Result {
    const RANGE: &str = "10.105.0.0/16";
    const ROLE: &str = "in-two-accounts";
    let (moto, other_account) = tokio::try_join!(Moto::shared(), Moto::start())?;
    let proxy = Proxy::start(moto).await?;
    let other_proxy = Proxy::start(&other_account).await?;
    let mut rig = aws_provider(&proxy).poll("2s").start().await?;
    let mut objects = create_vpcs(&rig, 5, RANGE).await?;
    let first = vpcs(moto, RANGE).await?;

    // Both emulators have the same account number, so only its unique ID gives this role away.
    let policy = trust_policy();
    let namesake = [("RoleName", ROLE), ("AssumeRolePolicyDocument", &policy)];
    other_account.query("iam", "CreateRole", &namesake).await?;
    let fields = json!({"assumeRolePolicy": policy, "description": "ours"});
    objects.push(create(&rig, "iam/Role", ROLE, fields).await?);

    rig.stop(Signal::Term).await?;
    let (mark, other_mark) = (proxy.mark(), other_proxy.mark());
    set_credentials(&rig, &other_proxy.provider_config()).await?;
    rig.cluster.delete(&objects[0]).await?;
    rig.resume().await?;
    let harm = || aws_writes(&other_proxy, other_mark, "");
    for object in objects.iter().rev() {
        stops_without(&rig, object, UNCONFIRMED, harm).await?;
    }
    assert_eq!(vpcs(moto, RANGE).await?, first);

    set_credentials(&rig, &proxy.provider_config()).await?;
    rig.cluster.wait_gone(&objects[0]).await?;
    assert_eq!(
        ids(&rig.all_settled(&objects[1..]).await?),
        ids(&objects[1..])
    );
    assert_eq!(vpcs(moto, RANGE).await?, ids(&objects[1..5]));
    assert_eq!(aws_writes(&proxy, mark, ""), ["DeleteVpc"]);
    assert_eq!(harm(), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_lone_object_is_still_repaired_after_its_keys_rotate() -> Result {
    const RANGE: &str = "10.106.0.0/16";
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let rig = aws_provider(&proxy).poll("1h").start().await?;
    let lone = create_vpcs(&rig, 1, RANGE).await?.remove(0);

    set_keys(&rig, &proxy, "rotated-key").await?;
    rig.reconcile(&lone).await?;
    assert_is_repaired(&rig, moto, &lone, RANGE).await
}

#[tokio::test]
async fn a_rotation_writes_once_and_not_for_each_object() -> Result {
    const RANGE: &str = "10.107.0.0/16";
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let rig = aws_provider(&proxy).poll("3s").start().await?;
    let objects = create_vpcs(&rig, 10, RANGE).await?;
    rig.quiesce().await?;
    rig.polls(&[&objects[0]], 1).await?;

    let (api, aws) = (rig.cluster.mark(), proxy.mark());
    set_keys(&rig, &proxy, "rotated-key").await?;
    rig.polls(&[&objects[0]], 2).await?;
    assert_eq!(proxy.writes_since(aws), []);
    let writes = rig.writes_since(api)?;
    let [write] = &writes[..] else {
        panic!("expected one write, which notes the confirmed credentials: {writes:#?}");
    };
    assert_eq!(write.resource, "secrets");
    assert_eq!(write.namespace, rig.namespace);
    let mut secrets = rig.cluster.list("v1", "Secret", &rig.namespace).await?;
    secrets.retain(|secret| secret["type"] == "upjet.rs/places");
    assert_eq!(secrets.len(), 1);

    assert_is_repaired(&rig, moto, &objects[0], RANGE).await
}

#[tokio::test]
async fn allow_create_lets_one_object_go_on_once_and_releases_a_deletion() -> Result {
    let (old, new) = tokio::try_join!(Vault::start(), Vault::start())?;
    let rig = vault_provider(&old).await?;
    let moved = create(&rig, "vault/Entity", "moved", json!({"name": "moved"})).await?;
    let left = create(&rig, "vault/Entity", "left", json!({"name": "left"})).await?;

    let (old_mark, new_mark) = (old.mark(), new.mark());
    let new_writes = || vault_writes(&new, new_mark, "identity/");
    set_credentials(&rig, &new.provider_config()).await?;
    for object in [&moved, &left] {
        let stopped = stops_without(&rig, object, UNCONFIRMED, new_writes).await?;
        assert!(says(&stopped, ALLOW_CREATE), "{stopped:#}");
    }

    rig.annotate(&moved, ALLOW_CREATE, "true").await?;
    let successor = rig.settled(&moved).await?;
    let created = new.read("identity/entity/name/moved").await?;
    assert_eq!(created.ok_or("nothing was created")?["id"], id(&successor));

    rig.cluster.delete(&left).await?;
    let waiting = rig.reconcile(&left).await?;
    assert!(says(&waiting, UNCONFIRMED), "{waiting:#}");
    rig.annotate(&left, ALLOW_CREATE, "true").await?;
    rig.cluster.wait_gone(&left).await?;
    assert!(old.read("identity/entity/name/left").await?.is_some());
    assert_eq!(new.read("identity/entity/name/left").await?, None);

    // The permission was for the first entity, so it does not cover the loss of the second.
    old.request("DELETE", "identity/entity/name/moved", &Value::Null)
        .await?;
    set_credentials(&rig, &old.provider_config()).await?;
    let old_writes = || vault_writes(&old, old_mark, "identity/");
    stops_without(&rig, &moved, UNCONFIRMED, old_writes).await?;

    set_credentials(&rig, &new.provider_config()).await?;
    assert_eq!(id(&rig.settled(&moved).await?), id(&successor));
    Ok(())
}
