//! What the cache keeps of one object: the object packed, and beside it all that is asked of many
//! objects at once, so that no such question unpacks them.

use std::sync::Arc;

use upjet_core::{Managed, managed::annotation};
use upjet_state::{Binding, Packed};

use super::{api::revision, provider_configs::ConfigKey};
use crate::{
    keys::{KindId, LaneId, Topic},
    kinds::Kinds,
    lifecycle::{
        binding,
        conditions::Standing,
        config_health::Testimony,
        conflict::Claim,
        deletion::will_delete_resource,
        record,
        references::{LabelFilter, named_targets},
    },
};

pub(super) struct Entry {
    pub kind: KindId,
    pub revision: u64,
    /// Its provider config.
    pub lane: LaneId,
    /// What its conditions say about that config.
    pub testimony: Testimony,
    pub standing: Standing,
    pub has_finalizer: bool,
    pub is_deleting: bool,
    pub will_delete_resource: bool,
    pub labels: LabelFilter,
    pub claim: Option<Claim>,
    /// The place that its resource can be a witness of, as it has server-assigned values.
    pub witness_of: Option<Topic>,
    /// The objects that its references name.
    pub targets: Box<[Topic]>,
    /// The last version that had our annotations, if a manifest has replaced the object since.
    pub before_replace: Option<Arc<Managed>>,
    packed: Packed,
}

impl Entry {
    pub(super) fn new(kinds: &Kinds, kind: KindId, object: &Managed) -> Self {
        let scoped = kinds.get(kind);
        let binding = binding::stored(object);
        let can_be_witness = |binding: &&Binding| {
            binding.assigned.is_some() && !object.is_marked(annotation::PAUSED)
        };
        let witness = binding.as_ref().filter(can_be_witness);
        let (standing, testimony) = (Standing::of(object), Testimony::of(object));
        let bytes = object.to_bytes().expect("a vector takes any bytes");
        Self {
            kind,
            revision: revision(&object.metadata.resource_version),
            lane: (ConfigKey::of(object).as_ref().map(LaneId::of)).unwrap_or_default(),
            testimony,
            standing,
            has_finalizer: object.metadata.finalizer_index.is_some(),
            is_deleting: object.is_deleting(),
            will_delete_resource: will_delete_resource(object),
            labels: LabelFilter::of(object),
            claim: match scoped.kind.logical {
                true => None,
                false => Claim::of(kind.position(), object, binding.as_ref()),
            },
            witness_of: witness.and_then(|it| it.place.as_deref()).map(Topic::place),
            targets: named_targets(kinds.catalog(), kind, object).into(),
            before_replace: None,
            // Most objects are ready most of the time.
            packed: scoped.packer.pack(&bytes, standing.is_ready),
        }
    }

    /// The object, whose UID this is.
    pub(super) fn object(&self, uid: &str) -> Managed {
        Managed::from_bytes(uid, &self.packed.unpack()).expect("`new` has written these bytes")
    }

    /// Whether the version `other` is later than this. One that is no number cannot be ordered, and
    /// counts as later.
    pub(super) fn is_before(&self, other: u64) -> bool {
        other == u64::MAX || other > self.revision
    }

    /// Keeps what the `known` entry, of the version `old`, had before `new` replaced the object.
    pub(super) fn follow(&mut self, known: &Self, old: &Managed, new: &Managed) {
        let former = known.before_replace.as_deref().unwrap_or(old);
        if record::was_replaced(former, new) {
            self.before_replace = Some(Arc::new(former.clone()));
            self.claim = known.claim;
        }
    }
}
