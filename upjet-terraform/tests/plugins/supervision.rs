//! Processes that crash, hang, grow or lose their parent.

use std::{env, process::Command, time::Duration};

use futures::future::try_join_all;
use rustix::process::{self as os, Pid};
use serde_json::json;
use tokio::runtime::Runtime;
use upjet_core::{Instance, Provider, Result};
use upjet_terraform::{Plugin, PluginOptions};
use upjet_testkit::{Process, Signal, Usage, eventually};

use crate::support::{
    Resource, binary, empty, exists, interrupt, plugin, refusal, script, start_long_apply,
    wait_stats,
};

#[tokio::test]
async fn a_crash_makes_only_running_applies_uncertain_and_tells_no_output() -> Result<()> {
    let plugin = plugin("time", PluginOptions::default()).await?;
    let clock = Resource::of(&plugin, "time_static", &empty()).await?;
    let plan = clock.plan(&Instance::default(), &json!({})).await?;
    let apply = start_long_apply(&plugin).await?;
    // On this signal Go prints every stack to stderr and exits.
    os::kill_process(
        Pid::from_raw(plugin.stats().pids[0].try_into()?).unwrap(),
        os::Signal::QUIT,
    )?;

    let lost = apply.await?.error.unwrap();
    assert_eq!(
        (lost.is_uncertain(), lost.to_string().as_str()),
        (true, "the plugin ended (exit status: 2)")
    );
    wait_stats(&plugin, "it is reaped", |stats| {
        (stats.crashes, stats.processes) == (1, 0)
    })
    .await?;
    // A plan holds in any process.
    let applied = clock.apply(&Instance::default(), &plan, &json!({})).await?;
    assert_eq!(applied.error, None);
    assert_eq!(plugin.stats().starts, 2);
    Ok(())
}

#[tokio::test]
async fn a_suspended_process_is_killed_and_replaced() -> Result<()> {
    let plugin = plugin(
        "time",
        PluginOptions::default().hang_timeout(Duration::from_millis(600)),
    )
    .await?;
    let apply = start_long_apply(&plugin).await?;
    let pid = plugin.stats().pids[0];
    Signal::Stop.send(pid)?;
    wait_stats(&plugin, "it is killed", |stats| {
        (stats.crashes, stats.processes) == (1, 0)
    })
    .await?;
    assert!(apply.await?.error.unwrap().is_uncertain() && !exists(pid));
    Resource::of(&plugin, "time_static", &empty())
        .await?
        .create(&json!({}))
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_long_apply_outlasts_the_hang_and_idle_limits() -> Result<()> {
    let limit = Duration::from_millis(600);
    let plugin = plugin(
        "time",
        PluginOptions::default()
            .hang_timeout(limit)
            .idle_timeout(limit),
    )
    .await?;
    let (sleep, config) = (
        Resource::of(&plugin, "time_sleep", &empty()).await?,
        json!({"create_duration": "2s"}),
    );
    // More at once than the 100 streams that HTTP/2 starts with.
    try_join_all((0..150).map(|_| sleep.create(&config))).await?;
    let pid = plugin.stats().pids[0];
    drop(sleep);
    let stats = wait_stats(&plugin, "the idle process stops", |stats| {
        stats.processes == 0
    })
    .await?;
    assert_eq!((stats.starts, stats.crashes, exists(pid)), (1, 0, false));
    Ok(())
}

#[tokio::test]
async fn a_bloated_process_is_replaced_while_its_sessions_finish() -> Result<()> {
    let plugin = plugin("random", PluginOptions::default().memory_limit(4 << 20)).await?;
    let (old, config) = (
        Resource::of(&plugin, "random_password", &empty()).await?,
        json!({"length": 8}),
    );
    let old_pid = plugin.stats().pids[0];
    // This plugin keeps tens of kilobytes for each call.
    for _ in 0..5000 {
        old.plan(&Instance::default(), &config).await?;
        if plugin.stats().recycled > 0 {
            break;
        }
    }
    wait_stats(&plugin, "it is recycled", |stats| {
        stats.recycled == 1 && stats.resident_bytes > 4 << 20
    })
    .await?;
    let _new = plugin.configure(&empty()).await?;
    assert_eq!(plugin.stats().processes, 2);
    old.validate(&config).await?;
    drop(old);
    let stats = wait_stats(&plugin, "the old process stops", |stats| {
        stats.processes == 1
    })
    .await?;
    assert_eq!((stats.crashes, exists(old_pid)), (0, false));
    Ok(())
}

#[tokio::test]
async fn an_interrupt_returns_applies_and_a_shutdown_ends_everything() -> Result<()> {
    let plugin = plugin("time", PluginOptions::default()).await?;
    interrupt(&plugin, start_long_apply(&plugin).await?).await?;
    let _held = plugin.configure(&empty()).await?;
    let pids = plugin.stats().pids;
    plugin.shutdown().await;
    assert!(!pids.is_empty() && !pids.into_iter().any(exists));
    assert_eq!(
        refusal(&plugin, &empty()).await,
        "the plugin has been shut down"
    );
    assert_eq!(plugin.stats().crashes, 0);
    Ok(())
}

#[test]
fn what_a_plugin_started_ends_with_the_runtime() -> Result<()> {
    let (dir, runtime) = (tempfile::tempdir()?, Runtime::new()?);
    let body = format!(
        "sleep 100 & echo $! > $0.pid; exec '{}'",
        runtime.block_on(binary("random"))?.display()
    );
    let wrapper = script(&dir.path().join("wrapper"), &body)?;
    let plugin = Plugin::new(wrapper.clone(), PluginOptions::default());
    let _session = runtime.block_on(plugin.configure(&empty()))?;
    let helper = std::fs::read_to_string(wrapper.with_extension("pid"))?
        .trim()
        .parse()?;
    drop(runtime);
    let ended = eventually("the helper ends", || async {
        Usage::of(helper).err().ok_or("it runs")
    });
    Runtime::new()?.block_on(ended)?;
    Ok(())
}

/// The test runs itself a second time, to play the parent.
#[tokio::test]
async fn a_plugin_starts_under_a_long_tmpdir_and_dies_with_its_killed_parent() -> Result<()> {
    if env::var_os("PLAY_THE_PARENT").is_some() {
        let plugin = plugin("random", PluginOptions::default()).await?;
        let _session = plugin.configure(&empty()).await?;
        println!("configured");
        return std::future::pending().await;
    }
    let dir = tempfile::Builder::new()
        .prefix(&"long".repeat(30))
        .tempdir()?;
    let mut command = Command::new(env::current_exe()?);
    command
        .args(["--nocapture", "dies_with_its_killed_parent"])
        .env("PLAY_THE_PARENT", "1")
        .env("TMPDIR", dir.path());
    let parent = Process::spawn(command)?;
    parent.wait_for_output("configured").await?;
    let [child] = parent.children()[..] else {
        panic!("expected one plugin: {:?}", parent.children())
    };
    let environment = std::fs::read_to_string(format!("/proc/{child}/environ"))?;
    parent.signal(Signal::Kill)?;
    eventually("the plugin dies", || async {
        Usage::of(child).err().ok_or("it runs")
    })
    .await?;
    // The parent had no chance to remove it.
    Ok(std::fs::remove_dir_all(
        environment
            .split('\0')
            .find_map(|variable| variable.strip_prefix("HOME="))
            .unwrap(),
    )?)
}
