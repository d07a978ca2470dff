//! Who gets a process next, and who gives one up.

use std::{cmp::Reverse, time::Duration};

use upjet_core::Digest;

/// How long a busy process serves before it must make room. Without this minimum, a crowded pool
/// would spend its time starting processes.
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
    /// It takes no new sessions. If it is draining only to make room, `resumable` is the
    /// configuration that it could serve again.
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

/// How many members are in each stage.
#[derive(Default)]
struct Counts {
    waiting: usize,
    /// Starting, idle or busy.
    active: usize,
    draining: usize,
    /// Those of `draining` that have outlasted the patience.
    overdue: usize,
    stopping: usize,
}

impl Counts {
    fn of(members: &[Seen], patience: Duration) -> Self {
        let mut counts = Self::default();
        for seen in members {
            match *seen {
                Seen::BackingOff => {}
                Seen::Waiting(_) => counts.waiting += 1,
                Seen::Starting | Seen::Idle { .. } | Seen::Busy { .. } => counts.active += 1,
                Seen::Draining { drained, .. } => {
                    counts.draining += 1;
                    if drained >= patience {
                        counts.overdue += 1;
                    }
                }
                Seen::Stopping => counts.stopping += 1,
            }
        }
        counts
    }
}

/// The next step for `members`, which are in order of arrival. The first waiter is served first.
pub(super) fn next_move(members: &[Seen], limits: Limits) -> Option<Move> {
    let (waiter, key) = members
        .iter()
        .enumerate()
        .find_map(|(position, seen)| match seen {
            Seen::Waiting(key) => Some((position, *key)),
            _ => None,
        })?;
    let counts = Counts::of(members, limits.patience);

    let own_process = members.iter().position(
        |seen| matches!(seen, Seen::Draining { resumable, .. } if *resumable == Some(key)),
    );
    if counts.active < limits.places
        && let Some(process) = own_process
    {
        return Some(Move::Resume { waiter, process });
    }
    let running = counts.active + counts.draining + counts.stopping;
    let in_spare_places = counts.overdue.min(limits.spare);
    if running - in_spare_places < limits.places {
        return Some(Move::Start(waiter));
    }
    // Drain a process only if there are more waiters than places that are about to be free.
    if counts.waiting > counts.stopping
        && let Some(idle) = longest_idle(members)
    {
        return Some(Move::Drain(idle));
    }
    let free_soon = counts.stopping + counts.draining - counts.overdue;
    if counts.waiting > free_soon {
        return next_to_yield(members).map(Move::Drain);
    }
    None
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

/// The busy process that has served longest, once its turn is over.
///
/// One that runs an Apply is chosen last, because it is slow to drain.
fn next_to_yield(members: &[Seen]) -> Option<usize> {
    let busy = members
        .iter()
        .enumerate()
        .filter_map(|(position, seen)| match *seen {
            Seen::Busy { served, applying } => Some((applying, Reverse(served), position)),
            _ => None,
        });
    let (_, Reverse(served), position) = busy.min()?;
    (served >= TURN).then_some(position)
}

#[cfg(test)]
mod tests {
    use super::{Move::*, Seen::*, *};

    #[test]
    fn makes_room_at_the_least_cost_and_never_past_the_bound() {
        let seconds = Duration::from_secs;
        let key = Digest::of(1);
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
        let waiter = Waiting(key);
        let other = Waiting(Digest::of(2));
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
