//! Vault's API and audit log.

use std::process::Command;

use serde_json::json;
use upjet_testkit::{Group, Process, Result, Vault, plugin, program};

#[tokio::test]
async fn only_other_clients_writes_are_listed() -> Result<()> {
    let vault = tokio::spawn(Vault::start()).await.unwrap()?;
    assert!(plugin(Group::Vault, "vault").await?.is_file());
    assert_eq!(vault.read("secret/data/app").await?, None);

    let mark = vault.mark();
    let secret = json!({"data": {"colour": "green"}});
    vault.request("PUT", "secret/data/app", &secret).await?;
    let stored = vault.read("secret/data/app").await?.unwrap();
    assert_eq!(stored["data"], secret["data"]);

    let config = vault.provider_config();
    for verb in ["read", "delete"] {
        let mut client = Command::new(program(Group::Vault, "vault").await?);
        client
            .args([verb, "secret/data/app"])
            .env_clear()
            .env("VAULT_ADDR", config["address"].as_str().unwrap())
            .env("VAULT_TOKEN", config["token"].as_str().unwrap());
        Process::run(client).await?;
    }
    assert_eq!(vault.writes_since(mark)?, ["secret/data/app"]);
    assert_eq!(vault.writes_since(vault.mark())?, [""; 0]);

    let refusal = vault.request("PUT", "sys/mounts/x", &json!({})).await;
    assert_eq!(refusal.unwrap_err().code(), Some(400));
    Ok(())
}
