//! Provider configs with fields of their own, which `provider.yaml` maps to the provider block.

use serde_json::{Value, json};
use tempfile::TempDir;
use upjet_e2e::{Result, Rig, vault::allow_kubernetes_login};
use upjet_testkit::{Vault, object};

use crate::provider;

async fn start(token_file: &std::path::Path) -> Result<Rig> {
    let definition = format!(
        "
providerConfig:
  arguments:
    address: {{field: address}}
    token: {{secretField: tokenSecretRef}}
    skip_child_token: {{default: true, whenSource: Ambient}}
    auth_login_jwt.role: {{field: role, whenSource: Kubernetes}}
    auth_login_jwt.mount: {{field: mount, default: kubernetes, whenSource: Kubernetes}}
    auth_login_jwt.jwt: {{file: {}, whenSource: Kubernetes}}
tenantConfig: {{allowed: [address, auth_login_jwt, skip_child_token], required: []}}
resources: {{vault_policy: {{externalName: {{argument: name}}}}}}
",
        json!(token_file)
    );
    provider("vault", &definition).start().await
}

/// Applies a policy, and a provider config of the same name with this `spec` for it.
async fn policy_with_config(rig: &Rig, name: &str, spec: Value) -> Result<Value> {
    let api_version = format!("{}.example.org/v1beta1", rig.namespace);
    let mut config = object(&api_version, "ProviderConfig", "", name);
    config["spec"] = spec;
    rig.cluster.apply_value(&config).await?;
    let spec = json!({"forProvider": {"policy": "# none"}, "providerConfigRef": {"name": name}});
    let policy = rig.manifest("vault/Policy", name, spec);
    Ok(rig.cluster.apply_value(&policy).await?)
}

async fn has_policy(vault: &Vault, name: &str) -> Result<bool> {
    let found = vault.read(&format!("sys/policies/acl/{name}")).await?;
    Ok(found.is_some())
}

#[tokio::test]
async fn fields_secrets_and_files_reach_the_plugin_and_none_is_ignored() -> Result {
    let (first, second) = (Vault::start().await?, Vault::start().await?);
    let dir = TempDir::new()?;
    let token_file = dir.path().join("token");
    let rig = start(&token_file).await?;

    for (name, vault, other) in [("first", &first, &second), ("second", &second, &first)] {
        let token = vault.provider_config()["token"].take();
        let saved = format!("{}\r\n", token.as_str().ok_or("no token")?);
        rig.secret(name, json!({"token": saved})).await?;
        let spec = json!({
            "address": vault.url(),
            "tokenSecretRef": rig.key_ref(name, "token"),
            "credentials": {"source": "None"},
        });
        rig.settled(&policy_with_config(&rig, name, spec).await?)
            .await?;
        assert!(has_policy(vault, name).await? && !has_policy(other, name).await?);
    }

    let elsewhere = json!({"address": second.url(), "token": first.provider_config()["token"]});
    rig.secret("shared", json!({"json": elsewhere.to_string()}))
        .await?;
    let credentials = json!({"source": "Secret", "secretRef": rig.key_ref("shared", "json")});
    let spec = json!({"address": first.url(), "credentials": credentials});
    rig.settled(&policy_with_config(&rig, "spec-wins", spec).await?)
        .await?;
    assert!(has_policy(&first, "spec-wins").await?);

    allow_kubernetes_login(&first, rig.cluster, "deployer", &token_file).await?;
    let mut login = json!({
        "address": first.url(),
        "role": "deployer",
        "credentials": {"source": "Kubernetes"},
    });
    rig.settled(&policy_with_config(&rig, "pod", login.clone()).await?)
        .await?;
    assert!(has_policy(&first, "pod").await?);

    // One reads the pod's file, and one has nothing but the pod's identity to go by.
    let ambient = json!({"address": first.url(), "credentials": {"source": "Ambient"}});
    for (name, spec) in [("by-file", &login), ("by-identity", &ambient)] {
        let api_version = format!("{}.m.example.org/v1beta1", rig.namespace);
        let mut tenants = object(&api_version, "ProviderConfig", &rig.namespace, name);
        tenants["spec"] = spec.clone();
        rig.cluster.apply_value(&tenants).await?;
        let spec = json!({
            "forProvider": {"policy": "# none"},
            "providerConfigRef": {"kind": "ProviderConfig", "name": name},
        });
        let borrowing = rig.namespaced("vault/Policy", name, spec);
        let borrowing = rig.cluster.apply_value(&borrowing).await?;
        rig.failure(&borrowing, "refused: a namespaced").await?;
        assert!(!has_policy(&first, name).await?);
    }

    login["credentials"]["source"] = "None".into();
    login["tokenSecretRef"] = rig.key_ref("first", "token");
    let idle = policy_with_config(&rig, "idle", login).await?;
    rig.failure(&idle, "spec.role would have no effect").await?;
    assert!(!has_policy(&first, "idle").await?);
    Ok(())
}
