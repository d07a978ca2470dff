//! The whole way on CRDs that we generate, which needs no checkout.

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use upjet::{Definition, yaml};
use upjet_testkit::{Cluster, Moto, Proxy, When, condition};

use crate::{
    Result,
    running::{self, Running, is_settled},
    upstream,
};

/// A policy's ID is its ARN, a role's is its name, and an inline policy's joins two names. No CRD
/// tells which.
const DEFINITION: &str = "
name: provider-own
rootGroup: own.example.org
terraform: {source: hashicorp/aws}
resources:
  aws_iam_policy: {group: access, kind: Policy, version: v1, externalName: {argument: name}}
  aws_iam_role: {group: access, kind: Role, version: v1, externalName: {argument: name}}
  aws_iam_role_policy: {group: access, kind: RolePolicy, version: v1, externalName: {argument: name}}
";

fn manifest(kind: &str, name: &str, arguments: Json) -> Json {
    json!({
        "apiVersion": "access.own.example.org/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"forProvider": arguments},
    })
}

fn document(statement: Json) -> String {
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

fn permissions() -> String {
    document(json!({"Effect": "Allow", "Action": "s3:*", "Resource": "*"}))
}

fn policy(name: &str) -> Json {
    manifest("Policy", name, json!({"policy": permissions()}))
}

async fn failure(cluster: &Cluster, object: &Json, text: &str) -> Result<Json> {
    let says_so = |it: &Json| {
        condition(it, "Synced")["message"]
            .as_str()
            .is_some_and(|it| it.contains(text))
    };
    Ok(cluster
        .wait_until(object, &format!("a failure that says {text:?}"), says_so)
        .await?)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resource_of_uncertain_identity_is_not_created_while_it_may_exist() -> Result {
    let cluster = Cluster::shared().await?;
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let options = running::options(cluster).await?;
    let dir = TempDir::new()?;
    let resolved = provider_aws::with_configs(Definition::from_yaml(DEFINITION)?)
        .resolve(&options)
        .await?;
    resolved.shutdown().await;
    let crds = yaml::to_string(&resolved.crds()?)?;
    std::fs::write(dir.path().join("crds.yaml"), &crds)?;
    cluster.apply(&crds).await?;
    running::configure(cluster, "own.example.org", &proxy).await?;
    // Without the example's table of external names, which would make them certain.
    let inferred = Definition::from_yaml(&upstream::init("--from-crds", dir.path()).await?)?;
    let provider = Running::start(provider_aws::with_configs(inferred), &options)?;

    signs_of_an_earlier_resource_stop_a_create(cluster, &proxy).await?;
    a_refused_read_stops_a_create_and_a_malformed_id_does_not(cluster, &proxy).await?;
    provider.stop().await
}

async fn signs_of_an_earlier_resource_stop_a_create(cluster: &Cluster, proxy: &Proxy) -> Result {
    let start = proxy.mark();
    let mut restored = policy("own-old-restored");
    let mut held = policy("own-old-held");
    restored["metadata"]["annotations"] =
        json!({"crossplane.io/external-create-succeeded": "2024-01-01T00:00:00Z"});
    held["metadata"]["finalizers"] = json!(["finalizer.managedresource.crossplane.io"]);
    let new = cluster.apply_value(&policy("own-new")).await?;
    for old in [&restored, &held] {
        failure(cluster, &cluster.apply_value(old).await?, "uncertain").await?;
    }
    let new = cluster
        .wait_until(&new, "the new policy", is_settled)
        .await?;
    assert_eq!(
        new["status"]["atProvider"]["tags"]["crossplane-kind"],
        "policy.access.own.example.org"
    );
    assert!(
        proxy
            .writes_since(start)
            .iter()
            .all(|call| !call.body.contains("own-old"))
    );

    cluster
        .patch(
            &restored,
            json!({"metadata": {"annotations": {"upjet.rs/allow-create": "true"}}}),
        )
        .await?;
    cluster
        .wait_until(&restored, "the permitted create", is_settled)
        .await?;
    Ok(())
}

async fn a_refused_read_stops_a_create_and_a_malformed_id_does_not(
    cluster: &Cluster,
    proxy: &Proxy,
) -> Result {
    let trust = document(
        json!({"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}),
    );
    let parameters = [
        ("RoleName", "own-hidden"),
        ("AssumeRolePolicyDocument", &trust),
    ];
    Moto::shared()
        .await?
        .query("iam", "CreateRole", &parameters)
        .await?;
    let start = proxy.mark();
    let refusal = proxy.fail(
        When::action("GetRole"),
        403,
        "AccessDenied",
        "not authorized",
    );
    let role = cluster
        .apply_value(&manifest(
            "Role",
            "own-hidden",
            json!({"assumeRolePolicy": trust}),
        ))
        .await?;
    let failed = failure(cluster, &role, "failed").await?;
    assert_eq!(proxy.writes_since(start), [], "{failed}");
    failure(cluster, &role, "AccessDenied").await?;
    refusal.release();
    cluster
        .wait_until(&role, "the adoption", is_settled)
        .await?;
    assert!(
        proxy
            .writes_since(start)
            .iter()
            .all(|call| call.action != "CreateRole")
    );

    let inline = manifest(
        "RolePolicy",
        "own-inline",
        json!({"role": "own-hidden", "policy": permissions()}),
    );
    let inline = cluster
        .wait_until(
            &cluster.apply_value(&inline).await?,
            "the inline policy",
            is_settled,
        )
        .await?;
    assert_eq!(
        inline["status"]["atProvider"]["id"],
        "own-hidden:own-inline"
    );
    Ok(())
}
