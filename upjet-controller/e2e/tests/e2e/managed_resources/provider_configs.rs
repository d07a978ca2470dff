use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, name as name_of, until};
use upjet_testkit::{Postgres, Process, Signal, condition, object};

use super::rigs::{Scope, role_column, scopes, sql_provider};

async fn role_using(scope: Scope<'_>, name: &str, config: Value) -> Result<Value> {
    scope
        .apply_spec(
            "sql/Role",
            name,
            json!({"forProvider": {}, "providerConfigRef": config}),
        )
        .await
}

async fn wait_for_users(rig: &Rig, config: &Value, count: u64) -> Result {
    let counted = |now: &Value| {
        now["status"]["users"].as_u64().unwrap_or(0) == count
            && now["metadata"]["finalizers"].is_array()
    };
    Ok(rig
        .cluster
        .wait_until(config, &format!("{count} users"), counted)
        .await
        .map(drop)?)
}

fn usage(config: &Value, namespace: &str, name: &str) -> Value {
    object(
        config["apiVersion"].as_str().unwrap(),
        "ProviderConfigUsage",
        namespace,
        name,
    )
}

async fn stays_while_in_use(scope: Scope<'_>, mut config: Value, postgres: &Postgres) -> Result {
    let rig = scope.rig;
    let name = name_of(&config).to_owned();
    config["spec"] =
        json!({"credentials": {"source": "None"}, "configuration": postgres.provider_config()});
    let mut reference = json!({"name": name});
    if scope.namespaced {
        reference["kind"] = config["kind"].clone();
    }
    rig.cluster.apply_value(&config).await?;
    let staying = rig
        .settled(&role_using(scope, &format!("{name}-staying"), reference.clone()).await?)
        .await?;
    let moving = rig
        .settled(&role_using(scope, &format!("{name}-moving"), reference.clone()).await?)
        .await?;
    let uid = staying["metadata"]["uid"].as_str().unwrap();
    let tracked = rig
        .cluster
        .get(&usage(&config, &rig.namespace, uid))
        .await?;
    assert_eq!(tracked["providerConfigRef"]["name"], name);
    assert_eq!(tracked["resourceRef"]["name"], name_of(&staying));
    assert_eq!(
        tracked["metadata"]["labels"]["crossplane.io/provider-config"],
        name
    );
    assert_eq!(
        tracked["metadata"]["labels"]["crossplane.io/provider-config-kind"],
        reference["kind"]
    );
    assert_eq!(tracked["metadata"]["ownerReferences"][0]["uid"], uid);
    wait_for_users(rig, &config, 2).await?;

    // A restore from backup can leave one like this, which nothing would ever collect.
    let mut ownerless = usage(&config, &rig.namespace, &name);
    ownerless["providerConfigRef"] = reference;
    ownerless["resourceRef"] = tracked["resourceRef"].clone();
    rig.cluster.apply_value(&ownerless).await?;
    rig.cluster
        .patch(
            &moving,
            json!({"spec": {"providerConfigRef": scope.config_ref("default")}}),
        )
        .await?;
    rig.cluster.delete(&config).await?;
    let blocked = rig
        .cluster
        .wait_condition(&config, "Terminating", "True")
        .await?;
    assert_eq!(condition(&blocked, "Terminating")["reason"], "InUse");
    wait_for_users(rig, &config, 1).await?;
    assert_eq!(
        rig.cluster.events(&config).await?[0]["reason"],
        "UsageAccounting"
    );

    rig.remove(&staying).await?;
    assert_eq!(role_column(postgres, name_of(&staying), "1").await?, "");
    Ok(rig.cluster.wait_gone(&config).await?)
}

#[tokio::test]
async fn each_kind_of_config_counts_its_users_and_outlives_them() -> Result {
    let postgres = Postgres::shared().await?;
    let rig = sql_provider("")
        .await?
        .flags(&["--trust-namespaced-configs"])
        .start()
        .await?;
    let [cluster, namespaced] = scopes(&rig);
    let tenant = object(
        &format!("{}.m.example.org/v1beta1", rig.namespace),
        "ProviderConfig",
        &rig.namespace,
        "tenant",
    );
    tokio::try_join!(
        stays_while_in_use(cluster, cluster.config("legacy"), postgres),
        stays_while_in_use(namespaced, namespaced.config("shared"), postgres),
        stays_while_in_use(namespaced, tenant, postgres),
    )
    .map(drop)
}

