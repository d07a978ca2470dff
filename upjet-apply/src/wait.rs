//! Waits until no object of a group is pending.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::{StreamExt, future::join_all, stream};
use kube::Client;

use crate::{
    ObjectId, Status,
    kinds::Kind,
    ledger::Ledger,
    status::{Goal, Verdict},
    watch::{Update, Watch},
};

/// What the wait has to do for one object.
pub(crate) enum Next {
    Watch(Kind, Goal),
    /// The write's own response settled it.
    Known(Verdict),
    Skip,
}

/// Gives every object its first event, in the order given, and then reports changes as they come.
pub(crate) async fn wait(client: &Client, ledger: &mut Ledger<'_>, group: &[(&ObjectId, Next)]) {
    let mut watches = watches(client, group);
    let mut first = HashMap::new();
    for update in join_all(watches.iter_mut().map(Watch::next)).await {
        first.extend(verdicts(update, |_| true));
    }
    let mut pending: HashSet<_> = first
        .iter()
        .filter(|(_, v)| v.status == Status::Pending)
        .map(|(&id, _)| id)
        .collect();
    for (id, next) in group {
        match (next, first.remove(id)) {
            (Next::Known(verdict), _) => ledger.observed(id, verdict.clone()),
            (_, Some(verdict)) => ledger.observed(id, verdict),
            (_, None) => ledger.pass_over(id),
        }
    }

    let mut changes = stream::SelectAll::new();
    for watch in watches {
        let updates = stream::unfold(watch, |mut watch| async {
            Some((watch.next().await, watch))
        });
        changes.push(updates.boxed());
    }
    while !pending.is_empty()
        && let Some(update) = changes.next().await
    {
        for (id, verdict) in verdicts(update, |id| pending.contains(id)) {
            if verdict.status == Status::Pending {
                pending.insert(id);
            } else {
                pending.remove(id);
            }
            ledger.observed(id, verdict);
        }
    }
}

/// The new verdicts. A broken watch affects only the objects that are still `unsettled`.
fn verdicts<'a>(
    update: Update<'a>,
    unsettled: impl Fn(&ObjectId) -> bool,
) -> Vec<(&'a ObjectId, Verdict)> {
    match update {
        Update::Seen(verdicts) => verdicts,
        Update::Lost(ids, why) => ids
            .into_iter()
            .filter(|id| unsettled(id))
            .map(|id| (id, why.clone()))
            .collect(),
    }
}

fn watches<'a>(client: &Client, group: &'a [(&ObjectId, Next)]) -> Vec<Watch<'a>> {
    let mut watches = BTreeMap::new();
    for (id, next) in group {
        if let Next::Watch(kind, goal) = next {
            let key = (id.group_kind(), &kind.resource.version, &id.namespace);
            watches
                .entry(key)
                .or_insert_with(|| Watch::new(kind.api(client, id), kind.reports))
                .add(id, goal);
        }
    }
    watches.into_values().collect()
}
