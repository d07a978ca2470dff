//! Which object is reconciled next. This is pure: the caller brings the time.
//!
//! Each provider config has a lane with its own rate and concurrency, and lanes take turns, so a slow or throttled
//! account holds up no other. Within a lane, new and changed objects go before polls.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use tokio::time::Instant;
use upjet_core::Digest;

use crate::store::Uid;

/// Bounds memory and connections when there are very many lanes.
const MAX_WORKERS: usize = 512;
const BURST_SECONDS: u32 = 10;
/// A wait may last longer by one part in this many, and by no more than [`MAX_SLACK_MS`].
const SLACK_SHARE: u32 = 64;
const MAX_SLACK_MS: u128 = 1024;

/// Identifies a provider config.
pub(crate) type LaneId = Digest;

/// The limits of each lane.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub rate: usize,
    pub workers: usize,
    pub operations: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    Poll,
    Urgent,
}

pub(crate) struct Schedule {
    limits: Limits,
    items: HashMap<Uid, Item>,
    timers: BTreeSet<(Instant, Uid)>,
    /// Where the grid that waits end on begins.
    epoch: Option<Instant>,
    lanes: HashMap<LaneId, Lane>,
    /// The lanes with queued work, in the order of their turns.
    turns: VecDeque<LaneId>,
    workers: usize,
}

struct Item {
    lane: LaneId,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    Waiting(Instant),
    Queued(Priority),
    Running {
        lane: LaneId,
        priority: Priority,
        detached: bool,
        again: Option<Priority>,
    },
}

#[derive(Default)]
struct Lane {
    /// Entries go stale when their item moves on, and are skipped.
    urgent: VecDeque<Uid>,
    polls: VecDeque<Uid>,
    has_turn: bool,
    workers: usize,
    /// Those of the workers that are on new or changed objects.
    urgent_workers: usize,
    operations: usize,
    /// When the starts so far will have been paid for at the lane's rate.
    paid_until: Option<Instant>,
    /// When the last of the objects that were spread out is due.
    spread_until: Option<Instant>,
}

/// What to do now.
#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    Run(Uid),
    /// Nothing until this time, or until something changes.
    Sleep(Option<Instant>),
}

