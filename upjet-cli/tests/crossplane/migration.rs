//! The steps of `docs/migration.md`, with the Go provider of `benches/peer` installed as a package.

use std::{fs, path::Path};

use serde_json::{Value, json};
use upjet_e2e::{Result, until};
use upjet_testkit::condition;

use crate::{Project, UPJET, with_template};

/// The peer's cloud is a folder with a line for each call.
fn calls(project: &Project, verb: &str) -> usize {
    let calls = fs::read_to_string(project.dir.path().join("cloud/calls")).unwrap_or_default();
    calls.lines().filter(|call| call.starts_with(verb)).count()
}

/// The running provider reads the resources without changing them, and then carries out one edit.
async fn assert_in_charge(project: &Project, database: &Value, size: usize) -> Result {
    let updates = calls(project, "update");
    let reads = calls(project, "read");
    until("polls", || async {
        Ok(calls(project, "read") >= reads + 6)
    })
    .await?;
    assert_eq!(calls(project, "update"), updates);
    let edit = json!({"spec": {"forProvider": {"size": size}}});
    project.cluster.patch(database, edit).await?;
    let is_done = |it: &Value| it["status"]["atProvider"]["size"] == size;
    project
        .cluster
        .wait_until(database, "the new size", is_done)
        .await?;
    let writes = ["create", "update", "delete"].map(|verb| calls(project, verb));
    assert_eq!(writes, [2, updates + 1, 0]);
    Ok(())
}

async fn stop_pods(project: &Project, image: &str) -> Result {
    let mut stopped = with_template(json!({}));
    stopped["deploymentTemplate"]["spec"]["replicas"] = 0.into();
    let stopped = project.runtime_config("stopped", stopped).await?;
    project.choose(image, &stopped).await?;
    let pods = || project.crossplane.pods(&project.provider());
    until("the pods to go", || async { Ok(pods().is_empty()) }).await
}

#[tokio::test]
async fn a_go_package_is_stopped_replaced_and_rolled_back() -> Result {
    let project = Project::new("peer").await?;
    let cluster = project.cluster;
    let peer = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/peer");
    let mut package = String::from(
        "{apiVersion: meta.pkg.crossplane.io/v1, kind: Provider, metadata: {name: provider-peer}}\n",
    );
    let crds = fs::read_dir(peer.join("crds"));
    for crd in crds.map_err(|error| format!("run benches/peer/build first: {error}"))? {
        package += &format!("---\n{}", fs::read_to_string(crd?.path())?);
    }
    project.write("package.yaml", &package)?;
    project.write_launcher("go-provider", &peer.join("provider"), "--poll=1s")?;
    let go = project
        .push("go", "--package-yaml package.yaml --binary go-provider")
        .await?;
    project.choose(&go, "default").await?;
    project.pod(&go).await?;

    let cloud = project.dir.path().join("cloud");
    fs::create_dir(&cloud)?;
    project
        .configure("example.org", &json!({"directory": cloud}))
        .await?;
    let network = project.manifest("cloud/Network", "main", json!({"cidr": "10.0.0.0/16"}));
    let database = project.manifest(
        "cloud/Database",
        "shop",
        json!({"networkIdRef": {"name": "main"}}),
    );
    for object in [&network, &database] {
        cluster.apply_value(object).await?;
        cluster.wait_condition(object, "Ready", "True").await?;
    }

    // Prepare and check.
    let mut installed = cluster
        .list("apiextensions.k8s.io/v1", "CustomResourceDefinition", "")
        .await?;
    installed.retain(|crd| {
        crd["spec"]["group"]
            .as_str()
            .is_some_and(|it| it.contains("peer."))
    });
    fs::create_dir(project.dir.path().join("crds"))?;
    let list = json!({"apiVersion": "v1", "kind": "List", "items": installed});
    project.write("crds/all.yaml", &list.to_string())?;
    std::os::unix::fs::symlink(peer.join("plugins"), project.dir.path().join("plugins"))?;
    let mut init = project.upjet("init --from-crds crds --source upjet/peer --plugin-dir plugins");
    init.arg("--kubeconfig").arg(cluster.kubeconfig());
    let definition = String::from_utf8(init.output()?.stdout)?;
    assert!(definition.contains("network_id") && !definition.contains("unconfirmed"));
    project.write("provider.yaml", &definition)?;
    let report = project
        .run("check --plugin-dir plugins --detailed-exitcode")
        .await?;
    assert!(report.contains("2 unchanged"), "{report}");

    // Run our image in the Go package's Deployment.
    stop_pods(&project, &go).await?;
    project.write_launcher("controller", Path::new(UPJET), "--poll=1s")?;
    let ours = project
        .push("rust", "--binary controller --plugin-dir plugins")
        .await?;
    let container =
        json!({"name": "package-runtime", "image": ours, "args": ["--leader-election"]});
    let replaced = with_template(json!({"spec": {"containers": [container]}}));
    project
        .choose(&go, &project.runtime_config("replaced", replaced).await?)
        .await?;
    project.pod(&ours).await?;
    let is_ours = |it: &Value| condition(it, "UpToDate")["status"] == "True";
    cluster
        .wait_until(&database, "our first reconcile", is_ours)
        .await?;
    assert_in_charge(&project, &database, 30).await?;

    // Roll back.
    stop_pods(&project, &go).await?;
    project.choose(&go, "default").await?;
    project.pod(&go).await?;
    assert_in_charge(&project, &database, 40).await
}
