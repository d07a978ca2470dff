//! Whether memory stays flat while networks are polled, edited, deleted and made again.

use std::time::{Duration, Instant};

use crate::{
    cost::Cost,
    side::{Controller, Side},
    site::Site,
    support::{Result, pace::Pace},
    workload::Workload,
};

const SIZE: usize = 1000;
const PACE: Pace = Pace {
    poll: Duration::from_secs(5),
    reconciles_per_second: 400,
};
const SAMPLES: u32 = 10;

pub(crate) async fn run(length: Duration) -> Result {
    let mut site = Site::start(Workload::Files, SIZE).await?;
    let fleet = &site.fleet;
    fleet.create_all().await?;
    let controller =
        Controller::current(Side::Plugin, Workload::Files)?.start(&site.cluster, PACE)?;
    fleet.ready().await?;
    site.cloud.take_calls()?;
    println!(
        "| Minute | Controller, MB | Plugin, MB | Reads | Updates | Creates |\n|---|---|---|---|---|---|"
    );
    let began = Instant::now();
    let mut oldest = 0;
    for sample in 1..=SAMPLES {
        while began.elapsed() < length * sample / SAMPLES {
            site.cluster.delete(&fleet.manifest(oldest)).await?;
            fleet.create(oldest + SIZE).await?;
            fleet.describe(oldest + SIZE / 2, "edited").await?;
            oldest += 1;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        let cost = Cost::of(&controller)?;
        let calls = site.cloud.take_calls()?;
        let minute = began.elapsed().as_secs_f64() / 60.0;
        let plugin = cost.megabytes - cost.own_megabytes;
        let counts = format!("{} | {} | {}", calls.reads, calls.updates, calls.creates);
        println!(
            "| {minute:.0} | {:.1} | {plugin:.1} | {counts} |",
            cost.own_megabytes
        );
    }
    Ok(())
}
