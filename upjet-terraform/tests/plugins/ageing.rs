//! Processes are replaced for their age, and no Apply suffers.

use std::time::Duration;

use serde_json::json;
use upjet_core::Result;
use upjet_terraform::{Plugin, PluginOptions};

use crate::support::{Resource, empty, exists, interrupt, plugin, start_long_apply, wait_stats};

async fn short_lived() -> Result<Plugin> {
    let options = PluginOptions::default()
        .max_age(Duration::from_secs(2))
        .drain_patience(Duration::ZERO);
    plugin("time", options).await
}

#[tokio::test]
async fn a_session_that_is_held_moves_on_to_a_fresh_process() -> Result<()> {
    let plugin = short_lived().await?;
    let clock = Resource::of(&plugin, "time_static", &empty()).await?;
    let made = clock.create(&json!({})).await?;
    let first = plugin.stats().pids[0];
    wait_stats(&plugin, "it grows old", |stats| stats.expired > 0).await?;
    assert_eq!(clock.read(&made).await?.state, made.state);
    wait_stats(&plugin, "the old one ends", |_| !exists(first)).await?;
    assert_eq!(plugin.stats().crashes, 0);
    Ok(())
}

#[tokio::test]
async fn applies_of_a_type_stay_with_the_old_process_that_runs_one() -> Result<()> {
    let plugin = short_lived().await?;
    let first = start_long_apply(&plugin).await?;
    wait_stats(&plugin, "it grows old", |stats| stats.expired > 0).await?;
    let old = plugin.stats().pids[0];

    // The successor plans this one. It would stay for the Apply, if that ran there.
    let second = start_long_apply(&plugin).await?;
    wait_stats(&plugin, "only the old one is left", |stats| {
        stats.starts > 1 && stats.pids == [old]
    })
    .await?;
    assert!(!second.is_finished());
    interrupt(&plugin, first).await?;
    assert!(second.await?.error.is_some());
    Ok(())
}
