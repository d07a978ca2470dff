//! The keys of a ClusterAuth's connection Secret.

use base64::{Engine, prelude::BASE64_STANDARD};
use upjet::{ConnectionDetails, Error, Result, Value, json, yaml};

/// The keys for a `cluster`, as the data source `aws_eks_cluster` describes it.
pub(super) fn connection_details(cluster: &Value, token: &str) -> Result<ConnectionDetails> {
    let name = cluster.get("name").as_str().unwrap_or_default();
    let authority = cluster.get("certificate_authority").elements().first();
    let authority = authority.and_then(|it| it.get("data").as_str());
    let (authority, endpoint) = match (authority, cluster.get("endpoint").as_str()) {
        (None | Some(""), _) | (_, None | Some("")) => {
            return Err(Error::new(format!(
                "the cluster {name} has no endpoint or certificate authority yet"
            )));
        }
        (Some(authority), Some(endpoint)) => (authority, endpoint),
    };
    let certificate = BASE64_STANDARD.decode(authority).map_err(|_| {
        Error::new(format!(
            "the certificate authority of the cluster {name} is not Base64"
        ))
    })?;
    let server = json!({"server": endpoint, "certificate-authority-data": authority});
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    });
    Ok(ConnectionDetails::new()
        .with("clusterCA", certificate)
        .with("endpoint", endpoint)
        .with("kubeconfig", yaml::to_string(&[kubeconfig])?))
}
