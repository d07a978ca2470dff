//! The memory that objects take on each of three shards, against that on a single replica.

use std::time::Duration;

use upjet_testkit::{Process, Signal, TIMEOUT};

use crate::{
    launch,
    seeded::Seeded,
    support::{Result, pace::Pace, require},
    target::Target,
    usage::own_megabytes,
};

const SHARDS: usize = 3;
const POLLS_PER_SECOND: usize = 500;
/// Long enough for replicas to find each other and claim their shares.
const JOINING: Duration = Duration::from_secs(15);
const READS: &str = "upjet_resource_ext_api_duration_count{operation=\"read\"}";

pub(crate) async fn run(size: usize) -> Result {
    let mut site = Seeded::empty().await?;
    let pace = Pace::even(size, POLLS_PER_SECOND);
    let empty_alone = without_objects(start(&site, pace, 1).await?).await?;
    let empty_shard = without_objects(start(&site, pace, SHARDS).await?).await?;
    site.fill(size).await?;
    let mark = site.cluster.mark();
    let alone = while_polling(&mut site, pace, 1).await?[0];
    let shards = while_polling(&mut site, pace, SHARDS).await?;
    site.require_untouched_since(mark)?;

    println!("{size} native resources, and their memory above an empty controller's");
    println!("  one replica: {alone:.1} MB, and {empty_alone:.1} MB when empty");
    println!("  {SHARDS} shards: {shards:.1?} MB, and {empty_shard:.1} MB each when empty");
    let largest = shards.into_iter().fold(0.0, f64::max);
    let share = (largest - empty_shard) / (alone - empty_alone);
    Target::AtMost(0.45).report("the largest shard's, against one replica's", share);
    Ok(())
}

/// Starts the replicas together, as a new Deployment does. A single one runs without sharding.
async fn start(site: &Seeded, pace: Pace, count: usize) -> Result<Vec<Process>> {
    let flags: &[&str] = if count > 1 { &["--sharding"] } else { &[] };
    let replicas = (0..count).map(|_| launch::start_networks(&site.cluster, pace, flags));
    let replicas = replicas.collect::<Result<Vec<_>>>()?;
    for replica in &replicas {
        launch::wait_ready(replica).await?;
    }
    tokio::time::sleep(JOINING).await;
    Ok(replicas)
}

/// The mean memory of the replicas.
async fn without_objects(replicas: Vec<Process>) -> Result<f64> {
    let megabytes = measure_and_stop(&replicas).await?;
    Ok(megabytes.iter().sum::<f64>() / replicas.len() as f64)
}

/// The memory of each replica, after a poll of every object by the replica that owns it.
async fn while_polling(site: &mut Seeded, pace: Pace, count: usize) -> Result<Vec<f64>> {
    site.cloud.take_calls()?;
    let replicas = start(site, pace, count).await?;
    site.pass().await?;
    let before = reads(&replicas).await?;
    site.pass().await?;
    let after = reads(&replicas).await?;
    let shares: Vec<_> = after
        .iter()
        .zip(before)
        .map(|(to, from)| to - from)
        .collect();
    let even_share = shares.iter().sum::<f64>() / count as f64;
    require(
        shares
            .iter()
            .all(|share| (0.75..1.25).contains(&(share / even_share))),
        &format!("even shares of the reads, not {shares:?}"),
    )?;
    measure_and_stop(&replicas).await
}

async fn reads(replicas: &[Process]) -> Result<Vec<f64>> {
    let counts = replicas.iter().map(|replica| replica.metric(READS));
    Ok(futures::future::try_join_all(counts).await?)
}

/// A replica that is asked to stop gives up its Lease, so the next ones need not wait it out.
async fn measure_and_stop(replicas: &[Process]) -> Result<Vec<f64>> {
    // Serving metrics takes some memory, which the empty replicas must have paid too.
    reads(replicas).await?;
    let megabytes = replicas.iter().map(own_megabytes).collect();
    for replica in replicas {
        replica.signal(Signal::Term)?;
    }
    for replica in replicas {
        replica.wait(TIMEOUT).await?;
    }
    megabytes
}
