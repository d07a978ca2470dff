//! A provider that reports a missing resource as an error.

use serde_json::{Value, json};
use upjet_e2e::{Result, until};
use upjet_testkit::Vault;

use crate::provider;

const PATH: &str = "sys/policies/password/digits";

#[tokio::test]
async fn the_setting_that_the_message_names_mends_creation_drift_and_deletion() -> Result {
    let vault = Vault::start().await?;
    let setup = provider(
        "vault",
        "resources: {vault_password_policy: {externalName: {argument: name}}}",
    );
    let mut rig = setup.credentials(vault.provider_config()).start().await?;
    let rules = "length = 8\nrule \"charset\" { charset = \"0123456789\" }";
    let policy = rig
        .apply("password/Policy", "digits", json!({"policy": rules}))
        .await?;
    let message = rig
        .failure(&policy, "`notFoundErrors` of vault_password_policy")
        .await?;
    assert!(message.contains("response was nil"), "{message}");

    let file = rig.dir.path().join("provider.yaml");
    let mended = std::fs::read_to_string(&file)?
        .replace("name}", "name}, notFoundErrors: ['response was nil']");
    std::fs::write(file, mended)?;
    rig.restart().await?;
    rig.settled(&policy).await?;

    vault.request("DELETE", PATH, &Value::Null).await?;
    until("it to be made again", || async {
        Ok(vault.read(PATH).await?.is_some())
    })
    .await?;
    rig.remove(&policy).await?;
    assert_eq!(vault.read(PATH).await?, None);
    Ok(())
}
