//! The cache of managed resources, which tells the scheduler of every change.

use std::sync::Arc;

use parking_lot::Mutex;
use upjet_core::{Digest, Managed, managed::Spec};

use super::{api::revision, provider_configs::ConfigKey, secrets::Secrets, store::Store};
use crate::{
    keys::{KindId, LaneId, Topic, Trigger, Uid},
    kinds::Kinds,
    lifecycle::{
        conditions::ConditionType,
        references::{Resolution, Resolver},
    },
    scheduler::{Forget, Memory, Scheduler, Subscriptions},
};

pub(crate) struct Objects {
    store: Mutex<Store>,
    kinds: Arc<Kinds>,
    scheduler: Arc<Scheduler>,
    secrets: Arc<Secrets>,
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
    pub(super) fn new(kinds: Arc<Kinds>, scheduler: Arc<Scheduler>, secrets: Arc<Secrets>) -> Self {
        Self {
            store: Mutex::default(),
            kinds,
            scheduler,
            secrets,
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

    /// The other objects of this kind, in either scope, with this external name.
    pub(crate) fn namesakes(
        &self,
        kind: KindId,
        external_name: &str,
        except: &str,
    ) -> Vec<Arc<Managed>> {
        let store = self.store.lock();
        let others = store
            .with_external_name(kind, external_name)
            .filter(|(uid, _)| ***uid != *except);
        others.map(|(_, entry)| entry.object.clone()).collect()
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

    /// Stores a version of an object, unless a later one is known. Returns its UID if the caller
    /// must queue it.
    pub(crate) fn put(&self, kind: KindId, object: Arc<Managed>, source: Source) -> Option<Uid> {
        let lane = ConfigKey::of(&object)
            .as_ref()
            .map(LaneId::of)
            .unwrap_or_default();
        let mut store = self.store.lock();
        let is_accepted = match store.get(&object.metadata.uid) {
            Some(known) => source == Source::List || is_later(&object, &known.object),
            // A reply must not bring back an object that the watch saw deleted.
            None => source != Source::Reply,
        };
        if !is_accepted {
            return None;
        }
        let (uid, old) = store.put(kind, object.clone(), lane);
        let is_due = self.scheduler.track(&uid, kind, lane, Trigger::of(&object));
        drop(store);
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
        let namespace = entry.object.metadata.namespace.as_deref();
        self.scheduler
            .publish(Topic::any_object(entry.kind, namespace), None);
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
        store.set_awaited(&object.metadata.uid, resolution.awaits.clone());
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
