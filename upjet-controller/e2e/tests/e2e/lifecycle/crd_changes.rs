//! `--install-crds` over the CRDs of an earlier start.

use serde_json::json;
use upjet_e2e::{Result, Rig};
use upjet_testkit::object;

use crate::provider;

const WARNING: &str = "installing a CRD with a breaking change: ";

async fn pets() -> Result<Rig> {
    let mut rig = provider("random", "resources: {random_pet: {}}")
        .start()
        .await?;
    rig.flags.push("--install-crds".into());
    Ok(rig)
}

/// Renames `prefix` to `start`, restarts, and checks that the new field is served.
async fn rename_a_field(rig: &mut Rig) -> Result {
    let config = rig.dir.path().join("provider.yaml");
    let renamed = "random_pet: {fields: {prefix: {name: start}}}";
    let definition = std::fs::read_to_string(&config)?.replace("random_pet: {}", renamed);
    std::fs::write(&config, definition)?;
    rig.restart().await?;

    let pet = rig.apply("random/Pet", "rex", json!({"start": "big"}));
    let pet = rig.settled(&pet.await?).await?;
    let id = pet["status"]["atProvider"]["id"].as_str();
    assert!(id.is_some_and(|id| id.starts_with("big-")), "{pet}");
    Ok(())
}

fn warnings(rig: &Rig) -> Vec<String> {
    let output = rig.controller.output();
    let lines = output.lines().filter(|line| line.contains(WARNING));
    lines.map(str::to_owned).collect()
}

#[tokio::test]
async fn each_breaking_change_is_named_and_then_made() -> Result {
    let mut rig = pets().await?;
    rig.restart().await?;
    assert_eq!(warnings(&rig), [""; 0], "nothing has changed");

    rename_a_field(&mut rig).await?;
    let warnings = warnings(&rig);
    for root in ["example.org", "m.example.org"] {
        let crd = format!("pets.random.{}.{root}", rig.namespace);
        let change = format!("{crd} v1alpha1 spec.forProvider.prefix: the field is removed");
        let is_named = |line: &String| line.contains("WARN") && line.contains(&change);
        assert!(warnings.iter().any(is_named), "{warnings:#?}");
    }
    Ok(())
}

#[tokio::test]
async fn crds_that_may_not_be_read_are_installed_unchecked() -> Result {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let mut rig = pets().await?;
    let name = rig.namespace.clone();
    let groups = [
        String::new(),
        "events.k8s.io".into(),
        format!("{name}.example.org"),
        format!("{name}.m.example.org"),
        format!("random.{name}.example.org"),
        format!("random.{name}.m.example.org"),
    ];
    let mut role = object(&format!("{RBAC}/v1"), "ClusterRole", "", &name);
    role["rules"] = json!([
        {"apiGroups": groups, "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["apiextensions.k8s.io"], "resources": ["*"], "verbs": ["create", "patch"]},
    ]);
    rig.cluster.apply_value(&role).await?;
    let mut binding = object(&format!("{RBAC}/v1"), "ClusterRoleBinding", "", &name);
    rig.remove(&binding).await?;
    binding["roleRef"] = json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": name});
    binding["subjects"] =
        json!([{"kind": "ServiceAccount", "namespace": name, "name": "controller"}]);
    rig.cluster.apply_value(&binding).await?;

    let mark = rig.cluster.mark();
    rename_a_field(&mut rig).await?;
    let mut reads = rig.requests_since(mark)?;
    reads.retain(|it| it.resource == "customresourcedefinitions" && it.verb == "get");
    assert!(reads.iter().any(|it| it.code == 403), "{reads:?}");
    assert_eq!(warnings(&rig), [""; 0]);
    Ok(())
}
