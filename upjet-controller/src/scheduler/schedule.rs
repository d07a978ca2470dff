//! Which object is reconciled next. This is pure: the caller brings the time.
//!
//! Each provider config has a lane with its own rate and concurrency, and lanes take turns, so a
//! slow or throttled account holds up no other. Within a lane, new and changed objects go before
//! polls, and namespaces take turns.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use indexmap::IndexMap;
use tokio::time::Instant;

use super::{
    Cause, Wait,
    lane::{Lane, Limits, Priority, Worker},
    rounds,
};
use crate::keys::{GroupId, LaneId, Uid};

/// Bounds memory and connections when there are very many lanes.
const MAX_WORKERS: usize = 512;
/// A wait may last longer by one part in this many, and by no more than [`MAX_SLACK_MS`].
const SLACK_SHARE: u32 = 64;
const MAX_SLACK_MS: u128 = 1024;

/// Holds a `T` for each object, for the caller's own use.
pub(super) struct Schedule<T> {
    limits: Limits,
    items: IndexMap<Uid, Item<T>>,
    running: HashMap<Uid, Running>,
    timers: BTreeSet<(Instant, Uid)>,
    /// Waits are rounded up to multiples of a step, counted from this time.
    epoch: Option<Instant>,
    lanes: HashMap<LaneId, Lane>,
    /// How many of them have objects.
    lanes_in_use: u32,
    /// The lanes with queued work, in the order of their turns.
    turns: VecDeque<LaneId>,
    workers: usize,
}

struct Item<T> {
    lane: LaneId,
    group: GroupId,
    state: State,
    payload: T,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    Waiting(Instant),
    Queued(Priority),
    Running,
}

struct Running {
    /// The lane that it counts against, even if the object has moved to another since.
    lane: LaneId,
    /// `None` once it has given its worker back, and counts as an operation.
    worker: Option<Worker>,
    /// The object was woken meanwhile, with this priority.
    woken: Option<Priority>,
}

/// What to do now.
#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    Run(Uid),
    /// Nothing until this time, or until something changes.
    Sleep(Option<Instant>),
}

