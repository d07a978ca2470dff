//! What the conditions say while a difference lasts.

use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, message};
use upjet_testkit::condition;

use super::{
    aws::{Aws, about},
    postgres,
};

#[tokio::test]
async fn a_rejected_update_shows_for_as_long_as_it_fails_and_no_longer() -> Result {
    let aws @ Aws { rig, proxy, .. } = Aws::shared().await?;
    let role = rig
        .create(&aws.role("rejected", json!({"forProvider": {"description": "old"}})))
        .await?;
    assert_eq!(condition(&role, "UpToDate")["reason"], "ObserveMatched");
    let difference = r#"spec.forProvider.description: observed "old", wanted "new""#;
    let update = || about("UpdateRoleDescription", "rejected");

    let slow = proxy.hold_before(update());
    rig.edit(&role, json!({"description": "new"})).await?;
    assert_eq!(
        message(
            &out_of_date(rig, &role, "UpdateRequested").await?,
            "UpToDate"
        ),
        difference
    );
    slow.release();
    rig.settled(&role).await?;
    rig.settled(&rig.edit(&role, json!({"description": "old"})).await?)
        .await?;

    let denied = proxy.fail(update(), 403, "AccessDenied", "not today");
    rig.edit(&role, json!({"description": "new"})).await?;
    rig.failure(&role, "not today").await?;
    let failing = out_of_date(rig, &role, "UpdateFailed").await?;
    assert_eq!(message(&failing, "UpToDate"), difference);
    denied.wait_hits(denied.hits() + 3).await?;
    // Had it been true in between, the time of its last transition would have moved.
    assert_eq!(
        condition(&rig.cluster.get(&role).await?, "Synced"),
        condition(&failing, "Synced")
    );

    denied.release();
    let recovered = rig.settled(&role).await?;
    assert_eq!(recovered["status"]["atProvider"]["description"], "new");
    for condition in recovered["status"]["conditions"]
        .as_array()
        .ok_or("no conditions")?
    {
        assert!(
            condition["status"] == "True"
                && condition["message"].as_str().is_none_or(str::is_empty),
            "{condition}"
        );
    }
    aws.finish(&[&role]).await
}

#[tokio::test]
async fn a_forbidden_update_lists_its_fields_with_secrets_masked() -> Result {
    let (rig, server) = postgres("").await?;
    rig.secret("login", json!({"password": "first-hunter2"}))
        .await?;
    let password = json!({"namespace": rig.namespace, "name": "login", "key": "password"});
    let spec = json!({
        "managementPolicies": ["Observe", "Create", "Delete"],
        "forProvider": {"login": true, "connectionLimit": 1, "passwordSecretRef": password},
    });
    let role = rig
        .create(&rig.manifest("postgresql/Role", "frozen", spec))
        .await?;

    rig.secret("login", json!({"password": "second-hunter2"}))
        .await?;
    rig.edit(&role, json!({"connectionLimit": 2})).await?;
    let lists_both = |role: &Value| message(role, "UpToDate").matches("observed").count() == 2;
    rig.cluster
        .wait_until(&role, "both differences", lists_both)
        .await?;
    let role = out_of_date(&rig, &role, "UpdateRestricted").await?;
    assert_eq!(
        message(&role, "UpToDate"),
        "spec.forProvider.connectionLimit: observed 1, wanted 2; \
         spec.forProvider.passwordSecretRef: observed (sensitive), wanted (sensitive)"
    );
    assert_eq!(condition(&role, "Synced")["status"], "True");
    let published = format!(
        "{role} {:?} {}",
        rig.cluster.events(&role).await?,
        rig.controller.output()
    );
    assert!(!published.contains("hunter2"), "{published}");
    server.sql_as("frozen", "first-hunter2", "SELECT 1").await?;
    Ok(())
}

async fn out_of_date(rig: &Rig, object: &Value, reason: &str) -> Result<Value> {
    let object = rig
        .cluster
        .wait_until(object, reason, |it| {
            condition(it, "UpToDate")["reason"] == reason
        })
        .await?;
    assert_eq!(condition(&object, "UpToDate")["status"], "False");
    Ok(object)
}
