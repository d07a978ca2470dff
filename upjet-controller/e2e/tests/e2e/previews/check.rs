use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, go};
use upjet_testkit::{Postgres, Signal, object};

use crate::provider;

const KINDS: &str = "
resources:
  postgresql_role: {externalName: {argument: name}}
  postgresql_database:
    externalName: {argument: name}
    references: {owner: {type: postgresql_role}}
";
const OTHER_FORM: &str = "`providerConfig` in provider.yaml";

/// The exit code, and all that was printed.
fn check(rig: &Rig, sources: &[Value]) -> Result<(Option<i32>, String)> {
    let mut command = rig.command("check");
    if !sources.is_empty() {
        let file = rig.dir.path().join("sources.yaml");
        std::fs::write(
            &file,
            sources
                .iter()
                .map(|source| format!("---\n{source}\n"))
                .collect::<String>(),
        )?;
        command.arg("-f").arg(file);
    }
    let output = command.arg("--detailed-exitcode").output()?;
    Ok((
        output.status.code(),
        String::from_utf8([output.stdout, output.stderr].concat())?,
    ))
}

#[track_caller]
fn assert_says((code, printed): (Option<i32>, String), expected: i32, lines: &[&str]) {
    assert_eq!(code, Some(expected), "{printed}");
    for line in lines {
        assert!(printed.contains(line), "no {line:?} in:\n{printed}");
    }
}

