//! What sharding gains, and how soon a killed replica's share resumes, with real processes on a
//! real API server.
//!
//! The replicas are this program again. They run at the default limits, over a backend that takes a
//! second to answer.

mod support;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use support::Result;
use tokio::{fs, time::sleep};
use upjet::{
    Block, Definition, ExternalName, Field, Native, Options, Settings, Terraformed, Type, json,
};
use upjet_testkit::{Cluster, Process, Signal, eventually, object};

const LATENCY: Duration = Duration::from_secs(1);
/// Enough that no replica runs out of new objects while it is measured.
const OBJECTS: usize = 750;
const WINDOW: Duration = Duration::from_secs(10);
/// The shortest that is renewed no more often than the default.
const LEASE: Duration = Duration::from_secs(16);
const TAKEOVER_TARGET: Duration = LEASE.saturating_add(Duration::from_secs(5));
const GAIN_TARGET: f64 = 2.5;
const CREATES: &str = "upjet_resource_ext_api_duration_count{operation=\"create\"}";

#[derive(Serialize, Deserialize)]
struct Marker {
    name: String,
}

#[derive(Deserialize)]
struct Backend {
    directory: PathBuf,
}

impl Terraformed for Marker {
    const TYPE: &'static str = "slow_marker";

    fn settings() -> Settings {
        Settings::new().external_name(ExternalName::argument("name"))
    }

    fn schema() -> Option<Block> {
        Some(Block::new().field("name", Field::required(Type::String).replaces()))
    }
}

impl Native for Marker {
    type Config = Backend;

    async fn create(&mut self, backend: &Backend) -> upjet::Result<()> {
        sleep(LATENCY).await;
        fs::File::create_new(backend.directory.join(&self.name)).await?;
        Ok(())
    }

    async fn read(self, backend: &Backend) -> upjet::Result<Option<Self>> {
        println!("reading {}", self.name);
        sleep(LATENCY).await;
        Ok(fs::try_exists(backend.directory.join(&self.name))
            .await?
            .then_some(self))
    }

    async fn delete(&self, backend: &Backend) -> upjet::Result<()> {
        Ok(fs::remove_file(backend.directory.join(&self.name)).await?)
    }
}

fn definition() -> Definition {
    Definition::new("provider-slow", "slow.example.org").native::<Marker>()
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    if support::is_controller() {
        return Ok(definition().main().await);
    }
    let cluster = Cluster::start().await?;
    let backend = tempfile::tempdir()?;
    fill(&cluster, backend.path()).await?;

    let first = replica(&cluster)?;
    let one = throughput(backend.path(), &[&first]).await?;
    let second = replica(&cluster)?;
    let third = replica(&cluster)?;
    let three = throughput(backend.path(), &[&first, &second, &third]).await?;
    let gain = three / one;
    println!("creates a second: {one:.1} with one replica, {three:.1} with three");
    println!("gain: {gain:.2} times (target {GAIN_TARGET})");

    let all_created = || async {
        match created(backend.path()) {
            count if count < OBJECTS => Err(count),
            _ => Ok(()),
        }
    };
    eventually("every create", all_created).await?;
    let takeover = takeover(&third, &[&first, &second]).await?;
    println!(
        "takeover after a kill: {takeover:.1?} with a Lease of {LEASE:?} (target {TAKEOVER_TARGET:?})"
    );
    Ok(if gain >= GAIN_TARGET && takeover <= TAKEOVER_TARGET {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn fill(cluster: &Cluster, backend: &Path) -> Result {
    support::install(
        cluster,
        definition(),
        &Options::default(),
        json!({"directory": backend}),
    )
    .await?;
    for number in 0..OBJECTS {
        let mut marker = object(
            "slow.slow.example.org/v1alpha1",
            "Marker",
            "",
            &format!("marker{number}"),
        );
        marker["spec"] = json!({"forProvider": {}});
        cluster.apply_value(&marker).await?;
    }
    Ok(())
}

fn replica(cluster: &Cluster) -> Result<Process> {
    support::controller(
        cluster,
        &["--sharding", &format!("--lease-duration={LEASE:?}")],
    )
}

fn created(backend: &Path) -> usize {
    std::fs::read_dir(backend).map_or(0, Iterator::count)
}

/// Creates a second, once every replica is at work.
async fn throughput(backend: &Path, replicas: &[&Process]) -> Result<f64> {
    for replica in replicas {
        let has_created = || async {
            match replica.metric(CREATES).await {
                Ok(creates) if creates > 0.0 => Ok(()),
                other => Err(other),
            }
        };
        eventually("a replica's first create", has_created).await?;
    }
    // Creates come in waves at first, so the window opens between two.
    sleep(LATENCY / 2).await;
    let before = created(backend);
    let start = Instant::now();
    sleep(WINDOW).await;
    Ok((created(backend) - before) as f64 / start.elapsed().as_secs_f64())
}

/// The time from the kill until every survivor has begun to read one of the victim's objects.
async fn takeover(victim: &Process, survivors: &[&Process]) -> Result<Duration> {
    // These lines come from `Marker::read`, which stands for the backend.
    let reads = |log: &str| -> HashSet<_> {
        log.lines()
            .filter(|line| line.starts_with("reading "))
            .map(str::to_owned)
            .collect()
    };
    let marks: Vec<_> = survivors
        .iter()
        .map(|survivor| survivor.output().len())
        .collect();
    let share = reads(&victim.output());
    let killed = Instant::now();
    victim.signal(Signal::Kill)?;
    for (survivor, mark) in survivors.iter().zip(marks) {
        let resumed = || async {
            (!share.is_disjoint(&reads(&survivor.output()[mark..])))
                .then_some(())
                .ok_or("none")
        };
        eventually("a read from the victim's share", resumed).await?;
    }
    Ok(killed.elapsed())
}
