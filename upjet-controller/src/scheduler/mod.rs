//! The work queue: when each object is reconciled, and what it remembers in between.
//!
//! Locks are taken in this order: the cached objects, the schedule, and then either the dependants
//! or the cached Secrets.

mod dependencies;
mod fair_queue;
mod lane;
mod memory;
mod ownership;
mod rounds;
mod schedule;

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

pub(crate) use self::{
    dependencies::{Dependants, Subscriptions},
    lane::{Limits, Priority},
    memory::{Memory, Progress, Reported},
    ownership::{Ownership, OwnsAll, Replica},
    schedule::Next,
};
use self::{memory::Kept, schedule::Schedule};
use crate::{
    keys::{GroupId, KindId, LaneId, Topic, Trigger, Uid},
    lifecycle::record::UnsavedResult,
};

/// A change that concerns more objects than this, such as rotated credentials, queues them as
/// polls.
const MAX_URGENT_DEPENDANTS: usize = 32;

pub(crate) struct Scheduler {
    schedule: Mutex<Schedule<Tracked>>,
    changed: Notify,
    dependants: Dependants,
    replica: Replica,
    poll: Duration,
}

/// What the scheduler keeps about each object.
struct Tracked {
    kind: KindId,
    /// That of the latest version of the object.
    trigger: Trigger,
    memory: Option<Kept>,
    /// What happened to the object during the running reconcile.
    interruption: Option<Interruption>,
}

#[derive(Clone, Copy, PartialEq)]
enum Interruption {
    /// It came to this replica or left it.
    Moved,
    Gone,
}

/// How a reconcile left its object.
pub(crate) struct Finished {
    pub memory: Box<Memory>,
    /// The trigger of the version that was reconciled. Any other means that it changed meanwhile.
    pub handled: Trigger,
    pub wait: Option<Wait>,
}

/// The time until an object's next reconcile.
#[derive(Clone, Copy)]
pub(crate) struct Wait {
    pub delay: Duration,
    pub cause: Cause,
}

/// Why an object waits. In a lane that has rounds, it may then wait for its round instead.
#[derive(Clone, Copy)]
pub(crate) enum Cause {
    /// For its next poll, which comes at this interval.
    Poll(Duration),
    /// To retry after a failure, at the latest after this poll interval.
    Failure(Duration),
    Other,
}

impl Wait {
    pub(crate) fn exactly(delay: Duration) -> Self {
        Self {
            delay,
            cause: Cause::Other,
        }
    }
}

/// Drops all that the process holds for an object outside the scheduler. It is called with the
/// schedule locked, so that no new reconcile of the object can begin meanwhile.
pub(crate) trait Forget {
    fn forget(&self, kind: KindId, uid: &Uid, memory: Memory);
}

impl Scheduler {
    pub(crate) fn new(limits: Limits, poll: Duration, replica: Replica) -> Self {
        Self {
            schedule: Mutex::new(Schedule::new(limits)),
            changed: Notify::new(),
            dependants: Dependants::default(),
            replica,
            poll,
        }
    }

    pub(crate) fn replica(&self) -> &Replica {
        &self.replica
    }

    pub(crate) fn dependants(&self) -> &Dependants {
        &self.dependants
    }

    /// Takes in the latest version of an object. Returns whether the caller must queue it: it is
    /// ours, and new or changed. A running reconcile notices the change by itself when it ends.
    pub(crate) fn track(
        &self,
        uid: &Uid,
        kind: KindId,
        lane: (LaneId, GroupId),
        trigger: Trigger,
    ) -> bool {
        let is_due = self.edit(|schedule| {
            let mut earlier = None;
            if let Some(tracked) = schedule.payload(uid) {
                earlier = Some(tracked.trigger);
                tracked.trigger = trigger;
                if tracked.interruption == Some(Interruption::Gone) {
                    tracked.interruption = Some(Interruption::Moved);
                }
            }
            schedule.assign(uid, lane, || Tracked {
                kind,
                trigger,
                memory: None,
                interruption: None,
            });
            earlier != Some(trigger) && !schedule.is_running(uid)
        });
        is_due && self.replica.may_start(uid)
    }

    /// Forgets an object that is gone, now or when its running reconcile ends.
    pub(crate) fn untrack(&self, uid: &Uid, rest: &impl Forget) {
        self.edit(|schedule| {
            interrupt(schedule, uid, Interruption::Gone, rest);
            schedule.remove(uid);
        });
    }

    /// Forgets what is remembered of the objects that `moved` between replicas, because the other
    /// replica's work makes it out of date. Returns those that the caller must queue.
    pub(crate) fn reset(&self, moved: impl Fn(&str) -> bool, rest: &impl Forget) -> Vec<Uid> {
        self.edit(|schedule| {
            let mut uids: Vec<Uid> = schedule.uids().filter(|uid| moved(uid)).cloned().collect();
            for uid in &uids {
                interrupt(schedule, uid, Interruption::Moved, rest);
                schedule.cancel(uid);
            }
            uids.retain(|uid| !schedule.is_running(uid) && self.replica.may_start(uid));
            uids
        })
    }

