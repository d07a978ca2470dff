//! Who works on what, as replicas come and go.

use serde_json::json;
use upjet_e2e::{Result, name, until};
use upjet_testkit::{Process, Signal, TIMEOUT};

use super::leases::{RECONCILES, divided, holder, provider_lease, renewals, shard_leases};
use crate::{
    fleet::{CREATES, all, is_ready, metric, wait_metric},
    provider,
};

const PETS: &str = "resources: {random_pet: {}}";
const COUNT: usize = 45;

#[tokio::test]
async fn shards_divide_the_objects_and_drop_the_state_of_those_that_move() -> Result {
    let rig = provider("random", PETS)
        .poll("1h")
        .flags(&["--sharding"])
        .start()
        .await?;
    let mut pets = Vec::new();
    for number in 0..COUNT {
        pets.push(
            rig.apply("random/Pet", &format!("pet{number}"), json!({}))
                .await?,
        );
    }
    let second = rig.replica().await?;
    let third = rig.replica().await?;
    let pets = all(&rig, &pets, is_ready).await?;
    let replicas = [&rig.controller, &second, &third];
    divided(&replicas, COUNT).await?;
    let mut creates = 0;
    for replica in replicas {
        creates += metric(replica, CREATES).await?;
    }
    assert_eq!(creates, COUNT);

    rig.stop(Signal::Term).await?;
    third.signal(Signal::Term)?;
    // Whichever replica counted the provider config's users, the one that is left must go on.
    rig.remove(&pets[0]).await?;
    rig.settled(&rig.apply("random/Pet", "late", json!({})).await?)
        .await?;
    divided(&[&second], COUNT).await?;
    rig.quiesce().await?;
    for pet in &pets[1..] {
        assert_eq!(
            rig.cluster.get(pet).await?["status"]["atProvider"],
            pet["status"]["atProvider"]
        );
    }

    assert!(third.wait(TIMEOUT).await?.success());
    second.signal(Signal::Term)?;
    assert!(second.wait(TIMEOUT).await?.success());
    assert_eq!(shard_leases(&rig).await?.len(), 0);
    assert_eq!(holder(&rig).await?, json!(null));
    Ok(())
}

#[tokio::test]
async fn a_go_provider_a_leader_and_shards_never_work_together() -> Result {
    let mut rig = provider("random", PETS)
        .flags(&["--leader-election"])
        .start()
        .await?;
    wait_metric(&rig.controller, "upjet_active", 1).await?;
    rig.stop(Signal::Term).await?;
    let lease = provider_lease(&rig);
    rig.cluster
        .patch(
            &lease,
            json!({"spec": {"holderIdentity": "go", "leaseDurationSeconds": 3600}}),
        )
        .await?;
    let pet = rig.apply("random/Pet", "waiting", json!({})).await?;
    let mark = rig.cluster.mark();
    rig.resume().await?;
    until("the replica to look at the Lease a second time", || async {
        let requests = rig.requests_since(mark)?;
        Ok(requests.iter().filter(|it| it.resource == "leases").count() >= 2)
    })
    .await?;
    assert_eq!(metric(&rig.controller, "upjet_active").await?, 0);
    assert_eq!(rig.cluster.get(&pet).await?, pet);

    // This is how a Go provider lets go.
    rig.cluster
        .patch(
            &lease,
            json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}}),
        )
        .await?;
    rig.settled(&pet).await?;
    rig.flags.push("--sharding".into());
    let shard = rig.replica().await?;

    renewals(&rig, 2).await?;
    assert_eq!(metric(&shard, RECONCILES).await?, 0);

    rig.stop(Signal::Term).await?;
    wait_metric(&shard, "crossplane_managed_resource_ready", 1).await?;
    rig.flags.pop();
    rig.resume().await?;
    renewals(&rig, 2).await?;
    assert_eq!(metric(&rig.controller, RECONCILES).await?, 0);
    Ok(())
}

#[tokio::test]
async fn the_environment_of_a_go_provider_is_honoured() -> Result {
    let rig = provider("random", PETS).start().await?;
    rig.stop(Signal::Term).await?;
    let mut command = rig.command("run");
    command.args(&rig.flags).envs([
        ("LEADER_ELECTION", "true"),
        ("ENABLE_MANAGEMENT_POLICIES", "false"),
        ("ENABLE_CHANGE_LOGS", "1"),
        ("TERRAFORM_VERSION", "1.5.7"),
    ]);
    let controller = Process::spawn(command)?;
    let observed = rig.manifest(
        "random/Pet",
        "observed",
        json!({"forProvider": {}, "managementPolicies": ["Observe"]}),
    );
    rig.failure(
        &rig.cluster.apply_value(&observed).await?,
        "the feature is not enabled",
    )
    .await?;
    assert!(holder(&rig).await?.is_string());
    assert_eq!(controller.output().matches("has no effect").count(), 1);
    Ok(())
}

#[tokio::test]
async fn no_work_starts_while_a_pod_of_the_go_family_holds_its_lease() -> Result {
    let mut rig = provider("random", PETS)
        .flags(&["--leader-election"])
        .start()
        .await?;
    rig.stop(Signal::Term).await?;
    let hold = async |group: &str| {
        let mut lease = provider_lease(&rig);
        lease["metadata"]["name"] = format!("{}-{group}", name(&lease)).into();
        lease["spec"] = json!({"holderIdentity": "go", "leaseDurationSeconds": 3600});
        rig.cluster.apply_value(&lease).await
    };
    let ours = hold("random").await?;
    hold("elsewhere").await?;
    let pet = rig.apply("random/Pet", "waiting", json!({})).await?;
    let mark = rig.cluster.mark();
    rig.resume().await?;
    until("the replica to look at the Leases again", || async {
        let requests = rig.requests_since(mark)?;
        Ok(requests.iter().filter(|it| it.resource == "leases").count() >= 3)
    })
    .await?;
    assert_eq!(metric(&rig.controller, "upjet_active").await?, 0);
    assert_eq!(rig.cluster.get(&pet).await?, pet);

    let released = json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}});
    rig.cluster.patch(&ours, released).await?;
    rig.settled(&pet).await?;
    Ok(())
}
