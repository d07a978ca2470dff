//! Objects and Secrets that the released version wrote, served by this one.
//!
//! Each fixture is what the API server held after `upjet run`, built at commit f15ef14, had made
//! the objects in it Ready. It served the `provider.yaml` of the test that reads the fixture. Only
//! `managedFields` and the credentials Secret are left out, and the keys and passwords in it were
//! never used for anything. A fixture never changes.

use std::path::Path;

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Program, Result, Rig, Setup, annotation, name, trust_policy};
use upjet_testkit::{Moto, Process, Proxy, Signal, Vault};

use super::{AWS_KINDS, backup, create, kubectl, vault_writes};
use crate::provider;

/// What one provider had stored.
struct Saved {
    objects: Vec<Value>,
    secrets: Vec<Value>,
}

/// Starts a provider, and stops it again so that a fixture can be restored.
async fn stopped(setup: Setup, plugin: &str) -> Result<Rig> {
    let rig = setup.named(&format!("released-{plugin}")).start().await?;
    rig.stop(Signal::Term).await?;
    Ok(rig)
}

/// Puts a fixture in the cluster as it was, with the new UIDs in place of the old ones.
async fn restore(rig: &Rig) -> Result<Saved> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let text = std::fs::read_to_string(fixtures.join(format!("{}.json", rig.namespace)))?;
    let mut fixture: Value = serde_json::from_str(&text)?;
    let objects: Vec<Value> = serde_json::from_value(fixture["objects"].take())?;
    let mut secrets = fixture["secrets"].to_string();
    for saved in &objects {
        let mut object = rig.cluster.apply_value(&backup(saved)).await?;
        let uids = [saved, &object].map(|it| it["metadata"]["uid"].to_string());
        secrets = secrets.replace(&uids[0], &uids[1]);
        object["status"] = saved["status"].clone();
        kubectl(rig, &["replace", "--subresource=status"], &object).await?;
    }
    let secrets: Vec<Value> = serde_json::from_str(&secrets)?;
    for secret in &secrets {
        rig.cluster.apply_value(&backup(secret)).await?;
    }
    Ok(Saved { objects, secrets })
}

/// Asserts that the controller has read each object and changed no value and no resource.
async fn assert_goes_on(rig: &Rig, saved: &Saved) -> Result {
    for before in &saved.objects {
        rig.reconcile(before).await?;
        let after = rig.settled(before).await?;
        assert_eq!(after["spec"], before["spec"]);
        assert_eq!(
            after["status"]["atProvider"],
            before["status"]["atProvider"]
        );
        for kept in [EXTERNAL_NAME, "crossplane.io/external-create-pending"] {
            assert_eq!(annotation(&after, kept), annotation(before, kept));
        }
    }
    for before in &saved.secrets {
        assert_same_values(rig, before).await?;
    }
    let calls = async |operation: &str| {
        let series = format!("upjet_resource_ext_api_duration_count{{operation=\"{operation}\"}}");
        rig.controller.metric(&series).await
    };
    assert!(calls("read").await? > 0.0);
    for operation in ["create", "update", "delete"] {
        assert_eq!(calls(operation).await?, 0.0, "{operation}");
    }
    Ok(())
}

/// A connection Secret stays as it is. The record in a state Secret may gain members.
async fn assert_same_values(rig: &Rig, before: &Value) -> Result {
    if before["type"] != "upjet.rs/state" {
        assert_eq!(rig.cluster.get(before).await?["data"], before["data"]);
        return Ok(());
    }
    // The API server decodes the saved Secret, under another name.
    let mut copy = rig.secret_at("saved-state");
    copy["data"] = before["data"].clone();
    rig.cluster.apply_value(&copy).await?;
    let state = async |name: &str| {
        let secret = rig.cluster.secret(&rig.namespace, name).await?;
        let mut envelope: Value = serde_json::from_str(&secret["state"])?;
        Result::Ok(envelope["data"]["state"].take())
    };
    let saved = state("saved-state").await?;
    assert!(saved.is_object());
    assert_eq!(state(name(before)).await?, saved);
    Ok(())
}

