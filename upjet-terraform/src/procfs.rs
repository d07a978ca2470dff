//! Reads a process's memory use and CPU activity from `/proc`, while it runs.

use std::{fs, path::Path};

/// The resident memory that the process shares with no other (`RssAnon`), in bytes.
pub(crate) fn private_memory(pid: u32) -> Option<u64> {
    status_bytes(pid, "RssAnon:")
}

/// The resident pages of its binary (`RssFile`), which all processes of a plugin share.
pub(crate) fn shared_memory(pid: u32) -> Option<u64> {
    status_bytes(pid, "RssFile:")
}

fn status_bytes(pid: u32, label: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix(label))?
        .split_whitespace()
        .next()?;
    Some(kib.parse::<u64>().ok()? * 1024)
}

/// User and system time, in the kernel's ticks.
pub(crate) fn cpu_ticks(pid: u32) -> Option<u64> {
    let stat = stat_from_state(format!("/proc/{pid}").as_ref())?;
    stat.split(' ')
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<u64>().ok())
        .sum()
}

/// Whether any thread is running, waiting for a CPU, or waiting for the disk.
pub(crate) fn is_runnable(pid: u32) -> bool {
    let mut threads = fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    threads.any(|thread| {
        stat_from_state(&thread.path()).is_some_and(|stat| stat.starts_with(['R', 'D']))
    })
}

/// The `stat` file from its third field on. The second, the name, may hold spaces and brackets.
fn stat_from_state(dir: &Path) -> Option<String> {
    let stat = fs::read_to_string(dir.join("stat")).ok()?;
    let (_, from_state) = stat.rsplit_once(") ")?;
    Some(from_state.to_owned())
}
