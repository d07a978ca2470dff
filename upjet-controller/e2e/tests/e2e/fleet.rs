//! Looking at many objects and replicas at once.

use std::time::Duration;

use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, scaled};
use upjet_testkit::{Process, TIMEOUT, condition, eventually_within, http_get};

/// The calls to create a resource that have returned.
pub(crate) const CREATES: &str = "upjet_resource_ext_api_duration_count{operation=\"create\"}";

/// How long to wait for work that grows with the scale.
pub(crate) fn long_timeout() -> Duration {
    scaled(TIMEOUT * 2, TIMEOUT * 20)
}

pub(crate) fn is_ready(object: &Value) -> bool {
    ["Ready", "Synced"]
        .iter()
        .all(|wanted| condition(object, wanted)["status"] == "True")
}

/// Waits until each of `objects` in turn is as `holds` wants it, and returns them as they then
/// were.
pub(crate) async fn all(
    rig: &Rig,
    objects: &[Value],
    holds: impl Fn(&Value) -> bool,
) -> Result<Vec<Value>> {
    let mut latest = Vec::new();
    for object in objects {
        latest.push(
            rig.cluster
                .wait_until_within(long_timeout(), object, "its final state", &holds)
                .await?,
        );
    }
    Ok(latest)
}

pub(crate) async fn scrape(replica: &Process) -> Result<String> {
    let address = replica.address_of("/metrics").await?;
    Ok(http_get(&format!("http://{address}/metrics")).await?.body)
}

/// A count among the replica's metrics. See [`Process::metric`].
pub(crate) async fn metric(replica: &Process, series: &str) -> Result<usize> {
    Ok(replica.metric(series).await? as usize)
}

pub(crate) async fn wait_metric(replica: &Process, series: &str, wanted: usize) -> Result {
    let probe = || async {
        match metric(replica, series).await {
            Ok(value) if value == wanted => Ok(()),
            other => Err(other),
        }
    };
    Ok(eventually_within(long_timeout(), &format!("{series} to be {wanted}"), probe).await?)
}

/// Applies a cluster-scoped object that uses the provider config `config`.
pub(crate) async fn apply_under(
    rig: &Rig,
    config: &str,
    kind: &str,
    name: &str,
    arguments: Value,
) -> Result<Value> {
    let spec = json!({"forProvider": arguments, "providerConfigRef": {"name": config}});
    Ok(rig
        .cluster
        .apply_value(&rig.manifest(kind, name, spec))
        .await?)
}
