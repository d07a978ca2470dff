//! Who gets a process next, and who gives one up.

use std::{cmp::Reverse, time::Duration};

use super::key::Key;

/// How long a busy process serves before it must make room. Without this minimum, a crowded pool
/// would spend its time starting processes.
const TURN: Duration = Duration::from_secs(1);
/// A start that has been logging in for this long holds up no other.
const SLOW_LOGIN: Duration = Duration::from_millis(1500);
/// How many times the usual linger the process that was used last stays, and one that is in demand.
const LINGER_OF_LAST_USED: u32 = 5;
const LINGER_IN_DEMAND: u32 = 30;
/// After this many, it costs less to keep a configuration's process than to start one each time.
pub(super) const QUICK_RETURNS_IN_DEMAND: u8 = 2;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// How many processes may run.
    pub(super) places: usize,
    /// How many more may run while they only wait for a login, or finish their last calls.
    pub(super) spare: usize,
    /// How many may be starting at once. More would only slow each other down.
    pub(super) starts: usize,
    pub(super) patience: Duration,
}

/// What the policy sees of one member of the pool.
#[derive(Clone, Copy, Debug)]
pub(super) enum Seen {
    /// It has no process, and may not have one yet.
    BackingOff,
    /// It is doubtful if its last start failed.
    Waiting {
        key: Key,
        is_doubtful: bool,
    },
    Starting {
        login: Duration,
    },
    Idle {
        unused: Duration,
    },
    Busy {
        served: Duration,
        applying: bool,
    },
    /// It takes no new sessions. If it is draining only to make room, `resumable` is what it could
    /// serve again.
    Draining {
        drained: Duration,
        applying: bool,
        resumable: Option<Key>,
    },
    Stopping,
}

/// A step, with members named by position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Move {
    Start(usize),
    Resume { waiter: usize, process: usize },
    Drain(usize),
    Evict(usize),
}

/// How many members are in each stage.
#[derive(Default)]
struct Counts {
    waiting: usize,
    /// Without those whose login is slow.
    starting: usize,
    /// Starting, idle or busy.
    active: usize,
    /// Those that are expected to end within the patience.
    draining: usize,
    /// Those that are slow to log in or to drain, or that drain for good.
    aside: usize,
    stopping: usize,
}

impl Counts {
    fn of(members: &[Seen], patience: Duration) -> Self {
        let mut counts = Self::default();
        for seen in members {
            match *seen {
                Seen::BackingOff => {}
                Seen::Waiting { .. } => counts.waiting += 1,
                Seen::Starting { login } if login >= SLOW_LOGIN => counts.aside += 1,
                Seen::Starting { .. } => {
                    counts.starting += 1;
                    counts.active += 1;
                }
                Seen::Idle { .. } | Seen::Busy { .. } => counts.active += 1,
                Seen::Draining {
                    drained,
                    resumable: Some(_),
                    ..
                } if drained < patience => counts.draining += 1,
                Seen::Draining { .. } => counts.aside += 1,
                Seen::Stopping => counts.stopping += 1,
            }
        }
        counts
    }
}

/// The next step for `members`, which are in order of arrival. `has_memory` says whether another
/// process would fit.
pub(super) fn next_move(members: &[Seen], limits: Limits, has_memory: bool) -> Option<Move> {
    let (is_doubtful, waiter, key) = first_waiter(members)?;
    let counts = Counts::of(members, limits.patience);

    let own_process = members.iter().position(
        |seen| matches!(seen, Seen::Draining { resumable, .. } if *resumable == Some(key)),
    );
    if counts.active < limits.places
        && let Some(process) = own_process
    {
        return Some(Move::Resume { waiter, process });
    }
    if counts.starting >= limits.starts {
        return None;
    }
    let running = counts.active + counts.draining + counts.aside + counts.stopping;
    let in_spare_places = counts.aside.min(limits.spare);
    if running - in_spare_places < limits.places && (has_memory || running == 0) {
        return Some(Move::Start(waiter));
    }
    // Make room only if there are more starts to come than places that are about to be free.
    let wanted = counts.waiting.min(limits.starts - counts.starting);
    if wanted <= counts.stopping {
        return None;
    }
    if let Some(idle) = longest_idle(members) {
        return Some(Move::Drain(idle));
    }
    if is_doubtful {
        return None;
    }
    if (counts.aside > limits.spare || !has_memory)
        && let Some(stuck) = longest_stuck(members, limits.patience)
    {
        return Some(Move::Evict(stuck));
    }
    if wanted > counts.stopping + counts.draining {
        return next_to_yield(members).map(Move::Drain);
    }
    None
}

/// Whether the idle process at `position` has been unused for long enough to end, given that there
/// are other configurations.
pub(super) fn has_lingered(
    members: &[Seen],
    position: usize,
    is_in_demand: bool,
    linger: Duration,
) -> bool {
    let Seen::Idle { unused } = members[position] else {
        return false;
    };
    let is_last_used = !members
        .iter()
        .any(|seen| matches!(seen, Seen::Idle { unused: other } if *other < unused));
    let factor = match (is_in_demand, is_last_used) {
        (true, _) => LINGER_IN_DEMAND,
        (false, true) => LINGER_OF_LAST_USED,
        (false, false) => 1,
    };
    unused >= linger.saturating_mul(factor)
}

/// How many times in a row a configuration has needed a process soon after its last one, given that
/// it has just `rested` this long. Once may be chance, as when a round follows an edit.
pub(super) fn count_quick_returns(earlier: u8, rested: Duration, linger: Duration) -> u8 {
    if rested < linger {
        // Its process did not end for want of work.
        QUICK_RETURNS_IN_DEMAND
    } else if rested < linger.saturating_mul(LINGER_IN_DEMAND / 2) {
        earlier.saturating_add(1)
    } else {
        0
    }
}

/// First come, first served, but those whose last start failed come after all others.
fn first_waiter(members: &[Seen]) -> Option<(bool, usize, Key)> {
    let waiters = members
        .iter()
        .enumerate()
        .filter_map(|(position, seen)| match *seen {
            Seen::Waiting { key, is_doubtful } => Some((is_doubtful, position, key)),
            _ => None,
        });
    waiters.min_by_key(|(is_doubtful, ..)| *is_doubtful)
}

/// The process that has longest outlasted the patience, of those that run no Apply.
fn longest_stuck(members: &[Seen], patience: Duration) -> Option<usize> {
    let stuck = members
        .iter()
        .enumerate()
        .filter_map(|(position, seen)| match *seen {
            Seen::Starting { login: time }
            | Seen::Draining {
                drained: time,
                applying: false,
                ..
            } => (time >= patience.max(SLOW_LOGIN)).then_some((time, position)),
            _ => None,
        });
    stuck.max().map(|(_, position)| position)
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
mod tests;
