//! The example provider, running in this process against a cluster and moto.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value as Json, json};
use tokio::task::JoinHandle;
use upjet::{CancellationToken, Definition, Options, SetupError};
use upjet_testkit::{Cluster, Proxy, condition, eventually, free_port, http_get, object};

use crate::{Result, upstream};

pub(crate) struct Running {
    stop: CancellationToken,
    task: JoinHandle<std::result::Result<(), SetupError>>,
    metrics_url: String,
}

impl Running {
    pub(crate) fn start(definition: Definition, options: &Options) -> Result<Self> {
        let definition = provider_aws::with_default_tags(definition);
        let metrics = format!("127.0.0.1:{}", free_port()?);
        let metrics_url = format!("http://{metrics}/metrics");
        let mut options = options.clone();
        options.metrics_bind_address = Some(metrics);
        let stop = CancellationToken::new();
        let shutdown = stop.clone();
        let task = tokio::spawn(async move { definition.run(&options, shutdown).await });
        Ok(Self {
            stop,
            task,
            metrics_url,
        })
    }

    /// Waits for `count` more polls of each of `objects`, which must be all that the provider has.
    pub(crate) async fn polls(&self, objects: &[Json], count: usize) -> Result {
        let mut kinds = BTreeMap::<String, usize>::new();
        for object in objects {
            let (group, version) = upstream::api_version(object);
            let kind = object["kind"].as_str().unwrap_or_default();
            *kinds
                .entry(format!("{group}/{version}, Kind={kind}"))
                .or_default() += 1;
        }
        let before = eventually("the metrics", || http_get(&self.metrics_url))
            .await?
            .body;
        let probe = || async {
            let now = http_get(&self.metrics_url).await?.body;
            for (kind, objects) in &kinds {
                // Metrics count by kind, and jitter can put all objects but one a poll ahead.
                let wanted = reconciles(&before, kind) + (count + 1) * objects - 1;
                if reconciles(&now, kind) < wanted {
                    return Err(format!("fewer than {wanted} reconciles of {kind}").into());
                }
            }
            Result::Ok(())
        };
        Ok(eventually("more polls", probe).await?)
    }

    pub(crate) async fn stop(self) -> Result {
        self.stop.cancel();
        Ok(self.task.await??)
    }
}

/// How many reconciles of a kind a scrape reports.
fn reconciles(metrics: &str, kind: &str) -> usize {
    let series = format!("upjet_reconciles_total{{gvk=\"{kind}\"}} ");
    let sample = metrics.lines().find_map(|line| line.strip_prefix(&series));
    sample.map_or(0, |count| {
        count.parse().expect("a counter is a whole number")
    })
}

pub(crate) async fn options(cluster: &Cluster) -> Result<Options> {
    let mut options = upstream::options().await?;
    options.kubeconfig = Some(cluster.kubeconfig().into());
    options.namespace = Some("default".into());
    options.health_probe_bind_addr = Some("0".into());
    options.poll = Duration::from_secs(5);
    Ok(options)
}

/// Writes the provider configs called `default` under `root`. They send every service's calls to
/// `proxy`.
pub(crate) async fn configure(cluster: &Cluster, root: &str, proxy: &Proxy) -> Result {
    cluster.apply_value(&keys(root)).await?;
    for config in configs(root, "default", proxy.url()) {
        cluster.apply_value(&config).await?;
    }
    Ok(())
}

/// The Secret that the [`configs`] under `root` read.
pub(crate) fn keys(root: &str) -> Json {
    let mut secret = object("v1", "Secret", "default", root);
    secret["stringData"] = json!({"file": "[default]\naws_access_key_id = fake-id\naws_secret_access_key = fake-key\n"});
    secret
}

/// A provider config of each scope, which sends every service's calls to `url`.
pub(crate) fn configs(root: &str, name: &str, url: &str) -> Vec<Json> {
    let config = |root_group: &str, kind| {
        let mut config = object(&format!("{root_group}/v1beta1"), kind, "", name);
        config["spec"] = json!({
            "credentials": {"source": "Secret", "secretRef": {"namespace": "default", "name": root, "key": "file"}},
            "endpoint": {"url": {"type": "Static", "static": url}, "hostnameImmutable": true},
            "s3_use_path_style": true,
            "skip_credentials_validation": true,
            "skip_metadata_api_check": true,
            "skip_region_validation": true,
            "skip_requesting_account_id": true,
        });
        config
    };
    let namespaced = config(&root.replacen('.', ".m.", 1), "ClusterProviderConfig");
    vec![config(root, "ProviderConfig"), namespaced]
}

/// The values of `${data.KEY}` in upstream's examples, as moto has them.
pub(crate) fn example_data() -> Json {
    json!({
        "aws_account_id": "123456789012",
        "aws_ami.ubuntu.id": "ami-12c6146b",
        "aws_caller_identity.current.account_id": "123456789012",
        "aws_caller_identity.current.arn": "arn:aws:iam::123456789012:root",
        "aws_canonical_user_id.current.id": "75aa57f09aa0c8caeab4f8c24e99d10f8e7faeebf76c078efc7c6caea54ba06a",
        "aws_peer_account_id": "210987654321",
        "aws_peer_account_root_user_email": "peer@example.org",
        "aws_region": "us-west-1",
        "aws_region.peer.name": "us-east-1",
    })
}

pub(crate) fn is_settled(object: &Json) -> bool {
    ["Ready", "Synced", "UpToDate"]
        .iter()
        .map(|name| condition(object, name))
        .all(|condition| {
            condition["status"] == "True"
                && condition["observedGeneration"] == object["metadata"]["generation"]
        })
}
