//! The delay from before an edit is sent until the backend has written its file.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use super::{Result, cloud::Cloud, fleet::Fleet};

const EDITS: usize = 300;
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub(crate) struct Delays {
    pub median_ms: f64,
    pub p99_ms: f64,
}

/// Edits networks from all over the fleet. `ids` has their IDs by object name.
pub(crate) async fn measure(
    fleet: &Fleet,
    cloud: &mut Cloud,
    ids: &BTreeMap<String, String>,
) -> Result<Delays> {
    let edits = EDITS.min(fleet.size);
    let mut sent = Vec::new();
    for number in (0..edits).map(|edit| edit * fleet.size / edits) {
        sent.push((&ids[&fleet.name(number)], SystemTime::now()));
        fleet.describe(number, "edited").await?;
        tokio::time::sleep(PAUSE).await;
    }
    cloud
        .wait_for("the updates", |calls| calls.updates >= edits)
        .await?;
    tokio::time::sleep(Duration::from_millis(200)).await;
    let mut delays = Vec::new();
    for (id, sent) in sent {
        // A file's time lags the clock by up to one kernel tick.
        let delay = cloud.last_written(id)?.duration_since(sent);
        delays.push(delay.unwrap_or_default());
    }
    delays.sort();
    let [median_ms, p99_ms] =
        [50, 99].map(|percent| delays[(edits - 1) * percent / 100].as_secs_f64() * 1e3);
    Ok(Delays { median_ms, p99_ms })
}
