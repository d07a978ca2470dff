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
