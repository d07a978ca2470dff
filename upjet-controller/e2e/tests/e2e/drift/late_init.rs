//! Late initialization.

use serde_json::json;
use upjet_e2e::{EXTERNAL_NAME, Result, trust_policy};

use super::aws::{Aws, element};

#[tokio::test]
async fn arguments_that_exclude_each_other_are_not_both_copied() -> Result {
    let aws @ Aws { rig, .. } = Aws::late_init_all().await?;
    let vpc = aws.vpc().await?;
    let group = rig
        .apply(
            "ec2/SecurityGroup",
            "prefixed",
            json!({"namePrefix": "web-", "vpcId": vpc}),
        )
        .await?;
    let subnet = rig
        .apply(
            "ec2/Subnet",
            "zoned",
            json!({"cidrBlock": "10.0.1.0/24", "vpcId": vpc}),
        )
        .await?;
    aws.finish(&[&group, &subnet]).await?;

    for (object, pair) in [
        (&group, ["name", "namePrefix"]),
        (&subnet, ["availabilityZone", "availabilityZoneId"]),
    ] {
        let now = rig.cluster.get(object).await?;
        let count = |fields: &serde_json::Value| {
            pair.iter().filter(|name| fields[name].is_string()).count()
        };
        assert_eq!(
            (
                count(&now["status"]["atProvider"]),
                count(&now["spec"]["forProvider"])
            ),
            (2, 1),
            "{now}"
        );
        assert_eq!(
            now["spec"]["forProvider"]["region"], "us-east-1",
            "the other values are copied"
        );
    }
    Ok(())
}

#[tokio::test]
async fn adoption_copies_only_what_an_update_would_wipe() -> Result {
    let spec = adopt_and_add_to(Aws::start("needed").await?, "inherited-needed").await?;
    assert_eq!(
        spec,
        json!({"assumeRolePolicy": trust_policy(), "description": "theirs", "maxSessionDuration": 7200})
    );
    Ok(())
}

#[tokio::test]
async fn adoption_that_copies_all_still_leaves_attachments_and_rules_to_others() -> Result {
    let spec = adopt_and_add_to(Aws::start("all").await?, "inherited-all").await?;
    assert_eq!(
        (
            &spec["description"],
            &spec["path"],
            spec.get("managedPolicyArns")
        ),
        (&json!("theirs"), &json!("/"), None)
    );
    Ok(())
}

/// Adopts a role and a security group with minimal specs, adds a policy and a rule through objects
/// of their own, and asserts that nothing else is written, even after a restart. Returns the role's
/// `forProvider`.
async fn adopt_and_add_to(mut aws: Aws, name: &str) -> Result<serde_json::Value> {
    let Aws { rig, moto, proxy } = &aws;
    let trust = trust_policy();
    let vpc = aws.vpc().await?;
    let old = aws.policy(&format!("{name}-old")).await?;
    let new = aws.policy(&format!("{name}-new")).await?;
    let settings = [
        ("AssumeRolePolicyDocument", &*trust),
        ("Description", "theirs"),
        ("MaxSessionDuration", "7200"),
    ];
    aws.iam("CreateRole", name, &settings).await?;
    aws.iam("AttachRolePolicy", name, &[("PolicyArn", &old)])
        .await?;
    let settings = [
        ("GroupName", name),
        ("GroupDescription", "theirs"),
        ("VpcId", &vpc),
    ];
    let created = moto.query("ec2", "CreateSecurityGroup", &settings).await?;
    let id = element(&created, "groupId");
    let rule = [
        ("GroupId", id),
        ("IpProtocol", "tcp"),
        ("FromPort", "22"),
        ("ToPort", "22"),
        ("CidrIp", "10.1.0.0/16"),
    ];
    moto.query("ec2", "AuthorizeSecurityGroupIngress", &rule)
        .await?;

    let mark = proxy.mark();
    let role = rig.create(&aws.role(name, json!({}))).await?;
    let mut group = rig.manifest(
        "ec2/SecurityGroup",
        &format!("{name}-group"),
        json!({"forProvider": {}}),
    );
    group["metadata"]["annotations"] = json!({EXTERNAL_NAME: id});
    let group = rig.create(&group).await?;

    let attachment = json!({"role": name, "policyArn": new});
    let attachment = rig
        .apply(
            "iam/RolePolicyAttachment",
            &format!("{name}-attachment"),
            attachment,
        )
        .await?;
    let rule = json!({"securityGroupId": id, "ipProtocol": "tcp", "fromPort": 80, "toPort": 80, "cidrIpv4": "10.2.0.0/16"});
    let rule = rig
        .apply("ec2/IngressRule", &format!("{name}-rule"), rule)
        .await?;
    for (object, field) in [(&role, "managedPolicyArns"), (&group, "ingress")] {
        let has_both = |it: &serde_json::Value| {
            it["status"]["atProvider"][field]
                .as_array()
                .is_some_and(|all| all.len() == 2)
        };
        rig.cluster
            .wait_until(object, &format!("two of {field}"), has_both)
            .await?;
    }
    rig.settled(&attachment).await?;
    rig.settled(&rule).await?;
    aws.rig
        .assert_silence(&[&role, &group, &attachment, &rule])
        .await?;
    assert_eq!(aws.writes(mark, name), ["AttachRolePolicy"]);
    assert_eq!(aws.writes(mark, id), ["AuthorizeSecurityGroupIngress"]);
    Ok(aws.rig.cluster.get(&role).await?["spec"]["forProvider"].take())
}
