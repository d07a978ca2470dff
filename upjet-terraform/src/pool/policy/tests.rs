use upjet_core::Digest;

use super::{Move::*, Seen::*, *};
use crate::pool::Role;

const LIMITS: Limits = Limits {
    places: 2,
    spare: 1,
    starts: 2,
    patience: Duration::from_secs(10),
};

fn key(number: u8) -> Key {
    Key {
        config: Digest::of(number),
        role: Role::Shared,
    }
}

fn waiting(number: u8, is_doubtful: bool) -> Seen {
    Waiting {
        key: key(number),
        is_doubtful,
    }
}

fn starting(login: u64) -> Seen {
    Starting {
        login: Duration::from_secs(login),
    }
}

fn idle(unused: u64) -> Seen {
    Idle {
        unused: Duration::from_secs(unused),
    }
}

fn busy(served: u64, applying: bool) -> Seen {
    Busy {
        served: Duration::from_secs(served),
        applying,
    }
}

/// With an Apply, to make room for others.
fn draining(drained: u64, number: u8) -> Seen {
    Draining {
        drained: Duration::from_secs(drained),
        applying: true,
        resumable: Some(key(number)),
    }
}

#[test]
fn makes_room_at_the_least_cost_and_never_past_the_bound() {
    let (waiter, other) = (waiting(1, false), waiting(2, false));
    let resume = Resume {
        waiter: 2,
        process: 0,
    };
    let replaced = Draining {
        drained: Duration::ZERO,
        applying: true,
        resumable: None,
    };
    let check = |why: &str, members: &[Seen], want| {
        assert_eq!(next_move(members, LIMITS, true), want, "{why}");
    };
    check("nobody waits", &[idle(9), idle(9), BackingOff], None);
    check(
        "first come, first served",
        &[BackingOff, starting(0), waiter, other],
        Some(Start(2)),
    );
    check(
        "the longest unused goes",
        &[idle(1), idle(9), waiter],
        Some(Drain(1)),
    );
    check(
        "idle before busy",
        &[busy(9, false), idle(0), waiter],
        Some(Drain(1)),
    );
    check(
        "a place is about to be free",
        &[Stopping, idle(9), waiter],
        None,
    );
    check(
        "idle is quicker than draining",
        &[draining(1, 3), idle(0), waiter],
        Some(Drain(1)),
    );
    check(
        "the longest served yields",
        &[busy(2, false), busy(9, false), waiter],
        Some(Drain(1)),
    );
    check(
        "an Apply yields last",
        &[busy(2, false), busy(9, true), waiter],
        Some(Drain(0)),
    );
    check(
        "each gets its turn",
        &[busy(0, false), busy(9, true), waiter],
        None,
    );
    check(
        "one drain for each waiter",
        &[draining(1, 3), busy(9, false), waiter],
        None,
    );
    check(
        "patience is over",
        &[draining(10, 3), busy(9, false), waiter],
        Some(Start(2)),
    );
    check(
        "a successor does not wait",
        &[replaced, busy(9, false), waiter],
        Some(Start(2)),
    );
    check(
        "no spare is left, and an Apply is never evicted",
        &[draining(10, 3), draining(10, 4), busy(9, false), waiter],
        Some(Drain(2)),
    );
    check(
        "its own process still runs",
        &[draining(1, 1), starting(0), waiter],
        Some(resume),
    );
    check(
        "but it may not overtake",
        &[draining(1, 1), starting(0), other, waiter],
        None,
    );
}

#[test]
fn a_start_that_hangs_takes_no_healthy_place() {
    let (healthy, doubtful) = (waiting(1, false), waiting(2, true));
    let check = |why: &str, members: &[Seen], want| {
        assert_eq!(next_move(members, LIMITS, true), want, "{why}");
    };
    check(
        "they may yet answer",
        &[starting(1), starting(1), healthy],
        None,
    );
    check(
        "a spare place",
        &[starting(2), starting(2), healthy],
        Some(Start(2)),
    );
    check(
        "healthy first",
        &[starting(2), doubtful, healthy],
        Some(Start(2)),
    );
    check(
        "no busy one yields",
        &[busy(9, false), busy(9, false), doubtful],
        None,
    );
    let all_hang = [starting(11), starting(12), starting(2)];
    check(
        "no spare is left",
        &[&all_hang[..], &[healthy]].concat(),
        Some(Evict(1)),
    );
    check(
        "it is no better",
        &[&all_hang[..], &[doubtful]].concat(),
        None,
    );
}

#[test]
fn without_memory_processes_take_turns_but_one_always_runs() {
    let waiter = waiting(1, false);
    for (members, want) in [
        (&[waiter][..], Some(Start(0))),
        (&[idle(0), waiter], Some(Drain(0))),
        (&[busy(9, false), waiter], Some(Drain(0))),
        (&[draining(99, 2), waiter], None),
        (&[starting(10), waiter], Some(Evict(0))),
    ] {
        assert_eq!(next_move(members, LIMITS, false), want, "{members:?}");
    }
}

#[test]
fn the_last_used_process_and_one_in_demand_linger_longer() {
    let ends = |members: &[Seen], is_in_demand| {
        has_lingered(members, 0, is_in_demand, Duration::from_secs(2))
    };
    assert!(ends(&[idle(2), idle(1)], false));
    assert!(!ends(&[idle(9), idle(20)], false) && ends(&[idle(10)], false));
    assert!(!ends(&[idle(59), idle(1)], true) && ends(&[idle(60)], true));
    assert!(!ends(&[busy(99, false)], false));
}

#[test]
fn one_quick_return_may_be_chance() {
    let count = |earlier, rested| {
        count_quick_returns(earlier, Duration::from_secs(rested), Duration::from_secs(2))
    };
    assert_eq!([count(0, 20), count(1, 20), count(2, 30)], [1, 2, 0]);
    assert_eq!(count(0, 0), QUICK_RETURNS_IN_DEMAND, "it was replaced");
}
