//! Upstream's examples on moto, with upstream's CRDs installed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use upjet::{Options, crd::Endpoint};
use upjet_testkit::{Cluster, Mark, Moto, Proxy, eventually, free_port};

use crate::{
    Result,
    running::{self, Running, is_settled},
    upstream::{self, Upstream, api_version, defines, items},
};

/// Those that moto can emulate, and that the plugin does not wait long for.
const EXAMPLES: [&str; 16] = [
    "cloudwatchlogs/cluster/v1beta1/group",
    "ec2/cluster/v1beta1/networkinterface",
    "ec2/cluster/v1beta1/route",
    "ec2/cluster/v1beta1/routetableassociation",
    "ec2/cluster/v1beta1/securitygrouprule",
    "ec2/cluster/v1beta1/subnet",
    "ecr/cluster/v1beta1/repository",
    "iam/cluster/v1beta1/role",
    "iam/cluster/v1beta1/rolepolicy",
    "s3/cluster/v1beta1/bucketpublicaccessblock",
    "s3/cluster/v1beta1/bucketversioning",
    "secretsmanager/cluster/v1beta1/secret",
    "secretsmanager/cluster/v1beta1/secretversion",
    "sns/cluster/v1beta1/topic",
    "ssm/cluster/v1beta1/parameter",
    "iam/namespaced/v1beta1/accountalias",
];
const STATE: &str = "upjet.rs/state";

#[tokio::test(flavor = "multi_thread")]
async fn upstreams_examples_are_created_left_alone_and_deleted() -> Result {
    let Some(upstream) = upstream::get("upstreams_examples_are_created_left_alone_and_deleted").await? else {
        return Ok(());
    };
    let (cluster, moto, certificates) = (Cluster::shared().await?, Moto::shared().await?, TempDir::new()?);
    let (proxy, mut options) = (Proxy::start(moto).await?, running::options(cluster).await?);
    let manifests = manifests(upstream)?;
    install_crds(cluster, upstream, &manifests, &webhook(&mut options, &certificates)?).await?;
    running::configure(cluster, &upstream.catalog.root_group, &proxy).await?;
    let provider = Running::start(&upstream.definition, &options)?;

    let mut objects = Vec::new();
    for manifest in &manifests {
        let applied = eventually("the webhook to convert", || cluster.apply_value(manifest)).await?;
        objects.extend(in_stored_version(upstream, applied));
    }
    let kinds: BTreeSet<_> =
        objects.iter().map(|it| (api_version(it).0.split('.').next(), it["kind"].as_str())).collect();
    println!("{} objects of {} kinds", objects.len(), kinds.len());
    assert!(kinds.len() >= 20);
    all(cluster, &objects, "settled", is_settled).await?;
    check_conversion(cluster, &manifests, &objects).await?;

    polls(&proxy, 1).await?;
    let (ours, theirs) = (cluster.mark(), proxy.mark());
    polls(&proxy, 1).await?;
    provider.stop().await?;
    let provider = Running::start(&upstream.definition, &options)?;
    polls(&proxy, 2).await?;
    assert_silence(cluster, ours)?;

    // Without our stored state, the objects are as the Go provider leaves them.
    provider.stop().await?;
    for object in &objects {
        cluster.patch(object, json!({"metadata": {"annotations": {STATE: null}}})).await?;
    }
    let provider = Running::start(&upstream.definition, &options)?;
    all(cluster, &objects, "adopted", |it| is_settled(it) && it["metadata"]["annotations"][STATE].is_string()).await?;
    assert_eq!(proxy.writes_since(theirs), []);

    // Unlike AWS, moto deletes a policy that is attached, and then cannot detach it.
    let (attachments, rest): (Vec<_>, _) = objects.iter().partition(|it| it["kind"] == "RolePolicyAttachment");
    for wave in [attachments, rest] {
        for object in &wave {
            cluster.delete(object).await?;
        }
        for object in wave {
            cluster.wait_gone(object).await?;
        }
    }
    assert!(!moto.query("iam", "ListRoles", &[]).await?.contains("sample-role"));
    assert_eq!(moto.s3("HEAD", "/example-random", "").await?.status, 404);
    provider.stop().await
}

