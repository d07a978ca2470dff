//! What a plugin learnt at its start goes stale.

use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, until};
use upjet_testkit::{Cluster, Vault, object};

use super::{apply_policy, create_policy, plugin_metric, start, vault_provider, warnings};
use crate::provider;

/// Revokes the child tokens that plugins have made for themselves. Returns how many there were.
async fn revoke_logins(vault: &Vault) -> Result<usize> {
    let listed = vault.read("auth/token/accessors?list=true").await?;
    let mut revoked = 0;
    for accessor in listed.unwrap_or_default()["keys"]
        .as_array()
        .ok_or("no tokens")?
    {
        let named = json!({"accessor": accessor});
        // Revoking a token has also revoked its children.
        let Ok(token) = vault
            .request("POST", "auth/token/lookup-accessor", &named)
            .await
        else {
            continue;
        };
        if token["data"]["display_name"] == "token-terraform" {
            vault
                .request("POST", "auth/token/revoke-accessor", &named)
                .await?;
            revoked += 1;
        }
    }
    Ok(revoked)
}

async fn wait_for_expiries(rig: &Rig, count: usize) -> Result {
    let wanted = plugin_metric(rig, "expired_total").await? + count;
    until("sessions to grow old", || async {
        Ok(plugin_metric(rig, "expired_total").await? >= wanted)
    })
    .await
}

async fn create_token(rig: &Rig) -> Result<Value> {
    let spec = json!({
        "forProvider": {"policies": ["reader"], "ttl": "24h"},
        "writeConnectionSecretToRef": {"name": "token"},
    });
    rig.create(&rig.namespaced("vault/Token", "token", spec))
        .await
}

async fn published_token(rig: &Rig) -> Result<String> {
    let mut secret = rig.cluster.secret(&rig.namespace, "token").await?;
    Ok(secret.remove("attribute.client_token").ok_or("no token")?)
}

#[tokio::test]
async fn nobody_notices_a_login_that_ends_early() -> Result {
    let vault = Vault::start().await?;
    let rig = start(vault_provider(vault.provider_config()).poll("1h")).await?;
    let policy = create_policy(&rig, "kept").await?;
    for _ in 0..2 {
        assert_eq!(revoke_logins(&vault).await?, 1);
        rig.settled(&rig.reconcile(&policy).await?).await?;
    }
    assert_eq!(warnings(&rig, &policy).await?, [""; 0]);
    assert_eq!(plugin_metric(&rig, "starts_total").await?, 3);
    Ok(())
}

