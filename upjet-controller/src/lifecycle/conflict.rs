//! Tells when the resource that an object has found is another object's.

use std::sync::Arc;

use serde_json::Value as Json;
use upjet_core::{
    Kind, Managed, Origin, Value,
    managed::{Policies, annotation},
};
use upjet_state::Envelope;

/// Two resources of one name that differ in one of these are in different accounts or regions.
const LOCATORS: [&str; 5] = ["id", "arn", "region", "project", "self_link"];

/// Whether `object` could harm a resource that it shares with another.
pub(crate) fn can_conflict(kind: &Kind, object: &Managed, policies: Policies) -> bool {
    !kind.logical && policies.mutates() && !object.is_marked(annotation::DISTINCT)
}

/// The object with a better claim than `object` to the resource with this `state`: the one that
/// created it, or else the older. `namesakes` are the objects with the same external name.
pub(crate) fn conflicting_owner(
    kind: &Kind,
    object: &Managed,
    state: &Value,
    namesakes: Vec<Arc<Managed>>,
) -> Option<Arc<Managed>> {
    namesakes.into_iter().find(|other| {
        other.metadata.uid != object.metadata.uid
            && other.metadata.finalizer_index.is_some()
            && rank(other) < rank(object)
            && !is_elsewhere(kind, state, &other.status().at_provider)
            && !only_observes(other)
            // An object that created its resource yields only to the one that it is a copy of.
            && (object.origin() != Origin::Created || share_a_token(object, other))
    })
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

fn is_elsewhere(kind: &Kind, state: &Value, others_at_provider: &Json) -> bool {
    LOCATORS
        .into_iter()
        .filter_map(|name| kind.layout.get(name))
        .any(|member| {
            let ours = state.get(&member.terraform_name).as_str();
            let theirs = others_at_provider[&member.name].as_str();
            ours.is_some() && theirs.is_some() && ours != theirs
        })
}

/// An object that is paused, or whose policies have a mistake in them, keeps its claim.
fn only_observes(object: &Managed) -> bool {
    let policies = object.spec().and_then(|spec| Policies::of(&spec));
    policies.is_ok_and(|policies| !policies.mutates() && !policies.is_empty())
}

fn share_a_token(one: &Managed, other: &Managed) -> bool {
    let envelope =
        |object: &Managed| Envelope::parse(object.annotation(annotation::STATE)?.as_bytes()).ok();
    match (envelope(one), envelope(other)) {
        (Some(one), Some(other)) => one.token() == other.token(),
        _ => false,
    }
}
