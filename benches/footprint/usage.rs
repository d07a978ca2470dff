//! What a controller and its plugins use together.

use std::time::Duration;

use upjet_testkit::{Process, Usage};

use crate::support::{self, Result};

/// The CPU of the controller and of all its plugins, running or ended.
pub(crate) fn cpu_with_plugins(controller: &Process) -> Result<Duration> {
    let running = controller
        .children()
        .into_iter()
        .filter_map(|pid| Usage::of(pid).ok())
        .map(|usage| usage.cpu);
    Ok(running.sum::<Duration>()
        + controller.usage()?.cpu
        + support::finished_children_cpu(controller.pid())?)
}

/// Their memory, with the pages that processes share, such as the plugin's code, counted once.
pub(crate) fn shared_megabytes(controller: &Process) -> f64 {
    let proportional_kib = |pid: u32| {
        let rollup = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        rollup
            .split_once("Pss:")?
            .1
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    };
    controller
        .children()
        .into_iter()
        .chain([controller.pid()])
        .filter_map(proportional_kib)
        .sum::<f64>()
        * 1024.0
        / 1e6
}
