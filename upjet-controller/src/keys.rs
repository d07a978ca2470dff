//! The small values by which the controller's parts name things to each other.

use std::hash::Hash;

use upjet_core::{Digest, Managed, Scope};

/// An object's UID. Many indexes hold it, so it is shared and one word wide.
pub(crate) type Uid = arcstr::ArcStr;

/// One kind in one scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct KindId {
    position: u32,
    pub scope: Scope,
}

/// Something that objects depend on, and whose change wakes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Topic(Digest);

/// The objects that share one provider config, and so its rate limit and workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct LaneId(Digest);

/// The objects of a lane that get a fair share of it together: those of one namespace, or of one
/// cluster-scoped kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct GroupId(Digest);

/// A digest of the parts of an object whose change calls for a reconcile. The status is not
/// among them, and the finalizers of others only are once a deletion waits for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Trigger(Digest);

impl KindId {
    /// The kind at `position` in the catalog.
    pub(crate) fn new(position: usize, scope: Scope) -> Self {
        Self {
            position: position as u32,
            scope,
        }
    }

    pub(crate) fn position(self) -> usize {
        self.position as usize
    }
}

impl Topic {
    pub(crate) fn secret(namespace: &str, name: &str) -> Self {
        Self(Digest::of(("secret", namespace, name)))
    }

    pub(crate) fn provider_config(key: impl Hash) -> Self {
        Self(Digest::of(("provider config", key)))
    }

    /// Which credentials are known to lead to the place with this ID.
    pub(crate) fn place(id: &str) -> Self {
        Self(Digest::of(("place", id)))
    }

    /// Whether an object that refers to the one with the topic `target` has gone.
    pub(crate) fn referrers_of(target: Self) -> Self {
        Self(Digest::of(("referrers", target)))
    }

    /// What a reference can read from one object.
    pub(crate) fn object(kind: KindId, namespace: Option<&str>, name: &str) -> Self {
        Self(Digest::of(("object", kind, namespace, name)))
    }

    /// What a selector can read from any object of a kind.
    pub(crate) fn any_object(kind: KindId, namespace: Option<&str>) -> Self {
        Self(Digest::of(("any object", kind, namespace)))
    }
}

impl LaneId {
    pub(crate) fn of(provider_config: impl Hash) -> Self {
        Self(Digest::of(provider_config))
    }
}

impl GroupId {
    pub(crate) fn of(kind: KindId, namespace: Option<&str>) -> Self {
        Self(Digest::of(namespace.ok_or(kind)))
    }
}

impl Trigger {
    pub(crate) fn of(object: &Managed) -> Self {
        let metadata = &object.metadata;
        Self(Digest::of((
            metadata.generation,
            metadata.deleted,
            &metadata.labels,
            &metadata.annotations,
            object.is_deleting().then_some(&metadata.other_finalizers),
        )))
    }
}
