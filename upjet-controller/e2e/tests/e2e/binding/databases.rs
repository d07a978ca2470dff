//! Arguments that a Read does not return, on RDS clusters.
//!
//! The plugin sleeps for 30 seconds after each change to a cluster, so these tests go on as soon as
//! the emulator has the call that they wait for.

use serde_json::{Value, json};
use upjet_e2e::{Result, until};
use upjet_testkit::{Moto, When, condition};

use super::{aws, aws_writes, elements};

const ENGINE: &str = "aurora-postgresql";

async fn unmanaged_cluster(moto: &Moto, name: &str) -> Result {
    let parameters = [
        ("DBClusterIdentifier", name),
        ("Engine", ENGINE),
        ("MasterUsername", "owner"),
        ("MasterUserPassword", "the-first-password"),
    ];
    moto.query("rds", "CreateDBCluster", &parameters).await?;
    Ok(())
}

async fn wait_deleted(moto: &Moto, name: &str) -> Result {
    until("the cluster to be deleted", || async {
        let clusters = moto.query("rds", "DescribeDBClusters", &[]).await?;
        Ok(!elements(&clusters, "DBClusterIdentifier").contains(&name.to_owned()))
    })
    .await
}

fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True"
}

#[tokio::test]
async fn an_adopted_cluster_gets_the_final_snapshot_that_its_spec_asks_for() -> Result {
    const NAME: &str = "adopted-cluster";
    const SNAPSHOT: &str = "last-words";
    let (rig, moto, _) = aws().await?;
    unmanaged_cluster(moto, NAME).await?;

    let fields = json!({"engine": ENGINE, "finalSnapshotIdentifier": SNAPSHOT});
    let cluster = rig.apply("rds/Cluster", NAME, fields).await?;
    let cluster = rig.settled(&cluster).await?;
    rig.cluster.delete(&cluster).await?;
    wait_deleted(moto, NAME).await?;

    let snapshots = moto.query("rds", "DescribeDBClusterSnapshots", &[]).await?;
    let snapshots = elements(&snapshots, "DBClusterSnapshotIdentifier");
    assert!(snapshots.contains(&SNAPSHOT.to_owned()), "{cluster:#}");
    assert_ne!(cluster["spec"]["forProvider"]["skipFinalSnapshot"], true);
    Ok(())
}

#[tokio::test]
async fn a_refused_deletion_goes_on_once_the_spec_is_mended() -> Result {
    const NAME: &str = "stubborn-cluster";
    let (rig, moto, proxy) = aws().await?;
    rig.secret(NAME, json!({"password": "a-long-password"}))
        .await?;
    let fields = json!({
        "engine": ENGINE,
        "masterUsername": "owner",
        "masterPasswordSecretRef": rig.key_ref(NAME, "password"),
    });
    let cluster = rig.apply("rds/Cluster", NAME, fields).await?;
    rig.settled(&cluster).await?;

    let mark = proxy.mark();
    rig.cluster.delete(&cluster).await?;
    rig.failure(&cluster, "final_snapshot_identifier is required")
        .await?;
    assert_eq!(aws_writes(proxy, mark, NAME), [""; 0]);

    rig.edit(&cluster, json!({"skipFinalSnapshot": true}))
        .await?;
    wait_deleted(moto, NAME).await?;
    Ok(rig.cluster.wait_gone(&cluster).await?)
}

#[tokio::test]
async fn a_password_that_a_half_failed_create_did_not_set_is_sent_again() -> Result {
    const NAME: &str = "restored-cluster";
    const PASSWORD: &str = "the-second-password";
    let (rig, moto, proxy) = aws().await?;
    unmanaged_cluster(moto, "snapshot-source").await?;
    let snapshot = [
        ("DBClusterIdentifier", "snapshot-source"),
        ("DBClusterSnapshotIdentifier", "nightly"),
    ];
    moto.query("rds", "CreateDBClusterSnapshot", &snapshot)
        .await?;
    rig.secret(NAME, json!({"password": PASSWORD})).await?;

    let with_password = || When::action("ModifyDBCluster").containing(PASSWORD);
    let refused = proxy.fail(with_password(), 403, "AccessDenied", "not now");
    let fields = json!({
        "engine": ENGINE,
        "snapshotIdentifier": "nightly",
        "masterPasswordSecretRef": rig.key_ref(NAME, "password"),
    });
    let cluster = rig.apply("rds/Cluster", NAME, fields).await?;
    let has_gone_on = |now: &Value| refused.hits() >= 2 || is_ready(now);
    let cluster = rig
        .cluster
        .wait_until(&cluster, "a second attempt", has_gone_on)
        .await?;
    assert!(!is_ready(&cluster), "the password was never set");

    let accepted = proxy.rewrite(with_password(), str::to_owned);
    refused.release();
    accepted.wait_hits(1).await?;
    rig.settled(&cluster).await.map(drop)
}
