use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, annotation, trust_policy};

use super::rigs::{Scope, aws, policy_document, scopes, with};

/// Each object comes after those that it refers to.
fn stack(scope: Scope) -> Vec<Value> {
    let object = |kind, name, fields| scope.manifest(kind, name, json!({"forProvider": fields}));
    let public = json!({"tier": "public"});
    let main = json!({"network": "main"});
    let subnet_refs = [scope.reference("left"), scope.reference("right")];
    let ingress = json!([
        {"protocol": "tcp", "fromPort": 443, "toPort": 443, "subnetRefs": subnet_refs},
        {"protocol": "tcp", "fromPort": 22, "toPort": 22, "subnetSelector": {"matchLabels": public}},
    ]);
    let left = json!({"cidrBlock": "10.1.1.0/24", "vpcIdRef": scope.reference("main")});
    let right = json!({"cidrBlock": "10.1.2.0/24", "vpcIdSelector": {"matchLabels": main}});
    let attachment =
        json!({"roleRef": scope.reference("app"), "policyArnRef": scope.reference("app")});
    let versioning = json!({"bucketRef": scope.reference("assets"), "versioningConfiguration": {"status": "Enabled"}});
    vec![
        with(
            object("ec2/VPC", "main", json!({"cidrBlock": "10.1.0.0/16"})),
            "labels",
            main,
        ),
        with(object("ec2/Subnet", "left", left), "labels", public),
        object("ec2/Subnet", "right", right),
        object(
            "ec2/SecurityGroup",
            "web",
            json!({"vpcIdRef": scope.reference("main"), "ingress": ingress}),
        ),
        object(
            "iam/Role",
            "app",
            json!({"assumeRolePolicy": trust_policy()}),
        ),
        object("iam/Policy", "app", json!({"policy": policy_document()})),
        object("iam/RolePolicyAttachment", "app", attachment),
        object("s3/Bucket", "assets", json!({})),
        object("s3/BucketVersioning", "assets", versioning),
    ]
}

/// Applies the stack in `order`, checks it, and deletes it in the same order.
async fn come_and_go(scope: Scope<'_>, order: [usize; 9]) -> Result {
    let (rig, moto, _) = aws().await?;
    let mut stack = stack(scope);
    for position in order {
        rig.cluster.apply_value(&stack[position]).await?;
    }
    for object in &mut stack {
        *object = rig.settled(object).await?;
    }
    let vpc = annotation(&stack[0], EXTERNAL_NAME);
    let in_vpc = [("Filter.1.Name", "vpc-id"), ("Filter.1.Value.1", vpc)];
    assert_eq!(
        moto.query("ec2", "DescribeSubnets", &in_vpc)
            .await?
            .matches("<subnetId>")
            .count(),
        2
    );
    let rules = moto.query("ec2", "DescribeSecurityGroups", &in_vpc).await?;
    assert_eq!(
        ["10.1.1.0/24", "10.1.2.0/24"].map(|range| rules.matches(range).count()),
        [2, 1],
        "{rules}"
    );
    let attached = moto
        .query(
            "iam",
            "ListAttachedRolePolicies",
            &[("RoleName", &scope.name("app"))],
        )
        .await?;
    assert!(
        attached.contains(&format!(":policy/{}<", scope.name("app"))),
        "{attached}"
    );
    let bucket = format!("/{}", scope.name("assets"));
    assert!(
        moto.s3("GET", &format!("{bucket}?versioning"), "")
            .await?
            .body
            .contains("Enabled")
    );

    for position in order {
        rig.cluster.delete(&stack[position]).await?;
    }
    for object in &stack {
        rig.cluster.wait_gone(object).await?;
    }
    for action in ["DescribeVpcs", "DescribeSubnets"] {
        assert!(
            !moto.query("ec2", action, &[]).await?.contains(vpc),
            "{action}"
        );
    }
    for action in ["ListRoles", "ListPolicies"] {
        assert!(
            !moto
                .query("iam", action, &[])
                .await?
                .contains(&scope.name("app")),
            "{action}"
        );
    }
    assert_eq!(moto.s3("HEAD", &bucket, "").await?.status, 404);
    Ok(())
}

#[tokio::test]
async fn a_stack_applied_and_deleted_in_any_order_is_held_together_by_references() -> Result {
    let [cluster, namespaced] = scopes(aws().await?.0);
    let dependants_first = come_and_go(cluster, [8, 7, 6, 5, 4, 3, 2, 1, 0]);
    tokio::try_join!(
        dependants_first,
        come_and_go(namespaced, [0, 4, 3, 7, 1, 6, 2, 8, 5])
    )
    .map(drop)
}
