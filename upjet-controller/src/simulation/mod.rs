//! A deterministic simulation: the real controller and no-fork client, over I/O that fails at any
//! step.
//!
//! A seed fixes a whole `schedule`: the sort of resource, what the `user` does, and which `faults`
//! strike when. `UPJET_SEEDS=17..18` runs other seeds than the usual ones. A failure prints the
//! trace of its first seed. `ownership` tells other stories, of inputs that change.

mod api;
mod cloud;
mod cluster;
mod edge_cases;
mod external;
mod faults;
mod invariants;
mod kinds;
mod ownership;
mod provider;
mod regressions;
mod replica;
mod schedule;
mod stories;
mod user;
mod world;

use std::{collections::BTreeSet, ops::Range, thread};

use self::{
    api::Sabotage,
    faults::{Call, Fault, Side},
    invariants::Violation,
    kinds::Model,
    schedule::Report,
};

const SEEDS: Range<u64> = 0..10_000;

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("UPJET_SEEDS").ok()?;
    let range = text
        .split_once("..")
        .and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    Some(range.expect("UPJET_SEEDS is a range such as 0..100"))
}

fn run_on_every_core(seeds: Range<u64>) -> Vec<(u64, Report)> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let seeds = parking_lot::Mutex::new(seeds);
    let work = || {
        let next = std::iter::from_fn(|| seeds.lock().next());
        next.map(|seed| (seed, schedule::run(seed, None, false)))
            .collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().expect("no schedule panics"))
            .collect()
    })
}

#[test]
fn nothing_is_lost_whatever_fails() {
    let reports = run_on_every_core(chosen_seeds().unwrap_or(SEEDS));
    let mut failed: Vec<_> = reports
        .iter()
        .filter(|(_, report)| report.violation.is_some())
        .collect();
    failed.sort_by_key(|(seed, report)| (report.struck.len(), *seed));
    if let Some((seed, _)) = failed.first() {
        let line = |(seed, report): &&(u64, Report)| {
            format!(
                "seed {seed}: {:?} {:?} after {:?}",
                report.model, report.violation, report.struck
            )
        };
        let lines: Vec<_> = failed.iter().take(40).map(line).collect();
        let trace = schedule::run(*seed, None, true).trace.join("\n");
        panic!(
            "{} schedules failed\n{}\ntrace of seed {seed}:\n{trace}",
            failed.len(),
            lines.join("\n")
        );
    }
    if chosen_seeds().is_none() {
        assert_every_fault_struck_everywhere(&reports);
    }
}

fn assert_every_fault_struck_everywhere(reports: &[(u64, Report)]) {
    use Call::*;
    let struck = reports
        .iter()
        .flat_map(|(_, report)| report.struck.iter().map(|hit| (report.model, *hit)));
    let struck: BTreeSet<_> = struck.collect();
    let anywhere: BTreeSet<_> = struck.iter().map(|(_, hit)| *hit).collect();
    for (fault, side) in Fault::ALL
        .into_iter()
        .flat_map(|fault| [(fault, Side::Before), (fault, Side::After)])
    {
        for call in [
            Get,
            WriteFinalizer,
            WriteStatus,
            WriteSecret,
            WriteOther,
            Read,
            Update,
            Destroy,
        ] {
            assert!(
                anywhere.contains(&(call, side, fault)),
                "no {fault:?} {side:?} {call:?}"
            );
        }
        for (model, call) in Model::ALL
            .into_iter()
            .flat_map(|it| [(it, Create), (it, WriteObject)])
        {
            assert!(
                struck.contains(&(model, (call, side, fault))),
                "no {fault:?} {side:?} {call:?} of {model:?}"
            );
        }
    }
}

#[test]
fn the_simulation_notices_a_missing_guard() {
    for (sabotage, violation) in [
        (Sabotage::IgnoreResourceVersion, Violation::TwoResources),
        (Sabotage::DropPendingAnnotation, Violation::TwoResources),
        (Sabotage::DropStateSecret, Violation::NotConverged),
    ] {
        let noticed =
            |seed| schedule::run(seed, Some(sabotage), false).violation == Some(violation);
        assert!(
            SEEDS.into_iter().any(noticed),
            "{sabotage:?} never led to {violation:?}"
        );
    }
}

#[test]
fn a_seed_always_gives_the_same_schedule() {
    let trace = |seed| {
        let lines = schedule::run(seed, None, true).trace;
        lines
            .iter()
            .map(|line| without_tokens(line))
            .collect::<Vec<_>>()
    };
    for seed in 0..20 {
        assert_eq!(trace(seed), trace(seed), "seed {seed}");
    }
}

/// `line` without the tokens of stored state, which are random.
fn without_tokens(line: &str) -> String {
    let is_token =
        |word: &str| word.len() == 32 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let words = line.split(|c: char| !c.is_ascii_alphanumeric());
    words
        .filter(|word| !is_token(word))
        .collect::<Vec<_>>()
        .join(" ")
}
