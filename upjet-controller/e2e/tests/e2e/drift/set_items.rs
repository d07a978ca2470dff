//! Fields of a set's items that are left to others.

use serde_json::{Value, json};
use upjet_e2e::Result;
use upjet_testkit::{Moto, Proxy};

use crate::provider;

fn index(name: &str) -> Value {
    json!({"name": name, "hashKey": name, "projectionType": "ALL", "writeCapacity": 1})
}

/// The read capacity of each index, by name.
async fn capacities(moto: &Moto, table: &str) -> Result<Value> {
    let described = moto
        .json(
            "dynamodb",
            "DynamoDB_20120810.DescribeTable",
            &json!({"TableName": table}),
        )
        .await?;
    let indexes = described["Table"]["GlobalSecondaryIndexes"]
        .as_array()
        .into_iter()
        .flatten();
    let capacity = |it: &Value| {
        let name = it["IndexName"].as_str().unwrap_or_default().to_owned();
        (
            name,
            it["ProvisionedThroughput"]["ReadCapacityUnits"].clone(),
        )
    };
    Ok(indexes.map(capacity).collect())
}

#[tokio::test]
async fn an_index_keeps_the_capacity_that_an_autoscaler_gave_it() -> Result {
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let setup = provider(
        "aws",
        "resources: {aws_dynamodb_table: {externalName: {argument: name}}}",
    );
    let rig = setup.credentials(proxy.provider_config()).start().await?;
    let table = |name, indexes: Value, initial: Value| {
        let for_provider = json!({
            "hashKey": "key",
            "readCapacity": 1,
            "writeCapacity": 1,
            "attribute": (["key", "zone", "age"].map(|name| json!({"name": name, "type": "S"}))),
            "globalSecondaryIndex": indexes,
        });
        let spec =
            json!({"forProvider": for_provider, "initProvider": {"globalSecondaryIndex": initial}});
        rig.manifest("dynamodb/Table", name, spec)
    };
    let both = json!([index("zone"), index("age")]);
    let by_position = table(
        "by-position",
        both.clone(),
        json!([{"readCapacity": 2}, {"readCapacity": 3}]),
    );
    let named = json!([{"name": "age", "readCapacity": 3}, {"name": "zone", "readCapacity": 2}]);
    let by_name = table("by-name", both.clone(), named);
    let mut ignored = table("ignored", both, json!([]));
    ignored["metadata"]["annotations"] =
        json!({"upjet.rs/ignore-changes": "globalSecondaryIndex[*].readCapacity"});
    for (position, capacity) in [2, 3].into_iter().enumerate() {
        ignored["spec"]["forProvider"]["globalSecondaryIndex"][position]["readCapacity"] =
            capacity.into();
    }
    let tables = [by_position, by_name, ignored];
    futures::future::try_join_all(tables.iter().map(async |manifest| {
        let name = upjet_e2e::name(manifest);
        let object = rig.create(manifest).await?;
        assert_eq!(
            capacities(moto, name).await?,
            json!({"zone": 2, "age": 3}),
            "{name}"
        );

        let throughput = json!({"ReadCapacityUnits": 50, "WriteCapacityUnits": 1});
        let update = json!({"Update": {"IndexName": "zone", "ProvisionedThroughput": throughput}});
        let scaling = json!({"TableName": name, "GlobalSecondaryIndexUpdates": [update]});
        moto.json("dynamodb", "DynamoDB_20120810.UpdateTable", &scaling)
            .await?;
        rig.reconcile(&object).await?;
        rig.settled(&object).await?;
        assert_eq!(
            capacities(moto, name).await?,
            json!({"zone": 50, "age": 3}),
            "{name}"
        );

        // An edit of the same item leaves it alone too.
        let mut indexes = manifest["spec"]["forProvider"]["globalSecondaryIndex"].clone();
        indexes[0]["writeCapacity"] = 4.into();
        let edited = rig
            .edit(&object, json!({"globalSecondaryIndex": indexes}))
            .await?;
        rig.settled(&edited).await?;
        assert_eq!(
            capacities(moto, name).await?,
            json!({"zone": 50, "age": 3}),
            "{name}"
        );
        Result::Ok(())
    }))
    .await?;
    Ok(())
}
