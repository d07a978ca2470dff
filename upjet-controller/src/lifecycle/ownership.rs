//! "Is this resource ours?" An object updates, deletes and publishes only what it is bound to, and
//! it is bound only to what these rules let it take.

use serde_json::Value as Json;
use upjet_core::{Change, Managed, Observation, Origin, Path, Value};
use upjet_state::Binding;

use super::binding::{Sighting, locating_settings};

/// How the place that the provider config leads to now stands to the one that the object is bound
/// in. What is found or missed in another place says nothing about the bound resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// It is the same, or the object is bound to none.
    Same,
    /// It is the same account, but a setting such as the default region has changed.
    OtherSettings,
    /// The credentials have changed, and nothing has shown yet that they lead to the same place.
    Unconfirmed,
}

/// How an object stands to a resource that it has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    /// It is bound to a resource of this name, or its own interrupted create may have made it.
    Bound(Place),
    /// Go upjet or an earlier release managed it for this object, or the object only observes.
    Known,
    /// The object sees it for the first time.
    FirstSeen,
}

/// All that bears on whether a resource that was found is the object's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Evidence {
    pub relation: Relation,
    /// It has the same server-assigned values as when it was bound.
    pub reads_back: bool,
    /// The user has said to go on, with the allow-create annotation.
    pub is_waived: bool,
    /// Another object has a better claim to it.
    pub has_other_owner: bool,
    /// A value that was read differs from the spec, and only a replacement could change it.
    pub contradicts_spec: bool,
    /// A value that only a replacement could change cannot be read, and so may differ.
    pub is_unverified: bool,
    pub was_compared: bool,
    pub is_deleting: bool,
}

/// Why a resource that was found is not the object's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Foreign {
    /// It may be a namesake in another account.
    PlaceUnconfirmed,
    /// Another object manages it.
    Conflict,
    /// It has the same name, and differs from the spec or cannot be shown to match it.
    Namesake,
    /// It has the same name, and the spec could not be compared with it.
    NotCompared,
}

pub(crate) fn foreign(evidence: Evidence) -> Option<Foreign> {
    let is_vouched_for = evidence.reads_back || evidence.is_waived;
    match evidence.relation {
        Relation::Bound(Place::Unconfirmed) if !is_vouched_for => Some(Foreign::PlaceUnconfirmed),
        // The waiver releases a deletion. It does not make what is found there ours to delete.
        Relation::Bound(Place::Unconfirmed) if evidence.is_deleting && !evidence.reads_back => {
            Some(Foreign::Namesake)
        }
        _ if evidence.has_other_owner => Some(Foreign::Conflict),
        Relation::FirstSeen if evidence.contradicts_spec || evidence.is_unverified => {
            Some(Foreign::Namesake)
        }
        // Nothing is adopted only to be deleted.
        Relation::FirstSeen if evidence.is_deleting => Some(Foreign::Namesake),
        Relation::FirstSeen if !evidence.was_compared => Some(Foreign::NotCompared),
        _ => None,
    }
}

/// The ID of the place that `object` is bound in. A create that made nothing binds to none.
pub(crate) fn bound_place<'b>(object: &Managed, binding: Option<&'b Binding>) -> Option<&'b str> {
    let binding = binding?;
    let may_have_resource = binding.name.is_some() || object.origin() == Origin::Interrupted;
    if may_have_resource {
        binding.place.as_deref()
    } else {
        None
    }
}

/// `known` are the IDs of the place that the provider `block` leads to.
pub(crate) fn place(
    object: &Managed,
    binding: Option<&Binding>,
    known: &[String],
    block: &Json,
) -> Place {
    let (Some(binding), Some(bound)) = (binding, bound_place(object, binding)) else {
        return Place::Same;
    };
    if !known.iter().any(|place| place == bound) {
        Place::Unconfirmed
    } else if binding.settings != locating_settings(block, &binding.locators) {
        Place::OtherSettings
    } else {
        Place::Same
    }
}

/// Whether an author's own client, which looks where the spec says, has looked somewhere else than
/// where the resource is bound.
pub(crate) fn looked_elsewhere(binding: &Binding, sighting: &Sighting) -> bool {
    binding.locators.iter().any(|(name, bound)| {
        let differs = |value: &Value| value.as_str().is_some_and(|value| value != bound);
        let was_found_there = sighting.state.get(name).as_str() == Some(bound);
        differs(sighting.arguments.get(name)) && !was_found_there
    })
}

/// The differences that show a resource to be a namesake: the spec asks for one value, another was
/// read, and only a replacement could change it, or it is the resource's very ID.
pub(crate) fn contradictions(seen: &Observation) -> impl Iterator<Item = &Change> {
    demands(seen).filter(|change| {
        was_read(change) && (forces(seen, change) || change.from == *seen.state.get("id"))
    })
}

/// The fields in which a resource may be a namesake: the spec asks for a value, none was read, and
/// only a replacement could set it.
pub(crate) fn unverified(seen: &Observation) -> impl Iterator<Item = &Path> {
    let unread = demands(seen).filter(|change| !was_read(change) && forces(seen, change));
    seen.unverified.iter().chain(unread.map(|it| &it.path))
}

/// The changes to a value that the spec asks for.
fn demands(seen: &Observation) -> impl Iterator<Item = &Change> {
    seen.changes.iter().filter(|change| {
        // A field that late initialization would fill is one that the spec leaves open.
        let mut late = seen.late_init.iter().flatten();
        is_set(&change.to) && !late.any(|(path, _)| change.path.starts_with(path))
    })
}

fn forces(seen: &Observation, change: &Change) -> bool {
    let mut forcing = seen.replacement.iter().flat_map(|it| &it.paths);
    forcing.any(|path| path.starts_with(&change.path) || change.path.starts_with(path))
}

fn was_read(Change { from, .. }: &Change) -> bool {
    is_set(from) && (from.to_text().is_some() || from.children().next().is_some())
}

fn is_set(value: &Value) -> bool {
    value.is_known() && !value.is_null() && value.as_str() != Some("")
}
