//! Sharing processes, and taking turns when there are too few.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::{FutureExt, future::try_join_all};
use serde_json::{Value as Json, json};
use tokio::time::timeout;
use upjet_core::{Credentials, Error, Provider, Result, Retry, Selection};
use upjet_terraform::PluginOptions;
use upjet_testkit::{TIMEOUT, eventually};

use crate::support::{
    Resource, credentials, empty, exists, interrupt, plugin, start_long_apply, wait_stats,
};

/// One of any number of distinct configurations of the tls plugin.
fn tenant(number: usize) -> Arc<Credentials> {
    credentials(
        json!({"proxy": {"url": "http://127.0.0.1:1", "username": format!("tenant-{number}")}}),
    )
}

#[tokio::test]
async fn callers_share_one_start_which_survives_the_first_of_them() -> Result<()> {
    let (plugin, equal) = (
        plugin("tls", PluginOptions::default().linger(TIMEOUT)).await?,
        [tenant(0), tenant(0)],
    );
    assert!(plugin.configure(&tenant(0)).now_or_never().is_none());
    wait_stats(&plugin, "it starts with nobody waiting", |stats| {
        stats.pids.len() == 1
    })
    .await?;
    assert!(
        plugin.configure(&equal[0]).now_or_never().is_some(),
        "a running process is lent without a wait"
    );

    let other = tenant(1);
    try_join_all(
        (0..300).map(|caller| plugin.configure([&equal[0], &equal[1], &other][caller % 3])),
    )
    .await?;
    assert_eq!((plugin.stats().starts, plugin.stats().processes), (2, 2));
    assert!(plugin.gauges().contains(&("plugin_processes", 2)));
    Ok(())
}

#[tokio::test]
async fn the_longest_unused_process_makes_room() -> Result<()> {
    let plugin = plugin(
        "tls",
        PluginOptions::default().max_processes(2).linger(TIMEOUT),
    )
    .await?;
    for number in [0, 1, 0, 2, 0] {
        plugin.configure(&tenant(number)).await?;
    }
    assert_eq!((plugin.stats().starts, plugin.stats().processes), (3, 2));
    Ok(())
}

#[tokio::test]
async fn configurations_that_are_never_idle_take_turns_within_the_bound() -> Result<()> {
    let plugin = plugin(
        "tls",
        PluginOptions::default()
            .max_processes(2)
            .drain_patience(TIMEOUT)
            .linger(TIMEOUT),
    )
    .await?;
    let schema =
        plugin.schema(&Selection::everything()).await?.resources["tls_private_key"].clone();
    let calls: [AtomicUsize; 5] = Default::default();
    let work = async |number: usize| {
        while calls.iter().any(|count| count.load(Ordering::Relaxed) < 10) {
            let key = Resource {
                schema: schema.clone(),
                session: plugin.configure(&tenant(number)).await?,
            };
            key.validate(&json!({"algorithm": "ED25519"})).await?;
            assert!(plugin.stats().processes <= 2);
            calls[number].fetch_add(1, Ordering::Relaxed);
        }
        Ok::<_, Error>(())
    };
    timeout(
        TIMEOUT,
        try_join_all((0..15).map(|worker| work(worker % 5))),
    )
    .await??;
    assert_eq!(plugin.stats().crashes, 0);
    Ok(())
}

#[tokio::test]
async fn a_long_apply_neither_starves_others_nor_is_cut_short() -> Result<()> {
    let options = PluginOptions::default()
        .max_processes(1)
        .drain_patience(Duration::from_millis(200));
    let plugin = plugin("time", options).await?;
    let apply = start_long_apply(&plugin).await?;
    // The time plugin has no arguments, so null is its only other configuration.
    drop(timeout(TIMEOUT, plugin.configure(&credentials(Json::Null))).await??);
    assert_eq!(plugin.stats().processes, 2);

    plugin.configure(&empty()).await?;
    assert_eq!(
        plugin.stats().starts,
        2,
        "the process with the Apply serves its configuration again"
    );
    interrupt(&plugin, apply).await
}

#[tokio::test]
async fn a_retired_or_dropped_plugin_stops_with_its_last_session() -> Result<()> {
    let plugin = plugin("tls", PluginOptions::default().linger(TIMEOUT)).await?;
    let key = Resource::of(&plugin, "tls_private_key", &tenant(0)).await?;
    plugin.configure(&tenant(1)).await?;
    let [retired, kept] = plugin.stats().pids[..] else {
        panic!("{:?}", plugin.stats())
    };

    plugin.retire(&tenant(0));
    key.create(&json!({"algorithm": "ED25519"})).await?;
    drop(key);
    wait_stats(&plugin, "the retired process stops", |stats| {
        stats.pids == [kept]
    })
    .await?;
    assert!(!exists(retired));

    drop(plugin);
    Ok(eventually("the other stops", || async {
        (!exists(kept)).then_some(()).ok_or("it runs")
    })
    .await?)
}

#[tokio::test]
async fn an_idle_process_ends_soon_only_if_there_are_other_configurations() -> Result<()> {
    let hasty = || plugin("tls", PluginOptions::default().linger(Duration::ZERO));
    let (alone, crowded) = (hasty().await?, hasty().await?);
    alone.configure(&tenant(0)).await?;
    for number in [0, 1] {
        crowded.configure(&tenant(number)).await?;
    }
    wait_stats(&crowded, "both end", |stats| stats.processes == 0).await?;
    assert_eq!(alone.stats().processes, 1);
    Ok(())
}

#[tokio::test]
async fn without_memory_for_a_second_process_a_start_waits_and_says_so() -> Result<()> {
    let options = PluginOptions::default()
        .total_memory(1 << 20)
        .start_timeout(Duration::from_secs(5));
    let plugin = plugin("time", options).await?;
    let apply = start_long_apply(&plugin).await?;
    let other = credentials(Json::Null);
    let error = plugin.configure(&other).await.err().expect("it waits");
    assert_eq!(
        error.retry(),
        Retry::After(Duration::ZERO),
        "it keeps its place"
    );
    let error = error.to_string();
    assert!(
        error.contains("memory limit of 1 MiB has no room"),
        "{error}"
    );
    assert!(plugin.stats().is_short_of_memory);

    interrupt(&plugin, apply).await?;
    plugin.configure(&other).await?;
    assert_eq!(plugin.stats().processes, 1);
    Ok(())
}
