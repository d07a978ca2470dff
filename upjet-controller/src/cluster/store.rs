//! The managed resources as last seen, indexed by UID, name, claim and reference. This is pure.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use upjet_core::{Digest, Managed};

use crate::{
    keys::{KindId, LaneId, Topic, Uid},
    lifecycle::{
        config_health::{Tally, Testimony},
        conflict::{Claim, Rank},
        deletion::will_delete_resource,
        references::Targets,
    },
};

/// A cycle of references that is longer than this is reported as a plain wait.
const MAX_CYCLE: usize = 32;

#[derive(Default)]
pub(super) struct Store {
    entries: HashMap<Uid, Entry>,
    names: BTreeMap<NameKey, Uid>,
    claims: BTreeSet<(Claim, Uid)>,
    /// Each target of a reference, with an object that names it.
    referrers: BTreeSet<(Topic, Uid)>,
    /// The object whose readiness each one's references wait for.
    awaited: HashMap<Uid, Uid>,
    tallies: HashMap<LaneId, Tally>,
}

pub(super) struct Entry {
    pub kind: KindId,
    pub object: Arc<Managed>,
    /// The last version that had our annotations, if a manifest has replaced the object since.
    pub before_replace: Option<Arc<Managed>>,
    /// Its provider config.
    pub lane: LaneId,
    /// What its conditions say about that config.
    pub testimony: Testimony,
    pub claim: Option<Claim>,
    /// The place that its resource can be a witness of, as it has server-assigned values.
    pub witness_of: Option<Topic>,
    /// The objects that its references name.
    pub targets: Box<[Topic]>,
}

/// The kind, the namespace and the name.
type NameKey = (KindId, Box<str>, Box<str>);

impl Entry {
    /// What the references of other objects to this one name.
    pub(super) fn topic(&self) -> Topic {
        let metadata = &self.object.metadata;
        Topic::object(self.kind, metadata.namespace.as_deref(), &metadata.name)
    }

    fn name_key(&self) -> NameKey {
        let metadata = &self.object.metadata;
        (
            self.kind,
            metadata.namespace.as_deref().unwrap_or_default().into(),
            metadata.name.as_str().into(),
        )
    }
}

impl Store {
    pub(super) fn get(&self, uid: &str) -> Option<&Entry> {
        self.entries.get(uid)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&Uid, &Entry)> {
        self.entries.iter()
    }

    pub(super) fn tally(&self, lane: LaneId) -> Tally {
        self.tallies.get(&lane).copied().unwrap_or_default()
    }

    /// Stores an object. Returns its UID and the version that it replaces.
    pub(super) fn put(&mut self, entry: Entry) -> (Uid, Option<Arc<Managed>>) {
        let (uid, old) = match self
            .entries
            .remove_entry(entry.object.metadata.uid.as_str())
        {
            Some((uid, old)) => {
                self.unindex(&uid, &old);
                (uid, Some(old.object))
            }
            None => {
                let uid = Uid::from(entry.object.metadata.uid.as_str());
                self.names.insert(entry.name_key(), uid.clone());
                (uid, None)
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
        (uid, old)
    }

    pub(super) fn remove(&mut self, uid: &str) -> Option<(Uid, Entry)> {
        let (uid, entry) = self.entries.remove_entry(uid)?;
        let name = entry.name_key();
        // A successor with the same name may have come first.
        if self.names.get(&name) == Some(&uid) {
            self.names.remove(&name);
        }
        self.awaited.remove(&uid);
        self.unindex(&uid, &entry);
        Some((uid, entry))
    }

    /// The objects whose claim to the same resource is better than `claim`, which is `uid`'s.
    pub(super) fn better_claims<'s>(
        &'s self,
        claim: Claim,
        uid: &'s str,
    ) -> impl Iterator<Item = &'s Entry> {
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
            .filter_map(|(_, other)| self.get(other))
    }

    /// The objects whose references name that of `entry`.
    pub(super) fn referrers_of(
        &self,
        entry: &Entry,
    ) -> impl Iterator<Item = (&Uid, &Entry)> + use<'_> {
        let topic = entry.topic();
        self.referrers
            .range((topic, Uid::default())..)
            .take_while(move |(target, _)| *target == topic)
            .filter_map(|(_, uid)| self.entries.get_key_value(uid))
    }

    /// Whether the deletion of `entry` waits for that of the object `uid`, directly or through
    /// others.
    pub(super) fn deletion_waits_for(&self, entry: &Entry, uid: &str) -> bool {
        let mut visited = HashSet::new();
        let mut open = vec![entry];
        while let Some(entry) = open.pop() {
            for (referrer_uid, referrer) in self.referrers_of(entry) {
                if **referrer_uid == *uid {
                    return true;
                }
                if will_delete_resource(&referrer.object) && visited.insert(referrer_uid) {
                    open.push(referrer);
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
    pub(super) fn cycle_through(&self, start: &str) -> Option<Vec<&str>> {
        let mut names = vec![self.get(start)?.object.metadata.name.as_str()];
        let mut current = start;
        for _ in 0..MAX_CYCLE {
            current = self.awaited.get(current)?;
            names.push(&self.get(current)?.object.metadata.name);
            if current == start {
                return Some(names);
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
