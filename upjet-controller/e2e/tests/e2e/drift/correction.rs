//! What is changed from outside is put back if the spec speaks of it, and only then.

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, annotation, until};

use super::{
    aws::{Aws, element},
    events,
};

#[tokio::test]
async fn repeated_drift_is_corrected_each_time_and_is_no_loop() -> Result {
    let aws @ Aws { rig, proxy, .. } = Aws::shared().await?;
    let role = rig
        .create(&aws.role("contested", json!({"forProvider": {"description": "ours"}})))
        .await?;
    let mark = proxy.mark();
    for description in ["first", "second", "third"] {
        aws.iam(
            "UpdateRoleDescription",
            "contested",
            &[("Description", description)],
        )
        .await?;
        aws.wait_for_description("contested", "ours").await?;
        rig.reconcile(&role).await?;
    }
    assert_eq!(aws.writes(mark, "contested"), ["UpdateRoleDescription"; 3]);
    assert_eq!(events(rig, &role, "UpdateLoopDetected").await?, [""; 0]);
    aws.finish(&[&role]).await
}

#[tokio::test]
async fn an_empty_list_is_enforced_and_a_removed_field_stays_removed() -> Result {
    for (aws, name) in [
        (Aws::shared().await?, "bare-needed"),
        (Aws::late_init_all().await?, "bare-all"),
    ] {
        let spec = json!({"forProvider": {"description": "ours", "managedPolicyArns": []}});
        let role = aws.rig.create(&aws.role(name, spec)).await?;
        let policy = aws.policy(name).await?;
        aws.iam("AttachRolePolicy", name, &[("PolicyArn", &policy)])
            .await?;
        let is_detached = || async {
            Ok(!aws
                .iam("ListAttachedRolePolicies", name, &[])
                .await?
                .contains(&policy))
        };
        until("the policy to be detached", is_detached).await?;

        aws.rig.edit(&role, json!({"description": null})).await?;
        aws.wait_for_description(name, "").await?;
        aws.finish(&[&role]).await?;
        let spec = &aws.rig.cluster.get(&role).await?["spec"]["forProvider"];
        assert_eq!(
            (&spec["managedPolicyArns"], spec.get("description")),
            (&json!([]), None),
            "{name}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_group_that_is_scaled_from_outside_is_not_scaled_back() -> Result {
    // This mode is the one that might pin the size.
    let aws @ Aws { rig, moto, proxy } = Aws::late_init_all().await?;
    let template = [
        ("LaunchTemplateName", "small"),
        ("LaunchTemplateData.ImageId", "ami-12c6146b"),
    ];
    moto.query("ec2", "CreateLaunchTemplate", &template).await?;
    let spec = json!({"forProvider": {
        "minSize": 1,
        "maxSize": 3,
        "availabilityZones": ["us-east-1a"],
        "launchTemplate": {"name": "small", "version": "1"},
        "waitForCapacityTimeout": "0",
    }});
    let group = rig
        .create(&rig.manifest("autoscaling/Group", "elastic", spec))
        .await?;
    assert_eq!(group["status"]["atProvider"]["desiredCapacity"], 1);

    let mark = proxy.mark();
    let size = [
        ("AutoScalingGroupName", "elastic"),
        ("DesiredCapacity", "2"),
    ];
    moto.query("autoscaling", "SetDesiredCapacity", &size)
        .await?;
    rig.cluster
        .wait_until(&group, "the new size", |it| {
            it["status"]["atProvider"]["desiredCapacity"] == 2
        })
        .await?;
    aws.finish(&[&group]).await?;
    assert_eq!(aws.writes(mark, "elastic"), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn default_tags_and_tags_with_awkward_keys_arrive_or_are_refused() -> Result {
    let aws @ Aws { rig, moto, proxy } = Aws::shared().await?;
    let mut block = proxy.provider_config();
    block["default_tags"] = json!([{"tags": {"cost.center": "default"}}]);
    rig.provider_config("tagging", "tagging", &block).await?;
    let vpc = json!({"cidrBlock": "10.12.0.0/16"});
    let names = [("GroupName", "tagged"), ("GroupDescription", "tagged")];
    let group = moto.query("ec2", "CreateSecurityGroup", &names).await?;
    let rule = json!({"securityGroupId": element(&group, "groupId"), "ipProtocol": "-1", "cidrIpv4": "10.1.0.0/16"});

    let mut wanted = json!({"plain": "one", "example.org/team": "two"});
    let mut objects = Vec::new();
    // One type of each plugin framework.
    for (kind, name, mut fields) in [
        ("ec2/IngressRule", "tagged-rule", rule),
        ("ec2/VPC", "tagged-vpc", vpc),
    ] {
        fields["tags"] = wanted.clone();
        let spec = json!({"providerConfigRef": {"name": "tagging"}, "forProvider": fields});
        objects.push(rig.create(&rig.manifest(kind, name, spec)).await?);
    }
    wanted["cost.center"] = "default".into();
    for object in &objects {
        assert_eq!(tags(aws, object).await?, wanted);
    }
    wanted["example.org/team"] = "changed".into();
    for object in &objects {
        rig.settled(
            &rig.edit(object, json!({"tags": {"example.org/team": "changed"}}))
                .await?,
        )
        .await?;
        assert_eq!(tags(aws, object).await?, wanted);
    }

    let rule = &objects[0];
    let vpc = &objects[1];
    wanted["%"] = "three".into();
    rig.settled(&rig.edit(rule, json!({"tags": {"%": "three"}})).await?)
        .await?;
    assert_eq!(tags(aws, rule).await?, wanted);
    // SDKv2 cannot carry this key, which must not pass for success.
    rig.edit(vpc, json!({"tags": {"%": "three"}})).await?;
    rig.failure(
        vpc,
        "spec.forProvider.tags: the Terraform provider cannot set the key `%`",
    )
    .await?;
    rig.edit(vpc, json!({"tags": {"%": null}})).await?;
    aws.finish(&[rule, vpc]).await
}

/// The tags that EC2 has for an object's resource.
async fn tags(aws: &Aws, object: &Value) -> Result<Value> {
    let filter = [
        ("Filter.1.Name", "resource-id"),
        ("Filter.1.Value.1", annotation(object, EXTERNAL_NAME)),
    ];
    let reply = aws.moto.query("ec2", "DescribeTags", &filter).await?;
    Ok(reply
        .split("<item>")
        .skip(1)
        .map(|tag| (element(tag, "key"), element(tag, "value")))
        .collect())
}
