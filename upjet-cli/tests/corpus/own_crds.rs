//! The whole way on CRDs that we generate, which needs no checkout.

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use upjet::{Definition, yaml};
use upjet_testkit::{Cluster, Moto, Proxy, condition};

use crate::{
    Result,
    running::{self, Running, is_settled},
    upstream,
};

/// A policy's ID is its ARN, which nothing in its CRD tells.
const DEFINITION: &str = "
name: provider-own
rootGroup: own.example.org
terraform: {source: hashicorp/aws}
resources:
  aws_iam_policy: {group: access, kind: Policy, version: v1, externalName: {argument: name}}
";

fn policy(name: &str, annotations: Json) -> Json {
    let document =
        json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}]});
    json!({
        "apiVersion": "access.own.example.org/v1",
        "kind": "Policy",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"forProvider": {"policy": document.to_string()}},
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resource_of_uncertain_identity_is_not_created_again() -> Result {
    let (cluster, proxy) = (Cluster::shared().await?, Proxy::start(Moto::shared().await?).await?);
    let (options, dir) = (running::options(cluster).await?, TempDir::new()?);
    let resolved = provider_aws::with_configs(Definition::from_yaml(DEFINITION)?).resolve(&options).await?;
    resolved.shutdown().await;
    let crds = yaml::to_string(&resolved.crds()?)?;
    std::fs::write(dir.path().join("crds.yaml"), &crds)?;
    cluster.apply(&crds).await?;
    running::configure(cluster, "own.example.org", &proxy).await?;
    let start = proxy.mark();
    let provider = Running::start(&upstream::init(dir.path()).await?.0, &options)?;

    let new = cluster.apply_value(&policy("own-new", json!({}))).await?;
    let restored = policy("own-restored", json!({"crossplane.io/external-create-succeeded": "2024-01-01T00:00:00Z"}));
    let restored = cluster.apply_value(&restored).await?;
    let new = cluster.wait_until(&new, "the new policy", is_settled).await?;
    assert_eq!(new["status"]["atProvider"]["tags"]["crossplane-kind"], "policy.access.own.example.org");
    let stopped = |it: &Json| condition(it, "Synced")["message"].as_str().is_some_and(|it| it.contains("uncertain"));
    cluster.wait_until(&restored, "the refusal", stopped).await?;
    assert!(proxy.writes_since(start).iter().all(|call| !call.body.contains("own-restored")));

    cluster.patch(&restored, json!({"metadata": {"annotations": {"upjet.rs/allow-create": "true"}}})).await?;
    cluster.wait_until(&restored, "the permitted create", is_settled).await?;
    provider.stop().await
}
