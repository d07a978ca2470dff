//! Replicas that die, freeze or leave while the cloud is creating things whose IDs only they will
//! learn.

use std::ops::Range;

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, Rig, annotation, message, name, scaled};
use upjet_testkit::{Mark, Moto, Process, Proxy, Rule, Signal, TIMEOUT, When};

use super::leases::{OWNED, RECONCILES, divided, holder, renewals, shard_leases, wait_for_shards};
use crate::{
    fleet::{CREATES, all, is_ready, metric, wait_metric},
    provider,
};

/// Enough that some of them move when a second replica joins.
const HELD: usize = 6;

/// A lone replica whose first creates have reached the cloud, but have no answer yet.
struct MidCreate {
    rig: Rig,
    proxy: Proxy,
    start: Mark,
    held: Vec<Value>,
}

impl MidCreate {
    async fn start(flags: &[&str]) -> Result<(Self, Rule)> {
        let proxy = Proxy::start(Moto::shared().await?).await?;
        let setup = provider("aws", "resources: {aws_vpc: {group: ec2, kind: VPC}}");
        let rig = setup
            .credentials(proxy.provider_config())
            .poll("1h")
            .flags(flags)
            .start()
            .await?;
        let start = proxy.mark();
        let hold = proxy.hold_after(When::action("CreateVpc").times(HELD));
        let mut scene = Self {
            rig,
            proxy,
            start,
            held: Vec::new(),
        };
        scene.held = scene.apply(0..HELD).await?;
        hold.wait_hits(HELD).await?;
        Ok((scene, hold))
    }

    async fn apply(&self, numbers: Range<usize>) -> Result<Vec<Value>> {
        let mut vpcs = Vec::new();
        for number in numbers {
            let arguments = json!({"cidrBlock": format!("10.{number}.0.0/16")});
            vpcs.push(
                self.rig
                    .apply("ec2/VPC", &format!("vpc{number}"), arguments)
                    .await?,
            );
        }
        Ok(vpcs)
    }

    async fn apply_the_rest(&self) -> Result<Vec<Value>> {
        self.apply(HELD..scaled(14, 200)).await
    }

    fn assert_no_duplicate(&self) {
        let creates = self
            .proxy
            .calls_since(self.start)
            .into_iter()
            .filter(|call| call.action == "CreateVpc");
        let mut blocks: Vec<_> = creates
            .filter_map(|call| call.parameter("CidrBlock"))
            .collect();
        blocks.sort();
        assert!(
            blocks.len() >= HELD && blocks.windows(2).all(|pair| pair[0] != pair[1]),
            "{blocks:?}"
        );
    }
}

/// Whether the replica has logged that it created the resource of `vpc`.
fn logs_create(replica: &Process, vpc: &Value) -> bool {
    let name = format!("\"{}\"", name(vpc));
    let log = replica.output();
    log.lines()
        .any(|line| line.contains(&name) && line.contains("created the external resource"))
}

fn is_unconfirmed(vpc: &Value) -> bool {
    message(vpc, "Synced").contains("cannot determine creation result")
}

#[tokio::test]
async fn a_killed_replicas_share_is_taken_over_and_its_creates_are_not_repeated() -> Result {
    let (scene, hold) = MidCreate::start(&["--sharding", "--lease-duration=8s"]).await?;
    let rig = &scene.rig;
    let survivor = rig.replica().await?;
    wait_for_shards(rig, 2).await?;
    let rest = scene.apply_the_rest().await?;
    rig.stop(Signal::Kill).await?;
    hold.release();

    all(rig, &scene.held, is_unconfirmed).await?;
    // The kill may have caught some of these in mid-create too, but none that the survivor began.
    for vpc in all(rig, &rest, |vpc| is_ready(vpc) || is_unconfirmed(vpc)).await? {
        assert!(is_ready(&vpc) || !logs_create(&survivor, &vpc), "{vpc}");
    }
    let late = scene
        .rig
        .apply("ec2/VPC", "late", json!({"cidrBlock": "172.16.0.0/16"}))
        .await?;
    rig.settled(&late).await?;
    assert!(logs_create(&survivor, &late), "{}", survivor.output());
    scene.assert_no_duplicate();
    assert_eq!(
        shard_leases(rig).await?.len(),
        1,
        "the dead replica's Lease is gone"
    );
    Ok(())
}

