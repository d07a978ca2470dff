//! Decides what a set may remove.

use std::collections::HashSet;

use kube::api::ObjectMeta;

use crate::{ObjectId, inventory::Inventory, order, set, target::Target};

/// The members that the input no longer holds, in the order of removal.
pub(crate) fn to_prune(members: &Inventory, targets: &[Target<'_>]) -> Vec<ObjectId> {
    let staying: HashSet<_> = targets.iter().map(|target| &target.id).collect();
    let mut to_prune: Vec<_> = members
        .keys()
        .filter(|id| !staying.contains(id))
        .cloned()
        .collect();
    to_prune.sort_by(order::for_removal);
    to_prune
}

/// The Namespaces and CRDs that the input's objects, or the inventory itself, cannot exist without.
pub(crate) fn in_use(targets: &[Target<'_>], inventory_namespace: &str) -> HashSet<ObjectId> {
    targets
        .iter()
        .flat_map(Target::prerequisites)
        .chain([ObjectId::of_namespace(inventory_namespace)])
        .collect()
}

/// What a set remembers of a member.
#[derive(Clone, Copy)]
pub(crate) struct Claim<'a> {
    pub owner: &'a str,
    /// `None` if the run that applied it was interrupted. The annotation alone then decides.
    pub uid: Option<&'a str>,
}

impl Claim<'_> {
    /// Why the live object is not the set's to delete.
    pub(crate) fn objection(self, live: &ObjectMeta) -> Option<String> {
        if self.uid.is_some_and(|uid| live.uid.as_deref() != Some(uid)) {
            return Some(
                "it is not the object that this set applied, only one of the same name".into(),
            );
        }
        match live
            .annotations
            .as_ref()
            .and_then(|annotations| annotations.get(set::ANNOTATION))
        {
            Some(owner) if owner == self.owner => None,
            Some(owner) => Some(format!("the set {owner} has taken it over")),
            None => Some("it is not marked as a member of this set".into()),
        }
    }
}
