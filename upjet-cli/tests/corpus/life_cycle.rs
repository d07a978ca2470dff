//! Upstream's examples on moto, with upstream's CRDs installed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::Arc,
};

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use upjet::{
    Options, PluginSource, Provider,
    model::{Credentials, Instance},
};
use upjet_crd::Endpoint;
use upjet_testkit::{Cluster, Moto, Proxy, eventually, free_port};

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
/// These go first, so that it is not the deletion of their parent that removes them.
const PARTS: [&str; 6] = [
    "BucketPublicAccessBlock",
    "RolePolicy",
    "RolePolicyAttachment",
    "Route",
    "RouteTableAssociation",
    "SecurityGroupRule",
];
const STATE: &str = "upjet.rs/state";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a checkout of provider-upjet-aws in UPJET_UPSTREAM_AWS"]
async fn upstreams_examples_are_created_left_alone_and_deleted() -> Result {
    let upstream = upstream::get().await?;
    let cluster = Cluster::shared().await?;
    let moto = Moto::shared().await?;
    let certificates = TempDir::new()?;
    let proxy = Proxy::start(moto).await?;
    let mut options = running::options(cluster).await?;
    // The audit log records this user, and no other test here runs as it.
    options.kubeconfig = Some(cluster.controller_kubeconfig().into());
    let start = cluster.mark();
    let manifests = manifests(upstream)?;
    install_crds(
        cluster,
        upstream,
        &manifests,
        &webhook(&mut options, &certificates)?,
    )
    .await?;
    running::configure(cluster, &upstream.catalog.root_group, &proxy).await?;
    let start_provider = || {
        let definition = upstream::provider(&upstream.definition, &options)?;
        Running::start(definition, &options)
    };
    let provider = start_provider()?;

    let mut objects = Vec::new();
    for manifest in &manifests {
        let applied =
            eventually("the webhook to convert", || cluster.apply_value(manifest)).await?;
        objects.extend(in_stored_version(upstream, applied));
    }
    let kinds: BTreeSet<_> = objects
        .iter()
        .map(|it| (api_version(it).0.split('.').next(), it["kind"].as_str()))
        .collect();
    println!("{} objects of {} kinds", objects.len(), kinds.len());
    assert!(kinds.len() >= 20);
    all(cluster, &objects, "settled", is_settled).await?;
    check_conversion(cluster, &manifests, &objects).await?;
    assert!(
        cluster.writes_since(start)?.len() >= objects.len(),
        "silence proves nothing unless writes are seen"
    );

    // A role, route table, security group or bucket shows the parts that were attached to it only
    // at its next poll. The poll that is under way may have begun too early.
    provider.polls(&objects, 2).await?;
    let ours = cluster.mark();
    let theirs = proxy.mark();
    provider.polls(&objects, 2).await?;
    provider.stop().await?;
    let provider = start_provider()?;
    provider.polls(&objects, 2).await?;
    assert!(
        proxy.calls_since(theirs).len() >= 3 * objects.len(),
        "a poll reads the resource"
    );
    assert_eq!(cluster.writes_since(ours)?, []);

    // Without our stored state, the objects are as the Go provider leaves them.
    provider.stop().await?;
    for object in &objects {
        cluster
            .patch(object, json!({"metadata": {"annotations": {STATE: null}}}))
            .await?;
    }
    let provider = start_provider()?;
    all(cluster, &objects, "adopted", |it| {
        is_settled(it) && it["metadata"]["annotations"][STATE].is_string()
    })
    .await?;
    assert_eq!(proxy.writes_since(theirs), []);

    delete_all(cluster, upstream, moto, &objects).await?;
    provider.stop().await
}

/// Deletes the objects. A plugin process of the test's own must find each resource before, and none
/// afterwards.
async fn delete_all(
    cluster: &Cluster,
    upstream: &Upstream,
    moto: &Moto,
    objects: &[Json],
) -> Result {
    let plugin = PluginSource::from("hashicorp/aws").open(&upstream::options().await?)?;
    let session = plugin
        .configure(&Arc::new(Credentials::new(moto.provider_config())))
        .await?;
    let exists = async |object: &Json| -> Result<bool> {
        let mut kinds = upstream
            .catalog
            .scoped_kinds()
            .filter(|(kind, _)| object["kind"] == kind.name);
        let found = kinds
            .find(|(kind, scope)| upstream.catalog.group(kind, *scope) == api_version(object).0);
        let (kind, _) = found.ok_or("its kind is not served")?;
        let mut state = kind
            .layout
            .read_status(&kind.convert(object.clone(), &kind.version)?["status"]["atProvider"]);
        kind.schema.block().complete(&mut state);
        Ok(!session
            .read(&kind.schema, &Instance::new(state))
            .await?
            .state
            .is_null())
    };
    let (parts, rest): (Vec<_>, _) = objects
        .iter()
        .partition(|it| PARTS.iter().any(|kind| it["kind"] == *kind));
    for wave in [parts, rest] {
        let mut last_seen = Vec::new();
        for object in wave {
            let object = cluster.get(object).await?;
            assert!(exists(&object).await?, "no resource for {object}");
            last_seen.push(object);
        }
        for object in &last_seen {
            cluster.delete(object).await?;
        }
        for object in &last_seen {
            cluster.wait_gone(object).await?;
            assert!(!exists(object).await?, "the resource outlived {object}");
        }
    }
    plugin.shutdown().await;
    Ok(())
}

