//! The floor under a poll: what the provider's Read costs with no controller around it.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use upjet::{
    Native, Options, PluginSource, Provider, Terraformed, Value, json,
    model::{Credentials, Instance, Selection},
};
use upjet_testkit::Usage;

use crate::{
    support::{self, Result, cloud::Cloud, network::Network, pace::WORKERS},
    workload::Workload,
};

const READS: u32 = 20_000;

/// CPU per Read of the Rust resource, and of the plugin's process alone, in microseconds.
pub(crate) async fn micros() -> Result<(f64, f64)> {
    let cloud = Cloud::new()?;
    let block = json!({"directory": cloud.path()});
    let backend = serde_json::from_value(block.clone())?;
    let fields = json!({
        "cidr": "10.0.0.0/24", "description": "new", "mtu": 1500, "zone": "",
        "tags": {"team": "platform", "stage": "production"},
    });
    let mut network: Network = serde_json::from_value(fields)?;
    network.create(&backend).await?;
    let id = serde_json::to_value(&network)?["id"]
        .as_str()
        .ok_or("no ID")?
        .to_owned();

    let before = Usage::of(std::process::id())?.cpu;
    for _ in 0..READS {
        network = network.read(&backend).await?.ok_or("the network is gone")?;
    }
    let native = Usage::of(std::process::id())?.cpu - before;
    let per_read = |cpu: Duration| cpu.as_secs_f64() * 1e6 / f64::from(READS);
    Ok((
        per_read(native),
        per_read(plugin_cpu(Credentials::new(block), &id).await?),
    ))
}

async fn plugin_cpu(credentials: Credentials, id: &str) -> Result<Duration> {
    let mut options = Options::default();
    options.plugin_dir = Some(Workload::Files.built("plugins"));
    let plugin = PluginSource::from("upjet/peer").open(&options)?;
    let schema = plugin
        .schema(&Selection::resources([Network::TYPE]))
        .await?
        .resources[Network::TYPE]
        .clone();
    let session = plugin.configure(&Arc::new(credentials)).await?;
    let current: Instance = session
        .read(&schema, &session.import(&schema, id).await?)
        .await?;
    if current.state.get("zone") != &Value::from("zone-a") {
        return Err("the plugin did not find the network".into());
    }
    let worker = || async {
        for _ in 0..READS / WORKERS as u32 {
            session.read(&schema, &current).await?;
        }
        Ok::<_, upjet::Error>(())
    };
    // A process's finished children count once they are waited for, and the start is small beside
    // the reads.
    let before = support::finished_children_cpu(std::process::id())?;
    try_join_all((0..WORKERS).map(|_| worker())).await?;
    drop(session);
    plugin.shutdown().await;
    Ok(support::finished_children_cpu(std::process::id())? - before)
}
