//! Who gets a process next, and who gives one up.

use std::{cmp::Reverse, time::Duration};

use upjet_core::Digest;

/// How long a busy process serves before it must make room. Without it, a crowded pool would do little but start.
const TURN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// How many processes may run.
    pub(super) places: usize,
    /// How many more may run while they finish calls that have outlasted `patience`.
    pub(super) spare: usize,
    pub(super) patience: Duration,
}

/// What the policy sees of one member of the pool.
#[derive(Clone, Copy, Debug)]
pub(super) enum Seen {
    /// It has no process, and may not have one yet.
    BackingOff,
    Waiting(Digest),
    Starting,
    Idle {
        unused: Duration,
    },
    Busy {
        served: Duration,
        applying: bool,
    },
    /// It takes no new sessions. If it was only making room, it could serve the configuration `resumable` again.
    Draining {
        drained: Duration,
        resumable: Option<Digest>,
    },
    Stopping,
}

/// A step, with members named by position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Move {
    Start(usize),
    Resume { waiter: usize, process: usize },
    Drain(usize),
}

/// The next step for `members`, which are in order of arrival. Nobody overtakes the first that waits.
pub(super) fn next_move(members: &[Seen], limits: Limits) -> Option<Move> {
    let count = |is: &dyn Fn(&Seen) -> bool| members.iter().filter(|seen| is(seen)).count();
    let (waiter, key) = members
        .iter()
        .enumerate()
        .find_map(|(position, seen)| match seen {
            Seen::Waiting(key) => Some((position, *key)),
            _ => None,
        })?;
    let active =
        count(&|seen| matches!(seen, Seen::Starting | Seen::Idle { .. } | Seen::Busy { .. }));
    let draining = count(&|seen| matches!(seen, Seen::Draining { .. }));
    let overdue = count(
        &|seen| matches!(seen, Seen::Draining { drained, .. } if *drained >= limits.patience),
    );
    let stopping = count(&|seen| matches!(seen, Seen::Stopping));
    let waiting = count(&|seen| matches!(seen, Seen::Waiting(_)));

    let own = members.iter().position(
        |seen| matches!(seen, Seen::Draining { resumable, .. } if *resumable == Some(key)),
    );
    if let Some(process) = own.filter(|_| active < limits.places) {
        return Some(Move::Resume { waiter, process });
    }
    if active + stopping + draining - overdue.min(limits.spare) < limits.places {
        return Some(Move::Start(waiter));
    }
    let idle = longest_idle(members).filter(|_| waiting > stopping);
    idle.or_else(|| next_to_yield(members).filter(|_| waiting > stopping + draining - overdue))
        .map(Move::Drain)
}

fn longest_idle(members: &[Seen]) -> Option<usize> {
    let idle = members
        .iter()
        .enumerate()
        .filter_map(|(position, seen)| match seen {
            Seen::Idle { unused } => Some((unused, position)),
            _ => None,
        });
    idle.max().map(|(_, position)| position)
}

/// The busy process that has served longest, once its turn is over. One with an Apply comes last: it is slow to drain.
fn next_to_yield(members: &[Seen]) -> Option<usize> {
    let busy = members
        .iter()
        .enumerate()
        .filter_map(|(position, seen)| match *seen {
            Seen::Busy { served, applying } => Some((applying, Reverse(served), position)),
            _ => None,
        });
    busy.min()
        .and_then(|(_, Reverse(served), position)| (served >= TURN).then_some(position))
}

#[cfg(test)]
mod tests {
    use super::{Move::*, Seen::*, *};

    #[test]
    fn makes_room_at_the_least_cost_and_never_past_the_bound() {
        let (seconds, key) = (Duration::from_secs, Digest::of(1));
        let limits = Limits {
            places: 2,
            spare: 1,
            patience: seconds(10),
        };
        let idle = |unused| Idle {
            unused: seconds(unused),
        };
        let busy = |served, applying| Busy {
            served: seconds(served),
            applying,
        };
        let draining = |drained, resumable| Draining {
            drained: seconds(drained),
            resumable,
        };
        let (waiter, other) = (Waiting(key), Waiting(Digest::of(2)));
        for (why, members, want) in [
            ("nobody waits", vec![idle(9), idle(9), BackingOff], None),
            (
                "first come, first served",
                vec![BackingOff, Starting, waiter, other],
                Some(Start(2)),
            ),
            (
                "the longest unused goes",
                vec![idle(1), idle(9), waiter],
                Some(Drain(1)),
            ),
            (
                "an idle one goes before a busy one",
                vec![busy(9, false), idle(0), waiter],
                Some(Drain(1)),
            ),
            (
                "a place is about to be free",
                vec![Stopping, idle(9), waiter],
                None,
            ),
            (
                "an idle one is quicker than a draining one",
                vec![draining(1, None), idle(0), waiter],
                Some(Drain(1)),
            ),
            (
                "the longest served yields",
                vec![busy(2, false), busy(9, false), waiter],
                Some(Drain(1)),
            ),
            (
                "one with an Apply yields last",
                vec![busy(2, false), busy(9, true), waiter],
                Some(Drain(0)),
            ),
            (
                "each gets its turn",
                vec![busy(0, false), busy(9, true), waiter],
                None,
            ),
            (
                "one drain for each waiter",
                vec![draining(1, None), busy(9, false), waiter],
                None,
            ),
            (
                "patience is over",
                vec![draining(10, None), busy(9, false), waiter],
                Some(Start(2)),
            ),
            (
                "no spare is left",
                vec![
                    draining(10, None),
                    draining(10, None),
                    busy(9, false),
                    waiter,
                ],
                Some(Drain(2)),
            ),
            (
                "its own process still runs",
                vec![draining(1, Some(key)), Starting, waiter],
                Some(Resume {
                    waiter: 2,
                    process: 0,
                }),
            ),
            (
                "but it may not overtake",
                vec![draining(1, Some(key)), Starting, other, waiter],
                None,
            ),
        ] {
            assert_eq!(next_move(&members, limits), want, "{why}");
        }
    }
}
