//! Looking at many objects and replicas at once.

use std::time::Duration;

use serde_json::{Value, json};
use upjet_testkit::{Process, TIMEOUT, condition, eventually_within, http_get, object};

use crate::support::{Result, Rig, scaled};

pub(crate) const METRICS: [&str; 2] = ["--metrics-bind-address", "127.0.0.1:0"];

/// How long to wait for work that grows with the scale.
pub(crate) fn patience() -> Duration {
    scaled(TIMEOUT * 2, TIMEOUT * 20)
}

pub(crate) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(crate) fn is_ready(object: &Value) -> bool {
    ["Ready", "Synced"]
        .iter()
        .all(|wanted| condition(object, wanted)["status"] == "True")
}

/// Waits until each of `objects` in turn is as `holds` wants it, and returns them as they then were.
pub(crate) async fn all(
    rig: &Rig,
    objects: &[Value],
    holds: impl Fn(&Value) -> bool,
) -> Result<Vec<Value>> {
    let mut latest = Vec::new();
    for object in objects {
        latest.push(
            rig.cluster
                .wait_until_within(patience(), object, "its final state", &holds)
                .await?,
        );
    }
    Ok(latest)
}

/// How many lines of the replica's log are about `object` and contain `text`.
pub(crate) fn logged(replica: &Process, object: &Value, text: &str) -> usize {
    let name = format!("name={}", object["metadata"]["name"]);
    replica
        .output()
        .lines()
        .filter(|line| line.contains(&name) && line.contains(text))
        .count()
}

/// Where the replica says that it serves `what`.
pub(crate) fn address(replica: &Process, what: &str) -> Result<String> {
    let log = replica.output();
    let line = log
        .lines()
        .find(|line| line.contains(&format!("listening for {what}")));
    let (_, port) = line
        .and_then(|line| line.split_once("127.0.0.1:"))
        .ok_or("no address was logged")?;
    Ok(format!(
        "127.0.0.1:{}",
        port.chars()
            .take_while(char::is_ascii_digit)
            .collect::<String>()
    ))
}

pub(crate) async fn scrape(replica: &Process) -> Result<String> {
    Ok(
        http_get(&format!("http://{}/metrics", address(replica, "metrics")?))
            .await?
            .body,
    )
}

/// The sum of the series that start with `series`.
pub(crate) async fn metric(replica: &Process, series: &str) -> Result<usize> {
    let text = scrape(replica).await?;
    let values = text
        .lines()
        .filter(|line| line.starts_with(series))
        .filter_map(|line| line.rsplit(' ').next());
    Ok(values
        .map(str::parse::<usize>)
        .sum::<std::result::Result<_, _>>()?)
}

pub(crate) async fn wait_metric(replica: &Process, series: &str, wanted: usize) -> Result {
    let probe = || async {
        match metric(replica, series).await {
            Ok(value) if value == wanted => Ok(()),
            other => Err(other),
        }
    };
    Ok(eventually_within(patience(), &format!("{series} to be {wanted}"), probe).await?)
}

/// The Lease that a Go provider of the same name would use.
pub(crate) fn provider_lease(rig: &Rig) -> Value {
    let name = format!("crossplane-leader-election-provider-{}", rig.namespace);
    object("coordination.k8s.io/v1", "Lease", &rig.namespace, &name)
}

pub(crate) async fn holder(rig: &Rig) -> Result<Value> {
    Ok(rig.cluster.get(&provider_lease(rig)).await?["spec"]["holderIdentity"].take())
}

/// Waits for `count` renewals of the provider's Lease, in which time every replica has looked at it.
pub(crate) async fn renewals(rig: &Rig, count: usize) -> Result {
    let mut lease = rig.cluster.get(&provider_lease(rig)).await?;
    for _ in 0..count {
        let renewed = |latest: &Value| latest["spec"]["renewTime"] != lease["spec"]["renewTime"];
        lease = rig.cluster.wait_until(&lease, "a renewal", renewed).await?;
    }
    Ok(())
}

pub(crate) async fn shard_leases(rig: &Rig) -> Result<usize> {
    Ok(rig
        .cluster
        .list("coordination.k8s.io/v1", "Lease", &rig.namespace)
        .await?
        .len()
        - 1)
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
