//! The plugin, the controller or the API server goes away in the middle of work.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::OnceCell;
use upjet_e2e::{Result, Rig, Setup, annotation, name, scaled, until};
use upjet_testkit::{Cluster, Signal, condition, eventually};

use super::{PENDING, SUCCEEDED};
use crate::{
    fleet::{CREATES, metric, wait_metric},
    provider,
};

/// With no polls to fall back on, recovery must come from retries and watches.
fn sleeper() -> Setup {
    provider("time", "resources: {time_sleep: {}}").poll("1h")
}

/// Returns the objects as soon as all their creates have begun.
async fn begin_sleeps(rig: &Rig, count: usize, duration: &str) -> Result<Vec<Value>> {
    for index in 0..count {
        rig.apply(
            "time/Sleep",
            &format!("nap{index}"),
            json!({"createDuration": duration}),
        )
        .await?;
    }
    let api_version = format!("time.{}.example.org/v1alpha1", rig.namespace);
    let all_begun = || async {
        let mut sleeps = rig.cluster.list(&api_version, "Sleep", "").await?;
        sleeps.retain(|sleep| {
            name(sleep).starts_with("nap") && !annotation(sleep, PENDING).is_empty()
        });
        if sleeps.len() == count {
            Result::Ok(sleeps)
        } else {
            Err(format!("{} have", sleeps.len()).into())
        }
    };
    Ok(eventually("the creates to begin", all_begun).await?)
}

async fn quick_sleep(rig: &Rig, name: &str) -> Result<Value> {
    rig.settled(
        &rig.apply("time/Sleep", name, json!({"createDuration": "1ms"}))
            .await?,
    )
    .await
}

fn plugin_of(rig: &Rig) -> Result<u32> {
    match rig.controller.children()[..] {
        [plugin] => Ok(plugin),
        ref others => Err(format!("expected one plugin, found {others:?}").into()),
    }
}

/// An orphan may stay a zombie, where nothing reaps it.
async fn wait_ended(pid: u32) -> Result {
    let ended = || {
        std::fs::read_to_string(format!("/proc/{pid}/stat"))
            .map_or(true, |stat| stat.contains(") Z "))
    };
    until("the plugin to end", || async { Ok(ended()) }).await
}

#[tokio::test]
async fn a_plugin_killed_during_creates_is_restarted_and_all_become_ready() -> Result {
    let rig = sleeper().start().await?;
    let sleeps = begin_sleeps(&rig, scaled(40, 200), "6s").await?;
    let plugin = plugin_of(&rig)?;
    Signal::Kill.send(plugin)?;

    let settled = rig.all_settled(&sleeps).await?;
    let repeated = sleeps
        .iter()
        .zip(&settled)
        .filter(|(old, new)| annotation(old, PENDING) != annotation(new, PENDING));
    assert_ne!(repeated.count(), 0, "the kill interrupted nothing");
    assert_ne!(plugin_of(&rig)?, plugin);
    Ok(rig.controller.check_running()?)
}

#[tokio::test]
async fn a_hung_plugin_is_replaced() -> Result {
    let rig = sleeper().start().await?;
    let sleeps = begin_sleeps(&rig, 1, "2s").await?;
    let plugin = plugin_of(&rig)?;
    Signal::Stop.send(plugin)?;

    quick_sleep(&rig, "later").await?;
    rig.all_settled(&sleeps).await?;
    wait_ended(plugin).await
}

#[tokio::test]
async fn no_plugin_outlives_a_killed_controller() -> Result {
    let rig = sleeper().start().await?;
    begin_sleeps(&rig, 1, "1h").await?;
    let plugin = plugin_of(&rig)?;
    rig.stop(Signal::Kill).await?;
    wait_ended(plugin).await
}

#[tokio::test]
async fn results_obtained_while_the_api_server_is_down_are_recorded_when_it_returns() -> Result {
    static OWN: OnceCell<Cluster> = OnceCell::const_new();
    let cluster = OWN.get_or_try_init(Cluster::start).await?;
    let rig = sleeper().on(cluster).start().await?;
    let earlier = quick_sleep(&rig, "earlier").await?;
    let sleeps = begin_sleeps(&rig, 10, "12s").await?;
    // A create whose marker is stored has not begun until the controller has heard so.
    for sleep in &sleeps {
        cluster
            .wait_until(sleep, "a Ready condition", |it| {
                condition(it, "Ready").is_object()
            })
            .await?;
    }

    cluster.stop_api_server().await;
    cluster.compact().await?;
    wait_metric(&rig.controller, CREATES, 1 + sleeps.len()).await?;
    until("a result that cannot be recorded yet", || async {
        Ok(metric(&rig.controller, "upjet_running_operations").await? > 0)
    })
    .await?;
    tokio::time::sleep(Duration::from_secs(scaled(2, 60))).await;
    cluster.start_api_server().await?;

    for (begun, settled) in sleeps.iter().zip(rig.all_settled(&sleeps).await?) {
        assert_eq!(
            annotation(&settled, PENDING),
            annotation(begun, PENDING),
            "it was created again"
        );
        assert_ne!(annotation(&settled, SUCCEEDED), "");
    }
    quick_sleep(&rig, "later").await?;
    rig.remove(&earlier).await?;
    drop(rig);
    cluster.stop_api_server().await;
    Ok(())
}
