//! One controller's run on one fresh cluster: creating, restarting, polling and editing.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant, SystemTime},
};

use crate::{
    fleet::Fleet,
    side::{Controller, Cost, Pace},
    support::Result,
};

/// No polls and no rate limit, so that only the controller and the API server set the speed.
const FLAT_OUT: Pace = Pace {
    poll: Duration::from_secs(7200),
    reconciles_per_second: 1_000_000,
};
/// As many as the peer keeps up with on two cores.
const POLLS_PER_SECOND: usize = 200;
/// The least that is measured, for CPU time comes in steps of 10 ms.
const MIN_POLLS: usize = 4000;
const EDITS: usize = 300;
const EDIT_PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug, Default)]
pub(crate) struct Trial {
    pub api_writes_per_second: f64,
    pub seconds_to_ready: f64,
    pub cpu_ms_to_ready: f64,
    pub reads_to_ready: f64,
    /// Per resource, by verb and resource.
    pub writes_to_ready: BTreeMap<String, f64>,
    pub megabytes_when_ready: f64,
    pub seconds_to_first_pass: f64,
    pub poll_micros: f64,
    pub own_poll_micros: f64,
    pub writes_per_poll: f64,
    pub megabytes: f64,
    pub own_megabytes: f64,
    pub edit_median_ms: f64,
    pub edit_p99_ms: f64,
}

impl Trial {
    pub(crate) async fn run(side: &Controller, size: usize) -> Result<Self> {
        let mut trial = Self::default();
        let mut fleet = Fleet::start(size).await?;
        let began = Instant::now();
        fleet.create_all().await?;
        trial.api_writes_per_second = size as f64 / began.elapsed().as_secs_f64();
        let ids = trial.make_ready(side, &mut fleet).await?;
        trial.restart(side, &mut fleet).await?;

        // We spread a restart's reads at half the rate limit, so this limit makes them even.
        let poll = Duration::from_secs_f64(size as f64 / POLLS_PER_SECOND as f64);
        fleet.cloud.take_calls()?;
        let controller = side.start(
            &fleet.cluster,
            Pace {
                poll,
                reconciles_per_second: 2 * POLLS_PER_SECOND,
            },
        )?;
        fleet
            .cloud
            .wait_for("the first pass", |calls| calls.seen.len() == size)
            .await?;
        trial.poll(&mut fleet, || Cost::of(&controller)).await?;
        trial.edit(&mut fleet, &ids).await?;
        Ok(trial)
    }

    async fn make_ready(
        &mut self,
        side: &Controller,
        fleet: &mut Fleet,
    ) -> Result<BTreeMap<String, String>> {
        let size = fleet.size as f64;
        let mark = fleet.cluster.mark();
        let began = Instant::now();
        let controller = side.start(&fleet.cluster, FLAT_OUT)?;
        let ids = fleet
            .ready()
            .await
            .map_err(|error| format!("{error}\n{}", controller.output()))?;
        self.seconds_to_ready = began.elapsed().as_secs_f64();
        for write in fleet.settled_writes(mark).await? {
            let name = format!("{} {} {}", write.verb, write.resource, write.subresource);
            *self.writes_to_ready.entry(name.trim().into()).or_default() += 1.0 / size;
        }
        let cost = Cost::of(&controller)?;
        let calls = fleet.cloud.take_calls()?;
        self.cpu_ms_to_ready = cost.cpu.as_secs_f64() * 1e3 / size;
        self.megabytes_when_ready = cost.megabytes;
        self.reads_to_ready = calls.reads as f64 / size;
        require(
            calls.creates == fleet.size && calls.updates == 0,
            "one create for each network, and no update",
        )?;
        Ok(ids)
    }

    async fn restart(&mut self, side: &Controller, fleet: &mut Fleet) -> Result {
        let size = fleet.size;
        let began = Instant::now();
        let _controller = side.start(&fleet.cluster, FLAT_OUT)?;
        fleet
            .cloud
            .wait_for("the first pass", |calls| calls.seen.len() == size)
            .await?;
        self.seconds_to_first_pass = began.elapsed().as_secs_f64();
        Ok(())
    }

    /// Measures the same number of reads on every side.
    async fn poll(&mut self, fleet: &mut Fleet, cost: impl Fn() -> Result<Cost>) -> Result {
        let polls = fleet.size.max(MIN_POLLS);
        fleet.cloud.take_calls()?;
        let mark = fleet.cluster.mark();
        let before = cost()?;
        let began = Instant::now();
        fleet
            .cloud
            .wait_for("the polls", |calls| calls.reads >= polls)
            .await?;
        let after = cost()?;
        let calls = fleet.cloud.take_calls()?;
        let elapsed = began.elapsed();
        let per_read = |cpu: Duration| cpu.as_secs_f64() * 1e6 / calls.reads as f64;
        self.poll_micros = per_read(after.cpu - before.cpu);
        self.own_poll_micros = per_read(after.own_cpu - before.own_cpu);
        self.writes_per_poll = fleet.cluster.writes_since(mark)?.len() as f64 / calls.reads as f64;
        self.megabytes = after.megabytes;
        self.own_megabytes = after.own_megabytes;

        let rate = calls.reads as f64 / elapsed.as_secs_f64();
        require(
            (0.75..1.25).contains(&(rate / POLLS_PER_SECOND as f64)),
            &format!("the set pace, not {rate:.0}/s"),
        )?;
        // Jitter moves a few polls past either end of the window.
        require(
            calls.seen.len() * 100 >= fleet.size * 95,
            "reads of all the networks",
        )?;
        require(
            calls.creates + calls.updates == 0,
            "no change in the cloud at rest",
        )
    }

    /// From before an edit is sent until the backend has written its file.
    async fn edit(&mut self, fleet: &mut Fleet, ids: &BTreeMap<String, String>) -> Result {
        let edits = EDITS.min(fleet.size);
        let mut sent = Vec::new();
        for number in (0..edits).map(|edit| edit * fleet.size / edits) {
            sent.push((&ids[&format!("network-{number}")], SystemTime::now()));
            fleet.describe(number, "edited").await?;
            tokio::time::sleep(EDIT_PAUSE).await;
        }
        fleet
            .cloud
            .wait_for("the updates", |calls| calls.updates >= edits)
            .await?;
        tokio::time::sleep(Duration::from_millis(200)).await;
        let mut delays = Vec::new();
        for (id, sent) in sent {
            // A file's time lags the clock by up to one kernel tick.
            delays.push(
                fleet
                    .cloud
                    .last_written(id)?
                    .duration_since(sent)
                    .unwrap_or_default(),
            );
        }
        delays.sort();
        [self.edit_median_ms, self.edit_p99_ms] =
            [50, 99].map(|percent| delays[(edits - 1) * percent / 100].as_secs_f64() * 1e3);
        Ok(())
    }
}

fn require(holds: bool, expected: &str) -> Result {
    if holds {
        Ok(())
    } else {
        Err(format!("the trial is void: expected {expected}").into())
    }
}