#[tokio::test]
async fn a_create_that_meets_an_ended_login_is_retried_in_a_fresh_session() -> Result {
    let vault = Vault::start().await?;
    let rig = start(vault_provider(vault.provider_config()).poll("1h")).await?;
    create_policy(&rig, "first").await?;
    revoke_logins(&vault).await?;
    create_policy(&rig, "second").await?;
    assert_eq!(plugin_metric(&rig, "renewed_total").await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_session_ends_before_its_login_does() -> Result {
    let vault = Vault::start().await?;
    let mut block = vault.provider_config();
    block["max_lease_ttl_seconds"] = 8.into();
    let rig = start(vault_provider(block)).await?;
    let policy = create_policy(&rig, "polled").await?;
    wait_for_expiries(&rig, 3).await?;
    assert_eq!(warnings(&rig, &policy).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_token_outlives_the_sessions_of_its_provider() -> Result {
    let vault = Vault::start().await?;
    let setup = vault_provider(vault.provider_config());
    let rig = start(setup.flags(&["--plugin-max-age=1s"])).await?;
    let token = create_token(&rig).await?;
    let value = published_token(&rig).await?;
    wait_for_expiries(&rig, 3).await?;
    rig.annotate(&token, "crossplane.io/poll-interval", "1h")
        .await?;
    rig.reconcile(&token).await?;

    assert_ne!(revoke_logins(&vault).await?, 0);
    rig.settled(&rig.reconcile(&token).await?).await?;
    assert_eq!(published_token(&rig).await?, value);
    vault
        .request("POST", "auth/token/lookup", &json!({"token": value}))
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_resource_is_not_taken_for_gone_because_the_login_is() -> Result {
    let vault = Vault::start().await?;
    let rig = start(vault_provider(vault.provider_config()).poll("1h")).await?;
    let token = create_token(&rig).await?;
    let value = published_token(&rig).await?;
    // Within its creation grace, nothing would be made anyway.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;

    // The plugin reports a token as gone whenever it cannot look it up.
    assert_eq!(revoke_logins(&vault).await?, 1);
    rig.settled(&rig.reconcile(&token).await?).await?;
    assert_eq!(published_token(&rig).await?, value);
    assert_eq!(warnings(&rig, &token).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_token_that_dies_with_each_login_is_not_made_again_and_again() -> Result {
    let vault = Vault::start().await?;
    let mut block = vault.provider_config();
    block["skip_child_token"] = false.into();
    let rig = start(vault_provider(block.clone()).poll("1h")).await?;
    let token = create_token(&rig).await?;
    let value = published_token(&rig).await?;

    revoke_logins(&vault).await?;
    rig.reconcile(&token).await?;
    let stop = rig.failure(&token, "Set skip_child_token to true").await?;
    assert!(
        stop.ends_with("--overwrite upjet.rs/allow-create=true"),
        "{stop}"
    );
    rig.cluster.wait_condition(&token, "Ready", "False").await?;
    assert_eq!(published_token(&rig).await?, value);

    block["skip_child_token"] = true.into();
    rig.provider_config("default", "credentials", &block)
        .await?;
    until("a new token", || async {
        Ok(published_token(&rig).await? != value)
    })
    .await
}

#[tokio::test]
async fn a_backend_that_refuses_everything_costs_far_fewer_starts_than_failures() -> Result {
    let vault = Vault::start().await?;
    let rig = start(vault_provider(vault.provider_config())).await?;
    let mut policies = Vec::new();
    for number in 0..10 {
        policies.push(apply_policy(&rig, &format!("policy{number}")).await?);
    }
    rig.all_settled(&policies).await?;
    let root = json!({"token": vault.provider_config()["token"]});
    vault.request("POST", "auth/token/revoke", &root).await?;
    for policy in &policies {
        rig.failure(policy, "Code: 403").await?;
    }
    let starts = plugin_metric(&rig, "starts_total").await?;
    rig.polls(&[&policies[0]], 4).await?;
    let more = plugin_metric(&rig, "starts_total").await? - starts;
    assert!(
        starts <= 4 && more <= 4,
        "{starts} starts, and {more} for 50 more failures"
    );
    Ok(())
}

#[tokio::test]
async fn a_kind_that_is_newer_than_the_session_is_found_without_a_failure() -> Result {
    // The plugin reads the schema of every kind, and the shared cluster has those of all tests.
    let cluster = Cluster::start().await?;
    let kinds = "resources: {kubernetes_manifest: {group: core, kind: Manifest}}";
    let login = json!({"config_path": cluster.kubeconfig()});
    let rig = start(provider("kubernetes", kinds).credentials(login).poll("1h")).await?;
    let settings = object("v1", "ConfigMap", "default", "settings");
    let first = rig
        .apply("core/Manifest", "first", json!({"manifest": settings}))
        .await?;
    rig.settled(&first).await?;

    let name = "latecomers.sessions.example.org";
    let mut crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        name,
    );
    let note = json!({"type": "string"});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"note": note}}});
    crd["spec"] = json!({
        "group": "sessions.example.org",
        "scope": "Namespaced",
        "names": {"kind": "Latecomer", "plural": "latecomers"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    cluster.apply_value(&crd).await?;
    // The plugin can find the kind once this client can.
    let latecomer = object("sessions.example.org/v1", "Latecomer", "default", "late");
    cluster.dry_run(&latecomer.to_string()).await?;

    let second = rig
        .apply("core/Manifest", "second", json!({"manifest": latecomer}))
        .await?;
    rig.settled(&second).await?;
    cluster.get(&latecomer).await?;
    assert_eq!(warnings(&rig, &second).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
#[ignore = "takes 45 minutes"]
async fn no_condition_fails_in_45_minutes_at_the_default_settings() -> Result {
    let vault = Vault::start().await?;
    let rig = start(vault_provider(vault.provider_config()).poll("10m")).await?;
    let mut objects = vec![create_token(&rig).await?];
    let value = published_token(&rig).await?;
    // Nine creates meet sessions of every age, and the polls come in between.
    for number in 0..9 {
        objects.push(create_policy(&rig, &format!("policy{number}")).await?);
        tokio::time::sleep(std::time::Duration::from_secs(301)).await;
    }
    for object in &objects {
        rig.settled(&rig.reconcile(object).await?).await?;
        assert_eq!(warnings(&rig, object).await?, [""; 0]);
    }
    assert_eq!(published_token(&rig).await?, value);
    vault
        .request("POST", "auth/token/lookup", &json!({"token": value}))
        .await?;
    assert_eq!(plugin_metric(&rig, "renewed_total").await?, 0);
    assert!(plugin_metric(&rig, "expired_total").await? >= 3);
    Ok(())
}
