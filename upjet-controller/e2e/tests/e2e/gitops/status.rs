//! What Argo CD and kstatus make of a status, and how often it is written.

use serde_json::{Value, json};
use upjet_e2e::{Result, message, trust_policy, until};
use upjet_testkit::{Moto, Proxy, Signal, When, condition, object};

use crate::provider;

fn is(object: &Value, name: &str, status: &str) -> bool {
    condition(object, name)["status"] == status
}

/// Whether kstatus, which Flux uses, calls the object `Current`.
fn is_current(object: &Value) -> bool {
    let seen = &object["status"]["observedGeneration"];
    (seen.is_null() || *seen == object["metadata"]["generation"])
        && !is(object, "Reconciling", "True")
        && (condition(object, "Ready").is_null() || is(object, "Ready", "True"))
}

/// The health that Argo CD gives the kinds of Crossplane providers.
fn health(object: &Value) -> &'static str {
    let status = &object["status"];
    let is_config_in_use = status["conditions"].is_null() && !status["users"].is_null();
    if is(object, "Synced", "False") || is(object, "LastAsyncOperation", "False") {
        "Degraded"
    } else if status.is_null() || is_config_in_use || is(object, "Ready", "True") {
        "Healthy"
    } else {
        "Progressing"
    }
}

#[tokio::test]
async fn an_object_counts_as_done_only_when_its_spec_is_applied() -> Result {
    let mut rig = provider("random", "resources: {random_pet: {}}")
        .start()
        .await?;
    let cluster = rig.cluster;
    let api_version = format!("{}.example.org/v1beta1", rig.namespace);
    let config = object(&api_version, "ProviderConfig", "", "default");
    rig.stop(Signal::Term).await?;
    cluster
        .patch_status(&config, json!({"users": 0, "conditions": []}))
        .await?;
    let spec = json!({"forProvider": {}, "providerConfigRef": {"name": "later"}});
    let pet = cluster
        .apply_value(&rig.manifest("random/Pet", "rex", spec))
        .await?;
    assert_eq!(
        (is_current(&pet), health(&pet)),
        (false, "Progressing"),
        "unseen"
    );

    rig.resume().await?;
    cluster
        .wait_until(&config, "health while unused", |it| health(it) == "Healthy")
        .await?;
    let stuck = cluster.wait_condition(&pet, "Synced", "False").await?;
    assert_eq!(
        (is_current(&stuck), health(&stuck)),
        (false, "Degraded"),
        "stuck"
    );

    cluster
        .patch(
            &pet,
            json!({"spec": {"providerConfigRef": {"name": "default"}}}),
        )
        .await?;
    let settled = rig.settled(&pet).await?;
    assert_eq!((is_current(&settled), health(&settled)), (true, "Healthy"));
    let config = cluster
        .wait_until(&config, "a user", |it| it["status"]["users"] == 1)
        .await?;
    assert_eq!(
        (is_current(&config), health(&config)),
        (true, "Healthy"),
        "in use"
    );

    rig.edit(&pet, json!({"length": 5})).await?;
    rig.failure(&pet, "length").await?;
    let refused = cluster.get(&pet).await?;
    assert!(
        is(&refused, "Ready", "True") && !is_current(&refused),
        "{refused}"
    );
    rig.edit(&pet, json!({"length": null})).await?;
    assert!(is_current(&rig.settled(&pet).await?));
    Ok(())
}

#[tokio::test]
async fn denials_with_new_request_ids_give_one_event_and_one_status_write() -> Result {
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let definition = "resources: {aws_iam_role: {externalName: {argument: name}}}";
    let mut rig = provider("aws", definition)
        .credentials(proxy.provider_config())
        .start()
        .await?;
    let arguments = json!({"assumeRolePolicy": trust_policy()});
    let role = rig
        .settled(&rig.apply("iam/Role", "denied-often", arguments).await?)
        .await?;
    rig.quiesce().await?;

    let mark = rig.cluster.mark();
    let writes = |rig: &upjet_e2e::Rig, resource: &str| {
        let writes = rig.writes_since(mark)?.into_iter();
        Result::Ok(writes.filter(|write| write.resource == resource).count())
    };
    let denied = proxy.fail(When::call(|_| true), 403, "AccessDenied", "not today");
    let first = rig.failure(&role, "RequestID").await?;
    rig.polls(&[&role], 3).await?;
    assert_eq!((writes(&rig, "roles")?, writes(&rig, "events")?), (1, 1));
    rig.restart().await?;
    rig.polls(&[&role], 2).await?;
    assert_eq!(writes(&rig, "roles")?, 1, "after a restart");
    assert_eq!(message(&rig.cluster.get(&role).await?, "Synced"), first);

    let _expired = proxy.fail(When::call(|_| true), 403, "InvalidClientTokenId", "who?");
    denied.release();
    rig.failure(&role, "InvalidClientTokenId").await?;
    until("an event about the new cause", || async {
        let events = rig.cluster.events(&role).await?;
        Ok(events
            .iter()
            .any(|it| it["message"].to_string().contains("InvalidClientTokenId")))
    })
    .await
}
