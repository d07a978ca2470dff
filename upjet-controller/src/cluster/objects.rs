//! The cache of managed resources, which tells the scheduler of every change.

use std::sync::Arc;

use parking_lot::Mutex;
use upjet_core::{
    Digest, Managed,
    managed::{Spec, annotation},
};

use super::{
    api::revision,
    provider_configs::{ConfigKey, Rechecks},
    secrets::Secrets,
    store::{Entry, Store},
};
use crate::{
    keys::{GroupId, KindId, LaneId, Topic, Trigger, Uid},
    kinds::Kinds,
    lifecycle::{
        binding,
        conditions::ConditionType,
        config_health::{self, Tally, Testimony},
        conflict::Claim,
        deletion::{Referrers, will_delete_resource},
        record,
        references::{Resolution, Resolver, named_targets},
    },
    scheduler::{Forget, Memory, Scheduler, Subscriptions},
};

pub(crate) struct Objects {
    store: Mutex<Store>,
    kinds: Arc<Kinds>,
    scheduler: Arc<Scheduler>,
    secrets: Arc<Secrets>,
    rechecks: Arc<Rechecks>,
}

/// Where a version of an object came from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    List,
    Watch,
    /// The reply to a request of ours.
    Reply,
}

impl Objects {
    pub(super) fn new(
        kinds: Arc<Kinds>,
        scheduler: Arc<Scheduler>,
        secrets: Arc<Secrets>,
        rechecks: Arc<Rechecks>,
    ) -> Self {
        Self {
            store: Mutex::default(),
            kinds,
            scheduler,
            secrets,
            rechecks,
        }
    }

    pub(crate) fn get(&self, uid: &str) -> Option<(KindId, Arc<Managed>)> {
        self.store
            .lock()
            .get(uid)
            .map(|entry| (entry.kind, entry.object.clone()))
    }

    pub(crate) fn all(&self) -> Vec<(KindId, Arc<Managed>)> {
        self.store
            .lock()
            .entries()
            .map(|(_, entry)| (entry.kind, entry.object.clone()))
            .collect()
    }

    pub(crate) fn uids_of(&self, kind: KindId) -> Vec<Uid> {
        let store = self.store.lock();
        let entries = store.entries().filter(|(_, entry)| entry.kind == kind);
        entries.map(|(uid, _)| uid.clone()).collect()
    }

    /// The objects whose claim to the same resource is better than `claim`, which is `uid`'s. At
    /// most `limit` are returned.
    pub(crate) fn better_claims(&self, claim: Claim, uid: &str, limit: usize) -> Vec<Arc<Managed>> {
        let store = self.store.lock();
        store
            .better_claims(claim, uid)
            .take(limit)
            .map(|entry| entry.object.clone())
            .collect()
    }

    /// Up to `limit` other objects of this provider config whose resources would show whether it
    /// still leads to `place`.
    pub(crate) fn witnesses(
        &self,
        config: &ConfigKey,
        place: &str,
        except: &str,
        limit: usize,
    ) -> Vec<Uid> {
        let lane = LaneId::of(config);
        let place = Some(Topic::place(place));
        let store = self.store.lock();
        let entries = store.entries().filter(|(uid, entry)| {
            entry.witness_of == place && entry.lane == lane && ***uid != *except
        });
        entries.take(limit).map(|(uid, _)| uid.clone()).collect()
    }

    /// The objects that refer to the one with this UID, which is woken when one of them goes.
    pub(crate) fn referrers(&self, uid: &str, subscriptions: &Subscriptions) -> Referrers {
        let store = self.store.lock();
        let mut referrers = Referrers::default();
        let Some(entry) = store.get(uid) else {
            return referrers;
        };
        subscriptions.add(Topic::referrers_of(entry.topic()));
        for (referrer_uid, referrer) in store.referrers_of(entry) {
            referrers.any_live |= !referrer.object.is_deleting();
            // In a cycle, each would wait for the next.
            if will_delete_resource(&referrer.object)
                && **referrer_uid != *uid
                && !store.deletion_waits_for(referrer, uid)
            {
                let kind = &self.kinds.get(referrer.kind).resource.kind;
                referrers
                    .deleting
                    .push(format!("{kind} {}", referrer.object.metadata.name));
            }
        }
        referrers
    }

    /// The last version of an object that had our annotations, if it has lost them.
    pub(crate) fn before_replace(&self, uid: &str) -> Option<Arc<Managed>> {
        self.store.lock().get(uid)?.before_replace.clone()
    }

    /// How many objects hold our finalizer and name this provider config.
    pub(crate) fn count_users_of(&self, key: &ConfigKey) -> usize {
        let lane = LaneId::of(key);
        let store = self.store.lock();
        let users = store.entries().filter(|(_, entry)| entry.lane == lane);
        users
            .filter(|(_, entry)| entry.object.metadata.finalizer_index.is_some())
            .count()
    }

    /// What the objects of this provider config say about it.
    pub(crate) fn tally(&self, key: &ConfigKey) -> Tally {
        self.store.lock().tally(LaneId::of(key))
    }

    /// Why objects say that this provider config fails: `current` if one still says so, so that the
    /// answer does not change for nothing.
    pub(crate) fn complaint(&self, key: &ConfigKey, current: &str) -> String {
        let lane = LaneId::of(key);
        let objects: Vec<_> = {
            let store = self.store.lock();
            let entries = store.entries().map(|(_, entry)| entry);
            let failing = entries.filter(|it| it.lane == lane && it.testimony == Testimony::Fails);
            failing.map(|entry| entry.object.clone()).collect()
        };
        let mut complaint = String::new();
        for object in objects {
            complaint = config_health::complaint(&object);
            if complaint == current {
                break;
            }
        }
        complaint
    }

