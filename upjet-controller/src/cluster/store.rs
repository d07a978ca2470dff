//! The managed resources as last seen, indexed by UID, name, claim and reference. This is pure.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::IndexMap;
use upjet_core::{Digest, Managed};

use super::entry::Entry;
use crate::{
    keys::{KindId, LaneId, Topic, Uid},
    lifecycle::{
        config_health::Tally,
        conflict::{Claim, Rank},
        references::{LabelFilter, Targets},
    },
};

/// A cycle of references that is longer than this is reported as a plain wait.
const MAX_CYCLE: usize = 32;

#[derive(Default)]
pub(super) struct Store {
    /// Entries are large, and a hash table would hold up to half as many empty places again.
    entries: IndexMap<Uid, Entry>,
    /// Only of the kinds that can be referred to.
    names: BTreeMap<NameKey, Uid>,
    claims: BTreeSet<(Claim, Uid)>,
    /// Each target of a reference, with an object that names it.
    referrers: BTreeSet<(Topic, Uid)>,
    /// The object whose readiness each one's references wait for.
    awaited: HashMap<Uid, Uid>,
    tallies: HashMap<LaneId, Tally>,
}

/// The kind and the namespace as one topic, and the name.
type NameKey = (Topic, Box<str>);

fn name_key(kind: KindId, object: &Managed) -> NameKey {
    let metadata = &object.metadata;
    let namespace = Topic::any_object(kind, metadata.namespace.as_deref());
    (namespace, metadata.name.as_str().into())
}

/// What the references of other objects to this one name.
pub(super) fn topic_of(kind: KindId, object: &Managed) -> Topic {
    let metadata = &object.metadata;
    Topic::object(kind, metadata.namespace.as_deref(), &metadata.name)
}

impl Store {
    pub(super) fn get(&self, uid: &str) -> Option<&Entry> {
        self.entries.get(uid)
    }

    pub(super) fn object(&self, uid: &str) -> Option<Managed> {
        Some(self.get(uid)?.object(uid))
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&Uid, &Entry)> {
        self.entries.iter()
    }

    pub(super) fn tally(&self, lane: LaneId) -> Tally {
        self.tallies.get(&lane).copied().unwrap_or_default()
    }

    /// Stores the `entry` of `object`, and returns its UID. It can be found by name if it
    /// `is_target`.
    pub(super) fn put(&mut self, entry: Entry, object: &Managed, is_target: bool) -> Uid {
        let uid = match self.entries.swap_remove_entry(object.metadata.uid.as_str()) {
            Some((uid, old)) => {
                self.unindex(&uid, &old);
                uid
            }
            None => {
                let uid = Uid::from(object.metadata.uid.as_str());
                if is_target {
                    self.names.insert(name_key(entry.kind, object), uid.clone());
                }
                uid
            }
        };
        self.claims
            .extend(entry.claim.map(|claim| (claim, uid.clone())));
        self.referrers
            .extend(entry.targets.iter().map(|target| (*target, uid.clone())));
        self.tallies
            .entry(entry.lane)
            .or_default()
            .add(entry.testimony);
        self.entries.insert(uid.clone(), entry);
        uid
    }

    pub(super) fn remove(&mut self, uid: &str) -> Option<(Uid, Entry, Managed)> {
        let (uid, entry) = self.entries.swap_remove_entry(uid)?;
        let object = entry.object(&uid);
        let name = name_key(entry.kind, &object);
        // A successor with the same name may have come first.
        if self.names.get(&name) == Some(&uid) {
            self.names.remove(&name);
        }
        self.awaited.remove(&uid);
        self.unindex(&uid, &entry);
        Some((uid, entry, object))
    }

