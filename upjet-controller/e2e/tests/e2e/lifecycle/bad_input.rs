use serde_json::json;
use upjet_e2e::Result;

use crate::provider;

#[tokio::test]
async fn a_bad_object_says_why_and_holds_up_no_other() -> Result {
    let rig = provider("local", "resources: {local_file: {}}")
        .poll("1h")
        .start()
        .await?;
    let file = |name: &str, mut spec: serde_json::Value| {
        spec["forProvider"]["filename"] = json!(rig.dir.path().join(name));
        rig.manifest("local/File", name, spec)
    };
    let secret_ref = json!({"namespace": rig.namespace, "name": "later", "key": "text"});
    let rejected = file(
        "rejected",
        json!({"forProvider": {"content": "x", "filePermission": "rwx"}}),
    );
    let unconfigured = file(
        "unconfigured",
        json!({"forProvider": {"content": "x"}, "providerConfigRef": {"name": "later"}}),
    );
    let secretless = file(
        "secretless",
        json!({"forProvider": {"sensitiveContentSecretRef": secret_ref}}),
    );
    for (manifest, cause) in [
        (&rejected, "spec.forProvider.filePermission: ".to_owned()),
        (
            &unconfigured,
            "ProviderConfig later does not exist".to_owned(),
        ),
        (
            &secretless,
            format!(
                "spec.forProvider.sensitiveContentSecretRef: Secret {}/later does not exist",
                rig.namespace
            ),
        ),
    ] {
        rig.failure(&rig.cluster.apply_value(manifest).await?, &cause)
            .await?;
    }
    // The spec fits in etcd, but not together with a status that repeats it.
    let huge = file(
        "huge",
        json!({"forProvider": {"content": "x".repeat(900_000)}}),
    );
    rig.failure(
        &rig.cluster.apply_value(&huge).await?,
        "the status was refused: ",
    )
    .await?;
    rig.remove(&huge).await?;
    rig.create(&file("good", json!({"forProvider": {"content": "x"}})))
        .await?;

    rig.secret("later", json!({"text": "now"})).await?;
    rig.provider_config("later", "credentials", &json!({}))
        .await?;
    rig.settled(&unconfigured).await?;
    rig.settled(&secretless).await?;
    assert_eq!(
        std::fs::read_to_string(rig.dir.path().join("secretless"))?,
        "now"
    );

    rig.remove(&rejected).await?;
    assert!(!rig.dir.path().join("rejected").exists());
    Ok(())
}
