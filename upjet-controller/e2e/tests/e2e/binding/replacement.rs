//! A resource is replaced for the user's edit or for a renewal, and for nothing else.

use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, until};
use upjet_testkit::Vault;

use super::{
    ALLOW_REPLACEMENT, annotated, aws, create, id, says, stops_without, vault_provider,
    vault_writes,
};
use crate::provider;

/// The serial number in the connection Secret, which must be of a certificate that is in force.
async fn published_serial(rig: &Rig, vault: &Vault) -> Result<String> {
    let secret = rig.cluster.secret(&rig.namespace, "leaf").await?;
    assert!(secret["attribute.private_key"].contains("PRIVATE KEY"));
    let serial = &secret["serial"];
    let issued = vault.read(&format!("renewing/cert/{serial}")).await?;
    assert_eq!(issued.expect("Vault issued it")["revocation_time"], 0);
    Ok(serial.clone())
}

#[tokio::test]
async fn a_certificate_is_renewed_when_the_provider_asks_and_the_user_allows() -> Result {
    let vault = Vault::shared().await?;
    let authority = json!({"common_name": "root", "key_type": "ec", "ttl": "24h"});
    let role = json!({"allow_any_name": true, "key_type": "ec"});
    for (path, input) in [
        ("sys/mounts/renewing", json!({"type": "pki"})),
        ("renewing/root/generate/internal", authority),
        ("renewing/roles/any", role),
    ] {
        vault.request("POST", path, &input).await?;
    }
    let rig = vault_provider(vault).await?;
    // Each certificate is due for renewal after eight seconds, and stays valid throughout the test.
    let fields = json!({
        "backend": "renewing",
        "name": "any",
        "commonName": "leaf.example.org",
        "ttl": "3600",
        "autoRenew": true,
        "minSecondsRemaining": 3592,
    });
    let spec = json!({"forProvider": fields, "writeConnectionSecretToRef": {"name": "leaf"}});
    let mark = vault.mark();
    let manifest = rig.namespaced("vault/Cert", "leaf", spec);
    let leaf = rig.cluster.apply_value(&manifest).await?;
    rig.cluster.wait_condition(&leaf, "Ready", "True").await?;

    let renewals = || vault_writes(vault, mark, "renewing/").split_off(1);
    let due = stops_without(&rig, &leaf, "a renewal is due", renewals).await?;
    assert!(says(&due, ALLOW_REPLACEMENT), "{due:#}");

    let mut serial = published_serial(&rig, vault).await?;
    rig.annotate(&leaf, ALLOW_REPLACEMENT, "true").await?;
    for _ in 0..2 {
        until("a new certificate", || async {
            Ok(published_serial(&rig, vault).await? != serial)
        })
        .await?;
        serial = published_serial(&rig, vault).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_field_that_a_new_crd_prunes_is_no_edit() -> Result {
    let mut rig = provider("random", "resources: {random_pet: {}}")
        .start()
        .await?;
    let spec = json!({"forProvider": {"prefix": "old"}});
    let manifest = rig.manifest("random/Pet", "renamed", spec);
    let manifest = annotated(manifest, ALLOW_REPLACEMENT, "true");
    let pet = rig.create(&manifest).await?;

    let config = rig.dir.path().join("provider.yaml");
    let renamed = "random_pet: {fields: {prefix: {name: start}}}";
    let definition = std::fs::read_to_string(&config)?.replace("random_pet: {}", renamed);
    std::fs::write(&config, definition)?;
    rig.flags.push("--install-crds".into());
    rig.restart().await?;
    let output = rig.controller.output();
    assert!(output.contains("spec.forProvider.prefix: the field is removed"));

    let has_acted = |now: &Value| says(now, "requires replacing it") || id(now) != id(&pet);
    let refused = rig.cluster.wait_until(&pet, "a refusal", has_acted).await?;
    assert_eq!(id(&refused), id(&pet));

    let mended = rig.edit(&pet, json!({"start": "old"})).await?;
    assert_eq!(id(&rig.settled(&mended).await?), id(&pet));
    Ok(())
}

/// The emulator reports `spotOptions` for every fleet, with nothing in it. No spec matches that.
#[tokio::test]
async fn late_initialization_makes_no_edit_that_forces_replacement() -> Result {
    let (rig, _, proxy) = aws().await?;
    let machine = json!({"imageId": "ami-12c6146b", "instanceType": "t3.micro"});
    let template = create(rig, "ec2/LaunchTemplate", "of-fleet", machine).await?;
    let specification = json!({"launchTemplateId": id(&template), "version": "1"});
    let spec = json!({"forProvider": {
        "type": "instant",
        "terminateInstances": true,
        "launchTemplateConfig": [{"launchTemplateSpecification": specification}],
        "targetCapacitySpecification":
            {"defaultTargetCapacityType": "on-demand", "totalTargetCapacity": 1},
    }});
    let mark = proxy.mark();
    let manifest = rig.manifest("ec2/Fleet", "unedited", spec);
    let manifest = annotated(manifest, ALLOW_REPLACEMENT, "true");
    let fleet = rig.cluster.apply_value(&manifest).await?;
    let deletions = || super::aws_writes(proxy, mark, "DeleteFleets");
    let was_seen = |now: &Value| !id(now).is_empty() || !deletions().is_empty();
    rig.cluster.wait_until(&fleet, "a read", was_seen).await?;

    let fleet = rig.reconcile(&fleet).await?;
    assert_eq!(deletions(), [""; 0], "{fleet:#}");
    assert_eq!(fleet["spec"]["forProvider"]["spotOptions"], Value::Null);
    Ok(())
}
