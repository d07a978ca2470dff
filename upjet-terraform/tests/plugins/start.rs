//! Starting and configuring a process, and failing to.

use std::{fs, time::Duration};

use futures::future::join_all;
use serde_json::json;
use upjet_core::{Provider, Result, Selection};
use upjet_terraform::{Plugin, PluginOptions};
use upjet_testkit::eventually;

use crate::support::{binary, credentials, empty, exists, plugin, refusal, script, wait_stats};

#[tokio::test]
async fn a_binary_that_is_no_provider_gets_a_one_line_error() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let path = |name| dir.path().join(name);
    fs::write(path("plain"), "")?;
    for (binary, want) in [
        (path("missing"), "No such file"),
        (path("plain"), "not an executable file"),
        (
            script(&path("fails"), "echo no >&2; echo luck >&2; exit 3")?,
            "(exit status: 3) after printing \"no luck\"",
        ),
        (
            script(&path("chats"), "echo hello; sleep 600")?,
            "but got \"hello\"",
        ),
        (
            script(&path("floods"), "cat /dev/zero")?,
            "not a usable Terraform provider",
        ),
        (
            script(&path("ancient"), "echo '1|4|unix|socket|netrpc|'")?,
            "protocol version is \"4\"",
        ),
        (
            script(&path("open"), "echo '1|5|unix|socket|grpc|'")?,
            "does not offer mutual TLS",
        ),
    ] {
        let plugin = Plugin::new(binary.clone(), PluginOptions::default());
        let error = plugin
            .schema(&Selection::default())
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(want)
                && error.contains(binary.to_str().unwrap())
                && !error.contains('\n'),
            "{error}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_silent_binary_is_given_up_and_killed() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let silent = script(
        &dir.path().join("silent"),
        "echo $$ > $0.pid; exec sleep 600",
    )?;
    let plugin = Plugin::new(
        silent.clone(),
        PluginOptions::default().start_timeout(Duration::from_millis(500)),
    );
    let pid = eventually("the script gets as far as its first line", || async {
        let error = plugin
            .schema(&Selection::default())
            .await
            .unwrap_err()
            .to_string();
        assert!(error.ends_with("gave no handshake within 500ms"), "{error}");
        fs::read_to_string(silent.with_extension("pid"))
            .unwrap_or_default()
            .trim()
            .parse::<u32>()
    });
    let pid = pid.await?;
    Ok(eventually("it is gone", || async {
        (!exists(pid)).then_some(()).ok_or("it runs")
    })
    .await?)
}

#[tokio::test]
async fn a_certificate_other_than_the_announced_one_is_refused() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let body = format!(
        "'{}' | {{ read -r line; echo \"${{line%|*}}|AAAA\"; cat; }}",
        binary("random").await?.display()
    );
    let plugin = Plugin::new(
        script(&dir.path().join("other"), &body)?,
        PluginOptions::default(),
    );
    let error = refusal(&plugin, &empty()).await;
    assert!(error.contains("invalid peer certificate"), "{error}");
    Ok(())
}

#[tokio::test]
async fn a_process_inherits_only_what_is_named() -> Result<()> {
    let options = PluginOptions::default()
        .pass_env(["CARGO_PKG_NAME", "CARGO_PKG_VERSION_M*"])
        .env("EXTRA", "1");
    let plugin = plugin("random", options).await?;
    plugin.configure(&empty()).await?;
    let environment = fs::read_to_string(format!("/proc/{}/environ", plugin.stats().pids[0]))?;
    let variables: Vec<_> = environment
        .split('\0')
        .filter_map(|variable| variable.split_once('='))
        .collect();
    let cargo: Vec<_> = variables
        .iter()
        .map(|(name, _)| *name)
        .filter(|name| name.starts_with("CARGO"))
        .collect();
    assert_eq!(
        cargo,
        [
            "CARGO_PKG_NAME",
            "CARGO_PKG_VERSION_MAJOR",
            "CARGO_PKG_VERSION_MINOR"
        ]
    );
    for variable in [
        ("EXTRA", "1"),
        ("TF_LOG_SDK", "off"),
        ("TF_LOG_PROVIDER_RANDOM", "off"),
    ] {
        assert!(variables.contains(&variable), "{variable:?}");
    }
    let (_, home) = variables.iter().find(|(name, _)| *name == "HOME").unwrap();
    assert!(home.contains("/upjet-") && fs::exists(home)?);
    plugin.shutdown().await;
    assert!(!fs::exists(home)?);
    Ok(())
}

#[tokio::test]
async fn a_bad_provider_block_names_its_field_and_no_secret() -> Result<()> {
    let plugin = plugin("tls", PluginOptions::default()).await?;
    for (block, want) in [
        (
            json!({"proxi": {}}),
            "provider config: proxi: no such field",
        ),
        (
            json!({"proxy": {"from_env": "hunter22"}}),
            "provider config: proxy[0].from_env: expected",
        ),
        (
            json!({"proxy": {"url": "gopher://hunter22@127.0.0.1"}}),
            "provider config: proxy[0].url: ",
        ),
        (json!("hunter22"), "provider config: expected"),
    ] {
        let error = refusal(&plugin, &credentials(block)).await;
        assert!(
            error.starts_with(want) && !error.contains("hunter22"),
            "{error}"
        );
    }
    wait_stats(&plugin, "no process is left", |stats| stats.processes == 0).await?;
    Ok(())
}

#[tokio::test]
async fn a_failed_start_is_shared_remembered_and_later_retried() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (late, empty) = (dir.path().join("late"), empty());
    let plugin = Plugin::new(late.clone(), PluginOptions::default());
    join_all((0..1000).map(|_| refusal(&plugin, &empty))).await;
    for _ in 0..1000 {
        assert!(refusal(&plugin, &empty).await.contains("No such file"));
    }
    // The delay doubles from a second, so even a minute's stall allows only a few more.
    assert!(
        (1..10).contains(&plugin.stats().failed_starts),
        "{:?}",
        plugin.stats()
    );

    std::os::unix::fs::symlink(binary("random").await?, late)?;
    eventually("the start is retried", || plugin.configure(&empty)).await?;
    Ok(())
}
