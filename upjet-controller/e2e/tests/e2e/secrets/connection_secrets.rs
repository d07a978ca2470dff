//! Who may write a connection Secret.

use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, until};

use crate::provider;

fn password(rig: &Rig, name: &str, secret: &str) -> Value {
    let spec =
        json!({"forProvider": {"length": 20}, "writeConnectionSecretToRef": {"name": secret}});
    rig.namespaced("random/Password", name, spec)
}

#[tokio::test]
async fn a_connection_secret_that_is_someone_elses_is_refused_until_it_goes() -> Result {
    let rig = provider("random", "resources: {random_password: {}}")
        .poll("1h")
        .start()
        .await?;
    rig.secret("by-hand", json!({"note": "mine"})).await?;
    rig.create(&password(&rig, "first", "taken")).await?;

    for (secret, why) in [
        (
            "by-hand",
            r#"refusing to modify uncontrolled secret of type "Opaque""#,
        ),
        ("taken", "existing secret is not controlled by UID"),
    ] {
        let before = rig.cluster.get(&rig.secret_at(secret)).await?;
        let intruder = rig
            .cluster
            .apply_value(&password(&rig, secret, secret))
            .await?;
        rig.failure(
            &intruder,
            &format!("cannot create or update connection secret: {why}"),
        )
        .await?;
        assert_eq!(rig.cluster.get(&before).await?, before);
    }

    rig.cluster.delete(&rig.secret_at("by-hand")).await?;
    rig.settled(&password(&rig, "by-hand", "by-hand")).await?;
    assert_eq!(
        rig.cluster.secret(&rig.namespace, "by-hand").await?["attribute.result"].len(),
        20
    );
    let taken = rig.cluster.get(&rig.secret_at("taken")).await?;
    rig.remove(&password(&rig, "taken", "taken")).await?;
    assert_eq!(rig.cluster.get(&taken).await?, taken);
    Ok(())
}

#[tokio::test]
async fn a_connection_secret_that_is_deleted_or_edited_comes_back_without_waiting_for_a_poll()
-> Result {
    let rig = provider("random", "resources: {random_password: {}}")
        .poll("1h")
        .start()
        .await?;
    let owner = rig.create(&password(&rig, "login", "login")).await?;
    let secret = rig.cluster.get(&rig.secret_at("login")).await?;
    assert_eq!(secret["type"], "connection.crossplane.io/v1alpha1");
    assert_eq!(
        secret["metadata"]["ownerReferences"][0]["uid"],
        owner["metadata"]["uid"]
    );
    let restored = || async {
        Ok(rig
            .cluster
            .find(&secret)
            .await?
            .is_some_and(|now| now["data"] == secret["data"]))
    };

    rig.cluster.delete(&secret).await?;
    until("the Secret to come back", restored).await?;
    rig.cluster
        .patch(
            &secret,
            json!({"stringData": {"attribute.result": "wrong"}}),
        )
        .await?;
    until("the value to come back", restored).await
}

#[tokio::test]
async fn a_certificate_goes_to_a_tls_secret_and_an_older_secret_keeps_its_type() -> Result {
    let kinds = "resources:
  tls_private_key: {group: tls, kind: Key}
  tls_self_signed_cert:
    group: tls
    kind: Certificate
    connectionDetails: {tls.crt: '{{ .state.cert_pem }}', tls.key: '{{ .state.private_key_pem }}'}
";
    let mut rig = provider("tls", kinds).start().await?;
    let published = |kind, name, for_provider| {
        let spec =
            json!({"forProvider": for_provider, "writeConnectionSecretToRef": {"name": name}});
        rig.namespaced(kind, name, spec)
    };
    rig.create(&published(
        "tls/Key",
        "key",
        json!({"algorithm": "ED25519"}),
    ))
    .await?;
    let arguments = json!({
        "privateKeyPemSecretRef": {"name": "key", "key": "attribute.private_key_pem"},
        "validityPeriodHours": 24,
        "allowedUses": ["server_auth"],
    });
    let [old, new] =
        ["old", "new"].map(|name| published("tls/Certificate", name, arguments.clone()));
    let old = rig.create(&old).await?;

    let file = rig.dir.path().join("provider.yaml");
    let typed = std::fs::read_to_string(&file)? + "    connectionSecretType: kubernetes.io/tls\n";
    std::fs::write(file, typed)?;
    rig.restart().await?;
    rig.create(&new).await?;
    assert_eq!(
        rig.cluster.get(&rig.secret_at("new")).await?["type"],
        "kubernetes.io/tls"
    );
    let keys = rig.cluster.secret(&rig.namespace, "new").await?;
    assert!(
        keys["tls.crt"].contains("BEGIN CERTIFICATE") && keys["tls.key"].contains("PRIVATE KEY")
    );

    until("a word about the older Secret", || async {
        let events = rig.cluster.events(&old).await?;
        Ok(events
            .iter()
            .any(|it| it["reason"] == "ConnectionSecretType"))
    })
    .await?;
    rig.cluster.delete(&rig.secret_at("old")).await?;
    until("it to come back with the type", || async {
        let secret = rig.cluster.find(&rig.secret_at("old")).await?;
        Ok(secret.is_some_and(|it| it["type"] == "kubernetes.io/tls"))
    })
    .await
}
