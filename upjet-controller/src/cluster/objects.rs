//! The cache of managed resources, which tells the scheduler of every change.

use std::sync::Arc;

use parking_lot::Mutex;
use upjet_core::{Digest, Managed, managed::Spec};

use super::{
    api::revision,
    entry::Entry,
    provider_configs::{ConfigKey, Rechecks},
    secrets::Secrets,
    store::{Store, topic_of},
};
use crate::{
    keys::{GroupId, KindId, LaneId, Topic, Trigger, Uid},
    kinds::Kinds,
    lifecycle::{
        conditions::{ConditionType, Standing},
        config_health::{self, Tally, Testimony},
        conflict::Claim,
        deletion::Referrers,
        references::{Resolution, Resolver},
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
        let store = self.store.lock();
        let entry = store.get(uid)?;
        Some((entry.kind, Arc::new(entry.object(uid))))
    }

    pub(crate) fn contains(&self, uid: &str) -> bool {
        self.store.lock().get(uid).is_some()
    }

    /// The cached version of `object`, if that is a later one.
    pub(crate) fn later_than(&self, object: &Managed) -> Option<Arc<Managed>> {
        let (store, uid) = (self.store.lock(), &object.metadata.uid);
        let entry = store.get(uid)?;
        let is_later = entry.revision > revision(&object.metadata.resource_version);
        is_later.then(|| Arc::new(entry.object(uid)))
    }

    /// Every object, unpacked, which takes several times the memory of the cache.
    pub(crate) fn all(&self) -> Vec<(KindId, Arc<Managed>)> {
        let store = self.store.lock();
        let unpack = |(uid, entry): (&Uid, &Entry)| (entry.kind, Arc::new(entry.object(uid)));
        store.entries().map(unpack).collect()
    }

    /// How the objects stand whose UIDs are `wanted`.
    pub(crate) fn standings(&self, wanted: impl Fn(&str) -> bool) -> Vec<(KindId, Standing)> {
        let store = self.store.lock();
        let entries = store.entries().filter(|(uid, _)| wanted(uid));
        entries.map(|(_, it)| (it.kind, it.standing)).collect()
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
            .map(Arc::new)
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
        let topic = topic_of(entry.kind, &entry.object(uid));
        subscriptions.add(Topic::referrers_of(topic));
        for (referrer_uid, referrer) in store.referrers_of(topic) {
            referrers.any_live |= !referrer.is_deleting;
            if !referrer.will_delete_resource || **referrer_uid == *uid {
                continue;
            }
            let object = referrer.object(referrer_uid);
            // In a cycle, each would wait for the next.
            if !store.deletion_waits_for(topic_of(referrer.kind, &object), uid) {
                let kind = &self.kinds.get(referrer.kind).resource.kind;
                let name = &object.metadata.name;
                referrers.deleting.push(format!("{kind} {name}"));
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
        users.filter(|(_, entry)| entry.has_finalizer).count()
    }

    /// What the objects of this provider config say about it.
    pub(crate) fn tally(&self, key: &ConfigKey) -> Tally {
        self.store.lock().tally(LaneId::of(key))
    }

    /// Why objects say that this provider config fails: `current` if one still says so, so that the
    /// answer does not change for nothing.
    pub(crate) fn complaint(&self, key: &ConfigKey, current: &str) -> String {
        let lane = LaneId::of(key);
        let failing: Vec<Uid> = {
            let store = self.store.lock();
            let fails = |it: &Entry| it.lane == lane && it.testimony == Testimony::Fails;
            let failing = store.entries().filter(|(_, entry)| fails(entry));
            failing.map(|(uid, _)| uid.clone()).collect()
        };
        let mut complaint = String::new();
        for (_, object) in failing.iter().filter_map(|uid| self.get(uid)) {
            complaint = config_health::complaint(&object);
            if complaint == current {
                break;
            }
        }
        complaint
    }

    /// Stores a version of an object, unless a later one is known. Returns its UID if the caller
    /// must queue it.
    pub(crate) fn put(&self, kind: KindId, object: &Managed, source: Source) -> Option<Uid> {
        // Each write of ours comes back twice, and the second is not worth an entry.
        if !accepts(&self.store.lock(), object, source) {
            return None;
        }
        let mut entry = Entry::new(&self.kinds, kind, object);
        let lane = entry.lane;
        let mut store = self.store.lock();
        if !accepts(&store, object, source) {
            return None;
        }
        let known = store.get(&object.metadata.uid);
        let old = known.map(|known| known.object(&object.metadata.uid));
        if let Some((known, old)) = known.zip(old.as_ref()) {
            entry.follow(known, old, object);
        }
        let has_news = entry.testimony == Testimony::Fails
            || known.is_none_or(|known| (known.lane, known.testimony) != (lane, entry.testimony));
        let uid = store.put(entry, object, self.kinds.get(kind).is_target);
        let group = GroupId::of(kind, object.metadata.namespace.as_deref());
        let is_due = self
            .scheduler
            .track(&uid, kind, (lane, group), Trigger::of(object));
        drop(store);
        if has_news {
            let versions = old.iter().chain([object]);
            self.rechecks.add(versions.filter_map(ConfigKey::of));
        }
        self.wake_referrers(kind, &uid, old.as_ref(), object);
        is_due.then_some(uid)
    }

    pub(crate) fn remove(&self, uid: &str) {
        let mut store = self.store.lock();
        let Some((uid, entry, object)) = store.remove(uid) else {
            return;
        };
        self.scheduler.untrack(&uid, self);
        drop(store);
        self.rechecks.add(ConfigKey::of(&object));
        let namespace = object.metadata.namespace.as_deref();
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

fn accepts(store: &Store, object: &Managed, source: Source) -> bool {
    match store.get(&object.metadata.uid) {
        Some(_) if source == Source::List => true,
        Some(known) => known.is_before(revision(&object.metadata.resource_version)),
        // A reply must not bring back an object that the watch saw deleted.
        None => source != Source::Reply,
    }
}

/// A digest of all that a reference can read from `object`; `None` until it is ready.
fn as_target(object: &Managed) -> Option<Digest> {
    let status = object.status();
    ConditionType::Ready
        .holds(&status)
        .then(|| Digest::of((Trigger::of(object), status.at_provider)))
}
