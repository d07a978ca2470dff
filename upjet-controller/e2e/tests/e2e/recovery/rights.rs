//! The controller loses its rights while a create runs, as at an upgrade under Crossplane.

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, Rig, annotation, until};
use upjet_testkit::{TIMEOUT, object};

use crate::provider;

const RBAC: &str = "rbac.authorization.k8s.io";

/// Begins a create, and leaves the controller only these verbs. Returns the object and the binding
/// that was taken away.
async fn lose_rights_in_mid_create(rig: &Rig, verbs: &[&str]) -> Result<(Value, Value)> {
    let cluster = rig.cluster;
    let api_version = format!("{RBAC}/v1");
    let binding = object(&api_version, "ClusterRoleBinding", "", &rig.namespace);
    let mut binding = cluster.get(&binding).await?;
    binding["metadata"] = json!({"name": rig.namespace});
    let name = format!("{}-left", rig.namespace);
    let mut role = object(&api_version, "ClusterRole", "", &name);
    role["rules"] = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]);
    cluster.apply_value(&role).await?;
    let mut lesser = binding.clone();
    lesser["metadata"]["name"] = name.as_str().into();
    lesser["roleRef"]["name"] = name.into();
    cluster.apply_value(&lesser).await?;

    let sleep = rig
        .apply("time/Sleep", "nap", json!({"createDuration": "8s"}))
        .await?;
    let has_begun = |it: &Value| upjet_testkit::condition(it, "Ready")["reason"] == "Creating";
    cluster.wait_until(&sleep, "its create", has_begun).await?;
    cluster.delete(&binding).await?;
    Ok((sleep, binding))
}

async fn assert_recorded_before_the_exit(rig: &Rig, sleep: &Value, binding: &Value) -> Result {
    rig.cluster.apply_value(binding).await?;
    assert!(rig.controller.wait(TIMEOUT).await?.success());
    assert_ne!(
        annotation(&rig.cluster.get(sleep).await?, EXTERNAL_NAME),
        ""
    );
    Ok(())
}

#[tokio::test]
async fn a_controller_without_any_right_keeps_trying_for_as_long_as_it_lives() -> Result {
    let rig = provider("time", "resources: {time_sleep: {}}")
        .start()
        .await?;
    let (sleep, binding) = lose_rights_in_mid_create(&rig, &["watch"]).await?;
    let mark = rig.cluster.mark();
    rig.begin_shutdown().await?;
    until("many refusals", || async {
        let requests = rig.requests_since(mark)?.into_iter();
        Ok(requests
            .filter(|it| it.code == 403 && it.name == "nap")
            .count()
            > 8)
    })
    .await?;
    assert_recorded_before_the_exit(&rig, &sleep, &binding).await
}

#[tokio::test]
async fn a_result_that_was_put_off_gets_a_last_attempt_at_a_shutdown() -> Result {
    let rig = provider("time", "resources: {time_sleep: {}}")
        .start()
        .await?;
    let (sleep, binding) = lose_rights_in_mid_create(&rig, &["get", "list", "watch"]).await?;
    let errors = || rig.controller.metric("upjet_reconcile_errors_total");
    until("the reconcile to give up", || async {
        Ok(errors().await? > 0.0)
    })
    .await?;
    rig.begin_shutdown().await?;
    assert_recorded_before_the_exit(&rig, &sleep, &binding).await
}
