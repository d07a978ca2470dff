//! Resources with a name of our choosing, and a password that cannot be read back.

use serde_json::json;
use upjet_e2e::{Result, name, scaled, until};
use upjet_testkit::{Postgres, Signal};

use crate::provider;

const ROLES: &str = "resources: {postgresql_role: {externalName: {argument: name}}}";

async fn at_least(postgres: &Postgres, count: usize, rows: &str) -> Result {
    let query = format!("SELECT count(*) >= {count} FROM {rows}");
    until(&query, || async { Ok(postgres.sql(&query).await? == "t") }).await
}

#[tokio::test]
async fn named_resources_recover_from_a_kill_unaided() -> Result {
    let postgres = Postgres::start().await?;
    let count = scaled(20, 50);
    let mut rig = provider("postgresql", ROLES)
        .credentials(postgres.provider_config())
        .poll("1h")
        .start()
        .await?;
    rig.secret("login", json!({"password": "open-sesame"}))
        .await?;
    let members = "pg_roles WHERE rolname LIKE 'member%'";

    // While the lock is held, roles can be read but not created.
    let lock = postgres.sql("BEGIN; LOCK pg_authid IN SHARE MODE; SELECT pg_sleep(600);");
    let sleeper = "pg_stat_activity WHERE wait_event = 'PgSleep'";
    let crash = async {
        at_least(&postgres, 1, sleeper).await?;
        let mut roles = Vec::new();
        for index in 0..count {
            let arguments =
                json!({"login": true, "passwordSecretRef": rig.key_ref("login", "password")});
            roles.push(
                rig.apply("postgresql/Role", &format!("member{index}"), arguments)
                    .await?,
            );
        }
        at_least(&postgres, 5, "pg_locks WHERE NOT granted").await?;
        // The plugin finishes some of the creates, and the controller never hears of it.
        rig.controller.signal(Signal::Stop)?;
        postgres
            .sql(&format!("SELECT pg_terminate_backend(pid) FROM {sleeper}"))
            .await?;
        at_least(&postgres, 1, members).await?;
        rig.stop(Signal::Kill).await?;
        Result::Ok(roles)
    };
    let roles = tokio::try_join!(async { Ok(lock.await.is_err()) }, crash)?.1;

    rig.resume().await?;
    rig.all_settled(&roles).await?;
    assert_eq!(
        postgres
            .sql(&format!("SELECT count(*) FROM {members}"))
            .await?,
        count.to_string()
    );
    for role in &roles {
        postgres
            .sql_as(name(role), "open-sesame", "SELECT 1")
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_password_that_cannot_be_read_back_is_written_only_when_its_secret_changes() -> Result {
    let postgres = Postgres::start().await?;
    postgres
        .sql("CREATE ROLE steward LOGIN CREATEROLE PASSWORD 'keys-to-the-house'")
        .await?;
    let credentials = postgres.provider_config_as("steward", "keys-to-the-house");
    let mut rig = provider("postgresql", ROLES)
        .credentials(credentials)
        .start()
        .await?;
    rig.secret("login", json!({"password": "first-word"}))
        .await?;
    let arguments = json!({"login": true, "passwordSecretRef": rig.key_ref("login", "password")});
    let role = rig
        .settled(&rig.apply("postgresql/Role", "guest", arguments).await?)
        .await?;
    postgres.sql_as("guest", "first-word", "SELECT 1").await?;

    postgres
        .sql("ALTER ROLE guest PASSWORD 'their-own-word'")
        .await?;
    let mark = postgres.mark();
    rig.assert_silence(&[&role]).await?;
    // A Secret that is missing is not an empty password.
    rig.cluster.delete(&rig.secret_at("login")).await?;
    rig.failure(&role, "login").await?;
    assert_eq!(postgres.writes_since(mark)?, []);
    postgres
        .sql_as("guest", "their-own-word", "SELECT 1")
        .await?;

    rig.stop(Signal::Term).await?;
    rig.secret("login", json!({"password": "second-word"}))
        .await?;
    rig.resume().await?;
    until("the new password", || async {
        Ok(postgres
            .sql_as("guest", "second-word", "SELECT 1")
            .await
            .is_ok())
    })
    .await
}
