//! The external name is edited, or put back by whoever applies the manifest.

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, Rig, annotation, until};
use upjet_testkit::Vault;

use super::{
    annotated, assert_holds_password, aws, aws_writes, create, elements, id, kubectl,
    password_manifest, published_password, says, stops_without, unmanaged_vpc, vault_provider,
    vault_writes, vpcs,
};
use crate::provider;

const NO_SUCH_RESOURCE: &str = "names no resource";

/// Applies `manifest` by force, as a GitOps tool does, and waits until the controller has seen it.
async fn reapply(rig: &Rig, manifest: &Value) -> Result<Value> {
    rig.cluster.apply_value(manifest).await?;
    rig.reconcile(manifest).await?;
    // A create that the first reconcile began has ended before the second is handled.
    rig.reconcile(manifest).await?;
    rig.settled(manifest).await
}

#[tokio::test]
async fn a_missing_name_that_is_applied_again_and_again_makes_one_vpc() -> Result {
    const RANGE: &str = "10.110.0.0/16";
    const PINNED: &str = "vpc-0123456789abcdef0";
    let (rig, moto, _) = aws().await?;
    let spec = json!({"forProvider": {"cidrBlock": RANGE}});
    let manifest = rig.manifest("ec2/VPC", "pinned", spec);
    let manifest = annotated(manifest, EXTERNAL_NAME, PINNED);
    let first = rig.create(&manifest).await?;

    for _ in 0..3 {
        let vpc = reapply(rig, &manifest).await?;
        assert_eq!(vpcs(moto, RANGE).await?, [id(&first)]);
        assert_eq!(id(&vpc), id(&first));
        assert_eq!(annotation(&vpc, EXTERNAL_NAME), PINNED);
    }

    let fields = json!({"cidrBlock": "10.110.1.0/24", "vpcIdRef": {"name": "pinned"}});
    let subnet = create(rig, "ec2/Subnet", "in-pinned", fields).await?;
    let filter = [
        ("Filter.1.Name", "vpc-id"),
        ("Filter.1.Value.1", id(&first)),
    ];
    let subnets = moto.query("ec2", "DescribeSubnets", &filter).await?;
    assert_eq!(elements(&subnets, "subnetId"), [id(&subnet)]);

    rig.remove(&subnet).await?;
    rig.remove(&first).await?;
    assert_eq!(vpcs(moto, RANGE).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_name_that_is_put_back_while_the_controller_is_down_causes_no_write() -> Result {
    const PINNED: &str = "00000000-0000-0000-0000-000000000001";
    let vault = Vault::start().await?;
    let mut rig = vault_provider(&vault).await?;
    let manifest = rig.manifest("vault/Entity", "pinned", json!({"forProvider": {}}));
    let manifest = annotated(manifest, EXTERNAL_NAME, PINNED);
    let first = rig.create(&manifest).await?;

    let mark = vault.mark();
    rig.stop(upjet_testkit::Signal::Term).await?;
    rig.cluster.apply_value(&manifest).await?;
    rig.resume().await?;
    rig.polls(&[&first], 3).await?;
    assert_eq!(vault_writes(&vault, mark, "identity/"), [""; 0]);
    rig.assert_silence(&[&first]).await?;
    let entity = rig.settled(&first).await?;
    assert_eq!(id(&entity), id(&first));
    assert_eq!(annotation(&entity, EXTERNAL_NAME), PINNED);

    rig.remove(&entity).await?;
    assert_eq!(vault.read("identity/entity/id?list=true").await?, None);
    Ok(())
}

#[tokio::test]
async fn a_name_that_kubectl_replace_puts_back_creates_nothing() -> Result {
    const PINNED: &str = "00000000-0000-0000-0000-000000000002";
    let vault = Vault::start().await?;
    let rig = vault_provider(&vault).await?;
    let manifest = rig.manifest("vault/Entity", "pinned", json!({"forProvider": {}}));
    let manifest = annotated(manifest, EXTERNAL_NAME, PINNED);
    let first = rig.create(&manifest).await?;

    let mark = vault.mark();
    kubectl(&rig, &["replace"], &manifest).await?;
    rig.polls(&[&first], 3).await?;
    assert_eq!(vault_writes(&vault, mark, "identity/"), [""; 0]);
    assert_eq!(id(&rig.cluster.get(&first).await?), id(&first));
    Ok(())
}

#[tokio::test]
async fn a_password_is_never_taken_from_its_external_name() -> Result {
    let rig = provider("random", "resources: {random_password: {}}")
        .start()
        .await?;
    let object = rig.create(&password_manifest(&rig, "db")).await?;
    let password = published_password(&rig, &object).await?;

    rig.annotate(&object, EXTERNAL_NAME, "prod-db").await?;
    rig.reconcile(&object).await?;
    assert_holds_password(&rig, &object, &password).await?;
    rig.failure(&object, NO_SUCH_RESOURCE).await?;

    rig.annotate(&object, EXTERNAL_NAME, annotation(&object, EXTERNAL_NAME))
        .await?;
    rig.reconcile(&object).await?;
    rig.settled(&object).await?;
    assert_holds_password(&rig, &object, &password).await
}

#[tokio::test]
async fn a_name_that_exists_moves_the_object_and_a_warning_names_what_it_let_go() -> Result {
    const RANGE: &str = "10.111.0.0/16";
    let (rig, moto, proxy) = aws().await?;
    let object = create(rig, "ec2/VPC", "repointed", json!({"cidrBlock": RANGE})).await?;
    let other = unmanaged_vpc(moto, RANGE).await?;

    let mark = proxy.mark();
    rig.annotate(&object, EXTERNAL_NAME, &*other).await?;
    let has_moved = |now: &Value| id(now) == other;
    rig.cluster.wait_until(&object, &other, has_moved).await?;
    rig.settled(&object).await?;
    let names_the_first = |event: &Value| {
        let text = event["message"].as_str().unwrap_or_default();
        event["type"] == "Warning"
            && event["reason"] == "ExternalResourceLetGo"
            && text.contains(id(&object))
    };
    until("a warning that names the first VPC", || async {
        let events = rig.cluster.events(&object).await?;
        Ok(events.iter().any(names_the_first))
    })
    .await?;

    rig.remove(&object).await?;
    assert_eq!(aws_writes(proxy, mark, &other), ["DeleteVpc"]);
    assert_eq!(vpcs(moto, RANGE).await?, [id(&object)]);
    Ok(())
}

#[tokio::test]
async fn a_name_that_does_not_exist_creates_nothing_while_the_bound_resource_does() -> Result {
    const RANGE: &str = "10.112.0.0/16";
    const MISTYPED: &str = "vpc-0fedcba9876543210";
    let (rig, moto, proxy) = aws().await?;
    let object = create(rig, "ec2/VPC", "mistyped", json!({"cidrBlock": RANGE})).await?;

    let mark = proxy.mark();
    rig.annotate(&object, EXTERNAL_NAME, MISTYPED).await?;
    let duplicates = || aws_writes(proxy, mark, "10.112.");
    let stopped = stops_without(rig, &object, NO_SUCH_RESOURCE, duplicates).await?;
    assert!(
        says(&stopped, MISTYPED) && says(&stopped, id(&object)),
        "{stopped:#}"
    );

    rig.annotate(&object, EXTERNAL_NAME, id(&object)).await?;
    assert_eq!(id(&rig.settled(&object).await?), id(&object));
    assert_eq!(vpcs(moto, RANGE).await?, [id(&object)]);
    Ok(())
}
