//! A queue in which groups of objects take turns.

use std::collections::{HashMap, VecDeque};

use crate::keys::{GroupId, Uid};

/// An entry goes stale when its object moves on, and is then skipped.
#[derive(Default)]
pub(super) struct FairQueue {
    /// None is empty.
    queues: HashMap<GroupId, VecDeque<Uid>>,
    turns: VecDeque<GroupId>,
}

impl FairQueue {
    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    pub(super) fn push(&mut self, group: GroupId, uid: Uid) {
        let queue = self.queues.entry(group).or_default();
        if queue.is_empty() {
            self.turns.push_back(group);
        }
        queue.push_back(uid);
    }

    /// The first object of the first group that `may_start`.
    pub(super) fn pop(
        &mut self,
        may_start: impl Fn(GroupId) -> bool,
        is_stale: impl Fn(&Uid) -> bool,
    ) -> Option<(Uid, GroupId)> {
        for _ in 0..self.turns.len() {
            let group = self.turns.pop_front()?;
            let queue = self.queues.entry(group).or_default();
            while queue.pop_front_if(|uid| is_stale(uid)).is_some() {}
            let next = queue.pop_front_if(|_| may_start(group));
            if queue.is_empty() {
                self.queues.remove(&group);
            } else {
                self.turns.push_back(group);
            }
            if let Some(uid) = next {
                return Some((uid, group));
            }
        }
        None
    }
}
