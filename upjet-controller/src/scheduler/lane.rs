//! The queues, the rate limit and the workers of one provider config.

use std::{collections::VecDeque, time::Duration};

use tokio::time::Instant;

use crate::keys::Uid;

/// A lane may start this many seconds' worth of reconciles at once.
const BURST: Duration = Duration::from_secs(10);

/// The limits of each lane.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// Reconciles started per second.
    pub rate: usize,
    pub workers: usize,
    pub operations: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    Poll,
    Urgent,
}

#[derive(Default)]
pub(super) struct Lane {
    /// An entry goes stale when its object moves on, and is then skipped.
    urgent: VecDeque<Uid>,
    polls: VecDeque<Uid>,
    /// The lane is among those that wait for a turn.
    pub has_turn: bool,
    workers: usize,
    /// Those of the workers that are on new or changed objects.
    urgent_workers: usize,
    operations: usize,
    /// When the starts so far will have been paid for at the lane's rate.
    paid_until: Option<Instant>,
    /// When the last of the objects that were spread out is due.
    spread_until: Option<Instant>,
}

impl Limits {
    /// The time between two starts at the full rate.
    fn interval(self) -> Duration {
        Duration::from_secs(1) / self.rate as u32
    }
}

impl Lane {
    pub(super) fn queue(&mut self, priority: Priority) -> &mut VecDeque<Uid> {
        match priority {
            Priority::Urgent => &mut self.urgent,
            Priority::Poll => &mut self.polls,
        }
    }

    pub(super) fn has_work(&self) -> bool {
        !self.urgent.is_empty() || !self.polls.is_empty()
    }

    /// When the rate limit will allow a start, if it allows none now.
    pub(super) fn rate_limited_until(&self, limits: Limits, now: Instant) -> Option<Instant> {
        let paid_until = self.paid_after_one_more(limits, now);
        (paid_until > now + BURST).then(|| paid_until - BURST)
    }

    /// Gives a worker to the next object, if the limits on workers and operations allow it.
    pub(super) fn start(&mut self, limits: Limits, now: Instant) -> Option<(Uid, Priority)> {
        if self.workers >= limits.workers {
            return None;
        }
        // Most new work starts an operation and most polls do not, so polls go on when operations
        // are at their limit.
        let priority = if !self.urgent.is_empty()
            && self.urgent_workers + self.operations < limits.operations
        {
            Priority::Urgent
        } else if self.workers + self.operations < limits.operations + limits.workers {
            Priority::Poll
        } else {
            return None;
        };
        let uid = self.queue(priority).pop_front()?;
        self.paid_until = Some(self.paid_after_one_more(limits, now));
        self.workers += 1;
        if priority == Priority::Urgent {
            self.urgent_workers += 1;
        }
        Some((uid, priority))
    }

    /// Turns a worker that was started with `priority` into an operation.
    pub(super) fn detach(&mut self, priority: Priority) {
        self.workers -= 1;
        if priority == Priority::Urgent {
            self.urgent_workers -= 1;
        }
        self.operations += 1;
    }

    pub(super) fn finish_detached(&mut self) {
        self.operations -= 1;
    }

    /// Takes the next place in a sequence of polls at half the lane's rate.
    pub(super) fn next_spread_time(
        &mut self,
        limits: Limits,
        now: Instant,
        horizon: Duration,
    ) -> Instant {
        let next = self.spread_until.map(|last| last + 2 * limits.interval());
        let due = next
            .filter(|next| (now..now + horizon).contains(next))
            .unwrap_or(now);
        self.spread_until = Some(due);
        due
    }

    fn paid_after_one_more(&self, limits: Limits, now: Instant) -> Instant {
        self.paid_until.map_or(now, |until| until.max(now)) + limits.interval()
    }
}
