use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, annotation, trust_policy};
use upjet_testkit::condition;

use super::rigs::{
    Scope, aws, aws_writes, element, policy_document, role_column, scopes, sql, statements, with,
};

async fn observe(scope: Scope<'_>, kind: &str, name: &str, id: &str) -> Result<Value> {
    let manifest = scope.manifest(
        kind,
        name,
        json!({"managementPolicies": ["Observe"], "forProvider": {}}),
    );
    Ok(scope
        .rig
        .cluster
        .apply_value(&with(manifest, "annotations", json!({EXTERNAL_NAME: id})))
        .await?)
}

/// Observes the resource, expects `fields` in its status, and takes control of it with those in its
/// spec.
async fn observe_and_take(scope: Scope<'_>, kind: &str, id: &str, fields: Value) -> Result<Value> {
    let rig = scope.rig;
    let wrong = observe(scope, kind, "mistaken", &format!("{id}0")).await?;
    rig.failure(&wrong, "external resource does not exist")
        .await?;
    assert_eq!(
        condition(&rig.cluster.get(&wrong).await?, "Ready")["status"],
        "False"
    );
    rig.remove(&wrong).await?;

    let observed = rig
        .settled(&observe(scope, kind, "imported", id).await?)
        .await?;
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(
            observed["status"]["atProvider"][name], *value,
            "{observed:#}"
        );
    }
    rig.cluster
        .patch(
            &observed,
            json!({"spec": {"managementPolicies": ["*"], "forProvider": fields}}),
        )
        .await?;
    let managed = rig.reconcile(&rig.settled(&observed).await?).await?;
    assert_eq!(
        [&observed, &managed].map(|object| annotation(object, EXTERNAL_NAME)),
        [id, id]
    );
    rig.settled(&managed).await
}

#[tokio::test]
async fn a_database_role_is_observed_and_taken_over_without_a_write() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let name = scope.name("veteran");
        let mark = postgres.mark();
        postgres
            .sql(&format!(
                "CREATE ROLE \"{name}\" LOGIN CREATEDB CONNECTION LIMIT 7"
            ))
            .await?;
        let role =
            observe_and_take(scope, "sql/Role", &name, json!({"connectionLimit": 7})).await?;
        assert_eq!(statements(postgres, mark, &name)?, [""; 0]);
        rig.remove(&role).await?;
        assert_eq!(role_column(postgres, &name, "1").await?, "");
    }
    Ok(())
}

#[tokio::test]
async fn a_subnet_is_observed_and_taken_over_without_a_write() -> Result {
    let (rig, moto, proxy) = aws().await?;
    for scope in scopes(rig) {
        let reply = moto
            .query("ec2", "CreateVpc", &[("CidrBlock", "10.2.0.0/16")])
            .await?;
        let vpc = element(&reply, "vpcId");
        let mark = proxy.mark();
        let reply = moto
            .query(
                "ec2",
                "CreateSubnet",
                &[("VpcId", vpc), ("CidrBlock", "10.2.3.0/24")],
            )
            .await?;
        let id = element(&reply, "subnetId");
        moto.query(
            "ec2",
            "CreateTags",
            &[
                ("ResourceId.1", id),
                ("Tag.1.Key", "by"),
                ("Tag.1.Value", "hand"),
            ],
        )
        .await?;
        let subnet = observe_and_take(
            scope,
            "ec2/Subnet",
            id,
            json!({"vpcId": vpc, "cidrBlock": "10.2.3.0/24"}),
        )
        .await?;
        assert_eq!(
            [id, vpc].map(|text| aws_writes(proxy, mark, text).len()),
            [0, 0]
        );
        rig.remove(&subnet).await?;
        assert!(
            !moto
                .query("ec2", "DescribeSubnets", &[])
                .await?
                .contains(id)
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_attachment_keeps_the_import_id_that_is_not_its_own_id() -> Result {
    let (rig, moto, proxy) = aws().await?;
    for scope in scopes(rig) {
        let name = scope.name("attached");
        let mark = proxy.mark();
        moto.query(
            "iam",
            "CreateRole",
            &[
                ("RoleName", &name),
                ("AssumeRolePolicyDocument", &trust_policy()),
            ],
        )
        .await?;
        let reply = moto
            .query(
                "iam",
                "CreatePolicy",
                &[
                    ("PolicyName", &name),
                    ("PolicyDocument", &policy_document()),
                ],
            )
            .await?;
        let arn = element(&reply, "Arn");
        moto.query(
            "iam",
            "AttachRolePolicy",
            &[("RoleName", &name), ("PolicyArn", arn)],
        )
        .await?;
        let fields = json!({"role": name, "policyArn": arn});
        let attachment = observe_and_take(
            scope,
            "iam/RolePolicyAttachment",
            &format!("{name}/{arn}"),
            fields,
        )
        .await?;
        assert_eq!(aws_writes(proxy, mark, &name), [""; 0]);
        rig.remove(&attachment).await?;
        assert_eq!(aws_writes(proxy, mark, &name), ["DetachRolePolicy"]);
    }
    Ok(())
}
