//! What a deletion waits for.

use serde_json::{Value, json};
use upjet_e2e::Result;
use upjet_testkit::{Vault, When, object};

use super::{aws, aws_writes, create, id, says, stops_without, vault_provider, vault_writes, vpcs};

const WAITS: &str = "deletion waits for";

#[tokio::test]
async fn a_resource_stays_until_other_finalizers_are_gone() -> Result {
    const FINALIZER: &str = "example.org/backup-first";
    const PATH: &str = "sys/policies/acl/backed-up";
    let vault = Vault::shared().await?;
    let rig = vault_provider(vault).await?;
    let fields = json!({"name": "backed-up", "policy": "# grants nothing"});
    let mut manifest = rig.manifest("vault/Policy", "policy", json!({"forProvider": fields}));
    manifest["metadata"]["finalizers"] = json!([FINALIZER]);
    let policy = rig.create(&manifest).await?;
    rig.quiesce().await?;

    let mark = vault.mark();
    let api_version = format!("{}.example.org/v1beta1", rig.namespace);
    let config = object(&api_version, "ProviderConfig", "", "default");
    rig.cluster.delete(&policy).await?;
    rig.cluster.delete(&config).await?;
    let waiting = stops_without(&rig, &policy, WAITS, || vault_writes(vault, mark, PATH)).await?;
    assert!(says(&waiting, FINALIZER), "{waiting:#}");
    let waiting = rig.reconcile(&policy).await?;
    assert!(vault.read(PATH).await?.is_some());
    assert!(rig.cluster.find(&config).await?.is_some());

    let finalizers = waiting["metadata"]["finalizers"].as_array();
    let finalizers = finalizers.into_iter().flatten();
    let others: Vec<_> = finalizers.filter(|it| *it != FINALIZER).collect();
    let patch = json!({"metadata": {"finalizers": others}});
    rig.cluster.patch(&policy, patch).await?;
    rig.cluster.wait_gone(&policy).await?;
    assert_eq!(vault.read(PATH).await?, None);
    Ok(rig.cluster.wait_gone(&config).await?)
}

#[tokio::test]
async fn a_vpc_goes_after_the_subnet_that_is_deleted_with_it() -> Result {
    const RANGE: &str = "10.113.0.0/16";
    const PAUSED: &str = "crossplane.io/paused";
    let (rig, moto, proxy) = aws().await?;
    let vpc = create(rig, "ec2/VPC", "last-out", json!({"cidrBlock": RANGE})).await?;
    let fields = json!({"cidrBlock": "10.113.1.0/24", "vpcIdRef": {"name": "last-out"}});
    let subnet = create(rig, "ec2/Subnet", "first-out", fields).await?;

    let mark = proxy.mark();
    let slow = proxy.hold_before(When::action("DeleteSubnet").containing(id(&subnet)));
    // The pause makes the two deletions arrive together, however slow the test is.
    rig.annotate(&vpc, PAUSED, "true").await?;
    rig.cluster.delete(&vpc).await?;
    rig.cluster.delete(&subnet).await?;
    slow.wait_hits(1).await?;
    rig.annotate(&vpc, PAUSED, Value::Null).await?;
    let too_early = || aws_writes(proxy, mark, &format!("VpcId={}", id(&vpc)));
    let waiting = stops_without(rig, &vpc, WAITS, too_early).await?;
    assert!(says(&waiting, "first-out"), "{waiting:#}");

    slow.release();
    rig.cluster.wait_gone(&vpc).await?;
    let mut writes = proxy.writes_since(mark);
    writes.retain(|call| call.body.contains(id(&vpc)) || call.body.contains(id(&subnet)));
    let actions: Vec<_> = writes.iter().map(|call| &call.action).collect();
    assert_eq!(actions, ["DeleteSubnet", "DeleteVpc"]);
    assert_eq!(vpcs(moto, RANGE).await?, [""; 0]);
    Ok(())
}
