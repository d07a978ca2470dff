//! What a controller and its plugins use.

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

/// The resident memory of the controller alone.
pub(crate) fn own_megabytes(controller: &Process) -> Result<f64> {
    Ok(controller.usage()?.rss_bytes as f64 / 1e6)
}

/// The most that has been.
pub(crate) fn peak_megabytes(controller: &Process) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", controller.pid()))?;
    let (_, rest) = status.split_once("VmHWM:").ok_or("malformed status")?;
    let kib: f64 = rest.split_whitespace().next().unwrap_or_default().parse()?;
    Ok(kib * 1024.0 / 1e6)
}

pub(crate) fn open_descriptors(controller: &Process) -> Result<usize> {
    Ok(std::fs::read_dir(format!("/proc/{}/fd", controller.pid()))?.count())
}

/// The memory of the controller and its plugins, with the pages that they share, such as the
/// plugin's code, counted once.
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
