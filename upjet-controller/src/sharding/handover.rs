//! What happens when objects come to this replica or leave it.

use crate::{controller::Controller, lifecycle::requeue::is_settled, scheduler::Priority};

/// Forgets what is remembered of the objects that `moved`, and queues those that are ours now. The
/// ones with work left go first.
pub(crate) fn hand_over(controller: &Controller, moved: impl Fn(&str) -> bool) {
    let Controller {
        cluster, scheduler, ..
    } = controller;
    let gained = scheduler.reset(moved, &cluster.objects);
    let (settled, unsettled): (Vec<_>, Vec<_>) = gained.into_iter().partition(|uid| {
        cluster
            .objects
            .get(uid)
            .is_some_and(|(_, object)| is_settled(&object, &object.status()))
    });
    scheduler.wake(&unsettled, Priority::Urgent);
    scheduler.spread(&settled);
    cluster.configs.rechecks.add(cluster.configs.keys());
}
