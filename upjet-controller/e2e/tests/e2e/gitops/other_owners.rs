//! Another owner applies a list again, which takes out whatever we added to its items.

use std::process::Command;

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, Rig, annotation};
use upjet_testkit::{Cluster, Process, object};

use crate::provider;

const ROLES: &str = "kubernetes_role_v1: {group: rbac, kind: Role}";
const ROLES_WITH_REFERENCES: &str = "
  kubernetes_config_map_v1: {group: core, kind: Map}
  kubernetes_role_v1:
    group: rbac
    kind: Role
    references:
      rule.resource_names: {type: kubernetes_config_map_v1, attribute: metadata.name}";

async fn start(resources: &str) -> Result<Rig> {
    let kubeconfig = Cluster::shared().await?.kubeconfig();
    let setup = provider("kubernetes", &format!("resources:\n  {}", resources.trim()));
    setup
        .credentials(json!({"config_path": kubeconfig}))
        .start()
        .await
}

fn rule(resource: &str) -> Value {
    json!({"apiGroups": [""], "resources": [resource], "verbs": ["get"]})
}

fn role(rig: &Rig, rules: Value) -> Value {
    let metadata = json!({"name": "reader", "namespace": rig.namespace});
    let spec = json!({"forProvider": {"metadata": metadata, "rule": rules}});
    rig.manifest("rbac/Role", "reader", spec)
}

/// The resource, which is in the same cluster.
fn live_role(rig: &Rig) -> Value {
    object(
        "rbac.authorization.k8s.io/v1",
        "Role",
        &rig.namespace,
        "reader",
    )
}

async fn live_names(rig: &Rig) -> Result<Value> {
    let live = rig.cluster.get(&live_role(rig)).await?;
    let rules = live["rules"].as_array().into_iter().flatten();
    Ok(rules.map(|rule| rule["resourceNames"].clone()).collect())
}

/// Applies `manifest` by force, and asserts that we neither write the spec back nor change the
/// resource.
async fn assert_apply_changes_nothing(rig: &mut Rig, manifest: &Value) -> Result {
    let live = rig.cluster.get(&live_role(rig)).await?;
    let applied = rig.cluster.apply_value(manifest).await?;
    let settled = rig.settled(&applied).await?;
    assert_eq!(
        settled["spec"]["forProvider"]["rule"],
        manifest["spec"]["forProvider"]["rule"]
    );
    rig.assert_silence(&[&settled]).await?;
    assert_eq!(rig.cluster.get(&live).await?, live);
    Ok(())
}

#[tokio::test]
async fn adopted_values_hold_through_an_apply_an_edit_and_a_replace() -> Result {
    let mut rig = start(ROLES).await?;
    let mut live = live_role(&rig);
    live["metadata"]["labels"] = json!({"team": "shop"});
    live["rules"] = json!([rule("secrets"), rule("pods")]);
    live["rules"][0]["resourceNames"] = json!(["only-this"]);
    rig.cluster.apply_value(&live).await?;
    let mut manifest = role(&rig, json!([rule("secrets"), rule("pods")]));
    manifest["metadata"]["annotations"][EXTERNAL_NAME] = format!("{}/reader", rig.namespace).into();
    let adopted = rig.create(&manifest).await?;
    assert_eq!(
        adopted["spec"]["forProvider"]["rule"][0]["resourceNames"],
        json!(["only-this"])
    );

    assert_apply_changes_nothing(&mut rig, &manifest).await?;
    let mut check = rig.command("check");
    check.arg("--detailed-exitcode");
    assert!(Process::run(check).await?.contains("1 unchanged"));

    manifest["spec"]["forProvider"]["rule"] = json!([rule("nodes"), rule("pods"), rule("secrets")]);
    rig.create(&manifest).await?;
    assert_eq!(live_names(&rig).await?, json!([null, null, ["only-this"]]));

    let before = rig.cluster.get(&live).await?;
    let path = rig.dir.path().join("role.json");
    std::fs::write(&path, manifest.to_string())?;
    let mut replace = Command::new(rig.cluster.kubectl());
    replace.args(["replace", "-f"]).arg(path);
    replace
        .env("HOME", rig.dir.path())
        .env("KUBECONFIG", rig.cluster.kubeconfig());
    Process::run(replace).await?;
    rig.reconcile(&rig.settled(&manifest).await?).await?;
    assert_eq!(rig.cluster.get(&live).await?, before);

    // A value that the owner sets is theirs from then on.
    manifest["spec"]["forProvider"]["rule"][2]["resourceNames"] = json!(["another"]);
    rig.create(&manifest).await?;
    manifest["spec"]["forProvider"]["rule"][2] = rule("secrets");
    rig.create(&manifest).await?;
    assert_eq!(live_names(&rig).await?, json!([null, null, null]));
    Ok(())
}

