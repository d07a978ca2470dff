//! Differences that no update removes.

use serde_json::{Value, json};
use upjet_e2e::{Result, until};
use upjet_testkit::{Rule, condition};

use super::{
    aws::{Aws, about},
    event,
};

const POLL_INTERVAL: &str = "crossplane.io/poll-interval";
const LOOPING: &str = "updates do not converge";

#[tokio::test]
async fn a_policy_that_the_cloud_rewrites_backs_off_until_the_spec_agrees() -> Result {
    let aws @ Aws { rig, proxy, .. } = Aws::shared().await?;
    let _adds_version = proxy.rewrite(about("GetRole", "unversioned"), |reply| {
        if reply.contains("2008-10-17") {
            reply.into()
        } else {
            reply.replace("Statement", "Version%22%3A%222008-10-17%22%2C%22Statement")
        }
    });
    // AWS accepts a policy without a version here, but the emulator does not. The reply's body is
    // never read.
    let _accepts = proxy.fail(about("UpdateAssumeRolePolicy", "unversioned"), 200, "", "");
    let statement = json!({"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"});
    let mut policy = json!({"Statement": [statement]});
    let mut role = aws.role(
        "unversioned",
        json!({"forProvider": {"assumeRolePolicy": policy.to_string()}}),
    );
    // The delay between updates grows no further than the poll interval.
    role["metadata"]["annotations"] = json!({POLL_INTERVAL: "1h"});
    let mark = proxy.mark();
    rig.cluster.apply_value(&role).await?;

    let message = rig.failure(&role, LOOPING).await?;
    let values = message
        .split_once("spec.forProvider.assumeRolePolicy: observed ")
        .ok_or(&*message)?
        .1;
    let (observed, wanted) = values.split_once(", wanted ").ok_or(&*message)?;
    assert!(
        observed.contains("2008-10-17") && observed.contains("sts:AssumeRole"),
        "{message}"
    );
    assert!(
        !wanted.contains("2008-10-17") && wanted.contains("sts:AssumeRole"),
        "{message}"
    );
    assert!(
        event(rig, &role, "UpdateLoopDetected")
            .await?
            .contains("spec.forProvider.assumeRolePolicy")
    );

    let updates = || {
        aws.writes(mark, "unversioned")
            .iter()
            .filter(|it| *it == "UpdateAssumeRolePolicy")
            .count()
    };
    until("another try", || async { Ok(updates() > 2) }).await?;
    // The delay doubles with each update, so even the slowest machine soon fits a read within it.
    until("a requested read that causes no update", || async {
        let before = updates();
        rig.reconcile(&role).await?;
        Ok(updates() == before)
    })
    .await?;

    policy["Version"] = "2008-10-17".into();
    rig.settled(
        &rig.edit(&role, json!({"assumeRolePolicy": policy.to_string()}))
            .await?,
    )
    .await?;
    rig.annotate(&role, POLL_INTERVAL, Value::Null).await?;
    aws.finish(&[&role]).await
}

#[tokio::test]
async fn a_default_that_the_cloud_overrides_is_named_and_can_be_ignored() -> Result {
    let aws @ Aws { rig, .. } = Aws::shared().await?;
    let (role, _overrides) = looping_role(aws, "overridden").await?;
    let message = rig.failure(&role, LOOPING).await?;
    assert!(
        message.contains("spec.forProvider.maxSessionDuration: observed 7200, wanted 3600"),
        "{message}"
    );
    assert_eq!(
        condition(&rig.cluster.get(&role).await?, "Ready")["status"],
        "True"
    );

    rig.annotate(&role, "upjet.rs/ignore-changes", "maxSessionDuration")
        .await?;
    assert_eq!(rig.settled(&role).await?["spec"], role["spec"]);
    aws.finish(&[&role]).await
}

#[tokio::test]
async fn an_object_that_never_converges_holds_up_no_other() -> Result {
    let aws @ Aws { rig, proxy, .. } = Aws::shared().await?;
    let (stubborn, overrides) = looping_role(aws, "stubborn").await?;
    rig.failure(&stubborn, LOOPING).await?;
    let hanging = proxy.hold_before(about("UpdateRole", "stubborn"));
    hanging.wait_hits(1).await?;

    let bystander = rig
        .create(&aws.role("bystander", json!({"forProvider": {"description": "ours"}})))
        .await?;
    aws.iam(
        "UpdateRoleDescription",
        "bystander",
        &[("Description", "theirs")],
    )
    .await?;
    aws.wait_for_description("bystander", "ours").await?;
    rig.failure(&stubborn, LOOPING).await?;

    overrides.release();
    hanging.release();
    aws.finish(&[&stubborn, &bystander]).await
}

/// A role that was Ready, and now always reads as having another session length than the default.
async fn looping_role(aws: &Aws, name: &str) -> Result<(Value, Rule)> {
    let role = aws.rig.create(&aws.role(name, json!({}))).await?;
    Ok((
        role,
        aws.proxy.rewrite(about("GetRole", name), |reply| {
            reply.replace(">3600<", ">7200<")
        }),
    ))
}
