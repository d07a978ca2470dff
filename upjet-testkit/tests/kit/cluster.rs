//! The cluster against the real API server.

use std::{path::Path, process::Command, time::Duration};

use serde_json::json;
use upjet_testkit::{Cluster, Result, eventually, object};

const WIDGETS: &str = "
# A comment, then an empty document.
---
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.org}
spec:
  group: example.org
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}}
---
{apiVersion: example.org/v1, kind: Widget, metadata: {name: a, namespace: life}, size: 1}
";

fn kubectl(cluster: &Cluster, kubeconfig: &Path, args: &str) -> bool {
    let mut command = Command::new(cluster.kubectl());
    command
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .arg("--cache-dir=")
        .args(args.split(' '));
    command.output().unwrap().status.success()
}

#[tokio::test]
async fn an_object_is_applied_patched_and_deleted() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let widget = tokio::spawn(cluster.apply(WIDGETS))
        .await
        .unwrap()?
        .remove(1);
    cluster.patch(&widget, json!({"size": 2})).await?;
    let grown = cluster
        .wait_until(&widget, "growth", |now| now["size"] == 2)
        .await?;
    assert_eq!(
        cluster.list("example.org/v1", "Widget", "life").await?,
        [grown]
    );

    // A busy server may give no answer within the limit.
    eventually("a timeout that shows the object", || async {
        let error = cluster
            .wait_until_within(Duration::from_secs(1), &widget, "never", |_| false)
            .await
            .unwrap_err();
        error
            .to_string()
            .contains(r#""size": 2"#)
            .then_some(())
            .ok_or(error)
    })
    .await?;

    let manifest = |size| {
        format!("{{apiVersion: example.org/v1, kind: Widget, metadata: {{name: b}}, size: {size}}}")
    };
    let unstored = cluster.dry_run(&manifest("3")).await?.remove(0);
    assert_eq!(cluster.find(&unstored).await?, None);
    assert!(
        cluster
            .dry_run(&manifest("large"))
            .await
            .unwrap_err()
            .to_string()
            .contains(".size")
    );

    cluster.delete(&widget).await?;
    cluster.wait_gone(&widget).await
}

#[tokio::test]
async fn secrets_and_events_are_read_back() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: read}, stringData: {key: välue}}";
    let secret = cluster.apply_one(secret).await?;
    assert_eq!(cluster.secret("read", "s").await?["key"], "välue");

    for name in ["s", "other"] {
        let mut event = object("v1", "Event", "read", name);
        event["involvedObject"] = json!({"kind": "Secret", "namespace": "read", "name": name});
        cluster.apply_value(&event).await?;
    }
    let events = cluster.events(&secret).await?;
    assert_eq!(
        events
            .iter()
            .map(|event| &event["metadata"]["name"])
            .collect::<Vec<_>>(),
        ["s"]
    );
    Ok(())
}

#[tokio::test]
async fn the_audit_log_shows_the_controllers_writes_and_not_the_tests() -> Result<()> {
    let cluster = Cluster::shared().await?;
    assert!(kubectl(
        cluster,
        cluster.controller_kubeconfig(),
        "create namespace audit"
    ));
    let mark = cluster.mark();
    cluster
        .apply_value(&object("v1", "ServiceAccount", "audit", "powerless"))
        .await?;
    let powerless = cluster
        .service_account_kubeconfig("audit", "powerless")
        .await?;
    assert!(kubectl(
        cluster,
        cluster.controller_kubeconfig(),
        "-n audit create configmap a"
    ));
    assert!(!kubectl(cluster, &powerless, "-n audit delete configmap a"));

    let writes = cluster.writes_since(mark)?;
    let seen: Vec<_> = writes
        .iter()
        .map(|w| (&*w.user, &*w.verb, &*w.resource, &*w.name, w.code))
        .collect();
    let refused = (
        "system:serviceaccount:audit:powerless",
        "delete",
        "configmaps",
        "a",
        403,
    );
    assert_eq!(
        seen,
        [("controller", "create", "configmaps", "a", 201), refused]
    );
    Ok(())
}

#[tokio::test]
async fn data_survives_a_restart_and_the_controller_manager_empties_a_namespace() -> Result<()> {
    let cluster = tokio::spawn(Cluster::start()).await.unwrap()?;
    let map = cluster
        .apply_value(&object("v1", "ConfigMap", "doomed", "a"))
        .await?;
    cluster.stop_api_server().await;
    assert!(cluster.get(&map).await.is_err());
    cluster.compact().await?;
    cluster.start_api_server().await?;
    assert_eq!(cluster.get(&map).await?, map);

    let version = map["metadata"]["resourceVersion"].as_str().unwrap();
    let history =
        format!("/api/v1/configmaps?resourceVersion={version}&resourceVersionMatch=Exact");
    let expired = cluster
        .client()
        .request_text(http::Request::get(history).body(vec![]).unwrap())
        .await;
    assert!(
        matches!(&expired, Err(kube::Error::Api(status)) if status.code == 410),
        "{expired:?}"
    );

    cluster.start_controller_manager().await?;
    cluster
        .delete(&object("v1", "Namespace", "", "doomed"))
        .await?;
    cluster.wait_gone(&map).await?;

    let kubeconfig = cluster.kubeconfig().to_owned();
    drop(cluster);
    assert!(!kubeconfig.exists());
    Ok(())
}
