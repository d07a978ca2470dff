//! The last known state of every resource, as compact bytes.

use std::{sync::Arc, time::Instant};

use dashmap::DashMap;
use upjet_core::{Digest, Identity, Instance, Result, Schema, msgpack};

/// States by object UID, sharded so that workers rarely wait for each other.
#[derive(Default)]
pub struct StateCache(DashMap<Box<str>, Arc<Cached>>);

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
    state: Box<[u8]>,
    private: Box<[u8]>,
    identity: Option<Identity>,
}

impl StateCache {
    /// The entry of this object. No lock is held once this returns.
    pub fn get(&self, uid: &str) -> Option<Arc<Cached>> {
        self.0.get(uid).map(|entry| entry.clone())
    }

    /// Replaces the entry of this object.
    pub fn put(&self, uid: &str, cached: Cached) {
        self.0.insert(uid.into(), Arc::new(cached));
    }

    /// Drops the entry of this object.
    pub fn remove(&self, uid: &str) {
        self.0.remove(uid);
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes that the entries hold, without the allocator's overhead.
    pub fn bytes(&self) -> usize {
        self.0
            .iter()
            .map(|entry| entry.key().len() + entry.bytes())
            .sum()
    }
}

impl Cached {
    /// Packs `instance`. A null state records that the resource was destroyed.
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
            state: msgpack::encode(schema.ty(), &instance.state)?.into(),
            private: instance.private.as_slice().into(),
            identity: instance.identity.clone(),
        })
    }

    /// Unpacks the instance.
    pub fn instance(&self, schema: &Schema) -> Result<Instance> {
        let mut instance = Instance::new(msgpack::decode(schema.ty(), &self.state)?);
        instance.private = self.private.to_vec();
        instance.identity = self.identity.clone();
        Ok(instance)
    }

    fn bytes(&self) -> usize {
        let identity = self
            .identity
            .as_ref()
            .map_or(0, |identity| identity.packed.len());
        size_of::<Self>()
            + self.external_name.len()
            + self.state.len()
            + self.private.len()
            + identity
    }
}
