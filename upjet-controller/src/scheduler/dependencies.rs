//! Which objects depend on which Secrets, provider configs and other objects.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;

use crate::keys::{Topic, Uid};

/// The objects that depend on each topic.
#[derive(Default)]
pub(crate) struct Dependants(Mutex<HashMap<Topic, BTreeSet<Uid>>>);

/// The topics that one reconcile depends on.
pub(crate) struct Subscriptions<'a> {
    dependants: &'a Dependants,
    uid: Uid,
    /// Those of the last reconcile, which stay subscribed until this one ends.
    earlier: Box<[Topic]>,
    current: Mutex<Vec<Topic>>,
}

impl Dependants {
    pub(crate) fn has_any(&self, topic: Topic) -> bool {
        self.0.lock().contains_key(&topic)
    }

    pub(super) fn of(&self, topic: Topic) -> BTreeSet<Uid> {
        self.0.lock().get(&topic).cloned().unwrap_or_default()
    }

    /// Stops waking `uid` for `topics`. Returns those that nobody depends on any more.
    pub(crate) fn unsubscribe(
        &self,
        uid: &Uid,
        topics: impl IntoIterator<Item = Topic>,
    ) -> Vec<Topic> {
        let mut unused = Vec::new();
        for topic in topics {
            let mut dependants = self.0.lock();
            let Some(uids) = dependants.get_mut(&topic) else {
                continue;
            };
            uids.remove(uid);
            if uids.is_empty() {
                dependants.remove(&topic);
                unused.push(topic);
            }
        }
        unused
    }
}

impl<'a> Subscriptions<'a> {
    pub(crate) fn new(dependants: &'a Dependants, uid: Uid, earlier: Box<[Topic]>) -> Self {
        Self {
            dependants,
            uid,
            earlier,
            current: Mutex::default(),
        }
    }

    /// Has a change of `topic` wake this object. Call it before reading what the topic stands for.
    pub(crate) fn add(&self, topic: Topic) {
        let mut current = self.current.lock();
        if current.contains(&topic) {
            return;
        }
        current.push(topic);
        if !self.earlier.contains(&topic) {
            self.dependants
                .0
                .lock()
                .entry(topic)
                .or_default()
                .insert(self.uid.clone());
        }
    }

    /// Drops the earlier topics that this reconcile did not ask for. Returns the topics that it did
    /// ask for, and those that nobody depends on any more.
    pub(crate) fn finish(self) -> (Box<[Topic]>, Vec<Topic>) {
        let current = self.current.into_inner();
        if *current == *self.earlier {
            return (self.earlier, Vec::new());
        }
        let dropped = self
            .earlier
            .iter()
            .copied()
            .filter(|topic| !current.contains(topic));
        let unused = self.dependants.unsubscribe(&self.uid, dropped);
        (current.as_slice().into(), unused)
    }
}