/// Examples repeat what they depend on; the first of each name is taken.
fn manifests(upstream: &Upstream) -> Result<Vec<Json>> {
    let mut manifests = BTreeMap::new();
    for name in EXAMPLES {
        for manifest in upstream::example(&upstream.path.join(format!("examples/{name}.yaml")))? {
            let key = json!([
                api_version(&manifest).0,
                manifest["kind"],
                manifest["metadata"]["name"]
            ]);
            manifests.entry(key.to_string()).or_insert(manifest);
        }
    }
    Ok(manifests.into_values().collect())
}

fn webhook(options: &mut Options, dir: &TempDir) -> Result<Endpoint> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(
        dir.path().join("tls.key"),
        identity.signing_key.serialize_pem(),
    )?;
    fs::write(dir.path().join("tls.crt"), identity.cert.pem())?;
    options.certs_dir = Some(dir.path().display().to_string());
    options.webhook_port = free_port()?;
    let url = options
        .webhook_url
        .insert(format!("https://127.0.0.1:{}", options.webhook_port));
    Ok(Endpoint::url(url).ca_bundle(identity.cert.pem().as_bytes()))
}

/// Installs the CRDs as packaging leaves them: each with a conversion webhook.
async fn install_crds(
    cluster: &Cluster,
    upstream: &Upstream,
    manifests: &[Json],
    endpoint: &Endpoint,
) -> Result {
    let is_config = |crd: &Json| {
        crd["spec"]["names"]["kind"]
            .as_str()
            .is_some_and(|it| it.contains("ProviderConfig"))
    };
    let needed = upstream
        .crds
        .iter()
        .filter(|crd| is_config(crd) || manifests.iter().any(|it| defines(crd, it)));
    for mut crd in needed.cloned() {
        crd["spec"]["conversion"] = json!({"strategy": "Webhook"});
        cluster.apply_value(&endpoint.connect(crd)).await?;
    }
    Ok(())
}

/// A handle on a managed resource that works while the webhook is down.
fn in_stored_version(upstream: &Upstream, mut object: Json) -> Option<Json> {
    let crd = upstream.crds.iter().find(|crd| defines(crd, &object))?;
    let stored = items(&crd["spec"]["versions"])
        .iter()
        .find(|version| version["storage"] == true)?;
    object["apiVersion"] =
        format!("{}/{}", api_version(&object).0, stored["name"].as_str()?).into();
    Some(object)
}

async fn check_conversion(cluster: &Cluster, manifests: &[Json], objects: &[Json]) -> Result {
    let is_versioning = |it: &&Json| it["kind"] == "BucketVersioning";
    let old = cluster
        .get(manifests.iter().find(is_versioning).ok_or("no example")?)
        .await?;
    let new = cluster
        .get(objects.iter().find(is_versioning).ok_or("no object")?)
        .await?;
    let [old, new] = [&old, &new].map(|it| &it["status"]["atProvider"]["versioningConfiguration"]);
    assert_eq!((&old[0], &new["status"]), (new, &json!("Enabled")));
    Ok(())
}

/// Waits until `holds` is true of every object, and shows all those that it is not true of.
async fn all(
    cluster: &Cluster,
    objects: &[Json],
    what: &str,
    holds: impl Fn(&Json) -> bool,
) -> Result {
    let probe = || async {
        let mut waiting = Vec::new();
        for object in objects {
            let it = cluster
                .get(object)
                .await
                .map_err(|error| error.to_string())?;
            waiting.extend((!holds(&it)).then(|| {
                format!(
                    "{} {}: {}",
                    it["kind"], it["metadata"]["name"], it["status"]["conditions"]
                )
            }));
        }
        if waiting.is_empty() {
            Ok(())
        } else {
            Err(waiting.join("\n"))
        }
    };
    Ok(eventually(&format!("every object to be {what}"), probe).await?)
}