#[tokio::test]
async fn every_source_supplies_its_own_login() -> Result {
    let postgres = Postgres::shared().await?;
    let mut rig = sql_provider("").await?.start().await?;
    let block = |login: &str| postgres.provider_config_as(login, "open sesame");
    let file = rig.dir.path().join("login.json");
    std::fs::write(&file, format!("\u{feff}{:#}\r\n", block("by_file")))?;
    rig.secret(
        "login",
        json!({"json": json!({"username": "by_secret"}).to_string()}),
    )
    .await?;
    let mut anonymous = block("by_identity");
    anonymous
        .as_object_mut()
        .unwrap()
        .retain(|name, _| !["username", "password"].contains(&name.as_str()));

    rig.stop(Signal::Term).await?;
    let mut command = rig.command("run");
    command
        .args(&rig.flags)
        .env("LOGIN", block("by_variable").to_string());
    command
        .args(["--plugin-env", "PG*"])
        .envs([("PGUSER", "by_identity"), ("PGPASSWORD", "open sesame")]);
    rig.controller = Process::spawn(command)?;

    let secret_ref = json!({"namespace": rig.namespace, "name": "login", "key": "json"});
    for (login, credentials, configuration) in [
        (
            "by_secret",
            json!({"source": "Secret", "secretRef": secret_ref}),
            block("overridden"),
        ),
        (
            "by_variable",
            json!({"source": "Environment", "env": {"name": "LOGIN"}}),
            json!({}),
        ),
        (
            "by_file",
            json!({"source": "Filesystem", "fs": {"path": file}}),
            json!({}),
        ),
        (
            "by_identity",
            json!({"source": "InjectedIdentity"}),
            anonymous,
        ),
        ("by_nothing", json!({"source": "None"}), block("by_nothing")),
    ] {
        postgres
            .sql(&format!(
                "CREATE ROLE {login} LOGIN SUPERUSER PASSWORD 'open sesame'"
            ))
            .await?;
        let name = login.replace('_', "-");
        for scope in scopes(&rig) {
            let mut config = scope.config(&name);
            let mark = postgres.mark();
            config["spec"] = json!({"credentials": credentials, "configuration": configuration});
            rig.cluster.apply_value(&config).await?;
            let role = rig
                .settled(&role_using(scope, &name, scope.config_ref(&name)).await?)
                .await?;
            assert_eq!(creator(postgres, mark, &role)?, login);
        }
    }
    Ok(())
}

/// The login that created the object's role.
fn creator(postgres: &Postgres, mark: upjet_testkit::Mark, role: &Value) -> Result<String> {
    let create = format!("CREATE ROLE \"{}\"", name_of(role));
    let statement = postgres
        .writes_since(mark)?
        .into_iter()
        .find(|statement| statement.sql.starts_with(&create));
    Ok(statement.ok_or(create)?.user)
}

