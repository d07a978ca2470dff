//! Changes that only a new resource can make.

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, Rig, annotation};
use upjet_testkit::{Moto, Proxy, Signal, When, condition};

use super::assert_unchanged;
use crate::provider;

const ALLOW: &str = "upjet.rs/allow-replacement";

#[tokio::test]
async fn a_password_is_replaced_only_on_request_and_only_once() -> Result {
    let mut rig = provider("random", "resources: {random_password: {}}")
        .start()
        .await?;
    let spec = json!({
        "forProvider": {"length": 20, "keepers": {"round": "1"}},
        "writeConnectionSecretToRef": {"namespace": rig.namespace, "name": "password"},
    });
    let object = rig
        .create(&rig.manifest("random/Password", "rotated", spec))
        .await?;
    let first = password(&rig).await?;

    rig.edit(&object, json!({"length": 24, "keepers": {"round": "2"}}))
        .await?;
    let refusal = rig.failure(&object, ALLOW).await?;
    assert!(
        refusal.contains("spec.forProvider.keepers") && refusal.contains("spec.forProvider.length"),
        "{refusal}"
    );
    assert_eq!(
        condition(&rig.cluster.get(&object).await?, "UpToDate")["reason"],
        "UpdateRestricted"
    );

    let keeping = json!({"managementPolicies": ["Observe", "Create", "Update", "LateInitialize"]});
    rig.cluster
        .patch(
            &object,
            json!({"metadata": {"annotations": {ALLOW: "true"}}, "spec": keeping}),
        )
        .await?;
    rig.failure(&object, "policies do not allow").await?;
    rig.cluster
        .patch(
            &object,
            json!({"spec": {"managementPolicies": ["*"], "deletionPolicy": "Orphan"}}),
        )
        .await?;
    rig.failure(&object, "policies do not allow").await?;
    assert_eq!(password(&rig).await?, first);

    // That the user asked for it must outlast the controller.
    rig.stop(Signal::Kill).await?;
    rig.cluster
        .patch(&object, json!({"spec": {"deletionPolicy": "Delete"}}))
        .await?;
    rig.resume().await?;
    rig.settled(&object).await?;
    let second = password(&rig).await?;
    assert_eq!((first.len(), second.len()), (20, 24));

    rig.assert_silence(&[&object]).await?;
    assert_eq!(password(&rig).await?, second);
    Ok(())
}

#[tokio::test]
async fn a_vpc_is_replaced_once_although_the_controller_dies_half_way_and_never_for_drift() -> Result
{
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let definition = "resources: {aws_vpc: {group: ec2, kind: VPC}}";
    let mut rig = provider("aws", definition)
        .credentials(proxy.provider_config())
        .start()
        .await?;
    let old = rig
        .settled(
            &rig.apply("ec2/VPC", "moved", json!({"cidrBlock": "10.20.0.0/16"}))
                .await?,
        )
        .await?;
    let mark = proxy.mark();
    let writes = || {
        proxy
            .writes_since(mark)
            .into_iter()
            .map(|call| call.action)
            .collect::<Vec<_>>()
    };

    rig.edit(&old, json!({"cidrBlock": "10.21.0.0/16"})).await?;
    assert!(
        rig.failure(&old, ALLOW)
            .await?
            .contains("changing spec.forProvider.cidrBlock requires")
    );
    let invalid = json!({"metadata": {"annotations": {ALLOW: "true"}}, "spec": {"forProvider": {"cidrBlock": "wide"}}});
    rig.cluster.patch(&old, invalid).await?;
    rig.failure(&old, "wide").await?;
    assert_eq!(
        writes(),
        [""; 0],
        "nothing is destroyed unasked, or for a successor that cannot be made"
    );

    let destroyed = proxy.hold_after(When::action("DeleteVpc"));
    rig.edit(&old, json!({"cidrBlock": "10.21.0.0/16"})).await?;
    destroyed.wait_hits(1).await?;
    rig.stop(Signal::Kill).await?;
    destroyed.discard();
    rig.resume().await?;
    let new = rig.settled(&old).await?;
    assert_ne!(
        annotation(&new, EXTERNAL_NAME),
        annotation(&old, EXTERNAL_NAME)
    );
    assert_eq!(new["status"]["atProvider"]["cidrBlock"], "10.21.0.0/16");
    assert_unchanged(&rig, &[&new]).await?;

    let _drift = proxy.rewrite(When::action("DescribeVpcs"), |reply| {
        reply.replace("10.21.", "10.22.")
    });
    rig.failure(&new, "The spec did not change").await?;
    assert_eq!(writes(), ["DeleteVpc", "CreateVpc"]);
    Ok(())
}

#[tokio::test]
async fn reverting_a_refused_change_leaves_the_resource_as_it_was() -> Result {
    let rig = provider("random", "resources: {random_pet: {}}")
        .poll("1h")
        .start()
        .await?;
    let pet = rig
        .settled(
            &rig.apply("random/Pet", "kept", json!({"length": 2}))
                .await?,
        )
        .await?;
    rig.failure(&rig.edit(&pet, json!({"length": 3})).await?, ALLOW)
        .await?;
    let reverted: Value = rig
        .settled(&rig.edit(&pet, json!({"length": 2})).await?)
        .await?;
    assert_eq!(
        reverted["status"]["atProvider"],
        pet["status"]["atProvider"]
    );
    Ok(())
}

async fn password(rig: &Rig) -> Result<String> {
    Ok(rig
        .cluster
        .secret(&rig.namespace, "password")
        .await?
        .remove("attribute.result")
        .ok_or("no password")?)
}
