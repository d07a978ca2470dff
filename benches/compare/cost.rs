//! What a controller and its plugins have used, from `/proc`.

use std::fs;

use upjet_testkit::{Process, Usage};

use crate::support::Result;

/// Linux reports a process's times in hundredths of a second.
const TICK_MICROS: f64 = 10_000.0;

pub(crate) struct Cost {
    pub all: Counters,
    /// Those of the controller's own process.
    pub own: Counters,
    pub megabytes: f64,
    pub own_megabytes: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counters {
    pub cpu_micros: f64,
    /// The kernel divides CPU time between the two modes by sampling at each tick.
    pub user_micros: f64,
    pub system_micros: f64,
    /// The time that threads could run but had no core.
    pub queued_micros: f64,
    /// Voluntary context switches.
    pub sleeps: f64,
    /// Involuntary context switches.
    pub preemptions: f64,
    pub page_faults: f64,
    /// The most that ticks can have rounded away from the user and system times together.
    rounding_micros: f64,
}

impl Cost {
    pub(crate) fn of(controller: &Process) -> Result<Self> {
        let megabytes = |usage: Usage| usage.rss_bytes as f64 / 1e6;
        let own_megabytes = megabytes(controller.usage()?);
        let mut own = Counters::default();
        own.add_process(controller.pid())?;
        let mut cost = Self {
            all: own,
            own,
            megabytes: own_megabytes,
            own_megabytes,
        };
        cost.all.add_ended_children(controller.pid())?;
        for plugin in controller.children() {
            cost.all.add_process(plugin)?;
            cost.megabytes += megabytes(Usage::of(plugin)?);
        }
        Ok(cost)
    }
}

impl Counters {
    /// The growth since `earlier`, for each of `count` operations.
    pub(crate) fn each_since(&self, earlier: &Self, count: usize) -> Self {
        let each = |counter: fn(&Self) -> f64| (counter(self) - counter(earlier)) / count as f64;
        let scheduled = each(|it| it.cpu_micros);
        let ticked = each(|it| it.user_micros + it.system_micros);
        let rounding_micros = self.rounding_micros / count as f64;
        // The scheduler's exact count leaves out threads that have ended, and the ticks do not.
        let is_complete = (scheduled - ticked).abs() <= rounding_micros;
        Self {
            cpu_micros: if is_complete { scheduled } else { ticked },
            user_micros: each(|it| it.user_micros),
            system_micros: each(|it| it.system_micros),
            queued_micros: each(|it| it.queued_micros),
            sleeps: each(|it| it.sleeps),
            preemptions: each(|it| it.preemptions),
            page_faults: each(|it| it.page_faults),
            rounding_micros,
        }
    }

    fn add_process(&mut self, pid: u32) -> Result {
        let [faults, user, system] = stat_fields(pid, [10, 14, 15])?;
        self.page_faults += faults;
        self.user_micros += user * TICK_MICROS;
        self.system_micros += system * TICK_MICROS;
        self.rounding_micros += 2.0 * TICK_MICROS;
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            let thread = thread?.path();
            // A thread can end at any moment, and then counts for nothing.
            let read = |name| fs::read_to_string(thread.join(name)).unwrap_or_default();
            let (schedstat, status) = (read("schedstat"), read("status"));
            self.cpu_micros += word(&schedstat, 0) / 1e3;
            self.queued_micros += word(&schedstat, 1) / 1e3;
            let after = |label| status.split_once(label).map_or(0.0, |it| word(it.1, 0));
            self.sleeps += after("\nvoluntary_ctxt_switches:");
            self.preemptions += after("\nnonvoluntary_ctxt_switches:");
        }
        Ok(())
    }

    fn add_ended_children(&mut self, pid: u32) -> Result {
        let [faults, user, system] = stat_fields(pid, [11, 16, 17])?;
        self.page_faults += faults;
        self.user_micros += user * TICK_MICROS;
        self.system_micros += system * TICK_MICROS;
        Ok(())
    }
}

/// The fields that have these numbers in proc_pid_stat(5).
fn stat_fields(pid: u32, numbers: [usize; 3]) -> Result<[f64; 3]> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    // The command name, field 2, may itself hold spaces and brackets.
    let (_, from_third) = stat.rsplit_once(") ").ok_or("malformed stat")?;
    Ok(numbers.map(|number| word(from_third, number - 3)))
}

fn word(text: &str, index: usize) -> f64 {
    let word = text.split_whitespace().nth(index);
    word.and_then(|word| word.parse().ok()).unwrap_or(0.0)
}
