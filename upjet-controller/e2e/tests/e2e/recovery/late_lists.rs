//! A controller starts, and has some of its lists long before the others.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, until};
use upjet_testkit::{Process, Signal, Vault, condition, object};

use super::api_proxy::ApiProxy;
use crate::provider;

/// Starts the controller again, and does not give it the lists whose paths have these `ends`.
async fn resume_without(rig: &mut Rig, ends: &'static [&str]) -> Result<Arc<ApiProxy>> {
    let (proxy, kubeconfig) = ApiProxy::start(rig.cluster, rig.dir.path()).await?;
    proxy.withhold(ends);
    rig.kubeconfig = kubeconfig;
    let mut command = rig.command("run");
    command.args(&rig.flags);
    rig.controller = Process::spawn(command)?;
    rig.controller.wait_for_output("serving").await?;
    Ok(proxy)
}

#[tokio::test]
async fn a_duplicate_does_not_delete_the_resource_of_an_object_that_is_not_listed_yet() -> Result {
    const PATH: &str = "sys/policies/acl/listed-late";
    let vault = Vault::shared().await?;
    let kinds = "resources: {vault_policy: {group: vault, kind: Policy}}";
    let setup = provider("vault", kinds).credentials(vault.provider_config());
    let mut rig = setup.start().await?;
    let fields = json!({"name": "listed-late", "policy": "# no rights"});
    let owner = rig.namespaced("vault/Policy", "owner", json!({"forProvider": fields}));
    rig.create(&owner).await?;
    // Bindings count whole seconds, and within one neither is the later.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let duplicate = rig.apply("vault/Policy", "duplicate", fields).await?;
    rig.failure(&duplicate, "is already managed by").await?;

    rig.stop(Signal::Term).await?;
    rig.cluster.delete(&duplicate).await?;
    let proxy = resume_without(&mut rig, &[".m.example.org/v1alpha1/policies"]).await?;
    until("the duplicate to stop or to do harm", || async {
        let now = rig.cluster.get(&duplicate).await.unwrap_or_default();
        let has_stopped = upjet_e2e::message(&now, "Synced").contains("cannot list policies.");
        Ok(has_stopped || vault.read(PATH).await?.is_none())
    })
    .await?;
    assert!(vault.read(PATH).await?.is_some());

    proxy.withhold(&[]);
    rig.cluster.wait_gone(&duplicate).await?;
    assert!(vault.read(PATH).await?.is_some());
    Ok(())
}

#[tokio::test]
async fn a_deleted_provider_config_stays_until_its_users_are_listed() -> Result {
    let pets = provider("random", "resources: {random_pet: {}}");
    let mut rig = pets.start().await?;
    rig.settled(&rig.apply("random/Pet", "rex", json!({})).await?)
        .await?;
    let api_version = format!("{}.example.org/v1beta1", rig.namespace);
    let config = object(&api_version, "ProviderConfig", "", "default");
    let is_used = |now: &Value| now["status"]["users"] == 1;
    rig.cluster.wait_until(&config, "a user", is_used).await?;

    rig.stop(Signal::Term).await?;
    rig.cluster.delete(&config).await?;
    let proxy = resume_without(&mut rig, &["/pets", "/providerconfigusages"]).await?;
    // Deleted configs are looked at every two seconds.
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert!(is_used(&rig.cluster.get(&config).await?));

    proxy.withhold(&[]);
    let is_blocked = |now: &Value| condition(now, "Terminating")["reason"] == "InUse";
    rig.cluster.wait_until(&config, "InUse", is_blocked).await?;
    Ok(())
}

#[tokio::test]
async fn a_list_that_fails_holds_up_the_kinds_that_refer_to_it_and_no_others() -> Result {
    let kinds = "
resources:
  random_uuid: {}
  random_id: {}
  random_pet: {references: {prefix: {type: random_uuid}}}
";
    let mut rig = provider("random", kinds).start().await?;
    rig.settled(&rig.apply("random/UUID", "target", json!({})).await?)
        .await?;

    rig.stop(Signal::Term).await?;
    let proxy = resume_without(&mut rig, &["/uuids"]).await?;
    // Were it taken for missing, the pet would be made without its prefix.
    let optional = json!({"prefixRef": {"name": "target", "policy": {"resolution": "Optional"}}});
    let pet = rig.apply("random/Pet", "rex", optional).await?;
    let has_status = |now: &Value| condition(now, "Synced")["status"].is_string();
    let seen = rig.cluster.wait_until(&pet, "a status", has_status).await?;
    let message = upjet_e2e::message(&seen, "Synced");
    assert!(message.contains("cannot list uuids."), "{seen:#}");
    let unrelated = rig.apply("random/ID", "id", json!({"byteLength": 4}));
    rig.settled(&unrelated.await?).await?;

    proxy.withhold(&[]);
    let pet = rig.settled(&pet).await?;
    assert!(pet["status"]["atProvider"]["prefix"].is_string(), "{pet:#}");
    Ok(())
}
