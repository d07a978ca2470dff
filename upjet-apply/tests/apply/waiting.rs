use serde_json::json;
use upjet_apply::{CancellationToken, Ending, Status};
use upjet_testkit::{Cluster, object};

use crate::{
    Rig, lines, maps, parse,
    widget::{self, widget},
};

#[tokio::test]
async fn a_change_is_awaited_until_its_own_generation_is_synced() {
    let rig = Rig::shared("change").await;
    let run = rig.start_apply(&widget("change", "a", 1));
    rig.until_event("it has no Ready condition yet").await;
    rig.reconcile("a", 1, None).await;
    assert!(run.await.unwrap().succeeded());

    let run = rig.start_apply(&widget("change", "a", 2));
    rig.until_event("about generation 1, not 2").await;
    rig.reconcile("a", 2, Some("access\ndenied")).await;
    rig.until_event("Synced is False: access denied").await;
    assert!(!run.is_finished());
    rig.reconcile("a", 2, None).await;
    assert!(run.await.unwrap().succeeded());
}

#[tokio::test]
async fn an_object_that_regresses_is_awaited_again_and_one_that_vanishes_fails() {
    let rig = Rig::shared("regress").await;
    let run = rig.start_apply(&(widget("regress", "a", 1) + &widget("regress", "b", 1)));
    rig.until_event("regress/b: it has no Ready").await;
    rig.reconcile("a", 1, None).await;
    rig.reconcile("a", 1, Some("drift")).await;
    rig.cluster.delete(&rig.widget("b")).await.unwrap();
    rig.until_event("regress/b: it was deleted").await;
    rig.reconcile("a", 1, None).await;
    let statuses: Vec<_> = run
        .await
        .unwrap()
        .objects
        .iter()
        .map(|one| one.status)
        .collect();
    assert_eq!(statuses, [Status::Done, Status::Failed]);
}

#[tokio::test]
async fn cancelling_reports_every_object_even_those_not_reached() {
    let mut rig = Rig::shared("cancel").await;
    let token = CancellationToken::new();
    rig.applier = rig.applier.cancel_on(token.clone());
    let held = "{apiVersion: test.example.org/v1, kind: Widget, metadata: {name: a, namespace: cancel, finalizers: [a.b/c]}}";
    rig.cluster.apply(held).await.unwrap();
    let manifests = parse(&format!("{held}\n{}", maps("later")));
    let (report, ()) = tokio::join!(rig.applier.delete(&manifests), async {
        rig.until_event("held by").await;
        token.cancel();
    });
    let report = report.unwrap();
    assert_eq!(
        (report.ending, report.succeeded()),
        (Ending::Cancelled, false)
    );
    assert_eq!(
        lines(&report)[0],
        "delete pending Widget.test.example.org cancel/a: it is held by a.b/c"
    );
    assert_eq!(
        rig.take_events().last().unwrap(),
        "wait skipped ConfigMap cancel/later: the run ended before its turn"
    );
}

#[tokio::test]
async fn a_wait_without_permission_fails_at_once() {
    let cluster = Rig::shared("denied").await.cluster;
    cluster
        .apply(
            "{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody, namespace: denied}}",
        )
        .await
        .unwrap();
    let kubeconfig = cluster
        .service_account_kubeconfig("denied", "nobody")
        .await
        .unwrap();
    let report = Rig::new(cluster, &kubeconfig, "denied")
        .await
        .applier
        .wait(&parse(&maps("a")))
        .await
        .unwrap();
    assert_eq!(
        (report.ending, report.objects[0].status),
        (Ending::Finished, Status::Failed)
    );
    assert!(
        report.objects[0].message.contains("forbidden"),
        "{report:?}"
    );
}

#[tokio::test]
async fn a_wait_lists_once_and_survives_a_restart_that_loses_history() {
    let cluster = Cluster::start().await.unwrap();
    widget::prepare(&cluster, "restart").await;
    let rig = Rig::new(&cluster, cluster.controller_kubeconfig(), "restart").await;
    let mark = cluster.mark();
    let run = rig.start_apply(
        &["a", "b", "c"]
            .map(|name| widget("restart", name, 1))
            .concat(),
    );
    rig.until_event("restart/c: it has no Ready").await;
    for name in ["a", "b"] {
        rig.reconcile(name, 1, None).await;
        rig.until_event(&format!("restart/{name}: ready")).await;
    }
    let requests = cluster.requests_since(mark).unwrap();
    let reads = requests
        .iter()
        .filter(|one| one.resource == "widgets" && matches!(&*one.verb, "get" | "list"));
    assert_eq!(reads.count(), 1);

    cluster.stop_api_server().await;
    rig.until_event("restart/c: cannot watch it, and will try again")
        .await;
    cluster.compact().await.unwrap();
    cluster.start_api_server().await.unwrap();
    rig.reconcile("c", 1, None).await;
    let report = run.await.unwrap();
    assert!(report.succeeded(), "{report:#?}");
}

/// A CRD with a status subresource, and an object of it.
fn custom(kind: &str, categories: &[&str], status: serde_json::Value) -> (String, String) {
    let plural = format!("{}s", kind.to_lowercase());
    let mut crd: serde_json::Value = serde_saphyr::from_str(widget::CRD).unwrap();
    crd["metadata"]["name"] = format!("{plural}.test.example.org").into();
    crd["spec"]["names"] = json!({"kind": kind, "plural": plural, "categories": categories});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] = status;
    let mut object = object("test.example.org/v1", kind, "spoken", "a");
    object["spec"] = json!({"size": 1});
    (crd.to_string(), object.to_string())
}

#[tokio::test]
async fn a_custom_resource_with_a_status_is_awaited_until_its_controller_has_spoken() {
    let rig = Rig::shared("spoken").await;
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let mut defaulted = open.clone();
    defaulted["default"] = json!({"phase": "New"});
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    for (kind, categories, status, is_new, reports) in [
        ("ProviderConfig", &[][..], &open, true, vec![json!({})]),
        (
            "Gizmo",
            &[],
            &defaulted,
            false,
            vec![json!({"phase": "Old"})],
        ),
        (
            "XStack",
            &["composite"],
            &open,
            false,
            vec![json!({"size": 1}), ready],
        ),
    ] {
        let (crd, manifest) = custom(kind, categories, status.clone());
        let run = if is_new {
            rig.start_apply(&format!("{crd}\n---\n{manifest}"))
        } else {
            rig.cluster.apply(&crd).await.unwrap();
            rig.cluster
                .list("test.example.org/v1", kind, "spoken")
                .await
                .unwrap();
            rig.start_apply(&manifest)
        };
        let waits = [
            "its controller has not seen it yet",
            "it has no Ready condition yet",
        ];
        for (wait, status) in waits.into_iter().zip(reports) {
            rig.until_event(&format!("spoken/a: {wait}")).await;
            assert!(!run.is_finished(), "{kind}");
            rig.take_events();
            let object = serde_json::from_str(&manifest).unwrap();
            rig.cluster.patch_status(&object, status).await.unwrap();
        }
        assert!(run.await.unwrap().succeeded(), "{kind}");
    }
}
