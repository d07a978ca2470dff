use serde_json::{Value, json};
use upjet_e2e::{Result, Rig};
use upjet_testkit::{Postgres, object};

use super::rigs::{role_column, scopes, sql, sql_provider, statements};

const TENANT_KEYS: &str = "tenantConfig: {required: [host, port, username, password], allowed: [database, sslmode, superuser]}";

fn role_in(rig: &Rig, namespace: &str, name: &str, spec: Value) -> Value {
    let mut role = rig.namespaced("sql/Role", name, spec);
    role["metadata"]["namespace"] = namespace.into();
    role
}

/// Applies a ProviderConfig in `namespace`, and a role of the same name that uses it.
async fn role_with_own_config(
    rig: &Rig,
    namespace: &str,
    name: &str,
    spec: Value,
) -> Result<Value> {
    let mut config = object(
        &format!("{}.m.example.org/v1beta1", rig.namespace),
        "ProviderConfig",
        namespace,
        name,
    );
    config["spec"] = spec;
    rig.cluster.apply_value(&config).await?;
    let spec =
        json!({"forProvider": {}, "providerConfigRef": {"kind": "ProviderConfig", "name": name}});
    Ok(rig
        .cluster
        .apply_value(&role_in(rig, namespace, name, spec))
        .await?)
}

fn inline(block: Value) -> Value {
    json!({"credentials": {"source": "None"}, "configuration": block})
}

#[tokio::test]
async fn a_namespaced_config_is_refused_unless_the_author_lists_its_keys() -> Result {
    let (rig, postgres) = sql().await?;
    let role = role_with_own_config(
        rig,
        &rig.namespace,
        "unlisted",
        inline(postgres.provider_config()),
    )
    .await?;
    rig.failure(&role, "--trust-namespaced-configs")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_tenant_keeps_to_the_listed_keys_and_to_its_own_namespace() -> Result {
    let postgres = Postgres::shared().await?;
    let rig = sql_provider(TENANT_KEYS).await?.start().await?;
    let home = rig.namespace.as_str();
    let away = "neighbour";
    let from_secret = json!({"credentials": {"source": "Secret", "secretRef": {"namespace": home, "name": "credentials", "key": "json"}}});
    rig.settled(&role_with_own_config(&rig, home, "resident", from_secret.clone()).await?)
        .await?;

    let file = rig.dir.path().join("login.json");
    std::fs::write(&file, postgres.provider_config().to_string())?;
    let mut with_file = postgres.provider_config();
    with_file["sslrootcert"] = json!(file);
    let mark = postgres.mark();
    for (name, spec, cause) in [
        ("guest-path", inline(with_file), "may not set `sslrootcert`"),
        ("guest-empty", inline(json!({})), "must set `host`"),
        (
            "guest-file",
            json!({"credentials": {"source": "Filesystem", "fs": {"path": file}}}),
            "only from a Secret",
        ),
        (
            "guest-env",
            json!({"credentials": {"source": "Environment", "env": {"name": "X"}}}),
            "only from a Secret",
        ),
        (
            "guest-identity",
            json!({"credentials": {"source": "InjectedIdentity"}}),
            "only from a Secret",
        ),
        (
            "guest-login",
            from_secret,
            "Secret neighbour/credentials does not exist",
        ),
    ] {
        rig.failure(&role_with_own_config(&rig, away, name, spec).await?, cause)
            .await?;
    }
    let their_config = json!({"kind": "ProviderConfig", "name": "resident"});
    for (name, spec, cause) in [
        (
            "guest-config",
            json!({"forProvider": {}, "providerConfigRef": their_config}),
            "neighbour/resident does not exist",
        ),
        (
            "guest-near",
            json!({"forProvider": {"rolesRefs": [{"name": "resident"}]}}),
            "\"resident\" does not exist",
        ),
        (
            "guest-far",
            json!({"forProvider": {"rolesRefs": [{"name": "resident", "namespace": home}]}}),
            "cannot leave",
        ),
        (
            "guest-selector",
            json!({"forProvider": {"rolesSelector": {"namespace": home}}}),
            "cannot leave",
        ),
        (
            "guest-password",
            json!({"forProvider": {"passwordSecretRef": {"name": "credentials", "key": "json"}}}),
            "credentials does not exist",
        ),
    ] {
        rig.failure(
            &rig.cluster
                .apply_value(&role_in(&rig, away, name, spec))
                .await?,
            cause,
        )
        .await?;
    }
    assert_eq!(statements(postgres, mark, "guest-")?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_resource_with_an_owner_is_neither_shown_changed_nor_deleted_by_a_namesake() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let owner = scope
            .create("sql/Role", "coveted", json!({"connectionLimit": 1}))
            .await?;
        let name = scope.name("coveted");
        let mark = postgres.mark();
        let namesake = role_in(
            rig,
            "rivals",
            &name,
            json!({"forProvider": {"connectionLimit": 2}}),
        );
        // A slip in the owner's policies does not give its resource away.
        for policies in [["*"], ["Update"]] {
            rig.cluster
                .patch(&owner, json!({"spec": {"managementPolicies": policies}}))
                .await?;
            rig.failure(
                &rig.cluster.apply_value(&namesake).await?,
                "managed by an object outside this namespace",
            )
            .await?;
            assert_eq!(
                rig.cluster.get(&namesake).await?["status"]["atProvider"],
                Value::Null
            );
            rig.remove(&namesake).await?;
        }
        assert_eq!(statements(postgres, mark, &name)?, [""; 0]);
        assert_eq!(role_column(postgres, &name, "rolconnlimit").await?, "1");
    }
    Ok(())
}
