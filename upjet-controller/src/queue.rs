//! The work queue: a [`Schedule`] that tasks can wait on, and the topics that wake objects.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use upjet_core::Digest;

use crate::{
    schedule::{Limits, Next, Priority, Schedule},
    store::Uid,
};

/// A change that concerns more objects than this, such as rotated credentials, queues them as polls.
const MAX_URGENT_DEPENDANTS: usize = 32;

/// Something that objects depend on: a Secret, a provider config or another object.
pub(crate) type Topic = Digest;

pub(crate) struct Queue {
    schedule: Mutex<Schedule>,
    changed: Notify,
    dependants: Mutex<HashMap<Topic, BTreeSet<Uid>>>,
}

impl Queue {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            schedule: Mutex::new(Schedule::new(limits)),
            changed: Notify::new(),
            dependants: Mutex::default(),
        }
    }

    pub(crate) fn edit<T>(&self, edit: impl FnOnce(&mut Schedule) -> T) -> T {
        let result = edit(&mut self.schedule.lock());
        self.changed.notify_one();
        result
    }

    pub(crate) fn try_next(&self) -> Next {
        self.schedule.lock().next(Instant::now())
    }

    /// The next object to reconcile. Cancelling the wait loses nothing.
    pub(crate) async fn next(&self) -> Uid {
        loop {
            match self.try_next() {
                Next::Run(uid) => return uid,
                Next::Sleep(Some(until)) => {
                    _ = tokio::time::timeout_at(until, self.changed.notified()).await
                }
                Next::Sleep(None) => self.changed.notified().await,
            }
        }
    }

    pub(crate) fn subscribe(&self, topic: Topic, uid: &Uid) {
        self.dependants
            .lock()
            .entry(topic)
            .or_default()
            .insert(uid.clone());
    }

    /// Returns whether the topic has no dependants left.
    pub(crate) fn unsubscribe(&self, topic: Topic, uid: &Uid) -> bool {
        let mut dependants = self.dependants.lock();
        let unused = dependants
            .get_mut(&topic)
            .is_some_and(|uids| uids.remove(uid) && uids.is_empty());
        unused && dependants.remove(&topic).is_some()
    }

    pub(crate) fn has_dependants(&self, topic: Topic) -> bool {
        self.dependants.lock().contains_key(&topic)
    }

    /// Wakes the objects that depend on `topic`.
    pub(crate) fn publish(&self, topic: Topic) {
        self.publish_except(topic, "");
    }

    /// Wakes the objects that depend on `topic`, but not the one whose change this is.
    pub(crate) fn publish_except(&self, topic: Topic, source: &str) {
        let Some(mut uids) = self.dependants.lock().get(&topic).cloned() else {
            return;
        };
        uids.remove(source);
        let priority = if uids.len() > MAX_URGENT_DEPENDANTS {
            Priority::Poll
        } else {
            Priority::Urgent
        };
        self.edit(|schedule| uids.iter().for_each(|uid| schedule.wake(uid, priority)));
    }
}