impl Schedule {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            items: HashMap::new(),
            timers: BTreeSet::new(),
            epoch: None,
            lanes: HashMap::new(),
            turns: VecDeque::new(),
            workers: 0,
        }
    }

    /// Makes an object known, or moves it to another lane.
    pub(crate) fn assign(&mut self, uid: &Uid, lane: LaneId) {
        let item = self.items.entry(uid.clone()).or_insert(Item {
            lane,
            state: State::Idle,
        });
        if let (true, State::Queued(priority)) =
            (std::mem::replace(&mut item.lane, lane) != lane, item.state)
        {
            item.state = State::Idle;
            self.wake(uid, priority);
        }
    }

    /// Forgets an object, unless it is running. Returns whether it is forgotten.
    pub(crate) fn remove(&mut self, uid: &Uid) -> bool {
        let idle = self.cancel(uid);
        if idle {
            self.items.remove(uid);
        }
        idle
    }

    /// Takes an object out of the queue and off its timer, unless it is running. Returns whether it is idle.
    pub(crate) fn cancel(&mut self, uid: &Uid) -> bool {
        let Some(item) = self.items.get_mut(uid) else {
            return true;
        };
        match item.state {
            State::Running { .. } => return false,
            State::Waiting(due) => _ = self.timers.remove(&(due, uid.clone())),
            State::Idle | State::Queued(_) => {}
        }
        item.state = State::Idle;
        true
    }

    /// Queues an object now, or once its running reconcile ends.
    pub(crate) fn wake(&mut self, uid: &Uid, priority: Priority) {
        let Some(item) = self.items.get_mut(uid) else {
            return;
        };
        match &mut item.state {
            State::Running { again, .. } => return *again = (*again).max(Some(priority)),
            State::Queued(queued) if *queued >= priority => return,
            State::Waiting(due) => _ = self.timers.remove(&(*due, uid.clone())),
            State::Idle | State::Queued(_) => {}
        }
        item.state = State::Queued(priority);
        let lane = self.lanes.entry(item.lane).or_default();
        if priority == Priority::Urgent {
            &mut lane.urgent
        } else {
            &mut lane.polls
        }
        .push_back(uid.clone());
        if !std::mem::replace(&mut lane.has_turn, true) {
            self.turns.push_back(item.lane);
        }
    }

    /// Queues an idle object as a poll after `delay`, or a little later so that it goes with others: waking a sleeping
    /// process costs several times as much as a poll.
    pub(crate) fn wake_after(&mut self, uid: &Uid, now: Instant, delay: Duration) {
        let epoch = *self.epoch.get_or_insert(now);
        // Powers of two, so that waits of different lengths end together too.
        let grain_ms = 1_u128
            << (delay / SLACK_SHARE)
                .as_millis()
                .clamp(1, MAX_SLACK_MS)
                .ilog2();
        let wait = (now.saturating_duration_since(epoch) + delay)
            .as_nanos()
            .next_multiple_of(grain_ms * 1_000_000);
        self.wake_at(uid, epoch + Duration::from_nanos_u128(wait));
    }

    fn wake_at(&mut self, uid: &Uid, due: Instant) {
        if let Some(item) = self
            .items
            .get_mut(uid)
            .filter(|item| item.state == State::Idle)
        {
            item.state = State::Waiting(due);
            self.timers.insert((due, uid.clone()));
        }
    }

    /// Queues an idle object as a poll, after the others that its lane got this way and at half the lane's rate. What
    /// does not fit within `horizon` starts over from now.
    pub(crate) fn spread(&mut self, uid: &Uid, now: Instant, horizon: Duration) {
        let Some(item) = self.items.get(uid) else {
            return;
        };
        let last = &mut self.lanes.entry(item.lane).or_default().spread_until;
        let next = last.map(|last| last + Duration::from_secs(2) / self.limits.rate as u32);
        let due = *last.insert(
            next.filter(|next| (now..now + horizon).contains(next))
                .unwrap_or(now),
        );
        self.wake_at(uid, due);
    }

    pub(crate) fn next(&mut self, now: Instant) -> Next {
        while let Some((_, uid)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            self.wake(&uid, Priority::Poll);
        }
        let mut wake_at = self.timers.first().map(|(due, _)| *due);
        for _ in 0..if self.workers < MAX_WORKERS {
            self.turns.len()
        } else {
            0
        } {
            let Some(id) = self.turns.pop_front() else {
                break;
            };
            match self.take_turn(id, now) {
                Next::Run(uid) => return Next::Run(uid),
                Next::Sleep(until) => wake_at = wake_at.into_iter().chain(until).min(),
            }
        }
        Next::Sleep(wake_at)
    }

    /// Frees the worker of a running reconcile, which now counts as an operation.
    pub(crate) fn detach(&mut self, uid: &Uid) {
        if let Some(Item {
            state:
                State::Running {
                    lane,
                    priority,
                    detached: detached @ false,
                    ..
                },
            ..
        }) = self.items.get_mut(uid)
        {
            *detached = true;
            let lane = self.lanes.entry(*lane).or_default();
            lane.workers -= 1;
            lane.urgent_workers -= usize::from(*priority == Priority::Urgent);
            lane.operations += 1;
            self.workers -= 1;
        }
    }

    /// Ends a reconcile, and queues the object again if it was woken meanwhile.
    pub(crate) fn finish(&mut self, uid: &Uid) {
        self.detach(uid);
        let Some(item) = self.items.get_mut(uid) else {
            return;
        };
        if let State::Running { lane, again, .. } = item.state {
            item.state = State::Idle;
            self.lanes.entry(lane).or_default().operations -= 1;
            again
                .into_iter()
                .for_each(|priority| self.wake(uid, priority));
        }
    }

    /// How many objects are queued, and how many are being reconciled.
    pub(crate) fn load(&self) -> (usize, usize) {
        let count = |wanted: fn(&State) -> bool| {
            self.items
                .values()
                .filter(|item| wanted(&item.state))
                .count()
        };
        (
            count(|state| matches!(state, State::Queued(_))),
            count(|state| matches!(state, State::Running { .. })),
        )
    }

    fn take_turn(&mut self, id: LaneId, now: Instant) -> Next {
        let (limits, lane) = (self.limits, self.lanes.entry(id).or_default());
        for (queue, priority) in [
            (&mut lane.urgent, Priority::Urgent),
            (&mut lane.polls, Priority::Poll),
        ] {
            let current = |uid: &Uid| {
                self.items
                    .get(uid)
                    .is_some_and(|it| it.lane == id && it.state == State::Queued(priority))
            };
            while queue.pop_front_if(|uid| !current(uid)).is_some() {}
        }
        lane.has_turn = !(lane.urgent.is_empty() && lane.polls.is_empty());
        if !lane.has_turn {
            return Next::Sleep(None);
        }
        self.turns.push_back(id);
        let paid_until = lane.paid_until.map_or(now, |until| until.max(now))
            + Duration::from_secs(1) / limits.rate as u32;
        let burst = Duration::from_secs(1) * BURST_SECONDS;
        if paid_until > now + burst {
            return Next::Sleep(Some(paid_until - burst));
        }
        // Most new work starts an operation and most polls do not, so polls go on when operations are at their limit.
        let (queue, priority) = match () {
            () if lane.workers >= limits.workers => return Next::Sleep(None),
            () if !lane.urgent.is_empty()
                && lane.urgent_workers + lane.operations < limits.operations =>
            {
                (&mut lane.urgent, Priority::Urgent)
            }
            () if lane.workers + lane.operations < limits.operations + limits.workers => {
                (&mut lane.polls, Priority::Poll)
            }
            () => return Next::Sleep(None),
        };
        let Some(uid) = queue.pop_front() else {
            return Next::Sleep(None);
        };
        lane.paid_until = Some(paid_until);
        lane.workers += 1;
        lane.urgent_workers += usize::from(priority == Priority::Urgent);
        self.workers += 1;
        let state = State::Running {
            lane: id,
            priority,
            detached: false,
            again: None,
        };
        self.items.insert(uid.clone(), Item { lane: id, state });
        Next::Run(uid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits {
        rate: 100,
        workers: 2,
        operations: 3,
    };

    fn queued(limits: Limits, objects: &[(&str, &str, Priority)]) -> Schedule {
        let mut schedule = Schedule::new(limits);
        for &(uid, lane, priority) in objects {
            schedule.assign(&uid.into(), Digest::of(lane));
            schedule.wake(&uid.into(), priority);
        }
        schedule
    }

    fn started(schedule: &mut Schedule, now: Instant) -> Vec<String> {
        std::iter::from_fn(|| {
            if let Next::Run(uid) = schedule.next(now) {
                Some(uid.to_string())
            } else {
                None
            }
        })
        .collect()
    }

    #[test]
    fn changes_go_before_polls_and_a_full_lane_holds_up_no_other() {
        let objects = [
            ("a", "x", Priority::Poll),
            ("b", "x", Priority::Poll),
            ("c", "x", Priority::Urgent),
            ("d", "y", Priority::Poll),
        ];
        assert_eq!(
            started(&mut queued(LIMITS, &objects), Instant::now()),
            ["c", "d", "a"]
        );
    }

    #[test]
    fn an_object_woken_while_it_runs_runs_once_more_and_never_twice_at_once() {
        let (mut schedule, uid, now) = (
            queued(LIMITS, &[("a", "x", Priority::Urgent)]),
            Uid::from("a"),
            Instant::now(),
        );
        assert_eq!(started(&mut schedule, now), ["a"]);
        schedule.wake(&uid, Priority::Urgent);
        schedule.wake(&uid, Priority::Poll);
        assert!(started(&mut schedule, now).is_empty());
        schedule.finish(&uid);
        assert_eq!(started(&mut schedule, now), ["a"]);
        schedule.finish(&uid);
        assert!(started(&mut schedule, now).is_empty());
    }

    #[test]
    fn operations_free_their_workers_up_to_a_limit_that_polls_ignore() {
        let objects = ["a", "b", "c", "d"].map(|uid| (uid, "x", Priority::Urgent));
        let (mut schedule, now) = (
            queued(
                LIMITS,
                &[&objects[..], &[("poll", "x", Priority::Poll)]].concat(),
            ),
            Instant::now(),
        );
        assert_eq!(started(&mut schedule, now), ["a", "b"]);
        ["a", "b"]
            .into_iter()
            .for_each(|uid| schedule.detach(&uid.into()));
        assert_eq!(started(&mut schedule, now), ["c", "poll"]);
    }

    #[test]
    fn a_backlog_of_polls_does_not_use_up_the_limit_on_operations() {
        let polls = ["a", "b", "c", "d"].map(|uid| (uid, "x", Priority::Poll));
        let (mut schedule, now) = (
            queued(
                Limits {
                    operations: 1,
                    ..LIMITS
                },
                &polls,
            ),
            Instant::now(),
        );
        assert_eq!(started(&mut schedule, now), ["a", "b"]);
        ["c", "d"]
            .into_iter()
            .rev()
            .for_each(|uid| schedule.wake(&uid.into(), Priority::Urgent));
        schedule.finish(&"a".into());
        assert_eq!(started(&mut schedule, now), ["d"]);
        schedule.finish(&"b".into());
        assert_eq!(
            started(&mut schedule, now),
            [""; 0],
            "the one that runs may yet start an operation"
        );
    }

    #[test]
    fn objects_at_rest_come_due_at_half_their_lanes_rate_and_within_the_poll() {
        let (mut schedule, now) = (
            Schedule::new(Limits {
                rate: 2,
                workers: 99,
                operations: 99,
            }),
            Instant::now(),
        );
        for (uid, lane) in [("a", "x"), ("b", "x"), ("c", "y"), ("d", "x"), ("e", "x")] {
            schedule.assign(&uid.into(), Digest::of(lane));
            schedule.spread(&uid.into(), now, Duration::from_secs(3));
        }
        let seconds = [0, 1, 2]
            .map(|second| started(&mut schedule, now + Duration::from_secs(second)).concat());
        assert_eq!(seconds, ["ace", "b", "d"]);
    }

    #[test]
    fn polls_come_due_together_never_early_and_hardly_late() {
        let limits = Limits {
            rate: 9999,
            workers: 9999,
            operations: 9999,
        };
        let (mut schedule, start, poll) = (
            Schedule::new(limits),
            Instant::now(),
            Duration::from_secs(60),
        );
        let asked_at = |uid: &str| start + Duration::from_millis(10) * uid.parse().unwrap();
        for uid in (0..500).map(|number| Uid::from(number.to_string())) {
            schedule.assign(&uid, Digest::default());
            schedule.wake_after(&uid, asked_at(&uid), poll);
        }
        let (mut now, mut batches) = (start, Vec::new());
        while let Next::Sleep(Some(until)) = schedule.next(now) {
            now = until;
            batches.push(started(&mut schedule, now));
            let waits = batches
                .last()
                .unwrap()
                .iter()
                .map(|uid| now - asked_at(uid));
            waits.for_each(|wait| {
                assert!(
                    (poll..poll + poll / SLACK_SHARE).contains(&wait),
                    "{wait:?}"
                )
            });
        }
        assert_eq!((batches.concat().len(), batches.len()), (500, 10));
    }

    #[test]
    fn a_lane_slows_to_its_rate_after_a_burst() {
        let names: Vec<String> = (0..15).map(|number| number.to_string()).collect();
        let objects: Vec<_> = names
            .iter()
            .map(|uid| (uid.as_str(), "x", Priority::Urgent))
            .collect();
        let (mut schedule, now) = (
            queued(
                Limits {
                    rate: 1,
                    workers: 99,
                    operations: 99,
                },
                &objects,
            ),
            Instant::now(),
        );
        assert_eq!(started(&mut schedule, now).len(), 10);
        assert_eq!(
            schedule.next(now),
            Next::Sleep(Some(now + Duration::from_secs(1)))
        );
        assert_eq!(
            started(&mut schedule, now + Duration::from_secs(2)).len(),
            2
        );
    }
}
