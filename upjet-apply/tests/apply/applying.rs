use serde_json::json;
use upjet_apply::{Error, Status};

use crate::{Rig, lines, maps, parse, widget};

/// A Namespace, a CRD and an object that needs both, in the worst order.
fn from_scratch(name: &str) -> String {
    let crd = crd_without_status().replace("test.example.org", &format!("{name}.example.org"));
    format!(
        "{{apiVersion: {name}.example.org/v1, kind: Widget, metadata: {{name: a, namespace: {name}-new}}}}\n---\n{crd}\
         ---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}-new}}}}\n"
    )
}

#[tokio::test]
async fn namespaces_and_crds_go_first_and_events_ignore_the_input_order() {
    let rig = Rig::shared("order").await;
    assert!(
        rig.start_apply(&(from_scratch("order") + &maps("b a")))
            .await
            .unwrap()
            .succeeded()
    );
    rig.take_events();

    assert!(
        rig.start_apply(&(maps("a b") + "---\n" + &from_scratch("order")))
            .await
            .unwrap()
            .succeeded()
    );
    let want = [
        "apply done Namespace order-new: applied",
        "apply done CustomResourceDefinition.apiextensions.k8s.io widgets.order.example.org: applied",
        "wait done Namespace order-new: ready",
        "wait done CustomResourceDefinition.apiextensions.k8s.io widgets.order.example.org: ready",
        "apply done ConfigMap order/a: applied",
        "apply done ConfigMap order/b: applied",
        "apply done Widget.order.example.org order-new/a: applied",
        "wait done ConfigMap order/a: ready",
        "wait done ConfigMap order/b: ready",
        "wait done Widget.order.example.org order-new/a: ready",
    ];
    assert_eq!(rig.take_events(), want);
}

#[tokio::test]
async fn a_dry_run_stores_nothing_and_does_not_wait() {
    let rig = Rig::shared("dry").await;
    let manifests =
        parse(&(from_scratch("dry") + &maps("a") + &widget::widget("dry", "never-ready", 1)));
    let set = upjet_apply::Set::new("app").unwrap();
    let report = rig
        .applier
        .clone()
        .dry_run(true)
        .apply_set(&set, &manifests)
        .await
        .unwrap();
    assert!(report.succeeded(), "{report:#?}");
    assert!(
        rig.take_events()
            .iter()
            .all(|event| event.starts_with("apply done") && event.contains("would be"))
    );
    assert!(!rig.has_map("a").await && !rig.has_map("upjet-set-app").await);
}

#[tokio::test]
async fn input_that_does_not_fit_the_cluster_applies_nothing() {
    let rig = Rig::shared("unfit").await;
    for (second, want) in [
        (
            "{apiVersion: v1, kind: ConfigMop, metadata: {name: b}}",
            "the cluster does not serve ConfigMop in v1",
        ),
        (
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: unfit}}",
            "ConfigMap unfit/a is already",
        ),
    ] {
        let error = rig
            .applier
            .apply(&parse(&format!("{}---\n{second}", maps("a"))))
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with(&format!("input.yaml, document 2, line 4: {want}")),
            "{error}"
        );
    }
    assert!(matches!(rig.applier.apply(&[]).await, Err(Error::Empty)));
    assert!(!rig.has_map("a").await);
}

#[tokio::test]
async fn a_refused_object_is_skipped_by_the_wait_and_a_secret_is_not_quoted() {
    let rig = Rig::shared("refused").await;
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, immutable: hunter2}\n";
    let report = rig.start_apply(&(maps("a") + secret)).await.unwrap();
    assert_eq!(
        report
            .objects
            .iter()
            .map(|one| one.status)
            .collect::<Vec<_>>(),
        [Status::Done, Status::Failed]
    );
    let events = rig.take_events().join("\n");
    assert!(
        events.contains("wait skipped Secret refused/s: input.yaml, document 2, line 4: refused"),
        "{events}"
    );
    assert!(!events.contains("hunter2"), "{events}");
}

#[tokio::test]
async fn an_exported_object_is_applied_over_another_managers_fields() {
    let rig = Rig::shared("export").await;
    let mut map = rig.map("a");
    map["data"] = json!({"key": "theirs"});
    let mut exported = rig.cluster.apply_value(&map).await.unwrap();
    exported["data"]["key"] = "ours".into();
    assert!(
        rig.start_apply(&exported.to_string())
            .await
            .unwrap()
            .succeeded()
    );
    assert_eq!(rig.cluster.get(&map).await.unwrap()["data"]["key"], "ours");
}

#[tokio::test]
async fn deletion_keeps_settings_and_crds_until_the_resources_are_gone() {
    let rig = Rig::shared("removal").await;
    let crd = crd_without_status().replace("test.example.org", "removal.example.org");
    let held = json!({"apiVersion": "removal.example.org/v1", "kind": "Widget",
        "metadata": {"name": "a", "namespace": "removal", "finalizers": ["example.org/hold"]}});
    let yaml = format!("{crd}{}---\n{held}", maps("credentials"));
    assert!(rig.start_apply(&yaml).await.unwrap().succeeded());

    let manifests = parse(&yaml);
    let (report, ()) = tokio::join!(rig.applier.delete(&manifests), async {
        rig.until_event("removal/a: it is held by example.org/hold")
            .await;
        assert!(rig.has_map("credentials").await);
        rig.cluster
            .patch(&held, json!({"metadata": {"finalizers": null}}))
            .await
            .unwrap();
    });
    let want = [
        "delete done Widget.removal.example.org removal/a: gone",
        "delete done ConfigMap removal/credentials: gone",
        "delete done CustomResourceDefinition.apiextensions.k8s.io widgets.removal.example.org: gone",
    ];
    assert_eq!(lines(&report.unwrap()), want);
    assert!(
        rig.applier.delete(&manifests).await.unwrap().succeeded(),
        "deleting twice is fine"
    );
}

/// The CRD of a kind that no controller reports on.
fn crd_without_status() -> String {
    widget::CRD.replace("subresources: {status: {}}", "subresources: {}")
}
