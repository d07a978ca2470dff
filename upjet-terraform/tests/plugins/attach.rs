//! Plugins that someone else runs.

use std::{fs, path::Path, process::Command};

use futures::FutureExt;
use serde_json::{Value as Json, json};
use upjet_core::{Provider, Result};
use upjet_terraform::{Plugin, PluginOptions};
use upjet_testkit::Process;

use crate::support::{Resource, binary, credentials, empty, refusal, wait_stats};

/// The random plugin, started by hand. Its output holds its address.
async fn sidecar(dir: &Path, debug: bool) -> Result<Process> {
    let mut command = Command::new(binary("random").await?);
    command
        .env("PLUGIN_UNIX_SOCKET_DIR", dir)
        .env("TF_LOG_SDK", "off")
        .args(debug.then_some("-debug"));
    command.env(
        "TF_PLUGIN_MAGIC_COOKIE",
        "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    );
    let process = Process::spawn(command)?;
    process
        .wait_for_output(if debug { "}'" } else { "|grpc|" })
        .await?;
    Ok(process)
}

fn line(process: &Process, containing: &str) -> String {
    process
        .output()
        .lines()
        .find(|line| line.contains(containing))
        .unwrap()
        .to_owned()
}

#[tokio::test]
async fn an_attached_plugin_serves_one_configuration_at_a_time_and_outlives_us() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let process = sidecar(dir.path(), true).await?;
    let address = line(&process, "TF_REATTACH_PROVIDERS=");
    let attach = || Plugin::attach(&address, "hashicorp/random", PluginOptions::default());
    let (plugin, other) = (attach()?, credentials(Json::Null));
    let pet = Resource::of(&plugin, "random_pet", &empty()).await?;

    assert!(plugin.configure(&other).now_or_never().is_none());
    pet.create(&json!({})).await?;
    assert_eq!((plugin.stats().starts, plugin.stats().waiting), (1, 1));
    drop(pet);
    plugin.configure(&other).await?;

    plugin.shutdown().await;
    Resource::of(&attach()?, "random_pet", &empty())
        .await?
        .create(&json!({}))
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_restarted_sidecar_is_found_and_configured_again() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let file = dir.path().join("address");
    let plugin = Plugin::attach_file(file.clone(), "hashicorp/random", PluginOptions::default());
    for round in 1..=2 {
        let process = sidecar(dir.path(), false).await?;
        fs::write(&file, format!("\u{feff}{}\r\n", line(&process, "|grpc|")))?;
        Resource::of(&plugin, "random_pet", &empty())
            .await?
            .create(&json!({}))
            .await?;
        drop(process);
        wait_stats(&plugin, "the loss is noticed", |stats| {
            (stats.starts, stats.crashes) == (round, round)
        })
        .await?;
    }
    assert!(
        refusal(&plugin, &empty())
            .await
            .starts_with("cannot attach to the plugin at")
    );
    Ok(())
}

#[test]
fn a_bad_address_is_refused_with_its_cause() {
    let reattach = r#"{"example.org/acme/db": {"Protocol": "grpc", "ProtocolVersion": 6, "Addr": {"Network": "tcp", "String": ""}}}"#;
    for (address, source, want) in [
        ("", "acme/db", "expected a handshake"),
        ("\0\u{fffd}|||", "acme/db", "expected a handshake"),
        (&"é".repeat(100_000), "acme/db", "expected a handshake"),
        ("|||||||", "acme/db", "handshake version is \"\""),
        ("1|7|unix|socket|grpc|", "acme/db", "must be 5 or 6"),
        ("1|5|unix|socket|netrpc|", "acme/db", "must be grpc"),
        ("1|5|unix|socket|grpc|!", "acme/db", "not base64"),
        (
            "1|5|unix|socket|grpc|AAAA|true",
            "acme/db",
            "without PLUGIN_CLIENT_CERT",
        ),
        (
            "{",
            "acme/db",
            "cannot read the TF_REATTACH_PROVIDERS value",
        ),
        (reattach, "acme/db", "network is \"tcp\""),
        (reattach, "acme/other", "holds example.org/acme/db"),
    ] {
        let error = Plugin::attach(address, source, PluginOptions::default())
            .unwrap_err()
            .to_string();
        assert!(error.contains(want) && error.len() < 300, "{error}");
    }
}
