//! An object loses its annotations or its status.

use serde_json::json;
use upjet_e2e::{Result, annotation};
use upjet_testkit::{Signal, Vault, condition};

use super::{
    STATE, assert_holds_password, backup, create, kubectl, password_manifest, published_password,
    vault_provider, vault_writes,
};
use crate::provider;

#[tokio::test]
async fn a_password_outlives_kubectl_replace() -> Result {
    let mut rig = provider("random", "resources: {random_password: {}}")
        .start()
        .await?;
    let manifest = password_manifest(&rig, "db");
    let object = rig.create(&manifest).await?;
    let password = published_password(&rig, &object).await?;

    for is_down in [false, true] {
        if is_down {
            rig.stop(Signal::Term).await?;
        }
        kubectl(&rig, &["replace"], &manifest).await?;
        if is_down {
            rig.resume().await?;
        }
        let replaced = rig.reconcile(&object).await?;
        let synced = condition(&replaced, "Synced");
        assert_eq!(synced["status"], "True", "{synced}");
        let replaced = rig.settled(&object).await?;
        assert_ne!(annotation(&replaced, STATE), "");
        assert_holds_password(&rig, &object, &password).await?;
    }

    rig.remove(&object).await?;
    assert_eq!(rig.state_secret(&object).await?, None);
    Ok(())
}

#[tokio::test]
async fn a_type_without_an_importer_is_restored_without_its_status() -> Result {
    let vault = Vault::shared().await?;
    let mount = json!({"type": "pki"});
    vault.request("POST", "sys/mounts/restored", &mount).await?;
    let mut rig = vault_provider(vault).await?;
    let fields = json!({
        "backend": "restored",
        "type": "internal",
        "commonName": "root",
        "ttl": "86400",
    });
    let saved = create(&rig, "vault/RootCert", "root", fields).await?;
    let outputs = &saved["status"]["atProvider"];
    assert!(outputs["certificate"].is_string(), "{saved:#}");

    let mark = vault.mark();
    rig.stop(Signal::Term).await?;
    let no_finalizers = json!({"metadata": {"finalizers": null}});
    rig.cluster.patch(&saved, no_finalizers).await?;
    rig.remove(&saved).await?;
    rig.cluster.apply_value(&backup(&saved)).await?;
    rig.resume().await?;

    let restored = rig.reconcile(&saved).await?;
    assert_eq!(&restored["status"]["atProvider"], outputs, "{restored:#}");
    rig.settled(&restored).await?;
    rig.assert_silence(&[&restored]).await?;
    assert_eq!(vault_writes(vault, mark, "restored/"), [""; 0]);
    Ok(())
}
