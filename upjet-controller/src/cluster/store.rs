//! The managed resources as last seen, indexed by UID, name and external name. This is pure.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use upjet_core::{Digest, Managed};

use crate::{
    keys::{KindId, LaneId, Uid},
    lifecycle::references::Targets,
};

/// A cycle of references that is longer than this is reported as a plain wait.
const MAX_CYCLE: usize = 32;

#[derive(Default)]
pub(super) struct Store {
    entries: HashMap<Uid, Entry>,
    names: BTreeMap<NameKey, Uid>,
    external_names: BTreeSet<(Digest, Uid)>,
}

pub(super) struct Entry {
    pub kind: KindId,
    pub object: Arc<Managed>,
    /// Its provider config.
    pub lane: LaneId,
    /// The object whose readiness this one's references wait for.
    awaits: Option<Uid>,
}

/// The kind, the namespace and the name.
type NameKey = (KindId, Box<str>, Box<str>);

impl Store {
    pub(super) fn get(&self, uid: &str) -> Option<&Entry> {
        self.entries.get(uid)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&Uid, &Entry)> {
        self.entries.iter()
    }

    /// Stores `object`. Returns its UID and the version that it replaces.
    pub(super) fn put(
        &mut self,
        kind: KindId,
        object: Arc<Managed>,
        lane: LaneId,
    ) -> (Uid, Option<Arc<Managed>>) {
        let (uid, old) = match self.entries.remove_entry(object.metadata.uid.as_str()) {
            Some((uid, old)) => (uid, Some(old)),
            None => (Uid::from(object.metadata.uid.as_str()), None),
        };
        match &old {
            Some(old) => self.unindex_external_name(&uid, old),
            None => {
                self.names.insert(name_key(kind, &object), uid.clone());
            }
        }
        if let Some(name) = object.external_name() {
            self.external_names
                .insert((external_key(kind, name), uid.clone()));
        }
        let awaits = old.as_ref().and_then(|old| old.awaits.clone());
        self.entries.insert(
            uid.clone(),
            Entry {
                kind,
                object,
                lane,
                awaits,
            },
        );
        (uid, old.map(|old| old.object))
    }

    pub(super) fn remove(&mut self, uid: &str) -> Option<(Uid, Entry)> {
        let (uid, entry) = self.entries.remove_entry(uid)?;
        let name = name_key(entry.kind, &entry.object);
        // A successor with the same name may have come first.
        if self.names.get(&name) == Some(&uid) {
            self.names.remove(&name);
        }
        self.unindex_external_name(&uid, &entry);
        Some((uid, entry))
    }

    /// The objects of this kind, in either scope, with this external name.
    pub(super) fn with_external_name(
        &self,
        kind: KindId,
        name: &str,
    ) -> impl Iterator<Item = (&Uid, &Entry)> {
        let key = external_key(kind, name);
        self.external_names
            .range((key, Uid::default())..)
            .take_while(move |(digest, _)| *digest == key)
            .filter_map(|(_, uid)| self.entries.get_key_value(uid))
    }

    pub(super) fn set_awaited(&mut self, uid: &str, awaited: Option<Uid>) {
        if let Some(entry) = self.entries.get_mut(uid) {
            entry.awaits = awaited;
        }
    }

    /// The names of the objects that wait for each other in a ring, from `start` back to it.
    pub(super) fn cycle_through(&self, start: &str) -> Option<Vec<&str>> {
        let mut entry = self.get(start)?;
        let mut names = vec![entry.object.metadata.name.as_str()];
        for _ in 0..MAX_CYCLE {
            let awaited = entry.awaits.as_deref()?;
            entry = self.get(awaited)?;
            names.push(&entry.object.metadata.name);
            if awaited == start {
                return Some(names);
            }
        }
        None
    }

    fn unindex_external_name(&mut self, uid: &Uid, entry: &Entry) {
        if let Some(name) = entry.object.external_name() {
            self.external_names
                .remove(&(external_key(entry.kind, name), uid.clone()));
        }
    }
}

impl Targets for Store {
    fn named(&self, kind: KindId, namespace: Option<&str>, name: &str) -> Option<&Managed> {
        let uid = self
            .names
            .get(&(kind, namespace.unwrap_or_default().into(), name.into()))?;
        self.get(uid).map(|entry| &*entry.object)
    }

    fn in_namespace(
        &self,
        kind: KindId,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = &Managed> {
        let namespace = namespace.unwrap_or_default();
        self.names
            .range((kind, namespace.into(), "".into())..)
            .take_while(move |(key, _)| key.0 == kind && &*key.1 == namespace)
            .filter_map(|(_, uid)| self.get(uid).map(|entry| &*entry.object))
    }
}

fn name_key(kind: KindId, object: &Managed) -> NameKey {
    let namespace = object.metadata.namespace.as_deref().unwrap_or_default();
    (kind, namespace.into(), object.metadata.name.as_str().into())
}

fn external_key(kind: KindId, external_name: &str) -> Digest {
    Digest::of((kind.position(), external_name))
}