    /// The objects whose claim to the same resource is better than `claim`, which is `uid`'s.
    pub(super) fn better_claims<'s>(
        &'s self,
        claim: Claim,
        uid: &'s str,
    ) -> impl Iterator<Item = Managed> {
        let from = |arguments| {
            let first = Claim {
                subject: claim.subject,
                arguments,
                rank: Rank::default(),
            };
            self.claims
                .range((first, Uid::default())..)
                .take_while(move |(other, _)| other.subject == claim.subject)
        };
        let is_better = move |(other, other_uid): &&(Claim, Uid)| {
            (other.rank, &**other_uid) < (claim.rank, uid)
        };
        // Equal claims are in the order of their ranks, so the search ends at the first that is no
        // better.
        let equal = move |arguments: Option<Digest>| {
            from(arguments)
                .take_while(move |(other, _)| other.arguments == arguments)
                .take_while(is_better)
        };
        let matching: Box<dyn Iterator<Item = &(Claim, Uid)>> = match claim.arguments {
            Some(_) => Box::new(equal(claim.arguments).chain(equal(None))),
            None => Box::new(equal(None).chain(from(Some(Digest::default())).filter(is_better))),
        };
        matching
            .filter(move |(_, other)| **other != *uid)
            .filter_map(|(_, other)| self.object(other))
    }

    /// The objects whose references name the one with this `topic`.
    pub(super) fn referrers_of(&self, topic: Topic) -> impl Iterator<Item = (&Uid, &Entry)> {
        self.referrers
            .range((topic, Uid::default())..)
            .take_while(move |(target, _)| *target == topic)
            .filter_map(|(_, uid)| self.entries.get_key_value(uid))
    }

    /// Whether the deletion of the object with this `topic` waits for that of the object `uid`,
    /// directly or through others.
    pub(super) fn deletion_waits_for(&self, topic: Topic, uid: &str) -> bool {
        let mut visited = HashSet::new();
        let mut open = vec![topic];
        while let Some(topic) = open.pop() {
            for (referrer_uid, referrer) in self.referrers_of(topic) {
                if **referrer_uid == *uid {
                    return true;
                }
                if referrer.will_delete_resource && visited.insert(referrer_uid) {
                    open.push(topic_of(referrer.kind, &referrer.object(referrer_uid)));
                }
            }
        }
        false
    }

    pub(super) fn set_awaited(&mut self, uid: &str, awaited: Option<Uid>) {
        match (self.entries.get_key_value(uid), awaited) {
            (Some((uid, _)), Some(awaited)) => self.awaited.insert(uid.clone(), awaited),
            _ => self.awaited.remove(uid),
        };
    }

    /// The names of the objects that wait for each other in a ring, from `start` back to it.
    pub(super) fn cycle_through(&self, start: &str) -> Option<Vec<String>> {
        let mut ring = vec![start];
        let mut current = start;
        for _ in 0..MAX_CYCLE {
            current = self.awaited.get(current)?;
            ring.push(current);
            if current == start {
                let name = |uid| Some(self.object(uid)?.metadata.name);
                return ring.into_iter().map(name).collect();
            }
        }
        None
    }

    fn unindex(&mut self, uid: &Uid, entry: &Entry) {
        if let Some(tally) = self.tallies.get_mut(&entry.lane) {
            tally.remove(entry.testimony);
            if *tally == Tally::default() {
                self.tallies.remove(&entry.lane);
            }
        }
        if let Some(claim) = entry.claim {
            self.claims.remove(&(claim, uid.clone()));
        }
        for target in &entry.targets {
            self.referrers.remove(&(*target, uid.clone()));
        }
    }
}

impl Targets for Store {
    fn named(&self, kind: KindId, namespace: Option<&str>, name: &str) -> Option<Managed> {
        let key = (Topic::any_object(kind, namespace), name.into());
        self.object(self.names.get(&key)?)
    }

    fn in_namespace(
        &self,
        kind: KindId,
        namespace: Option<&str>,
        wanted: LabelFilter,
    ) -> impl Iterator<Item = Managed> {
        let namespace = Topic::any_object(kind, namespace);
        self.names
            .range((namespace, "".into())..)
            .take_while(move |(key, _)| key.0 == namespace)
            .filter_map(|(_, uid)| self.entries.get_key_value(uid))
            .filter(move |(_, entry)| entry.labels.may_have(wanted))
            .map(|(uid, entry)| entry.object(uid))
    }
}
