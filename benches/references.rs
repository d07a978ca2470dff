//! How much later than the sum of its creates a chain of five references is Ready, with the real
//! time plugin.

mod support;

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use support::Result;
use upjet::{Definition, Options, Reference, Settings, json};
use upjet_testkit::{Cluster, Group, object, plugin_dir};

const LINKS: u32 = 5;
const CREATE: Duration = Duration::from_millis(500);
const ROUNDS: usize = 9;
const TARGET: Duration = Duration::from_secs(2);

/// Each sleep takes its duration from the one before.
fn definition() -> Definition {
    let sleep = Settings::new().reference(
        "create_duration",
        Reference::to("time_sleep").attribute("create_duration"),
    );
    Definition::new("provider-time", "time.example.org")
        .plugin("hashicorp/time")
        .resource_named("time_sleep", sleep)
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    if support::is_controller() {
        return Ok(definition().main().await);
    }
    let cluster = Cluster::start().await?;
    let plugins = plugin_dir(Group::Base).await?;
    let mut options = Options::default();
    options.plugin_dir = Some(plugins.clone());
    support::install(&cluster, definition(), &options, json!({})).await?;
    let controller =
        support::controller(&cluster, &[&format!("--plugin-dir={}", plugins.display())])?;
    controller.wait_ready().await?;

    // For seconds after a CRD is installed, the API server holds creates back and turns watches
    // away.
    chain(&cluster, ROUNDS).await?;
    let mut delays = Vec::new();
    for round in 0..ROUNDS {
        delays.push(
            chain(&cluster, round)
                .await?
                .saturating_sub(CREATE * (LINKS + 1)),
        );
    }
    delays.sort();
    let median = delays[ROUNDS / 2];
    let worst = delays[ROUNDS - 1];
    println!(
        "{LINKS} references beyond their creates: median {median:.0?}, worst of {ROUNDS} {worst:.0?} (target {TARGET:?})"
    );
    Ok(if worst <= TARGET {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// The time from the first apply until the last link is seen Ready. Dependants are applied before
/// their targets.
async fn chain(cluster: &Cluster, round: usize) -> Result<Duration> {
    let link = |number: u32| {
        let mut sleep = object(
            "time.time.example.org/v1alpha1",
            "Sleep",
            "",
            &format!("round{round}-{number}"),
        );
        sleep["spec"]["forProvider"] = match number {
            0 => json!({"createDuration": format!("{CREATE:?}")}),
            _ => json!({"createDurationRef": {"name": format!("round{round}-{}", number - 1)}}),
        };
        sleep
    };
    let start = Instant::now();
    for number in (0..=LINKS).rev() {
        cluster.apply_value(&link(number)).await?;
    }
    cluster
        .wait_condition(&link(LINKS), "Ready", "True")
        .await?;
    Ok(start.elapsed())
}
