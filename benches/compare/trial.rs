//! One controller's run on one fresh cluster: creating, restarting, polling and editing.

use std::{collections::BTreeMap, time::Instant};

use upjet_testkit::Process;

use crate::{
    cost::{Cost, Counters},
    machine::{Load, Speed, Ticks},
    side::Controller,
    site::Site,
    support::{
        Result,
        edits::{self, Delays},
        pace::Pace,
        require,
    },
};

/// What every side does in one round.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub size: usize,
    /// How many polls are measured.
    pub polls: usize,
    pub polls_per_second: usize,
    pub times_restart: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Trial {
    pub api_writes_per_second: f64,
    pub seconds_to_ready: f64,
    pub cpu_ms_to_ready: f64,
    pub reads_to_ready: f64,
    /// Per resource, by verb and resource.
    pub writes_to_ready: BTreeMap<String, f64>,
    pub megabytes_when_ready: f64,
    pub seconds_to_first_pass: Option<f64>,
    pub per_poll: Counters,
    pub own_poll_micros: f64,
    pub writes_per_poll: f64,
    pub megabytes: f64,
    pub own_megabytes: f64,
    /// While the polls were measured.
    pub load: Load,
    /// Right after that.
    pub speed: Speed,
    pub edits: Delays,
}

impl Trial {
    pub(crate) async fn run(side: &Controller, plan: Plan) -> Result<Self> {
        let mut trial = Self::default();
        let mut site = Site::start(side.workload, plan.size).await?;
        let began = Instant::now();
        site.fleet.create_all().await?;
        trial.api_writes_per_second = plan.size as f64 / began.elapsed().as_secs_f64();
        let ids = trial.make_ready(side, &mut site).await?;
        if plan.times_restart {
            trial.restart(side, &mut site).await?;
        }

        // This first pass cannot be the timed restart. Its pace sets that of the later polls, and
        // polls that come in a burst cost less than polls that come evenly.
        site.cloud.take_calls()?;
        let pace = Pace::even(plan.size, plan.polls_per_second);
        let controller = side.start(&site.cluster, pace)?;
        site.first_pass().await?;
        trial.poll(&mut site, &controller, plan).await?;
        trial.speed = Speed::measure()?;
        trial.edits = edits::measure(&site.fleet, &mut site.cloud, &ids).await?;
        Ok(trial)
    }

    async fn make_ready(
        &mut self,
        side: &Controller,
        site: &mut Site,
    ) -> Result<BTreeMap<String, String>> {
        let size = site.fleet.size;
        let mark = site.cluster.mark();
        let began = Instant::now();
        let controller = side.start(&site.cluster, Pace::FLAT_OUT)?;
        let ids = site
            .fleet
            .ready()
            .await
            .map_err(|error| format!("{error}\n{}", controller.output()))?;
        self.seconds_to_ready = began.elapsed().as_secs_f64();
        for write in site.settled_writes(mark).await? {
            let name = format!("{} {} {}", write.verb, write.resource, write.subresource);
            *self.writes_to_ready.entry(name.trim().into()).or_default() += 1.0 / size as f64;
        }
        let cost = Cost::of(&controller)?;
        let calls = site.cloud.take_calls()?;
        self.cpu_ms_to_ready = cost.all.each_since(&Counters::default(), size).cpu_micros / 1e3;
        self.megabytes_when_ready = cost.megabytes;
        self.reads_to_ready = calls.reads as f64 / size as f64;
        require(
            calls.creates == size && calls.updates == 0,
            "one create for each network, and no update",
        )?;
        Ok(ids)
    }

    async fn restart(&mut self, side: &Controller, site: &mut Site) -> Result {
        let began = Instant::now();
        let _controller = side.start(&site.cluster, Pace::FLAT_OUT)?;
        site.first_pass().await?;
        self.seconds_to_first_pass = Some(began.elapsed().as_secs_f64());
        Ok(())
    }

    /// Measures the same number of reads on every side.
    async fn poll(&mut self, site: &mut Site, controller: &Process, plan: Plan) -> Result {
        let first_pass = site.cloud.take_calls()?;
        let mark = site.cluster.mark();
        let before = Cost::of(controller)?;
        let ticks = Ticks::now()?;
        let began = Instant::now();
        site.cloud
            .wait_for("the polls", |calls| calls.reads >= plan.polls)
            .await?;
        let after = Cost::of(controller)?;
        let calls = site.cloud.take_calls()?;
        let elapsed = began.elapsed();
        self.load = Ticks::now()?.load_since(&ticks);
        self.per_poll = after.all.each_since(&before.all, calls.reads);
        self.own_poll_micros = after.own.each_since(&before.own, calls.reads).cpu_micros;
        self.writes_per_poll = site.cluster.writes_since(mark)?.len() as f64 / calls.reads as f64;
        self.megabytes = after.megabytes;
        self.own_megabytes = after.own_megabytes;

        let rate = calls.reads as f64 / elapsed.as_secs_f64();
        require(
            (0.75..1.25).contains(&(rate / plan.polls_per_second as f64)),
            &format!("the set pace, not {rate:.0}/s"),
        )?;
        // Jitter moves a few polls past either end of the window.
        require(
            calls.seen.len() * 100 >= plan.size * 95,
            "reads of all the networks",
        )?;
        require(
            [first_pass, calls]
                .iter()
                .all(|calls| calls.creates + calls.updates == 0),
            "no change in the cloud at rest",
        )
    }
}
