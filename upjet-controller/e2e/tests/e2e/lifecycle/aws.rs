use serde_json::json;
use upjet_e2e::{EXTERNAL_NAME, Result, annotation, trust_policy, until};
use upjet_testkit::{Moto, Proxy, When};

use crate::provider;

const KINDS: &str = "
resources:
  aws_iam_role: {externalName: {argument: name}}
  aws_vpc: {group: ec2, kind: VPC}
  aws_s3_bucket: {externalName: {argument: bucket}}
";

#[tokio::test]
async fn a_role_a_vpc_and_a_bucket_are_created_repaired_and_deleted() -> Result {
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let mut rig = provider("aws", KINDS)
        .credentials(proxy.provider_config())
        .poll("2s")
        .start()
        .await?;
    let role = rig
        .apply(
            "iam/Role",
            "worker",
            json!({"assumeRolePolicy": trust_policy(), "description": "ours"}),
        )
        .await?;
    let vpc = rig
        .apply(
            "ec2/VPC",
            "network",
            json!({"cidrBlock": "10.7.0.0/16", "tags": {"team": "ours"}}),
        )
        .await?;
    let bucket = rig
        .apply(
            "s3/Bucket",
            "archive",
            json!({"forceDestroy": true, "tags": {"team": "ours"}}),
        )
        .await?;
    let role = rig.settled(&role).await?;
    let vpc = rig.settled(&vpc).await?;
    let bucket = rig.settled(&bucket).await?;
    let vpc_id = annotation(&vpc, EXTERNAL_NAME);
    assert_eq!(
        (
            annotation(&role, EXTERNAL_NAME),
            annotation(&bucket, EXTERNAL_NAME)
        ),
        ("worker", "archive")
    );
    assert_eq!(vpc["status"]["atProvider"]["id"], vpc_id);
    assert!(
        role["status"]["atProvider"]["arn"]
            .as_str()
            .is_some_and(|arn| arn.ends_with(":role/worker")),
        "{role}"
    );

    moto.query(
        "iam",
        "UpdateRoleDescription",
        &[("RoleName", "worker"), ("Description", "theirs")],
    )
    .await?;
    moto.query(
        "ec2",
        "CreateTags",
        &[
            ("ResourceId.1", vpc_id),
            ("Tag.1.Key", "team"),
            ("Tag.1.Value", "theirs"),
        ],
    )
    .await?;
    moto.s3("DELETE", "/archive?tagging", "").await?;
    until("the repairs", || async {
        let role = moto
            .query("iam", "GetRole", &[("RoleName", "worker")])
            .await?;
        let vpc = moto
            .query("ec2", "DescribeVpcs", &[("VpcId.1", vpc_id)])
            .await?;
        let bucket = moto.s3("GET", "/archive?tagging", "").await?.body;
        Ok([role, vpc, bucket]
            .iter()
            .all(|reply| reply.contains(">ours<")))
    })
    .await?;

    let objects = [&role, &vpc, &bucket];
    rig.polls(&objects, 1).await?;
    let mark = proxy.mark();
    rig.assert_silence(&objects).await?;
    assert_eq!(proxy.writes_since(mark), []);

    for object in objects {
        rig.remove(object).await?;
    }
    assert!(
        !moto
            .query("iam", "ListRoles", &[])
            .await?
            .contains("worker")
    );
    assert!(
        !moto
            .query("ec2", "DescribeVpcs", &[])
            .await?
            .contains(vpc_id)
    );
    assert_eq!(moto.s3("HEAD", "/archive", "").await?.status, 404);
    Ok(())
}

#[tokio::test]
async fn the_authors_timeout_beats_the_providers_default() -> Result {
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let _never_ready = proxy.rewrite(When::action("DescribeSubnets"), |reply| {
        reply.replace(">available<", ">pending<")
    });
    let network = moto
        .query("ec2", "CreateVpc", &[("CidrBlock", "10.8.0.0/16")])
        .await?;
    let vpc_id = network
        .split(['<', '>'])
        .find(|text| text.starts_with("vpc-") && !text.contains("cidr"))
        .ok_or("no VPC ID")?;
    let definition = "resources: {aws_subnet: {group: ec2, kind: Subnet, timeouts: {create: 2s}}}";
    let rig = provider("aws", definition)
        .credentials(proxy.provider_config())
        .poll("1h")
        .start()
        .await?;
    let subnet = rig
        .apply(
            "ec2/Subnet",
            "stuck",
            json!({"vpcId": vpc_id, "cidrBlock": "10.8.0.0/24"}),
        )
        .await?;

    // The provider's own default is ten minutes.
    let timed_out = |event: &serde_json::Value| {
        event["message"]
            .as_str()
            .is_some_and(|it| it.contains("timeout: 2s"))
    };
    until("the timeout", || async {
        Ok(rig.cluster.events(&subnet).await?.iter().any(timed_out))
    })
    .await?;
    assert!(
        annotation(&rig.cluster.get(&subnet).await?, EXTERNAL_NAME).starts_with("subnet-"),
        "the ID is kept"
    );
    Ok(())
}
