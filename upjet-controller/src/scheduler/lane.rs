//! The queues, the rate limit and the workers of one provider config.

use std::time::Duration;

use tokio::time::Instant;

use super::fair_queue::FairQueue;
use crate::keys::{GroupId, Uid};

/// A lane may start this many seconds' worth of reconciles at once.
const BURST: Duration = Duration::from_secs(10);
/// A lane is small if this many seconds' worth of reconciles cover all its objects.
const ROUND_SECONDS: usize = 5;
/// A worker that has been on one object for this long keeps only that object's group waiting.
const STUCK_AFTER: Duration = Duration::from_secs(2);
/// A lane has at most this many times its limit of workers, with the stuck ones.
const MAX_OVERFLOW: usize = 4;

/// The limits of each lane.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// Reconciles started per second.
    pub rate: usize,
    pub workers: usize,
    pub operations: usize,
    /// Whether the polls of a small lane come in rounds, if there are several lanes.
    pub has_rounds: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    Poll,
    Urgent,
}

/// A reconcile that has a worker.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Worker {
    group: GroupId,
    priority: Priority,
    since: Instant,
}

#[derive(Default)]
pub(super) struct Lane {
    /// How many lanes had objects before it did. It gives the time of its rounds.
    pub number: u32,
    pub objects: usize,
    /// When an object of it that failed is tried again.
    pub next_retry: Option<Instant>,
    urgent: FairQueue,
    polls: FairQueue,
    /// The lane is among those that wait for a turn.
    pub has_turn: bool,
    /// Oldest first.
    workers: Vec<Worker>,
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
    pub(super) fn queue(&mut self, priority: Priority) -> &mut FairQueue {
        match priority {
            Priority::Urgent => &mut self.urgent,
            Priority::Poll => &mut self.polls,
        }
    }

    pub(super) fn is_small(&self, limits: Limits) -> bool {
        self.objects <= limits.rate * ROUND_SECONDS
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
    pub(super) fn start(
        &mut self,
        limits: Limits,
        now: Instant,
        is_stale: impl Fn(&Uid, Priority) -> bool,
    ) -> Option<(Uid, Worker)> {
        let workers = self.workers.len();
        let (stuck, _) = self.workers.split_at(self.count_stuck(now));
        if workers - stuck.len() >= limits.workers || workers >= limits.workers * MAX_OVERFLOW {
            return None;
        }
        let may_start =
            |group| workers < limits.workers || !stuck.iter().any(|it| it.group == group);
        // Most new work starts an operation and most polls do not, so polls go on when operations
        // are at their limit.
        let urgent_workers = self
            .workers
            .iter()
            .filter(|it| it.priority == Priority::Urgent);
        let takes_urgent = urgent_workers.count() + self.operations < limits.operations;
        let takes_poll =
            workers - stuck.len() + self.operations < limits.operations + limits.workers;
        let queues = [
            (takes_urgent, Priority::Urgent, &mut self.urgent),
            (takes_poll, Priority::Poll, &mut self.polls),
        ];
        let (uid, group, priority) =
            queues.into_iter().find_map(|(is_open, priority, queue)| {
                let queue = is_open.then_some(queue)?;
                let (uid, group) = queue.pop(may_start, |uid| is_stale(uid, priority))?;
                Some((uid, group, priority))
            })?;
        self.paid_until = Some(self.paid_after_one_more(limits, now));
        let worker = Worker {
            group,
            priority,
            since: now,
        };
        self.workers.push(worker);
        Some((uid, worker))
    }

    /// When the next worker will count as stuck, and so may make room.
    pub(super) fn next_stuck_time(&self, now: Instant) -> Option<Instant> {
        let next = self.workers.get(self.count_stuck(now))?;
        Some(next.since + STUCK_AFTER)
    }

    /// Turns a worker into an operation.
    pub(super) fn detach(&mut self, worker: Worker) {
        if let Some(position) = self.workers.iter().position(|it| *it == worker) {
            self.workers.remove(position);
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

    fn count_stuck(&self, now: Instant) -> usize {
        self.workers
            .partition_point(|it| it.since + STUCK_AFTER <= now)
    }

    fn paid_after_one_more(&self, limits: Limits, now: Instant) -> Instant {
        self.paid_until.map_or(now, |until| until.max(now)) + limits.interval()
    }
}
