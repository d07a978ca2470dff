//! The provider's pod is replaced while it creates a resource.

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, annotation, message, trust_policy, until};
use upjet_testkit::{Pod, Rule, TIMEOUT, When};

use crate::{aws::Aws, with_template};

/// A VPC that exists, and whose ID the provider does not know until the rule ends.
async fn begin_vpc(aws: &Aws, name: &str, cidr: &str) -> Result<(Value, Rule)> {
    let hold = aws.proxy.hold_after(When::action("CreateVpc"));
    let vpc = aws
        .project
        .manifest("ec2/VPC", name, json!({"cidrBlock": cidr}));
    aws.project.cluster.apply_value(&vpc).await?;
    hold.wait_hits(1).await?;
    Ok((vpc, hold))
}

async fn assert_recorded(aws: &Aws, vpc: &Value) -> Result {
    let vpc = aws
        .project
        .cluster
        .wait_condition(vpc, "Ready", "True")
        .await?;
    let cidr = vpc["spec"]["forProvider"]["cidrBlock"].as_str().unwrap();
    assert_eq!(aws.vpcs(cidr).await?, [annotation(&vpc, EXTERNAL_NAME)]);
    Ok(())
}

async fn told_to_stop(pod: &Pod) -> Result {
    until("SIGTERM", || async { Ok(pod.is_stopping()) }).await
}

/// Waits until Crossplane has taken the role of the pod's revision away.
async fn without_role(aws: &Aws, pod: &Pod) -> Result {
    told_to_stop(pod).await?;
    let cluster = aws.project.cluster;
    until("a revision to lose its role", || async {
        let bindings = cluster
            .list("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "")
            .await?;
        let prefix = format!("crossplane:provider:{}-", aws.project.provider());
        let mut own = bindings
            .iter()
            .filter(|it| upjet_e2e::name(it).starts_with(&prefix));
        Ok(own.any(|binding| binding["subjects"].is_null()))
    })
    .await
}

#[tokio::test]
async fn with_the_runtime_config_an_upgrade_and_a_rollback_record_running_creates() -> Result {
    let aws = Aws::new("upgraded").await?;
    let runtime_config = aws.apply_runtime_config().await?;
    let [first, second] = [aws.push(1).await?, aws.push(2).await?];
    let mut pod = aws.install(&first, &runtime_config).await?;
    let mark = aws.project.cluster.mark();

    for (image, name, cidr) in [
        (second, "up", "10.71.0.0/16"),
        (first, "back", "10.72.0.0/16"),
    ] {
        let (vpc, hold) = begin_vpc(&aws, name, cidr).await?;
        aws.project.choose(&image, &runtime_config).await?;
        without_role(&aws, &pod).await?;
        hold.release();
        assert!(pod.process().wait(TIMEOUT).await?.success());
        pod = aws.project.pod(&image).await?;
        assert_recorded(&aws, &vpc).await?;
    }
    let mut refused = aws.project.cluster.requests_since(mark)?;
    refused.retain(|request| request.code == 403 && request.user.ends_with(":provider-upgraded"));
    assert_eq!(refused, []);
    Ok(())
}

#[tokio::test]
async fn without_it_an_upgrade_makes_no_second_resource_and_the_log_has_the_first() -> Result {
    let aws = Aws::new("bare").await?;
    let [first, second] = [aws.push(1).await?, aws.push(2).await?];
    let old = aws.install(&first, "default").await?;
    let (vpc, hold) = begin_vpc(&aws, "main", "10.73.0.0/16").await?;
    aws.project.choose(&second, "default").await?;
    without_role(&aws, &old).await?;
    hold.release();

    let [id] = &aws.vpcs("10.73.0.0/16").await?[..] else {
        return Err("there must be one VPC".into());
    };
    old.process().wait_for_output(id).await?;
    let is_stopped =
        |vpc: &Value| message(vpc, "Synced").contains("cannot determine creation result");
    aws.project
        .cluster
        .wait_until(&vpc, "a stop", is_stopped)
        .await?;
    let named = json!({"metadata": {"annotations": {EXTERNAL_NAME: id}}});
    aws.project.cluster.patch(&vpc, named).await?;
    assert_recorded(&aws, &vpc).await
}

#[tokio::test]
async fn a_rolled_pod_works_alone_and_saves_an_id_before_it_is_killed() -> Result {
    let aws = Aws::new("rolled").await?;
    let project = &aws.project;
    let stamped =
        |stamp: &str| with_template(json!({"metadata": {"annotations": {"stamp": stamp}}}));
    let runtime_config = project.runtime_config("stamp", stamped("first")).await?;
    let old = aws.install(&aws.push(1).await?, &runtime_config).await?;

    // The plugin has the ID of this VPC, and waits for it to become available.
    let waiting = aws.proxy.hold_before(When::action("DescribeVpcs").times(1));
    let vpc = project.manifest("ec2/VPC", "slow", json!({"cidrBlock": "10.74.0.0/16"}));
    project.cluster.apply_value(&vpc).await?;
    let creating = aws.proxy.hold_before(When::action("CreateRole"));
    let role = project.manifest(
        "iam/Role",
        "rolled",
        json!({"assumeRolePolicy": trust_policy()}),
    );
    project.cluster.apply_value(&role).await?;
    waiting.wait_hits(1).await?;
    creating.wait_hits(1).await?;

    let mark = aws.proxy.mark();
    project.runtime_config("stamp", stamped("second")).await?;
    told_to_stop(&old).await?;
    let new = project.pod(old.image()).await?;
    new.process().wait_ready().await?;
    assert_eq!(new.process().metric("upjet_active").await?, 0.0);
    creating.release();
    assert!(
        old.process().wait(TIMEOUT).await?.success(),
        "it was killed"
    );

    assert_recorded(&aws, &vpc).await?;
    project
        .cluster
        .wait_condition(&role, "Ready", "True")
        .await?;
    let mut creates = aws.proxy.writes_since(mark);
    creates.retain(|call| call.action.starts_with("Create"));
    assert_eq!(creates, []);
    Ok(())
}
