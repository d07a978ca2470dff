//! A resource is looked for in the region that the spec names, not in the provider config's.

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, Rig, annotation};
use upjet_testkit::{Moto, Process, Proxy};

use super::{annotated, aws, aws_provider, aws_writes, id};

#[tokio::test]
async fn a_table_leaves_its_namesake_in_the_configs_region_alone() -> Result {
    const NAME: &str = "regional-orders";
    let (rig, moto, proxy) = aws().await?;
    let namesake = json!({
        "TableName": NAME,
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
    });
    moto.json("dynamodb", "DynamoDB_20120810.CreateTable", &namesake)
        .await?;

    let mark = proxy.mark();
    let fields = json!({
        "region": "eu-west-1",
        "billingMode": "PAY_PER_REQUEST",
        "hashKey": "id",
        "attribute": [{"name": "id", "type": "S"}],
    });
    let table = rig.apply("dynamodb/Table", NAME, fields).await?;
    let table = rig.cluster.wait_condition(&table, "Ready", "True").await?;
    rig.remove(&table).await?;

    let mut writes = proxy.writes_since(mark);
    writes.retain(|call| call.body.contains(NAME));
    let writes: Vec<_> = writes.iter().map(|it| (&*it.action, &*it.region)).collect();
    assert_eq!(
        writes,
        [("CreateTable", "eu-west-1"), ("DeleteTable", "eu-west-1")]
    );
    let by_name = json!({"TableName": NAME});
    moto.json("dynamodb", "DynamoDB_20120810.DescribeTable", &by_name)
        .await?;
    Ok(())
}

/// Leaves a VPC in eu-west-1 that no object manages. Returns its ID and its spec.
async fn orphan_in_another_region(rig: &Rig, range: &str) -> Result<(String, Value)> {
    let fields = json!({"cidrBlock": range, "region": "eu-west-1"});
    let spec = json!({"forProvider": fields, "deletionPolicy": "Orphan"});
    let maker = rig.manifest("ec2/VPC", "region-maker", spec);
    let maker = rig.create(&maker).await?;
    rig.remove(&maker).await?;
    Ok((id(&maker).to_owned(), json!({"forProvider": fields})))
}

#[tokio::test]
async fn a_vpc_in_another_region_is_adopted_by_its_id() -> Result {
    const RANGE: &str = "10.101.0.0/16";
    let (rig, _, proxy) = aws().await?;
    let (vpc, spec) = orphan_in_another_region(rig, RANGE).await?;

    let mark = proxy.mark();
    let manifest = rig.manifest("ec2/VPC", "region-adopter", spec);
    let manifest = annotated(manifest, EXTERNAL_NAME, &vpc);
    let adopter = rig.create(&manifest).await?;
    assert_eq!(aws_writes(proxy, mark, "10.101."), [""; 0]);
    assert_eq!(id(&adopter), vpc);
    assert_eq!(annotation(&adopter, EXTERNAL_NAME), vpc);

    rig.remove(&adopter).await?;
    assert_eq!(aws_writes(proxy, mark, &vpc), ["DeleteVpc"]);
    Ok(())
}

#[tokio::test]
async fn an_import_from_another_region_prints_a_plain_id_and_the_region() -> Result {
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let rig = aws_provider(&proxy).poll("1h").start().await?;
    let (vpc, _) = orphan_in_another_region(&rig, "10.102.0.0/16").await?;

    let mark = proxy.mark();
    let mut import = rig.command("import");
    import.args(["aws_vpc", &format!("{vpc}@eu-west-1")]);
    let printed = Process::run(import).await?;
    let imported = rig.cluster.apply_one(&printed).await?;
    assert_eq!(annotation(&imported, EXTERNAL_NAME), vpc);
    assert_eq!(imported["spec"]["forProvider"]["region"], "eu-west-1");

    let imported = rig.settled(&imported).await?;
    assert_eq!(id(&imported), vpc);
    assert_eq!(proxy.writes_since(mark), []);
    Ok(())
}
