//! Passwords that the controller makes up.

use serde_json::json;
use upjet_e2e::Result;
use upjet_testkit::{Postgres, Process};

use crate::provider;

const ROLES: &str = "
resources:
  postgresql_role:
    externalName: {argument: name}
    fields: {password: {generateWhen: autoGeneratePassword}}
";

#[tokio::test]
async fn a_missing_password_is_generated_once_and_a_given_one_is_kept() -> Result {
    let postgres = Postgres::start().await?;
    let rig = provider("postgresql", ROLES)
        .credentials(postgres.provider_config())
        .start()
        .await?;
    let spec = |name: &str, generates: bool| {
        json!({
            "login": true,
            "autoGeneratePassword": generates,
            "passwordSecretRef": rig.key_ref(name, "password"),
        })
    };
    let role = |name, generates| rig.apply("postgresql/Role", name, spec(name, generates));
    let secret = async |name: &str| rig.cluster.secret(&rig.namespace, name).await;

    rig.secret("given", json!({"password": "my-own"})).await?;
    rig.secret("shared", json!({"other": "kept"})).await?;
    let planned = rig.manifest(
        "postgresql/Role",
        "fresh",
        json!({"forProvider": spec("fresh", true)}),
    );
    let file = rig.dir.path().join("fresh.json");
    std::fs::write(&file, planned.to_string())?;
    let mut plan = rig.command("plan");
    plan.arg("-f").arg(file);
    let plan = Process::run(plan).await?;
    assert!(
        plan.contains("fresh: create") && plan.contains("would be generated"),
        "{plan}"
    );
    assert_eq!(rig.cluster.find(&rig.secret_at("fresh")).await?, None);

    let fresh = role("fresh", true).await?;
    let others = [role("given", true).await?, role("shared", true).await?];
    rig.settled(&fresh).await?;
    rig.all_settled(&others).await?;
    rig.failure(&role("manual", false).await?, "manual").await?;

    let (made, shared) = (secret("fresh").await?, secret("shared").await?);
    assert_eq!((made["password"].len(), &*shared["other"]), (27, "kept"));
    assert_ne!(made["password"], shared["password"]);
    for (name, password) in [
        ("fresh", &*made["password"]),
        ("shared", &shared["password"]),
        ("given", "my-own"),
    ] {
        postgres.sql_as(name, password, "SELECT 1").await?;
        assert!(!rig.controller.output().contains(password));
    }

    // A new password would lock out whoever has the old one.
    rig.cluster.delete(&rig.secret_at("fresh")).await?;
    rig.failure(&fresh, "fresh").await?;
    assert_eq!(rig.cluster.find(&rig.secret_at("fresh")).await?, None);
    postgres
        .sql_as("fresh", &made["password"], "SELECT 1")
        .await?;
    Ok(())
}
