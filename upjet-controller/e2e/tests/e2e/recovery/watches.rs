//! What the controller is told about the cluster is not the truth.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use serde_json::{Value, json};
use tokio::sync::OnceCell;
use upjet_e2e::{Result, Rig, Setup, until};
use upjet_testkit::{Cluster, Signal, http_get};

use super::api_proxy::ApiProxy;
use crate::provider;

/// With no polls to fall back on.
fn pets() -> Setup {
    provider("random", "resources: {random_pet: {}, random_id: {}}").poll("1h")
}

async fn pet(rig: &Rig, name: &str) -> Result<Value> {
    rig.settled(&rig.apply("random/Pet", name, json!({})).await?)
        .await
}

async fn behind_a_proxy() -> Result<(Rig, Arc<ApiProxy>)> {
    let mut rig = pets().start().await?;
    let (proxy, kubeconfig) = ApiProxy::start(rig.cluster, rig.dir.path()).await?;
    rig.kubeconfig = kubeconfig;
    rig.restart().await?;
    Ok((rig, proxy))
}

async fn wait_probe(rig: &Rig, status: u16, text: &str) -> Result {
    let url = format!(
        "http://{}/readyz",
        rig.controller.address_of("/healthz").await?
    );
    until(&format!("/readyz to say {text}"), || async {
        let answer = http_get(&url).await?;
        Ok(answer.status == status && answer.body.contains(text))
    })
    .await
}

#[tokio::test]
async fn watches_that_fall_silent_are_renewed() -> Result {
    let (rig, proxy) = behind_a_proxy().await?;
    pet(&rig, "before").await?;
    proxy.silence();
    pet(&rig, "after").await?;
    assert!(rig.controller.output().contains("has fallen silent"));
    wait_probe(&rig, 200, "ok").await
}

#[tokio::test]
async fn a_404_from_a_proxy_does_not_leave_an_object_terminating() -> Result {
    let (rig, proxy) = behind_a_proxy().await?;
    let pet = pet(&rig, "rex").await?;
    proxy.refusals.store(2, SeqCst);
    rig.remove(&pet).await?;
    assert_eq!(proxy.refusals.load(SeqCst), 0);
    Ok(())
}

#[tokio::test]
async fn the_probe_shows_an_outage_and_a_restored_cluster_is_listed_again() -> Result {
    static OWN: OnceCell<Cluster> = OnceCell::const_new();
    let cluster = OWN.get_or_try_init(Cluster::start).await?;
    let rig = pets().on(cluster).start().await?;
    let kept = pet(&rig, "kept").await?;
    cluster.back_up().await?;
    // The restored cluster must not catch up with the versions that the controller has seen.
    for round in 0..100 {
        rig.annotate(&kept, "example.org/round", round.to_string())
            .await?;
        rig.secret(
            "credentials",
            json!({"json": "{}", "round": round.to_string()}),
        )
        .await?;
    }
    rig.reconcile(&kept).await?;

    cluster.stop_api_server().await;
    wait_probe(&rig, 503, "cannot watch").await?;
    cluster.restore().await?;
    pet(&rig, "later").await?;
    wait_probe(&rig, 200, "ok").await?;
    rig.secret("credentials", json!({"json": "not JSON"}))
        .await?;
    rig.failure(&kept, "ProviderConfig").await?;
    drop(rig);
    cluster.stop_api_server().await;
    Ok(())
}

#[tokio::test]
async fn an_annotation_on_the_credentials_wakes_nobody() -> Result {
    let rig = pets().start().await?;
    rig.quiesce().await?;
    let pet = rig.reconcile(&pet(&rig, "rex").await?).await?;
    let mark = rig.cluster.mark();
    rig.quiesce().await?;
    let before = rig.reconciles(&pet).await?;
    rig.annotate(&rig.secret_at("credentials"), "example.org/seen", "today")
        .await?;
    until("a look at the Secret", || async {
        Ok(rig
            .requests_since(mark)?
            .iter()
            .any(|it| it.name == "credentials"))
    })
    .await?;
    // A reconcile that the annotation caused would have come before this one.
    let other = rig
        .apply("random/ID", "other", json!({"byteLength": 4}))
        .await?;
    rig.settled(&other).await?;
    assert_eq!(rig.reconciles(&pet).await?, before);

    rig.secret("credentials", json!({"json": "not JSON"}))
        .await?;
    rig.failure(&pet, "ProviderConfig").await.map(drop)
}

#[tokio::test]
async fn a_dropped_kind_that_has_objects_is_named() -> Result {
    let mut rig = pets().start().await?;
    pet(&rig, "rex").await?;
    rig.stop(Signal::Term).await?;
    assert!(!rig.controller.output().contains("is not served"));
    let path = rig.dir.path().join("provider.yaml");
    std::fs::write(
        &path,
        std::fs::read_to_string(&path)?.replace("random_pet: {}, ", ""),
    )?;
    rig.resume().await?;
    let warning = format!(
        "Pet.random.{}.example.org has objects and is not served",
        rig.namespace
    );
    Ok(rig.controller.wait_for_output(&warning).await?)
}