#[tokio::test]
async fn a_check_shows_what_would_change_or_mean_something_else_and_writes_nothing() -> Result {
    let postgres = Postgres::start().await?;
    let rig = provider("postgresql", KINDS)
        .credentials(postgres.provider_config())
        .start()
        .await?;
    rig.stop(Signal::Term).await?;
    let role = |name, spec: Value| rig.manifest("postgresql/Role", name, spec);
    let steady = role("steady", json!({"forProvider": {"connectionLimit": 5}}));
    postgres
        .sql("CREATE ROLE steady CONNECTION LIMIT 5")
        .await?;
    go::created(
        &rig,
        &steady,
        "steady",
        json!({"id": "steady", "connectionLimit": 5}),
    )
    .await?;
    let api = rig.cluster.mark();
    let sql = postgres.mark();

    assert_says(
        check(&rig, std::slice::from_ref(&steady))?,
        0,
        &["steady: no change", "Plan: 1 unchanged."],
    );

    let database = |name, reference: Value| {
        rig.namespaced(
            "postgresql/Database",
            name,
            json!({"forProvider": {"ownerRef": reference}}),
        )
    };
    let sources = [
        role("emptied", json!({"forProvider": {"roles": []}})),
        role(
            "zeroed",
            json!({"forProvider": {"login": false}, "initProvider": {"login": true}}),
        ),
        role(
            "computed",
            json!({"forProvider": {"searchPath": [r#"${lower("A")}"#]}}),
        ),
        database("reaching", json!({"name": "owner", "namespace": "other"})),
        database(
            "at-home",
            json!({"name": "owner", "namespace": rig.namespace}),
        ),
    ];
    let flagged = [
        "spec.forProvider.roles: Go upjet takes an empty collection as unset",
        "spec.forProvider.login: Go upjet uses initProvider's value",
        "spec.forProvider.searchPath[0]: Go upjet evaluates this expression",
        "spec.forProvider.ownerRef: Go upjet looks in the namespace other",
        "Plan: 4 to review, 1 unchanged.",
    ];
    assert_says(check(&rig, &sources)?, 2, &flagged);
    let foreign = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}});
    assert_says(check(&rig, &[foreign])?, 1, &["holds no managed resource"]);

    postgres
        .sql("ALTER ROLE steady CONNECTION LIMIT 9; CREATE ROLE emptied")
        .await?;
    go::created(&rig, &sources[0], "emptied", json!({"id": "emptied"})).await?;
    go::created(
        &rig,
        &role("gone", json!({"forProvider": {}})),
        "gone",
        json!({"id": "gone"}),
    )
    .await?;
    let live = [
        "spec.forProvider.connectionLimit: 9 -> 5",
        "gone: create",
        "emptied: review",
        flagged[0],
    ];
    assert_says(check(&rig, &[])?, 2, &live);

    rig.secret("credentials", json!({"json": "[default]"}))
        .await?;
    assert_says(
        check(&rig, &[])?,
        1,
        &["steady: error", "not valid JSON", OTHER_FORM],
    );
    let mut config = object(
        &format!("{}.example.org/v1beta1", rig.namespace),
        "ProviderConfig",
        "",
        "default",
    );
    for (spec, cause) in [
        (json!({"credentials": {"source": "IRSA"}}), "IRSA"),
        (
            json!({"credentials": {"source": "None"}, "assumeRoleChain": [{"roleARN": "other"}]}),
            "spec.assumeRoleChain",
        ),
    ] {
        config["spec"] = spec;
        assert_says(
            check(&rig, std::slice::from_ref(&config))?,
            1,
            &[cause, OTHER_FORM],
        );
    }
    assert_eq!(
        (rig.writes_since(api)?, postgres.writes_since(sql)?),
        (vec![], vec![])
    );
    Ok(())
}

#[tokio::test]
async fn a_check_that_cannot_see_the_objects_does_not_pass() -> Result {
    let mut rig = provider("random", "resources: {random_pet: {}, random_id: {}}")
        .start()
        .await?;
    rig.stop(Signal::Term).await?;
    assert_says(check(&rig, &[])?, 0, &["no objects"]);

    let file = rig.dir.path().join("provider.yaml");
    let definition = std::fs::read_to_string(&file)?;
    std::fs::write(
        &file,
        definition.replace("random_id: {}", "random_id: {version: v9}"),
    )?;
    assert_says(check(&rig, &[])?, 2, &["not checked", "/v9"]);
    std::fs::write(&file, definition.replace(".example.org", ".example.net"))?;
    assert_says(
        check(&rig, &[])?,
        1,
        &["serves none of this provider's kinds"],
    );

    std::fs::write(&file, definition)?;
    rig.cluster
        .apply_value(&object("v1", "ServiceAccount", &rig.namespace, "guest"))
        .await?;
    rig.kubeconfig = rig
        .cluster
        .service_account_kubeconfig(&rig.namespace, "guest")
        .await?;
    assert_says(check(&rig, &[])?, 1, &["cannot list", "forbidden"]);
    Ok(())
}

#[tokio::test]
async fn a_check_flags_lost_connection_keys_and_kinds_that_nobody_would_serve() -> Result {
    let postgres = Postgres::start().await?;
    let rig = provider("postgresql", KINDS)
        .credentials(postgres.provider_config())
        .start()
        .await?;
    rig.stop(Signal::Term).await?;
    postgres.sql("CREATE ROLE shop").await?;
    let secret = json!({"namespace": rig.namespace, "name": "shop"});
    let spec = json!({"forProvider": {}, "writeConnectionSecretToRef": secret});
    let role = rig.manifest("postgresql/Role", "shop", spec);
    let role = go::created(&rig, &role, "shop", json!({"id": "shop"})).await?;
    go::connection_secret(&rig, &role, &json!({"username": "shop"})).await?;
    assert_says(check(&rig, &[])?, 2, &["username would go stale"]);

    let file = rig.dir.path().join("provider.yaml");
    let definition = std::fs::read_to_string(&file)?;
    let header = definition.split("resources:").next().unwrap_or_default();
    let only_roles = "resources:
  postgresql_role:
    externalName: {argument: name}
    connectionDetails: {username: '{{ .external_name }}'}";
    std::fs::write(file, format!("{header}{only_roles}"))?;
    assert_says(check(&rig, &[])?, 0, &["1 unchanged"]);

    rig.apply("postgresql/Database", "orders", json!({}))
        .await?;
    assert_says(
        check(&rig, &[])?,
        2,
        &["Database.postgresql.", "would not serve it"],
    );
    Ok(())
}
