//! Very many native resources on one replica.

use std::time::Instant;

use crate::{
    launch,
    seeded::Seeded,
    support::{Result, edits, pace::Pace},
    target::Target,
    usage::{own_megabytes, peak_megabytes},
};

const MEMORY: Target = Target::AtMost(200.0);
/// Three times what 100,000 objects make at the default `--poll`.
const POLLS_PER_SECOND: usize = 500;

pub(crate) async fn run(size: usize) -> Result {
    let began = Instant::now();
    let mut site = Seeded::empty().await?;
    site.fill(size).await?;
    println!(
        "{size} native resources on one replica, set up in {:.0?}",
        began.elapsed()
    );
    restart(&mut site).await?;
    poll_and_edit(&mut site).await
}

async fn restart(site: &mut Seeded) -> Result {
    let mark = site.cluster.mark();
    let began = Instant::now();
    let controller = launch::start_networks(&site.cluster, Pace::FLAT_OUT, &[])?;
    site.pass().await?;
    let elapsed = began.elapsed();
    site.require_untouched_since(mark)?;
    Target::AtMost(90.0).report("restart until all are read, s", elapsed.as_secs_f64());
    MEMORY.report("memory after that, MB", own_megabytes(&controller)?);
    println!(
        "  on the way: at most {:.1} MB, and {:.1?} of CPU",
        peak_megabytes(&controller)?,
        controller.usage()?.cpu,
    );
    Ok(())
}

async fn poll_and_edit(site: &mut Seeded) -> Result {
    let pace = Pace::even(site.fleet.size, POLLS_PER_SECOND);
    let controller = launch::start_networks(&site.cluster, pace, &[])?;
    site.pass().await?;
    let delays = edits::measure(&site.fleet, &mut site.cloud, &site.ids).await?;
    MEMORY.report("memory while polling, MB", own_megabytes(&controller)?);
    Target::Under(100.0).report("edit to backend call, p99 ms", delays.p99_ms);
    println!("  edit to backend call, median ms: {:.2}", delays.median_ms);
    Ok(())
}
