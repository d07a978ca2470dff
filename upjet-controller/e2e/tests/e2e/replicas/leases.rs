//! What the Leases and the metrics say about who works on what.

use serde_json::Value;
use upjet_e2e::{Result, Rig, annotation, name, until};
use upjet_testkit::{Process, eventually_within, object};

use crate::fleet::{long_timeout, metric};

/// The objects that a replica owns.
pub(super) const OWNED: &str = "crossplane_managed_resource_exists";
/// The reconciles that a replica has finished.
pub(super) const RECONCILES: &str = "upjet_reconciles_total";

/// The Lease that a Go provider of the same name would use.
pub(super) fn provider_lease(rig: &Rig) -> Value {
    let name = format!("crossplane-leader-election-provider-{}", rig.namespace);
    object("coordination.k8s.io/v1", "Lease", &rig.namespace, &name)
}

pub(super) async fn holder(rig: &Rig) -> Result<Value> {
    Ok(rig.cluster.get(&provider_lease(rig)).await?["spec"]["holderIdentity"].take())
}

/// Waits for `count` renewals of the provider's Lease, in which time every replica has looked at
/// it.
pub(super) async fn renewals(rig: &Rig, count: usize) -> Result {
    let mut lease = rig.cluster.get(&provider_lease(rig)).await?;
    for _ in 0..count {
        let renewed = |latest: &Value| latest["spec"]["renewTime"] != lease["spec"]["renewTime"];
        lease = rig.cluster.wait_until(&lease, "a renewal", renewed).await?;
    }
    Ok(())
}

/// The Leases of sharded replicas.
pub(super) async fn shard_leases(rig: &Rig) -> Result<Vec<Value>> {
    let mut leases = rig
        .cluster
        .list("coordination.k8s.io/v1", "Lease", &rig.namespace)
        .await?;
    leases.retain(|lease| name(lease) != name(&provider_lease(rig)));
    Ok(leases)
}

/// Waits until there are `count` shards, and each has published a claim that counts them all.
pub(super) async fn wait_for_shards(rig: &Rig, count: usize) -> Result {
    until("the shards to find each other", || async {
        let mut rings = Vec::new();
        for lease in shard_leases(rig).await? {
            let claim: Value = serde_json::from_str(annotation(&lease, "upjet.rs/claim"))?;
            rings.push(claim["ring"].as_array().map_or(0, Vec::len));
        }
        Ok(rings == vec![count; count])
    })
    .await
}

/// Waits until every replica has a share, the shares add up to `total`, and each replica holds as
/// many states as it owns objects.
pub(super) async fn divided(replicas: &[&Process], total: usize) -> Result {
    let probe = || async {
        let mut shares = Vec::new();
        for replica in replicas {
            let objects = metric(replica, OWNED).await?;
            let states = metric(replica, "upjet_state_cache_entries").await?;
            shares.push((objects, states));
        }
        let whole = shares.iter().map(|(objects, _)| objects).sum::<usize>() == total;
        let even = shares
            .iter()
            .all(|(objects, states)| *objects > 0 && objects == states);
        if whole && even {
            Result::Ok(())
        } else {
            Err(format!("objects and states: {shares:?}").into())
        }
    };
    Ok(eventually_within(long_timeout(), "the objects to be divided", probe).await?)
}