async fn assert_opens(setup: Setup, plugin: &str) -> Result {
    let mut rig = stopped(setup, plugin).await?;
    let saved = restore(&rig).await?;
    rig.resume().await?;
    assert_goes_on(&rig, &saved).await?;
    let objects: Vec<_> = saved.objects.iter().collect();
    rig.assert_silence(&objects).await?;
    assert_goes_on(&rig, &saved).await
}

#[tokio::test]
async fn released_passwords_and_pets_keep_their_values() -> Result {
    let kinds = "resources: {random_password: {}, random_pet: {}}";
    assert_opens(provider("random", kinds), "random").await
}

#[tokio::test]
async fn a_released_private_key_keeps_its_value() -> Result {
    let kinds = "resources: {tls_private_key: {group: tls, kind: PrivateKey}}";
    assert_opens(provider("tls", kinds), "tls").await
}

/// The two files have the same content, and so the same ID.
#[tokio::test]
async fn released_files_are_not_written_again() -> Result {
    let mut rig = stopped(provider("local", "resources: {local_file: {}}"), "local").await?;
    let saved = restore(&rig).await?;
    for file in ["left.txt", "right.txt"] {
        std::fs::write(rig.dir.path().join(file), "the same words")?;
    }
    let mut command = rig.command("run");
    command.args(&rig.flags).current_dir(rig.dir.path());
    rig.controller = Process::spawn(command)?;
    rig.controller.wait_ready().await?;
    assert_goes_on(&rig, &saved).await
}

#[tokio::test]
async fn a_released_policy_is_not_written_again() -> Result {
    const PATH: &str = "sys/policies/acl/released";
    let vault = Vault::shared().await?;
    let policy = json!({"policy": "# grants nothing"});
    vault.request("PUT", PATH, &policy).await?;

    let mark = vault.mark();
    let kinds = "resources: {vault_policy: {group: vault, kind: Policy}}";
    let setup = provider("vault", kinds).credentials(vault.provider_config());
    assert_opens(setup, "vault").await?;
    assert_eq!(vault_writes(vault, mark, PATH), [""; 0]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs UPJET_RELEASED, the path of the released version's `upjet` command"]
async fn an_upgrade_and_a_rollback_write_nothing_to_the_backend() -> Result {
    let released = Program::Upjet(std::env::var("UPJET_RELEASED")?.leak());
    let current = Program::Compiled(env!("CARGO_BIN_EXE_e2e-provider"));
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let setup = Setup::new(released, "aws", AWS_KINDS).credentials(proxy.provider_config());
    let mut rig = setup.start().await?;
    let near = json!({"cidrBlock": "10.114.0.0/16"});
    let far = json!({"cidrBlock": "10.114.0.0/16", "region": "eu-west-1"});
    let subnet = json!({"cidrBlock": "10.114.1.0/24", "vpcIdRef": {"name": "near"}});
    let role = json!({"assumeRolePolicy": trust_policy()});
    let objects = vec![
        create(&rig, "ec2/VPC", "near", near).await?,
        create(&rig, "ec2/VPC", "far", far).await?,
        create(&rig, "ec2/Subnet", "inner", subnet).await?,
        create(&rig, "iam/Role", "upgraded", role).await?,
    ];
    let secrets = Vec::new();
    let saved = Saved { objects, secrets };

    let mark = proxy.mark();
    for program in [current, released, current] {
        rig.program = program;
        rig.restart().await?;
        assert_goes_on(&rig, &saved).await?;
        assert_eq!(proxy.writes_since(mark), []);
    }
    for object in saved.objects.iter().rev() {
        rig.remove(object).await?;
    }
    let mut deletions = proxy.writes_since(mark);
    deletions.retain(|call| call.action.starts_with("Delete"));
    assert_eq!(deletions.len(), saved.objects.len(), "{deletions:#?}");
    Ok(())
}
