use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use upjet_e2e::{Result, name as name_of, until};
use upjet_testkit::{Cluster, Postgres, condition, object};

use super::rigs::{Scope, role_column, scopes, sql, sql_provider};

async fn database_schema_and_grant(scope: Scope<'_>, name: &str) -> Result<[Value; 3]> {
    let own = scope.reference(name);
    let reader = scope.reference("reader");
    let grant = json!({
        "databaseRef": own, "schemaRef": own, "roleRef": reader, "objectType": "schema", "privileges": ["USAGE"],
    });
    let grant = scope.apply("sql/Grant", name, grant).await?;
    let schema = scope
        .apply("sql/Schema", name, json!({"databaseRef": own}))
        .await?;
    Ok([
        scope.apply("sql/Database", name, json!({})).await?,
        schema,
        scope.rig.settled(&grant).await?,
    ])
}

#[tokio::test]
async fn a_database_its_schema_and_a_grant_go_in_every_order() -> Result {
    let (rig, postgres) = sql().await?;
    let orders = [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ];
    for scope in scopes(rig) {
        scope.apply("sql/Role", "reader", json!({})).await?;
    }
    let create_and_delete = async |(order, scope): ([usize; 3], Scope)| -> Result {
        let objects =
            database_schema_and_grant(scope, &format!("order-{}{}", order[0], order[1])).await?;
        for position in order {
            rig.remove(&objects[position]).await?;
        }
        Ok(())
    };
    // All at once, because a new resource that went with its parent is waited for until its
    // creation grace ends.
    try_join_all(
        orders
            .into_iter()
            .zip(scopes(rig).into_iter().cycle())
            .map(create_and_delete),
    )
    .await?;
    assert_eq!(
        postgres
            .sql("SELECT datname FROM pg_database WHERE datname LIKE 'order-%'")
            .await?,
        ""
    );
    Ok(())
}

#[tokio::test]
async fn a_resource_that_cannot_go_keeps_its_object_and_names_the_blocker() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let owner = scope
            .create("sql/Role", "landlord", json!({"skipReassignOwned": true}))
            .await?;
        let database = scope
            .create(
                "sql/Database",
                "estate",
                json!({"ownerRef": scope.reference("landlord")}),
            )
            .await?;
        rig.cluster.delete(&owner).await?;
        rig.failure(
            &owner,
            "cannot be dropped because some objects depend on it",
        )
        .await?;
        assert_eq!(
            condition(&rig.cluster.get(&owner).await?, "Ready")["reason"],
            "Deleting"
        );

        rig.remove(&database).await?;
        rig.cluster.wait_gone(&owner).await?;
        assert_eq!(role_column(postgres, name_of(&owner), "1").await?, "");
    }
    Ok(())
}

#[tokio::test]
async fn a_namespace_takes_its_resources_along_although_their_secrets_go_first() -> Result {
    // A garbage collector would delete objects that other tests expect to find.
    static OWN: OnceCell<Cluster> = OnceCell::const_new();
    let cluster = OWN.get_or_try_init(Cluster::start).await?;
    let postgres = Postgres::shared().await?;
    let mut rig = sql_provider("")
        .await?
        .flags(&["--trust-namespaced-configs"])
        .on(cluster)
        .start()
        .await?;
    rig.cluster.start_controller_manager().await?;
    let secret = |namespace: &str| {
        let mut secret = object("v1", "Secret", namespace, "login");
        secret["stringData"] =
            json!({"json": postgres.provider_config().to_string(), "password": "short-lived"});
        secret
    };
    let mut roles = Vec::new();
    for namespace in ["forgotten", "doomed"] {
        let mut config = object(
            &format!("{}.m.example.org/v1beta1", rig.namespace),
            "ProviderConfig",
            namespace,
            "own",
        );
        let secret_ref = json!({"namespace": namespace, "name": "login", "key": "json"});
        config["spec"] = json!({"credentials": {"source": "Secret", "secretRef": secret_ref}});
        let spec = json!({
            "forProvider": {"passwordSecretRef": {"name": "login", "key": "password"}},
            "providerConfigRef": {"kind": "ProviderConfig", "name": "own"},
            "writeConnectionSecretToRef": {"name": "connection"},
        });
        let mut role = rig.namespaced("sql/Role", namespace, spec);
        role["metadata"]["namespace"] = namespace.into();
        rig.cluster.apply_value(&secret(namespace)).await?;
        rig.cluster.apply_value(&config).await?;
        roles.push(rig.create(&role).await?);
    }

    // The last known credentials do the job.
    rig.cluster.delete(&secret("doomed")).await?;
    rig.failure(&roles[1], "Secret doomed/login does not exist")
        .await?;
    rig.remove(&object("v1", "Namespace", "", "doomed")).await?;
    assert_eq!(role_column(postgres, "doomed", "1").await?, "");

    // A new process never knew them.
    rig.cluster.delete(&secret("forgotten")).await?;
    rig.restart().await?;
    let mark = rig.cluster.mark();
    rig.cluster
        .delete(&object("v1", "Namespace", "", "forgotten"))
        .await?;
    until("the deletion", || async {
        Ok(rig.cluster.get(&roles[0]).await?["metadata"]["deletionTimestamp"].is_string())
    })
    .await?;
    rig.failure(&roles[0], "Secret forgotten/login does not exist")
        .await?;
    assert_eq!(role_column(postgres, "forgotten", "1").await?, "1");

    let other_login = json!({"spec": {"providerConfigRef": {"kind": "ClusterProviderConfig", "name": "default"}}});
    rig.cluster.patch(&roles[0], other_login).await?;
    rig.cluster.wait_gone(&roles[0]).await?;
    assert_eq!(role_column(postgres, "forgotten", "1").await?, "");
    let mut created = rig.writes_since(mark)?;
    created.retain(|write| write.verb == "create" && write.resource != "events");
    assert_eq!(created, []);
    Ok(())
}