/// Examples repeat what they depend on; the first of each name is taken.
fn manifests(upstream: &Upstream) -> Result<Vec<Json>> {
    let mut manifests = BTreeMap::new();
    for name in EXAMPLES {
        for manifest in upstream::example(&upstream.path.join(format!("examples/{name}.yaml")))? {
            let key = json!([api_version(&manifest).0, manifest["kind"], manifest["metadata"]["name"]]);
            manifests.entry(key.to_string()).or_insert(manifest);
        }
    }
    Ok(manifests.into_values().collect())
}

fn webhook(options: &mut Options, dir: &TempDir) -> Result<Endpoint> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(dir.path().join("tls.key"), identity.signing_key.serialize_pem())?;
    fs::write(dir.path().join("tls.crt"), identity.cert.pem())?;
    (options.certs_dir, options.webhook_port) = (Some(dir.path().display().to_string()), free_port()?);
    let url = options.webhook_url.insert(format!("https://127.0.0.1:{}", options.webhook_port));
    Ok(Endpoint::url(url).ca_bundle(identity.cert.pem().as_bytes()))
}

/// Installs the CRDs as packaging leaves them: each with a conversion webhook.
async fn install_crds(cluster: &Cluster, upstream: &Upstream, manifests: &[Json], endpoint: &Endpoint) -> Result {
    let is_config = |crd: &Json| crd["spec"]["names"]["kind"].as_str().is_some_and(|it| it.contains("ProviderConfig"));
    let needed = upstream.crds.iter().filter(|crd| is_config(crd) || manifests.iter().any(|it| defines(crd, it)));
    for mut crd in needed.cloned() {
        crd["spec"]["conversion"] = json!({"strategy": "Webhook"});
        cluster.apply_value(&endpoint.connect(crd)).await?;
    }
    Ok(())
}

/// A handle on a managed resource that works while the webhook is down.
fn in_stored_version(upstream: &Upstream, mut object: Json) -> Option<Json> {
    let crd = upstream.crds.iter().find(|crd| defines(crd, &object))?;
    let stored = items(&crd["spec"]["versions"]).iter().find(|version| version["storage"] == true)?;
    object["apiVersion"] = format!("{}/{}", api_version(&object).0, stored["name"].as_str()?).into();
    Some(object)
}

async fn check_conversion(cluster: &Cluster, manifests: &[Json], objects: &[Json]) -> Result {
    let is_versioning = |it: &&Json| it["kind"] == "BucketVersioning";
    let old = cluster.get(manifests.iter().find(is_versioning).ok_or("no example")?).await?;
    let new = cluster.get(objects.iter().find(is_versioning).ok_or("no object")?).await?;
    let [old, new] = [&old, &new].map(|it| &it["status"]["atProvider"]["versioningConfiguration"]);
    assert_eq!((&old[0], &new["status"]), (new, &json!("Enabled")));
    Ok(())
}

/// Waits until `holds` is true of every object, and shows all those that it is not true of.
async fn all(cluster: &Cluster, objects: &[Json], what: &str, holds: impl Fn(&Json) -> bool) -> Result {
    let probe = || async {
        let mut waiting = Vec::new();
        for object in objects {
            let it = cluster.get(object).await.map_err(|error| error.to_string())?;
            waiting.extend(
                (!holds(&it))
                    .then(|| format!("{} {}: {}", it["kind"], it["metadata"]["name"], it["status"]["conditions"])),
            );
        }
        if waiting.is_empty() { Ok(()) } else { Err(waiting.join("\n")) }
    };
    Ok(eventually(&format!("every object to be {what}"), probe).await?)
}

/// Waits until resources of several services have each been read `count` more times.
async fn polls(proxy: &Proxy, count: usize) -> Result {
    let mark = proxy.mark();
    let reads = |action: &str| proxy.calls_since(mark).iter().filter(|call| call.action == action).count();
    let actions = ["GetTopicAttributes", "GetRolePolicy", "DescribeRepositories", "DescribeLogGroups", "GetParameter"];
    let probe = || async { actions.iter().find(|action| reads(action) < count).map_or(Ok(()), Err) };
    Ok(eventually("more polls", probe).await?)
}

fn assert_silence(cluster: &Cluster, since: Mark) -> Result {
    let mut writes = cluster.writes_since(since)?;
    writes.retain(|write| write.uri.contains("upbound.io") || write.name.starts_with("upjet"));
    assert_eq!(writes, []);
    Ok(())
}
