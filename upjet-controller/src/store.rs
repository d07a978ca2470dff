//! The managed resources as last seen, by UID, name and external name.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use upjet_core::{Digest, Managed, Scope};

use crate::{api::revision, pass::Memory, schedule::LaneId};

pub(crate) type Uid = Arc<str>;

/// One kind in one scope: twice the kind's position in the catalog, plus one if namespaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TableId(pub usize);

#[derive(Default)]
pub(crate) struct Store {
    entries: HashMap<Uid, Entry>,
    names: BTreeMap<(TableId, Box<str>, Box<str>), Uid>,
    external_names: BTreeSet<(Digest, Uid)>,
}

pub(crate) struct Entry {
    pub table: TableId,
    pub object: Arc<Managed>,
    pub lane: LaneId,
    /// A running reconcile borrows it.
    pub memory: Option<Box<Memory>>,
    /// The object whose readiness this one's references wait for.
    pub awaits: Option<Uid>,
    /// Its ownership moved during the running reconcile, whose memory must therefore go.
    pub moved: bool,
}

impl TableId {
    pub(crate) fn kind(self) -> usize {
        self.0 / 2
    }

    pub(crate) fn scope(self) -> Scope {
        Scope::ALL[self.0 % 2]
    }

    /// The table of the kind at `position`, in the same scope.
    pub(crate) fn sibling(self, position: usize) -> Self {
        Self(position * 2 + self.0 % 2)
    }
}

impl Store {
    pub(crate) fn get(&self, uid: &str) -> Option<&Entry> {
        self.entries.get(uid)
    }

    pub(crate) fn get_mut(&mut self, uid: &str) -> Option<&mut Entry> {
        self.entries.get_mut(uid)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Uid, &Entry)> {
        self.entries.iter()
    }

    /// Whether `object` is later than what the store has under its UID.
    pub(crate) fn is_behind(&self, object: &Managed) -> bool {
        let version = |object: &Managed| revision(&object.metadata.resource_version);
        self.get(&object.metadata.uid).is_none_or(|entry| {
            version(&entry.object) < version(object) || version(object) == u64::MAX
        })
    }

    /// Stores `object`. Returns its UID and what it replaces.
    pub(crate) fn put(
        &mut self,
        table: TableId,
        object: Arc<Managed>,
        lane: LaneId,
    ) -> (Uid, Option<Arc<Managed>>) {
        let known = self
            .entries
            .get_key_value(object.metadata.uid.as_str())
            .map(|(uid, _)| uid.clone());
        let uid = known.unwrap_or_else(|| object.metadata.uid.as_str().into());
        let old = match self.entries.get_mut(&uid) {
            Some(entry) => {
                entry.lane = lane;
                Some(std::mem::replace(&mut entry.object, object.clone()))
            }
            None => {
                self.names.insert(name_key(table, &object), uid.clone());
                let entry = Entry {
                    table,
                    object: object.clone(),
                    lane,
                    memory: Some(Box::default()),
                    awaits: None,
                    moved: false,
                };
                self.entries.insert(uid.clone(), entry);
                None
            }
        };
        if let Some(name) = old.as_deref().and_then(Managed::external_name) {
            self.external_names
                .remove(&(external_key(table, name), uid.clone()));
        }
        self.external_names.extend(
            object
                .external_name()
                .map(|name| (external_key(table, name), uid.clone())),
        );
        (uid, old)
    }

    pub(crate) fn remove(&mut self, uid: &str) -> Option<(Uid, Entry)> {
        let (uid, entry) = self.entries.remove_entry(uid)?;
        let name = name_key(entry.table, &entry.object);
        if self.names.get(&name) == Some(&uid) {
            self.names.remove(&name);
        }
        if let Some(name) = entry.object.external_name() {
            self.external_names
                .remove(&(external_key(entry.table, name), uid.clone()));
        }
        Some((uid, entry))
    }

    pub(crate) fn named(
        &self,
        table: TableId,
        namespace: Option<&str>,
        name: &str,
    ) -> Option<&Arc<Managed>> {
        let uid = self
            .names
            .get(&(table, namespace.unwrap_or_default().into(), name.into()))?;
        self.get(uid).map(|entry| &entry.object)
    }

    /// The objects of a table in one namespace, by name.
    pub(crate) fn in_namespace<'a>(
        &'a self,
        table: TableId,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Arc<Managed>> {
        let namespace = namespace.unwrap_or_default();
        let names = self.names.range((table, namespace.into(), "".into())..);
        let names = names.take_while(move |(key, _)| key.0 == table && &*key.1 == namespace);
        names.filter_map(|(_, uid)| self.get(uid).map(|entry| &entry.object))
    }

    /// The objects of this kind, in either scope, with this external name.
    pub(crate) fn with_external_name(
        &self,
        table: TableId,
        name: &str,
    ) -> impl Iterator<Item = &Arc<Managed>> {
        let key = external_key(table, name);
        let uids = self
            .external_names
            .range((key, Uid::default())..)
            .take_while(move |(digest, _)| *digest == key);
        uids.filter_map(|(_, uid)| self.get(uid).map(|entry| &entry.object))
    }
}

fn name_key(table: TableId, object: &Managed) -> (TableId, Box<str>, Box<str>) {
    (
        table,
        object
            .metadata
            .namespace
            .as_deref()
            .unwrap_or_default()
            .into(),
        object.metadata.name.as_str().into(),
    )
}

fn external_key(table: TableId, external_name: &str) -> Digest {
    Digest::of((table.kind(), external_name))
}

/// Changes when something that calls for a reconcile does. Status and finalizers do not.
pub(crate) fn trigger(object: &Managed) -> Digest {
    let metadata = &object.metadata;
    Digest::of((
        metadata.generation,
        metadata.deleted,
        &metadata.labels,
        &metadata.annotations,
    ))
}