    pub(crate) fn wake<'u>(&self, uids: impl IntoIterator<Item = &'u Uid>, priority: Priority) {
        self.edit(|schedule| {
            for uid in uids {
                schedule.wake(uid, priority);
            }
        });
    }

    /// Queues objects that are at rest as polls, at half the rate limit, so that a restart or a
    /// hand-over is no storm of reads.
    pub(crate) fn spread(&self, uids: &[Uid]) {
        let now = Instant::now();
        self.edit(|schedule| {
            for uid in uids {
                schedule.spread(uid, now, self.poll);
            }
        });
    }

    /// Wakes the objects that depend on `topic`, except the one whose own change this is.
    pub(crate) fn publish(&self, topic: Topic, source: Option<&Uid>) {
        let mut uids = self.dependants.of(topic);
        if let Some(source) = source {
            uids.remove(source);
        }
        if uids.len() > MAX_URGENT_DEPENDANTS {
            self.wake(&uids, Priority::Poll);
        } else if !uids.is_empty() {
            self.wake(&uids, Priority::Urgent);
        }
    }

    /// The next object to reconcile, if one is due. The caller must [`finish`](Self::finish) it.
    pub(crate) fn try_next(&self) -> Next {
        self.schedule.lock().next(Instant::now())
    }

    /// Waits for [`try_next`](Self::try_next) to give an object. Cancelling the wait loses nothing.
    pub(crate) async fn next(&self) -> Uid {
        loop {
            match self.try_next() {
                Next::Run(uid) => return uid,
                Next::Sleep(None) => self.changed.notified().await,
                Next::Sleep(Some(until)) => {
                    let _either_way = tokio::time::timeout_at(until, self.changed.notified()).await;
                }
            }
        }
    }

    /// Lends a running reconcile what the last one left.
    pub(crate) fn take_memory(&self, uid: &Uid) -> Box<Memory> {
        let memory = self
            .schedule
            .lock()
            .payload(uid)
            .and_then(|tracked| tracked.memory.take());
        memory.map(Kept::into_memory).unwrap_or_default()
    }

    /// Takes out the results that reconciles failed to store, for a last attempt.
    pub(crate) fn take_unsaved(&self) -> Vec<(Uid, Box<UnsavedResult>)> {
        let mut schedule = self.schedule.lock();
        let uids: Vec<Uid> = schedule.uids().cloned().collect();
        let take = |uid: Uid| {
            let memory = schedule.payload(&uid)?.memory.as_mut()?;
            Some((uid, memory.take_unsaved()?))
        };
        uids.into_iter().filter_map(take).collect()
    }

    /// Frees the worker of a running reconcile that is about to wait for an operation.
    pub(crate) fn release_worker(&self, uid: &Uid) {
        self.edit(|schedule| schedule.detach(uid));
    }

    /// Ends a reconcile and schedules the next. `None` says that the object was not reconciled, as
    /// it is gone or another replica's.
    pub(crate) fn finish(&self, uid: &Uid, finished: Option<Finished>, rest: &impl Forget) {
        self.edit(|schedule| {
            schedule.finish(uid);
            let Some(tracked) = schedule.payload(uid) else {
                return;
            };
            let interruption = tracked.interruption.take();
            let mut wait = None;
            match finished {
                Some(finished) if interruption.is_none() => {
                    tracked.memory = Some(Kept::new(*finished.memory));
                    let has_changed = tracked.trigger != finished.handled;
                    wait = if has_changed {
                        Some(Wait::exactly(Duration::ZERO))
                    } else {
                        finished.wait
                    };
                }
                Some(finished) => rest.forget(tracked.kind, uid, *finished.memory),
                None => tracked.forget(uid, rest),
            }
            match (interruption, wait) {
                (Some(Interruption::Gone), _) => schedule.remove(uid),
                (Some(Interruption::Moved), _) => schedule.wake(uid, Priority::Urgent),
                (None, Some(wait)) if wait.delay.is_zero() => schedule.wake(uid, Priority::Urgent),
                (None, Some(wait)) => schedule.wake_after(uid, Instant::now(), wait),
                (None, None) => {}
            }
        });
    }

    /// The objects that are being reconciled. Any other checks its ownership before it starts.
    pub(crate) fn running(&self) -> Vec<Uid> {
        let schedule = self.schedule.lock();
        schedule
            .uids()
            .filter(|uid| schedule.is_running(uid))
            .cloned()
            .collect()
    }

    /// How many objects are due and wait for their turn.
    pub(crate) fn queue_depth(&self) -> usize {
        self.schedule.lock().queued()
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut Schedule<Tracked>) -> T) -> T {
        let result = edit(&mut self.schedule.lock());
        self.changed.notify_one();
        result
    }
}

impl Tracked {
    fn forget(&mut self, uid: &Uid, rest: &impl Forget) {
        let memory = self.memory.take().map(|kept| *kept.into_memory());
        rest.forget(self.kind, uid, memory.unwrap_or_default());
    }
}

/// Forgets an idle object's memory, or has a running reconcile's forgotten when it ends.
fn interrupt(schedule: &mut Schedule<Tracked>, uid: &Uid, why: Interruption, rest: &impl Forget) {
    let is_running = schedule.is_running(uid);
    let Some(tracked) = schedule.payload(uid) else {
        return;
    };
    if !is_running {
        tracked.forget(uid, rest);
    } else if tracked.interruption != Some(Interruption::Gone) {
        tracked.interruption = Some(why);
    }
}