async fn config_map(rig: &Rig, name: &str) -> Result<Value> {
    let metadata = json!({"name": name, "namespace": rig.namespace});
    let mut map = rig.manifest(
        "core/Map",
        name,
        json!({"forProvider": {"metadata": metadata}}),
    );
    map["metadata"]["labels"] = json!({"readable": "yes"});
    rig.create(&map).await
}

/// Pauses the object, so that it stays unready.
async fn make_unready(rig: &Rig, object: &Value) -> Result {
    rig.annotate(object, "crossplane.io/paused", "true").await?;
    let mut paused = rig
        .cluster
        .wait_condition(object, "Synced", "False")
        .await?;
    for condition in paused["status"]["conditions"]
        .as_array_mut()
        .into_iter()
        .flatten()
    {
        condition["status"] = "False".into();
    }
    rig.cluster
        .patch_status(object, paused["status"].take())
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_choice_inside_a_list_holds_without_a_fight_or_a_flap() -> Result {
    let mut rig = start(ROLES_WITH_REFERENCES).await?;
    let first = config_map(&rig, "first").await?;
    let mut selecting = rule("configmaps");
    selecting["resourceNamesSelector"] = json!({"matchLabels": {"readable": "yes"}});
    let mut manifest = role(&rig, json!([selecting]));
    let created = rig.create(&manifest).await?;
    assert_eq!(
        created["spec"]["forProvider"]["rule"][0]["resourceNames"],
        json!(["first"])
    );

    config_map(&rig, "another").await?;
    assert_apply_changes_nothing(&mut rig, &manifest).await?;
    make_unready(&rig, &first).await?;
    assert_apply_changes_nothing(&mut rig, &manifest).await?;
    assert_eq!(live_names(&rig).await?, json!([["first"]]));

    // Even an optional reference that is always resolved keeps its item meanwhile.
    rig.annotate(&first, "crossplane.io/paused", Value::Null)
        .await?;
    rig.cluster.wait_condition(&first, "Ready", "True").await?;
    let policy = json!({"resolve": "Always", "resolution": "Optional"});
    let mut naming = rule("configmaps");
    naming["resourceNamesRefs"] =
        json!([{"name": "first", "policy": policy}, {"name": "another", "policy": policy}]);
    manifest["spec"]["forProvider"]["rule"] = json!([naming]);
    rig.create(&manifest).await?;
    make_unready(&rig, &first).await?;
    assert_apply_changes_nothing(&mut rig, &manifest).await?;
    assert_eq!(live_names(&rig).await?[0].as_array().map(Vec::len), Some(2));

    // Two selectors with one choice each keep theirs, also once the target is gone.
    rig.annotate(&first, "crossplane.io/paused", Value::Null)
        .await?;
    rig.cluster
        .patch(
            &first,
            json!({"metadata": {"labels": {"a": "1", "b": "1"}}}),
        )
        .await?;
    let by = |label: &str, policy: &Value| {
        let mut rule = rule("configmaps");
        rule["resourceNamesSelector"] = json!({"matchLabels": {label: "1"}, "policy": policy});
        rule
    };
    let once = json!({"resolution": "Required"});
    manifest["spec"]["forProvider"]["rule"] =
        json!([by("a", &once), by("b", &once), by("a", &policy)]);
    rig.reconcile(&rig.create(&manifest).await?).await?;
    rig.remove(&first).await?;
    assert_apply_changes_nothing(&mut rig, &manifest).await?;

    manifest["spec"]["forProvider"]["rule"] = json!([rule("configmaps")]);
    assert_eq!(
        annotation(&rig.create(&manifest).await?, "upjet.rs/resolved"),
        ""
    );
    Ok(())
}

#[tokio::test]
async fn with_merge_keys_an_apply_leaves_the_values_in_the_spec() -> Result {
    let resources = "kubernetes_service_v1: {group: core, kind: Service, fields: {spec.port: {mergeKeys: [port]}}}";
    let rig = start(resources).await?;
    let mut live = object("v1", "Service", &rig.namespace, "web");
    live["spec"] = json!({"ports": [{"port": 80, "name": "http"}]});
    rig.cluster.apply_value(&live).await?;
    let metadata = json!({"name": "web", "namespace": rig.namespace});
    let arguments = json!({"metadata": metadata, "spec": {"port": [{"port": 80}]}});
    let mut manifest = rig.manifest("core/Service", "web", json!({"forProvider": arguments}));
    manifest["metadata"]["annotations"][EXTERNAL_NAME] = format!("{}/web", rig.namespace).into();
    let adopted = rig.create(&manifest).await?;
    assert_eq!(
        adopted["spec"]["forProvider"]["spec"]["port"][0]["name"],
        "http"
    );
    assert_eq!(
        rig.cluster.apply_value(&manifest).await?["spec"],
        adopted["spec"]
    );
    Ok(())
}