impl<T> Schedule<T> {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            items: IndexMap::new(),
            running: HashMap::new(),
            timers: BTreeSet::new(),
            epoch: None,
            lanes: HashMap::new(),
            lanes_in_use: 0,
            turns: VecDeque::new(),
            workers: 0,
        }
    }

    /// Makes an object known, with the payload that `new` gives, or moves it to another lane.
    pub(super) fn assign(
        &mut self,
        uid: &Uid,
        (lane, group): (LaneId, GroupId),
        new: impl FnOnce() -> T,
    ) {
        let Some(item) = self.items.get_mut(uid) else {
            let item = Item {
                lane,
                group,
                state: State::Idle,
                payload: new(),
            };
            self.items.insert(uid.clone(), item);
            return self.join(lane);
        };
        let former = std::mem::replace(&mut item.lane, lane);
        if former == lane {
            return;
        }
        if let State::Queued(priority) = item.state {
            item.state = State::Idle;
            self.wake(uid, priority);
        }
        self.leave(former);
        self.join(lane);
    }

    pub(super) fn payload(&mut self, uid: &str) -> Option<&mut T> {
        self.items.get_mut(uid).map(|item| &mut item.payload)
    }

    pub(super) fn uids(&self) -> impl Iterator<Item = &Uid> {
        self.items.keys()
    }

    pub(super) fn is_running(&self, uid: &str) -> bool {
        self.running.contains_key(uid)
    }

    /// How many objects are due and wait for their turn.
    pub(super) fn queued(&self) -> usize {
        self.items
            .values()
            .filter(|item| matches!(item.state, State::Queued(_)))
            .count()
    }

    /// Forgets an object, unless it is running.
    pub(super) fn remove(&mut self, uid: &Uid) {
        self.cancel(uid);
        if !self.is_running(uid)
            && let Some(item) = self.items.swap_remove(uid)
        {
            self.leave(item.lane);
        }
    }

    /// Takes an object out of the queue and off its timer, unless it is running.
    pub(super) fn cancel(&mut self, uid: &Uid) {
        let Some(item) = self.items.get_mut(uid) else {
            return;
        };
        match item.state {
            State::Running => return,
            State::Waiting(due) => {
                self.timers.remove(&(due, uid.clone()));
            }
            State::Idle | State::Queued(_) => {}
        }
        item.state = State::Idle;
    }

    /// Queues an object now, or once its running reconcile ends.
    pub(super) fn wake(&mut self, uid: &Uid, priority: Priority) {
        let Some(item) = self.items.get_mut(uid) else {
            return;
        };
        match &mut item.state {
            State::Running => {
                if let Some(running) = self.running.get_mut(uid) {
                    running.woken = running.woken.max(Some(priority));
                }
                return;
            }
            State::Queued(queued) if *queued >= priority => return,
            State::Waiting(due) => {
                self.timers.remove(&(*due, uid.clone()));
            }
            State::Idle | State::Queued(_) => {}
        }
        item.state = State::Queued(priority);
        let lane = self.lanes.entry(item.lane).or_default();
        lane.queue(priority).push(item.group, uid.clone());
        if !lane.has_turn {
            lane.has_turn = true;
            self.turns.push_back(item.lane);
        }
    }

    /// Queues an idle object as a poll: with its lane's next round, or else after the delay or a
    /// little later, so that it goes together with others. Waking a sleeping process costs several
    /// times as much as a poll.
    pub(super) fn wake_after(&mut self, uid: &Uid, now: Instant, Wait { delay, cause }: Wait) {
        let epoch = *self.epoch.get_or_insert(now);
        let round = match (cause, self.round_number(uid)) {
            (Cause::Poll(poll), Some(number)) => {
                Some(epoch + rounds::next(number, poll, now - epoch))
            }
            (Cause::Failure(poll), Some(_)) => self.round_of_retries(uid, now, delay, poll),
            _ => None,
        };
        if let Some(due) = round {
            return self.wake_at(uid, due);
        }
        // Steps are powers of two, so that waits of different lengths end together too.
        let slack_ms = (delay / SLACK_SHARE).as_millis().clamp(1, MAX_SLACK_MS);
        let step_ns = (1_u128 << slack_ms.ilog2()) * 1_000_000;
        let since_epoch = now.saturating_duration_since(epoch) + delay;
        let rounded_ns = since_epoch.as_nanos().next_multiple_of(step_ns);
        self.wake_at(uid, epoch + Duration::from_nanos_u128(rounded_ns));
    }

    /// Queues an idle object as a poll, after the others that its lane got this way and at half the
    /// lane's rate. What does not fit within `horizon` starts over from now.
    pub(super) fn spread(&mut self, uid: &Uid, now: Instant, horizon: Duration) {
        if let Some(number) = self.round_number(uid) {
            let epoch = *self.epoch.get_or_insert(now);
            // The kinds of one config are listed moments apart, and belong in one round.
            let first = epoch + rounds::first(number, horizon);
            let due = if self.lanes_in_use as usize > rounds::FEW_CONFIGS {
                epoch + rounds::next(number, horizon, now - epoch)
            } else if now < epoch + horizon {
                first.max(now)
            } else {
                now + rounds::first(number, horizon)
            };
            return self.wake_at(uid, due);
        }
        let Some(item) = self.items.get(uid) else {
            return;
        };
        let lane = self.lanes.entry(item.lane).or_default();
        let due = lane.next_spread_time(self.limits, now, horizon);
        self.wake_at(uid, due);
    }

    pub(super) fn next(&mut self, now: Instant) -> Next {
        while let Some((_, uid)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            self.wake(&uid, Priority::Poll);
        }
        let mut sleep_until = self.timers.first().map(|(due, _)| *due);
        if self.workers >= MAX_WORKERS {
            return Next::Sleep(sleep_until);
        }
        for _ in 0..self.turns.len() {
            let Some(lane) = self.turns.pop_front() else {
                break;
            };
            match self.take_turn(lane, now) {
                Next::Run(uid) => return Next::Run(uid),
                Next::Sleep(until) => {
                    sleep_until = [sleep_until, until].into_iter().flatten().min()
                }
            }
        }
        Next::Sleep(sleep_until)
    }

    /// Frees the worker of a running reconcile, which now counts as an operation.
    pub(super) fn detach(&mut self, uid: &Uid) {
        if let Some(running) = self.running.get_mut(uid)
            && let Some(worker) = running.worker.take()
        {
            self.lanes.entry(running.lane).or_default().detach(worker);
            self.workers -= 1;
            // When workers are scarce, a small lane keeps this one, so that its round is over while
            // its plugin process is up.
            let lane = running.lane;
            if self.workers + 1 == MAX_WORKERS
                && self.round_number(uid).is_some()
                && let Some(position) = self.turns.iter().position(|it| *it == lane)
            {
                self.turns.remove(position);
                self.turns.push_front(lane);
            }
        }
    }

    /// Ends a reconcile, and queues the object again if it was woken meanwhile.
    pub(super) fn finish(&mut self, uid: &Uid) {
        self.detach(uid);
        let Some((running, item)) = self.running.remove(uid).zip(self.items.get_mut(uid)) else {
            return;
        };
        item.state = State::Idle;
        self.lanes
            .entry(running.lane)
            .or_default()
            .finish_detached();
        if let Some(priority) = running.woken {
            self.wake(uid, priority);
        }
    }

    fn join(&mut self, id: LaneId) {
        let lane = self.lanes.entry(id).or_default();
        if lane.objects == 0 {
            lane.number = self.lanes_in_use;
            self.lanes_in_use += 1;
        }
        lane.objects += 1;
    }

    /// The last lane takes the number of one that empties, so that the rounds stay evenly spread.
    fn leave(&mut self, id: LaneId) {
        let lane = self.lanes.entry(id).or_default();
        lane.objects -= 1;
        if lane.objects > 0 {
            return;
        }
        let freed = lane.number;
        self.lanes_in_use -= 1;
        let mut lanes = self.lanes.values_mut();
        if let Some(last) = lanes.find(|it| it.objects > 0 && it.number == self.lanes_in_use) {
            last.number = freed;
        }
    }

    /// When the failed objects of this one's lane are retried together, if so many lanes fail that
    /// a retry after `delay` would be too soon.
    fn round_of_retries(
        &mut self,
        uid: &Uid,
        now: Instant,
        delay: Duration,
        poll: Duration,
    ) -> Option<Instant> {
        let is_failing = |lane: &Lane| lane.next_retry.is_some_and(|due| due > now);
        let failing = self.lanes.values().filter(|lane| is_failing(lane)).count();
        let gap = rounds::retry_gap(failing).min(poll);
        let lane = self.lanes.get_mut(&self.items.get(uid)?.lane)?;
        if !is_failing(lane) {
            lane.next_retry = Some(now + delay.max(gap));
        }
        lane.next_retry.filter(|_| gap > delay)
    }

    /// The number of the object's lane, if that polls in rounds.
    fn round_number(&self, uid: &Uid) -> Option<u32> {
        if !self.limits.has_rounds || self.lanes_in_use < 2 {
            return None;
        }
        let lane = self.lanes.get(&self.items.get(uid)?.lane)?;
        lane.is_small(self.limits).then_some(lane.number)
    }

    fn wake_at(&mut self, uid: &Uid, due: Instant) {
        if let Some(item) = self.items.get_mut(uid)
            && item.state == State::Idle
        {
            item.state = State::Waiting(due);
            self.timers.insert((due, uid.clone()));
        }
    }

    fn take_turn(&mut self, id: LaneId, now: Instant) -> Next {
        let lane = self.lanes.entry(id).or_default();
        lane.has_turn = lane.has_work();
        if !lane.has_turn {
            return Next::Sleep(None);
        }
        self.turns.push_back(id);
        if let Some(until) = lane.rate_limited_until(self.limits, now) {
            return Next::Sleep(Some(until));
        }
        let is_stale = |uid: &Uid, priority| {
            let item = self.items.get(uid);
            !item.is_some_and(|item| item.lane == id && item.state == State::Queued(priority))
        };
        let Some((uid, worker)) = lane.start(self.limits, now, is_stale) else {
            return Next::Sleep(lane.next_stuck_time(now).filter(|_| lane.has_work()));
        };
        self.workers += 1;
        if let Some(item) = self.items.get_mut(&uid) {
            item.state = State::Running;
        }
        let running = Running {
            lane: id,
            worker: Some(worker),
            woken: None,
        };
        self.running.insert(uid.clone(), running);
        Next::Run(uid)
    }
}

#[cfg(test)]
mod tests;
