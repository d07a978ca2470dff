//! The last known state of every resource, as compact bytes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use dashmap::DashMap;
use serde::{Deserialize, Serialize};
use upjet_core::{Digest, Identity, Instance, Result, Schema, msgpack};

use crate::{Packed, Packer};

/// States by object UID, sharded so that workers rarely wait for each other.
pub struct StateCache {
    /// By the digest of the UID.
    states: DashMap<Digest, Packed>,
    /// By the digest of the resource type.
    packers: DashMap<Digest, Packer>,
    /// Times are packed as their distance from this one.
    epoch: Instant,
}

/// One resource's state, and which resource it is.
#[derive(Clone)]
#[non_exhaustive]
pub struct Cached {
    /// The external name that the state belongs to.
    pub external_name: Box<str>,
    /// Tells the results of successive creates apart, when they share a name.
    pub incarnation: Digest,
    /// The inputs for which this state planned no change, and until when to trust that.
    pub clean_plan: Option<(Digest, Instant)>,
    resource_type: Digest,
    is_destroyed: bool,
    state: Box<[u8]>,
    private: Box<[u8]>,
    identity: Option<Identity>,
}

/// A [`Cached`] as it is packed.
#[derive(Serialize, Deserialize)]
struct Flat<'a> {
    incarnation: Digest,
    clean_plan: Option<(Digest, Duration)>,
    external_name: &'a str,
    resource_type: Digest,
    is_destroyed: bool,
    private: &'a [u8],
    identity: Option<(i64, &'a [u8])>,
    state: &'a [u8],
}

impl Default for StateCache {
    fn default() -> Self {
        Self {
            states: DashMap::new(),
            packers: DashMap::new(),
            epoch: Instant::now(),
        }
    }
}

impl StateCache {
    /// The entry of this object. No lock is held once this returns.
    pub fn get(&self, uid: &str) -> Option<Arc<Cached>> {
        let bytes = self.states.get(&Digest::of(uid))?.unpack();
        let flat: Flat = postcard::from_bytes(&bytes).expect("`put` has written these bytes");
        let time = |since_epoch| self.epoch + since_epoch;
        Some(Arc::new(Cached {
            external_name: flat.external_name.into(),
            incarnation: flat.incarnation,
            clean_plan: flat.clean_plan.map(|(inputs, until)| (inputs, time(until))),
            resource_type: flat.resource_type,
            is_destroyed: flat.is_destroyed,
            state: flat.state.into(),
            private: flat.private.into(),
            identity: (flat.identity)
                .map(|(version, packed)| Identity::new(version, packed.into())),
        }))
    }

    /// Replaces the entry of this object.
    pub fn put(&self, uid: &str, cached: Cached) {
        let since_epoch = |time: Instant| time.saturating_duration_since(self.epoch);
        let flat = Flat {
            incarnation: cached.incarnation,
            clean_plan: (cached.clean_plan).map(|(inputs, until)| (inputs, since_epoch(until))),
            external_name: &cached.external_name,
            resource_type: cached.resource_type,
            is_destroyed: cached.is_destroyed,
            private: &cached.private,
            identity: (cached.identity.as_ref()).map(|it| (it.version, &it.packed[..])),
            state: &cached.state,
        };
        let bytes = postcard::to_stdvec(&flat).expect("a vector takes any bytes");
        let packer = self.packers.entry(cached.resource_type).or_default();
        let packed = packer.downgrade().pack(&bytes, !cached.is_destroyed);
        self.states.insert(Digest::of(uid), packed);
    }

    /// Drops the entry of this object.
    pub fn remove(&self, uid: &str) {
        self.states.remove(&Digest::of(uid));
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.states.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    /// The size of the entries before they are compressed.
    pub fn bytes(&self) -> usize {
        self.states.iter().map(|entry| entry.unpacked_len()).sum()
    }
}

impl Cached {
    /// Encodes `instance`. A null state records that the resource was destroyed.
    pub fn new(
        schema: &Schema,
        instance: &Instance,
        external_name: &str,
        incarnation: Digest,
    ) -> Result<Self> {
        Ok(Self {
            external_name: external_name.into(),
            incarnation,
            clean_plan: None,
            resource_type: Digest::of(schema.name()),
            is_destroyed: instance.state.is_null(),
            state: msgpack::encode(schema.ty(), &instance.state)?.into(),
            private: instance.private.as_slice().into(),
            identity: instance.identity.clone(),
        })
    }

    /// Decodes the instance.
    pub fn instance(&self, schema: &Schema) -> Result<Instance> {
        let mut instance = Instance::new(msgpack::decode(schema.ty(), &self.state)?);
        instance.private = self.private.to_vec();
        instance.identity = self.identity.clone();
        Ok(instance)
    }
}