#[tokio::test]
async fn bad_credentials_name_their_fault_show_no_secret_and_rest_until_mended() -> Result {
    const SECRET: &str = "hunter2-hunter2";
    let rig = &sql_provider("").await?.start().await?;
    let postgres = Postgres::shared().await?;
    let but = |name: &str, value: Value| {
        let mut block = postgres.provider_config();
        block[name] = value;
        block.to_string()
    };
    rig.provider_config("broken", "broken", &json!("")).await?;
    let [cluster, namespaced] = scopes(rig);
    let roles = [
        &role_using(cluster, "locked-out", cluster.config_ref("broken")).await?,
        &role_using(namespaced, "locked-out", namespaced.config_ref("broken")).await?,
    ];
    for (data, cause) in [
        (json!({"other": SECRET}), "has no key \"json\""),
        (
            json!({"json": format!("{{\"password\": {SECRET}}}")}),
            "not valid JSON: expected value at line 1 column 14",
        ),
        (
            json!({"json": json!(SECRET).to_string()}),
            "must be a JSON object",
        ),
        (json!({"json": but("pasword", SECRET.into())}), "pasword"),
        (
            json!({"json": but("connect_timeout", SECRET.into())}),
            "connect_timeout",
        ),
        (
            json!({"json": but("password", SECRET.into())}),
            "password authentication failed",
        ),
    ] {
        rig.cluster
            .patch(
                &object("v1", "Secret", &rig.namespace, "broken"),
                json!({"data": null}),
            )
            .await?;
        rig.secret("broken", data).await?;
        for role in roles {
            let message = rig.failure(role, cause).await?;
            assert!(!message.contains(SECRET), "{message}");
        }
    }
    for role in roles {
        assert!(
            !json!(rig.cluster.events(role).await?)
                .to_string()
                .contains(SECRET)
        );
    }
    assert!(!rig.controller.output().contains(SECRET));
    assert!(rig.reconciles(roles[0]).await? < 40, "a hot loop");

    rig.secret(
        "broken",
        json!({"json": postgres.provider_config().to_string()}),
    )
    .await?;
    for role in roles {
        rig.settled(role).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_rotated_login_lets_the_running_operation_finish_and_then_takes_over() -> Result {
    let postgres = Postgres::shared().await?;
    for login in ["old_login", "new_login"] {
        postgres
            .sql(&format!(
                "CREATE ROLE {login} LOGIN SUPERUSER PASSWORD 'open sesame'"
            ))
            .await?;
    }
    let block = |login| postgres.provider_config_as(login, "open sesame");
    let rig = sql_provider("")
        .await?
        .credentials(block("old_login"))
        .start()
        .await?;
    let [cluster, namespaced] = scopes(&rig);
    // The rotation wakes this one, and the plugin that it then needs shows that the controller has
    // heard.
    cluster.create("sql/Role", "witness", json!({})).await?;
    let mark = postgres.mark();
    let sessions = |filter: &'static str| async move {
        Ok(!postgres
            .sql(&format!("SELECT pid FROM pg_stat_activity WHERE {filter}"))
            .await?
            .is_empty())
    };

    // A second role of the same name waits for the transaction of the first.
    let obstacle = postgres.sql("BEGIN; CREATE ROLE \"slow-cl\"; SELECT pg_sleep(300);");
    let rotation = async {
        until("the obstacle", || sessions("wait_event = 'PgSleep'")).await?;
        let slow = cluster.apply("sql/Role", "slow", json!({})).await?;
        until("the create to block", || {
            sessions("usename = 'old_login' AND wait_event_type = 'Lock'")
        })
        .await?;
        let old_plugins = rig.controller.children();

        rig.secret(
            "credentials",
            json!({"json": block("new_login").to_string()}),
        )
        .await?;
        let started = || {
            rig.controller
                .children()
                .iter()
                .any(|plugin| !old_plugins.contains(plugin))
        };
        until("a plugin for the new login", || async { Ok(started()) }).await?;
        let later = namespaced.create("sql/Role", "later", json!({})).await?;
        postgres.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'").await?;
        let slow = rig.settled(&slow).await?;
        assert_eq!(
            [
                creator(postgres, mark, &slow)?,
                creator(postgres, mark, &later)?
            ],
            ["old_login", "new_login"]
        );
        assert_eq!(
            slow["metadata"]["annotations"]["crossplane.io/external-create-failed"],
            Value::Null
        );
        let stopped = || {
            rig.controller
                .children()
                .iter()
                .all(|plugin| !old_plugins.contains(plugin))
        };
        until("the old plugin to stop", || async { Ok(stopped()) }).await
    };
    tokio::join!(obstacle, rotation).1
}

#[tokio::test]
async fn credentials_that_were_saved_as_utf_16_are_read() -> Result {
    let vault = upjet_testkit::Vault::start().await?;
    let setup = crate::provider("vault", "resources: {vault_policy: {}}");
    let rig = setup
        .credentials(json!({"address": vault.url(), "token": "wrong"}))
        .start()
        .await?;
    let text = format!("\u{feff}{}\r\n", vault.provider_config());
    let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let data = json!({"data": {"json": upjet::k8s_openapi::ByteString(bytes)}});
    rig.cluster
        .patch(&rig.secret_at("credentials"), data)
        .await?;
    let spec = json!({"name": "wide", "policy": "path \"a\" { capabilities = [\"read\"] }"});
    rig.settled(&rig.apply("vault/Policy", "wide", spec).await?)
        .await?;
    assert!(vault.read("sys/policies/acl/wide").await?.is_some());
    Ok(())
}
