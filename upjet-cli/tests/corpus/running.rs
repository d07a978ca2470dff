//! The example provider, running in this process against a cluster and moto.

use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::task::JoinHandle;
use upjet::{CancellationToken, Definition, Options, SetupError};
use upjet_testkit::{Cluster, Proxy, condition, object};

use crate::{Result, upstream};

pub(crate) struct Running(
    CancellationToken,
    JoinHandle<std::result::Result<(), SetupError>>,
);

impl Running {
    pub(crate) fn start(definition: &str, options: &Options) -> Result<Self> {
        let definition = provider_aws::with_default_tags(provider_aws::with_configs(
            Definition::from_yaml(definition)?,
        ));
        let (options, stop) = (options.clone(), CancellationToken::new());
        Ok(Self(
            stop.clone(),
            tokio::spawn(async move { definition.run(&options, stop).await }),
        ))
    }

    pub(crate) async fn stop(self) -> Result {
        self.0.cancel();
        Ok(self.1.await??)
    }
}

pub(crate) async fn options(cluster: &Cluster) -> Result<Options> {
    let mut options = upstream::options().await?;
    (options.kubeconfig, options.namespace) =
        (Some(cluster.kubeconfig().into()), Some("default".into()));
    (options.metrics_bind_address, options.health_probe_bind_addr) =
        (Some("0".into()), Some("0".into()));
    options.poll = Duration::from_secs(5);
    Ok(options)
}

/// Writes the provider configs called `default` under `root`. They send every service's calls to `proxy`.
pub(crate) async fn configure(cluster: &Cluster, root: &str, proxy: &Proxy) -> Result {
    let mut secret = object("v1", "Secret", "default", root);
    secret["stringData"] = json!({"file": "[default]\naws_access_key_id = fake-id\naws_secret_access_key = fake-key\n"});
    cluster.apply_value(&secret).await?;
    for (root_group, kind) in [
        (root.to_owned(), "ProviderConfig"),
        (root.replacen('.', ".m.", 1), "ClusterProviderConfig"),
    ] {
        let mut config = object(&format!("{root_group}/v1beta1"), kind, "", "default");
        config["spec"] = json!({
            "credentials": {"source": "Secret", "secretRef": {"namespace": "default", "name": root, "key": "file"}},
            "endpoint": {"url": {"type": "Static", "static": proxy.url()}, "hostnameImmutable": true},
            "s3_use_path_style": true,
            "skip_credentials_validation": true,
            "skip_metadata_api_check": true,
            "skip_region_validation": true,
            "skip_requesting_account_id": true,
        });
        cluster.apply_value(&config).await?;
    }
    Ok(())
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
