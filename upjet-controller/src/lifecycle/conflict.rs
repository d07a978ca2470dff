//! One resource, one object: which of the objects that have found a resource may manage it.
//!
//! Every object that may change a resource is indexed by a [`Claim`]. The check is a look-up in
//! that index, so it costs the same however many objects share an external name.

use serde::Deserialize;
use serde_json::Value as Json;
use upjet_core::{
    Digest, Kind, Managed, Origin, Value,
    managed::{Policies, annotation},
};
use upjet_state::{Binding, Envelope, ResourceKey};

/// Two resources of one name that differ in one of these are in different accounts or regions.
const LOCATORS: [&str; 5] = ["id", "arn", "region", "project", "self_link"];

/// What an object claims, and how good its claim is. The order is that of the index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Claim {
    pub subject: Digest,
    /// The forcing arguments, which tell resources with one subject apart. `None` matches any.
    pub arguments: Option<Digest>,
    pub rank: Rank,
}

/// When an object was bound, and then when it was made. Lower is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank(i64, i64);

impl Claim {
    /// What `object` claims: its bound resource, or else whatever has its external name. `kind` is
    /// the position of its kind, so that both scopes share claims.
    pub(crate) fn of(kind: usize, object: &Managed, binding: Option<&Binding>) -> Option<Self> {
        let is_bound =
            binding.is_some_and(|binding| binding.name.is_some()) && !object.is_deleting();
        if (object.metadata.finalizer_index.is_none() && !is_bound) || only_observes(object) {
            return None;
        }
        let rank = Rank::of(object, binding);
        if let Some(Binding {
            key: Some(key),
            place,
            ..
        }) = binding
        {
            return Some(Self::by_key(kind, key, place.as_deref(), rank));
        }
        let bound = binding.and_then(|binding| binding.name.as_deref());
        Some(Self::by_name(kind, bound.or(object.external_name())?, rank))
    }

    pub(crate) fn by_key(kind: usize, key: &ResourceKey, place: Option<&str>, rank: Rank) -> Self {
        let (subject, arguments) = match key {
            ResourceKey::Global(key) => (Digest::of((kind, key)), None),
            ResourceKey::Local(key) => match key.split_once('/') {
                Some((base, arguments)) => {
                    (Digest::of((kind, place, base)), Some(Digest::of(arguments)))
                }
                None => (Digest::of((kind, place, key.as_str())), None),
            },
        };
        Self {
            subject,
            arguments,
            rank,
        }
    }

    /// The claim of an object whose create is under way, or that has not been bound yet.
    pub(crate) fn by_name(kind: usize, name: &str, rank: Rank) -> Self {
        Self {
            subject: Digest::of(("name", kind, name)),
            arguments: None,
            rank,
        }
    }
}

impl Rank {
    pub(crate) fn of(object: &Managed, binding: Option<&Binding>) -> Self {
        let since = match (binding, object.origin()) {
            (Some(binding), _) if binding.name.is_some() => Some(binding.since),
            (_, Origin::Created | Origin::Interrupted) => {
                let began = object
                    .time(annotation::CREATE_PENDING)
                    .or(object.time(annotation::CREATE_SUCCEEDED));
                began.map(|began| began.as_second())
            }
            _ => None,
        };
        Self(
            since.unwrap_or(i64::MAX),
            object.metadata.created.as_microsecond(),
        )
    }

    /// The rank of an object that is about to take on a resource.
    pub(crate) fn of_newcomer(object: &Managed) -> Self {
        Self(i64::MAX, object.metadata.created.as_microsecond())
    }
}

/// Whether `object` could harm a resource that it shares with another.
pub(crate) fn can_conflict(kind: &Kind, object: &Managed, policies: Policies) -> bool {
    !kind.logical && policies.mutates() && !object.is_marked(annotation::DISTINCT)
}

/// Whether `other`, of which only the external name is known, has the resource with this `state`.
pub(crate) fn shares_resource_by_name(
    kind: &Kind,
    object: &Managed,
    state: &Value,
    other: &Managed,
) -> bool {
    // A name is weak evidence, so an object that created its resource yields only to the one that
    // it is a copy of.
    !is_elsewhere(kind, state, &other.status().at_provider)
        && (object.origin() != Origin::Created || share_a_token(object, other))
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
    policies(object).is_some_and(|policies| !policies.mutates() && !policies.is_empty())
}

/// The object's policies if they are legal, without parsing the rest of its spec.
pub(super) fn policies(object: &Managed) -> Option<Policies> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct PolicyFields {
        management_policies: Option<Vec<String>>,
        deletion_policy: Option<String>,
    }
    let fields: PolicyFields = serde_json::from_str(object.spec_json()).ok()?;
    let mut spec = upjet_core::managed::Spec::default();
    spec.management_policies = fields.management_policies;
    spec.deletion_policy = fields.deletion_policy;
    Policies::of(&spec).ok()
}

/// Whether one is a copy of the other, annotations included.
pub(super) fn share_a_token(one: &Managed, other: &Managed) -> bool {
    let envelope =
        |object: &Managed| Envelope::parse(object.annotation(annotation::STATE)?.as_bytes()).ok();
    match (envelope(one), envelope(other)) {
        (Some(one), Some(other)) => one.token() == other.token(),
        _ => false,
    }
}
