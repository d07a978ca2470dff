use serde_json::json;
use upjet_e2e::{EXTERNAL_NAME, Result, annotation};

use super::rigs::{aws, element, scopes};

#[tokio::test]
async fn a_lookup_feeds_references_only_while_exactly_one_thing_matches() -> Result {
    let (rig, moto, _) = aws().await?;
    for scope in scopes(rig) {
        let tag = scope.name("wanted");
        let tagged_vpc = || async {
            let reply = moto
                .query("ec2", "CreateVpc", &[("CidrBlock", "10.3.0.0/16")])
                .await?;
            let id = element(&reply, "vpcId").to_owned();
            let tagging = [
                ("ResourceId.1", id.as_str()),
                ("Tag.1.Key", "use"),
                ("Tag.1.Value", &tag),
            ];
            moto.query("ec2", "CreateTags", &tagging)
                .await
                .map(|_| id.clone())
        };
        let dependant = |name| {
            scope.apply(
                "ec2/RouteTable",
                name,
                json!({"vpcIdRef": scope.reference("lookup")}),
            )
        };
        let lookup = scope
            .apply("data/VPC", "lookup", json!({"tags": {"use": tag}}))
            .await?;
        let first_table = dependant("first").await?;
        rig.failure(&lookup, "no matching EC2 VPC found").await?;
        rig.failure(
            &first_table,
            &format!("VPC {:?} is not ready", scope.name("lookup")),
        )
        .await?;

        let first = tagged_vpc().await?;
        rig.reconcile(&lookup).await?;
        assert_eq!(
            rig.settled(&first_table).await?["status"]["atProvider"]["vpcId"],
            first
        );

        let second = tagged_vpc().await?;
        rig.reconcile(&lookup).await?;
        rig.failure(&lookup, "multiple EC2 VPCs matched").await?;
        let second_table = dependant("second").await?;
        rig.failure(&second_table, "is not ready").await?;

        moto.query(
            "ec2",
            "DeleteTags",
            &[("ResourceId.1", &first), ("Tag.1.Key", "use")],
        )
        .await?;
        assert_eq!(
            annotation(&rig.reconcile(&lookup).await?, EXTERNAL_NAME),
            second
        );
        assert_eq!(
            rig.settled(&second_table).await?["status"]["atProvider"]["vpcId"],
            second
        );

        rig.remove(&lookup).await?;
        assert!(
            moto.query("ec2", "DescribeVpcs", &[])
                .await?
                .contains(&second)
        );
    }
    Ok(())
}