#[tokio::test]
async fn a_leader_frozen_past_its_lease_records_its_creates_and_starts_nothing() -> Result {
    let (scene, hold) = MidCreate::start(&["--leader-election", "--lease-duration=8s"]).await?;
    let rig = &scene.rig;
    let successor = rig.replica().await?;
    assert_eq!(metric(&successor, "upjet_active").await?, 0);
    let finished = metric(&rig.controller, RECONCILES).await?;
    rig.controller.signal(Signal::Stop)?;
    // News of these waits in the frozen leader's watch.
    let rest = scene.apply_the_rest().await?;
    all(rig, &scene.held, is_unconfirmed).await?;
    hold.release();
    rig.controller.signal(Signal::Cont)?;

    for vpc in all(rig, &scene.held, is_ready).await? {
        assert!(annotation(&vpc, EXTERNAL_NAME).starts_with("vpc-"), "{vpc}");
    }
    all(rig, &rest, is_ready).await?;
    renewals(rig, 2).await?;
    wait_metric(&rig.controller, "upjet_running_reconciles", 0).await?;
    assert_eq!(metric(&rig.controller, "upjet_active").await?, 0);
    assert_eq!(metric(&rig.controller, CREATES).await?, HELD);
    assert!(
        metric(&rig.controller, RECONCILES).await? <= finished + HELD,
        "it began a reconcile without the Lease"
    );
    scene.assert_no_duplicate();
    Ok(())
}

#[tokio::test]
async fn a_shard_frozen_past_its_lease_records_its_creates_and_repeats_none_of_the_others() -> Result
{
    let (scene, hold) = MidCreate::start(&["--sharding", "--lease-duration=8s"]).await?;
    let rig = &scene.rig;
    let successor = rig.replica().await?;

    wait_for_shards(rig, 2).await?;
    rig.controller.signal(Signal::Stop)?;
    // The frozen replica will first hear of its share of these as objects that nobody has created.
    // Shares are drawn by chance, so it takes this many to be sure that it has one.
    let rest = scene.apply(HELD..scaled(26, 200)).await?;
    all(rig, &scene.held, is_unconfirmed).await?;
    all(rig, &rest, is_ready).await?;
    hold.release();
    rig.controller.signal(Signal::Cont)?;

    for vpc in all(rig, &scene.held, is_ready).await? {
        assert!(annotation(&vpc, EXTERNAL_NAME).starts_with("vpc-"), "{vpc}");
    }
    wait_for_shards(rig, 2).await?;
    divided(&[&rig.controller, &successor], HELD + rest.len()).await?;
    all(rig, &rest, is_ready).await?;
    assert_eq!(metric(&rig.controller, CREATES).await?, HELD);
    scene.assert_no_duplicate();
    Ok(())
}

#[tokio::test]
async fn a_leaving_shard_hands_over_at_once_all_but_what_it_is_still_creating() -> Result {
    let (scene, hold) = MidCreate::start(&["--sharding"]).await?;
    let rig = &scene.rig;
    let successor = rig.replica().await?;
    wait_for_shards(rig, 2).await?;
    rig.controller.signal(Signal::Term)?;
    let rest = all(rig, &scene.apply_the_rest().await?, is_ready).await?;
    assert_eq!(
        metric(&successor, OWNED).await?,
        rest.len(),
        "it must not own what is still being created"
    );

    hold.release();
    assert!(rig.controller.wait(TIMEOUT).await?.success());
    assert_eq!(
        shard_leases(rig).await?.len(),
        1,
        "it did not leave its Lease to expire"
    );
    all(rig, &scene.held, is_ready).await?;
    divided(&[&successor], HELD + rest.len()).await?;
    assert!(
        !successor
            .output()
            .contains("cannot determine creation result")
    );
    scene.assert_no_duplicate();
    Ok(())
}

#[tokio::test]
async fn a_leaving_leader_keeps_its_lease_until_its_creates_are_recorded() -> Result {
    let (scene, hold) = MidCreate::start(&["-l"]).await?;
    let rig = &scene.rig;
    let leader = holder(rig).await?;
    rig.begin_shutdown().await?;
    renewals(rig, 2).await?;
    assert_eq!(holder(rig).await?, leader);

    hold.release();
    assert!(rig.controller.wait(TIMEOUT).await?.success());
    assert_eq!(holder(rig).await?, Value::Null);
    for vpc in &scene.held {
        assert!(annotation(&rig.cluster.get(vpc).await?, EXTERNAL_NAME).starts_with("vpc-"));
    }
    Ok(())
}
