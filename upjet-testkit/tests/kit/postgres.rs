//! PostgreSQL's logins and log.

use std::process::Command;

use upjet_testkit::{Group, Postgres, Process, Result, install, program};

#[tokio::test]
async fn passwords_are_checked_and_only_other_clients_writes_are_listed() -> Result<()> {
    // This is the build that users get, whatever else is on PATH.
    install(Group::Postgres).await?;
    let postgres = tokio::spawn(Postgres::start()).await.unwrap()?;
    postgres
        .sql("CREATE ROLE app LOGIN CREATEROLE PASSWORD 'right'; CREATE DATABASE other")
        .await?;
    assert_eq!(
        postgres
            .sql_as("app", "right", "SELECT current_user, 1")
            .await?,
        "app|1"
    );
    let error = postgres
        .sql_as("app", "wrong", "SELECT 1")
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("password authentication failed"),
        "{error}"
    );

    let mark = postgres.mark();
    postgres.sql("CREATE ROLE from_the_test").await?;
    let mut client = Command::new(program(Group::Postgres, "psql").await?);
    client.arg(format!(
        "postgres://app:right@127.0.0.1:{}/other",
        postgres.port()
    ));
    client.args(["-c", "SELECT 1", "-c", "CREATE ROLE\nreader"]);
    Process::run(client).await?;

    let writes = postgres.writes_since(mark)?;
    let seen: Vec<_> = writes
        .iter()
        .map(|write| (&*write.user, &*write.database, &*write.sql))
        .collect();
    assert_eq!(seen, [("app", "other", "CREATE ROLE\nreader")]);
    assert_eq!(postgres.writes_since(postgres.mark())?, []);
    Ok(())
}
