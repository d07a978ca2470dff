//! Who works on what, as replicas come and go.

use serde_json::json;
use upjet_testkit::{Process, Signal, TIMEOUT, eventually};

use crate::{
    fleet::{
        METRICS, all, holder, is_ready, logged, metric, provider_lease, renewals, shard_leases,
        wait_metric,
    },
    support::{Result, provider},
};

const PETS: &str = "resources: {random_pet: {}}";
const COUNT: usize = 45;

/// Waits until every replica has a share, the shares add up, and no replica keeps the state of another's object.
async fn divided(replicas: &[&Process]) -> Result {
    let probe = || async {
        let mut shares = Vec::new();
        for replica in replicas {
            let objects = metric(replica, "crossplane_managed_resource_exists").await?;
            shares.push((objects, metric(replica, "upjet_state_cache_entries").await?));
        }
        let whole = shares.iter().map(|(objects, _)| objects).sum::<usize>() == COUNT;
        let even = shares
            .iter()
            .all(|(objects, cached)| *objects > 0 && objects == cached);
        if whole && even {
            Result::Ok(())
        } else {
            Err(format!("objects and states: {shares:?}").into())
        }
    };
    Ok(eventually("the objects to be divided", probe).await?)
}

#[tokio::test]
async fn shards_divide_the_objects_and_drop_the_state_of_those_that_move() -> Result {
    let rig = provider("random", PETS)
        .poll("1h")
        .flags(&METRICS)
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
    let (second, third) = (rig.replica().await?, rig.replica().await?);
    let pets = all(&rig, &pets, is_ready).await?;
    let replicas = [&rig.controller, &second, &third];
    divided(&replicas).await?;
    for pet in &pets {
        assert_eq!(
            replicas
                .iter()
                .map(|replica| logged(replica, pet, "created the"))
                .sum::<usize>(),
            1
        );
    }

    rig.stop(Signal::Term).await?;
    third.signal(Signal::Term)?;
    // Whichever replica counted the provider config's users, the one that is left must go on.
    rig.remove(&pets[0]).await?;
    rig.settled(&rig.apply("random/Pet", "late", json!({})).await?)
        .await?;
    divided(&[&second]).await?;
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
    assert_eq!(
        (shard_leases(&rig).await?, holder(&rig).await?),
        (0, json!(null))
    );
    Ok(())
}

#[tokio::test]
async fn a_go_provider_a_leader_and_shards_never_work_together() -> Result {
    let mut rig = provider("random", PETS)
        .flags(&METRICS)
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
    rig.resume().await?;
    rig.controller.wait_for_output("standing by").await?;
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
    shard.wait_for_output("standing by").await?;
    renewals(&rig, 2).await?;
    assert_eq!(logged(&shard, &pet, ""), 0);

    rig.stop(Signal::Term).await?;
    wait_metric(&shard, "crossplane_managed_resource_ready", 1).await?;
    rig.flags.pop();
    rig.resume().await?;
    rig.controller.wait_for_output("standing by").await?;
    assert_eq!(logged(&rig.controller, &pet, ""), 0);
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