    /// Stores a version of an object, unless a later one is known. Returns its UID if the caller
    /// must queue it.
    pub(crate) fn put(&self, kind: KindId, object: Arc<Managed>, source: Source) -> Option<Uid> {
        let mut entry = self.entry(kind, object.clone());
        let lane = entry.lane;
        let mut store = self.store.lock();
        let is_accepted = match store.get(&object.metadata.uid) {
            Some(known) => source == Source::List || is_later(&object, &known.object),
            // A reply must not bring back an object that the watch saw deleted.
            None => source != Source::Reply,
        };
        if !is_accepted {
            return None;
        }
        if let Some(known) = store.get(&object.metadata.uid) {
            let former = known.before_replace.as_ref().unwrap_or(&known.object);
            if record::was_replaced(former, &object) {
                entry.before_replace = Some(former.clone());
                entry.claim = known.claim;
            }
        }
        let known = store.get(&object.metadata.uid);
        let has_news = entry.testimony == Testimony::Fails
            || known.is_none_or(|known| (known.lane, known.testimony) != (lane, entry.testimony));
        let (uid, old) = store.put(entry);
        let group = GroupId::of(kind, object.metadata.namespace.as_deref());
        let is_due = self
            .scheduler
            .track(&uid, kind, (lane, group), Trigger::of(&object));
        drop(store);
        if has_news {
            let versions = old.iter().chain([&object]);
            self.rechecks
                .add(versions.filter_map(|it| ConfigKey::of(it)));
        }
        self.wake_referrers(kind, &uid, old.as_deref(), &object);
        is_due.then_some(uid)
    }

    pub(crate) fn remove(&self, uid: &str) {
        let mut store = self.store.lock();
        let Some((uid, entry)) = store.remove(uid) else {
            return;
        };
        self.scheduler.untrack(&uid, self);
        drop(store);
        self.rechecks.add(ConfigKey::of(&entry.object));
        let namespace = entry.object.metadata.namespace.as_deref();
        self.scheduler
            .publish(Topic::any_object(entry.kind, namespace), None);
        for target in entry.targets {
            self.scheduler.publish(Topic::referrers_of(target), None);
        }
    }

    /// Fills in what the references in `spec`, which is `object`'s, resolve to.
    pub(crate) fn resolve_references(
        &self,
        kind: KindId,
        object: &Managed,
        spec: &mut Spec,
        subscriptions: &Subscriptions,
    ) -> Resolution {
        // Subscribing under this lock means that no change of a target slips in between.
        let mut store = self.store.lock();
        let mut resolution =
            Resolver::new(self.kinds.catalog(), &*store, kind, object).resolve(spec);
        for topic in &resolution.topics {
            subscriptions.add(*topic);
        }
        store.set_awaited(&object.metadata.uid, resolution.unready_target.clone());
        if let Some(names) = store.cycle_through(&object.metadata.uid) {
            resolution.errors.push(format!(
                "the references form a cycle: {}",
                names.join(" -> ")
            ));
        }
        resolution
    }

    fn entry(&self, kind: KindId, object: Arc<Managed>) -> Entry {
        let binding = binding::stored(&object);
        let can_be_witness = |binding: &&upjet_state::Binding| {
            binding.assigned.is_some() && !object.is_marked(annotation::PAUSED)
        };
        let place = binding
            .as_ref()
            .filter(can_be_witness)
            .and_then(|binding| binding.place.as_deref());
        let is_logical = self.kinds.get(kind).kind.logical;
        Entry {
            kind,
            lane: ConfigKey::of(&object)
                .as_ref()
                .map(LaneId::of)
                .unwrap_or_default(),
            testimony: Testimony::of(&object),
            claim: if is_logical {
                None
            } else {
                Claim::of(kind.position(), &object, binding.as_ref())
            },
            before_replace: None,
            witness_of: place.map(Topic::place),
            targets: named_targets(self.kinds.catalog(), kind, &object).into(),
            object,
        }
    }

    /// Wakes the objects that refer to `new`, if it is ready and what they can read has changed.
    fn wake_referrers(&self, kind: KindId, uid: &Uid, old: Option<&Managed>, new: &Managed) {
        let namespace = new.metadata.namespace.as_deref();
        let topics = [
            Topic::object(kind, namespace, &new.metadata.name),
            Topic::any_object(kind, namespace),
        ];
        if !topics
            .iter()
            .any(|topic| self.scheduler.dependants().has_any(*topic))
        {
            return;
        }
        let readable = as_target(new);
        if readable.is_some() && readable != old.and_then(as_target) {
            for topic in topics {
                self.scheduler.publish(topic, Some(uid));
            }
        }
    }
}

impl Forget for Objects {
    fn forget(&self, kind: KindId, uid: &Uid, memory: Memory) {
        let unused = self.scheduler.dependants().unsubscribe(uid, memory.topics);
        self.secrets.evict(&unused);
        self.kinds.get(kind).connecter.forget(uid);
    }
}

/// A resource version that is no number cannot be ordered, and counts as later.
fn is_later(object: &Managed, known: &Managed) -> bool {
    let version = revision(&object.metadata.resource_version);
    version == u64::MAX || version > revision(&known.metadata.resource_version)
}

/// A digest of all that a reference can read from `object`; `None` until it is ready.
fn as_target(object: &Managed) -> Option<Digest> {
    let status = object.status();
    ConditionType::Ready
        .holds(&status)
        .then(|| Digest::of((Trigger::of(object), status.at_provider)))
}
