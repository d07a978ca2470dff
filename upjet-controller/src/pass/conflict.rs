//! Tells when a resource that an object would adopt is already another object's.

use std::sync::Arc;

use serde_json::Value as Json;
use upjet_core::{
    Managed, Observation, Origin,
    managed::{Policies, annotation},
};
use upjet_state::Envelope;

use super::{Pass, Work};

/// Where two resources of one name differ in one of these, they are in different accounts or places.
const LOCATORS: [&str; 5] = ["id", "arn", "region", "project", "self_link"];

impl Pass<'_> {
    /// The object with a better claim to the observed resource: the one that created it, or else the older.
    pub(super) fn rival(&self, work: &Work, seen: &Observation) -> Option<Arc<Managed>> {
        let (object, kind) = (&self.object, &self.table.kind);
        let exempt =
            kind.logical || !work.policies.mutates() || object.is_marked(annotation::DISTINCT);
        let name = work
            .desired
            .external_name
            .as_deref()
            .or(seen.external_name.as_deref())
            .filter(|_| seen.exists() && !exempt)?;
        let earlier: Vec<_> = {
            let store = self.engine.store.lock();
            let holders = store
                .with_external_name(self.table.id, name)
                .filter(|other| other.metadata.finalizer_index.is_some());
            holders
                .filter(|other| *other.metadata.uid != *self.uid && rank(other) < rank(object))
                .cloned()
                .collect()
        };
        earlier.into_iter().find(|other| {
            let observed = other.status().at_provider;
            let elsewhere = LOCATORS.into_iter().filter_map(|locator| kind.layout.get(locator)).any(|member| {
                matches!((&observed[&member.name], seen.state.get(&member.terraform_name).as_str()), (Json::String(theirs), Some(ours)) if theirs != ours)
            });
            // One that created its resource yields only to the object that it is a copy of.
            !elsewhere && !only_observes(other) && (object.origin() != Origin::Created || share_a_token(object, other))
        })
    }
}

fn share_a_token(one: &Managed, other: &Managed) -> bool {
    let envelope =
        |object: &Managed| Envelope::parse(object.annotation(annotation::STATE)?.as_bytes()).ok();
    envelope(one)
        .zip(envelope(other))
        .is_some_and(|(one, other)| one.token() == other.token())
}

/// One that is paused, or whose policies have a slip in them, keeps its claim.
fn only_observes(object: &Managed) -> bool {
    object
        .spec()
        .and_then(|spec| Policies::of(&spec))
        .is_ok_and(|it| !it.mutates() && !it.is_empty())
}

/// Lower is better. A create that is still under way beats any adoption.
fn rank(object: &Managed) -> impl Ord {
    let standing = match object.origin() {
        Origin::Created => 0,
        Origin::Interrupted => 1,
        _ => 2,
    };
    (standing, object.metadata.created, &object.metadata.uid)
}
