//! What the engine does when objects come to this replica or leave it.

use crate::{engine::Engine, schedule::Priority, store::Uid, watch::is_settled};

impl Engine {
    /// The objects that are being reconciled. One that is not among them checks its ownership before it starts.
    pub(crate) fn running(&self) -> Vec<Uid> {
        self.store
            .lock()
            .entries()
            .filter(|(_, entry)| entry.memory.is_none())
            .map(|(uid, _)| uid.clone())
            .collect()
    }

    /// Drops all that is remembered of the objects that `moved`, for another replica makes it out of date. Queues
    /// those that are ours now, the unsettled first.
    pub(crate) fn ownership_moved(&self, moved: impl Fn(&str) -> bool) {
        let mut store = self.store.lock();
        let uids: Vec<_> = store
            .entries()
            .map(|(uid, _)| uid)
            .filter(|uid| moved(uid))
            .cloned()
            .collect();
        let mut gained = Vec::new();
        for uid in uids {
            let Some(entry) = store.get_mut(&uid) else {
                continue;
            };
            let Some(memory) = entry.memory.as_deref_mut() else {
                entry.moved = true;
                continue;
            };
            self.forget(entry.table, &uid, &std::mem::take(memory));
            self.queue.edit(|schedule| schedule.cancel(&uid));
            gained.extend(self.owns(&uid).then(|| (uid, entry.object.clone())));
        }
        drop(store);

        let (settled, unsettled): (Vec<_>, Vec<_>) = gained
            .into_iter()
            .partition(|(_, object)| is_settled(object));
        self.queue.edit(|schedule| {
            unsettled
                .iter()
                .for_each(|(uid, _)| schedule.wake(uid, Priority::Urgent))
        });
        self.spread(settled.into_iter().map(|(uid, _)| uid).collect());
        self.configs
            .keys()
            .into_iter()
            .for_each(|key| self.configs.recheck(key));
    }
}
