//! Lets pods of the test cluster log in to Vault.

use std::{fs, path::Path};

use serde_json::{Value, json};
use upjet_testkit::{Cluster, Vault, object};

use crate::Result;

/// Turns on Vault's Kubernetes login, with a `role` that may do everything. Writes a ServiceAccount
/// token that has this role to `token_file`.
pub async fn allow_kubernetes_login(
    vault: &Vault,
    cluster: &Cluster,
    role: &str,
    token_file: &Path,
) -> Result {
    let read = |path: &Path| Result::<Value>::Ok(serde_json::from_slice(&fs::read(path)?)?);
    let account = object("v1", "ServiceAccount", "default", "vault-client");
    cluster.apply_value(&account).await?;
    let client = cluster.service_account_kubeconfig("default", "vault-client");
    let client = read(&client.await?)?;
    let token = client["users"][0]["user"]["token"].as_str();
    fs::write(token_file, token.ok_or("no token")?)?;

    let reviewer = read(cluster.kubeconfig())?;
    let server = &reviewer["clusters"][0]["cluster"];
    let certificate = server["certificate-authority"].as_str();
    let config = json!({
        "kubernetes_host": server["server"],
        "kubernetes_ca_cert": fs::read_to_string(certificate.ok_or("no certificate")?)?,
        "token_reviewer_jwt": reviewer["users"][0]["user"]["token"],
        "disable_local_ca_jwt": true,
    });
    let rights = r#"["create", "read", "update", "delete", "list", "sudo"]"#;
    let policy = json!({"policy": format!("path \"*\" {{ capabilities = {rights} }}")});
    let binding = json!({
        "bound_service_account_names": ["vault-client"],
        "bound_service_account_namespaces": ["default"],
        "token_policies": ["everything"],
    });
    for (path, input) in [
        ("sys/auth/kubernetes", json!({"type": "kubernetes"})),
        ("auth/kubernetes/config", config),
        ("sys/policies/acl/everything", policy),
        (&format!("auth/kubernetes/role/{role}"), binding),
    ] {
        vault.request("POST", path, &input).await?;
    }
    Ok(())
}
