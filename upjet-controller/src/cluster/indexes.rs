//! Feeds the events of watches to the caches.

use std::{collections::HashSet, hash::Hash};

use k8s_openapi::api::core::v1;
use kube::{ResourceExt, api::PartialObjectMeta};
use kube_runtime::watcher::Event;
use serde::de::DeserializeOwned;
use upjet_core::{Digest, Managed, Scope};

use super::{
    objects::{Objects, Source},
    provider_configs::{ConfigKey, ConfigKind, ProviderConfig, ProviderConfigs, Usage},
    secrets::Secrets,
};
use crate::{
    keys::{KindId, Topic, Uid},
    lifecycle::requeue::is_settled,
    scheduler::{Priority, Scheduler},
};

/// A cache that one watch keeps current.
pub(crate) trait Index {
    type Item: DeserializeOwned;
    type Key: Eq + Hash;

    fn key(&self, item: &Self::Item) -> Self::Key;

    /// The keys of all that the cache holds from this watch.
    fn keys(&self) -> Vec<Self::Key>;

    fn apply(&mut self, item: Self::Item, arrival: Arrival);

    /// The item is gone, and its last version was not seen.
    fn remove(&mut self, key: Self::Key);

    fn delete(&mut self, item: Self::Item) {
        self.remove(self.key(&item));
    }

    fn list_ended(&mut self) {}
}

/// How an item came.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arrival {
    /// In a list, and the cache did not have it.
    FirstListed,
    ListedAgain,
    Watched,
}

/// Turns watch events into calls of an [`Index`]. When a watch lists again, what the list does not
/// mention was deleted while nobody watched.
pub(crate) struct Indexer<I: Index> {
    index: I,
    unlisted: HashSet<I::Key>,
}

pub(crate) struct ObjectIndex<'a> {
    objects: &'a Objects,
    scheduler: &'a Scheduler,
    kind: KindId,
    /// The listed objects that are at rest, whose polls are spread out once the list has ended.
    settled: Vec<Uid>,
}

pub(crate) struct ConfigIndex<'a>(pub &'a ProviderConfigs, pub ConfigKind);

pub(crate) struct UsageIndex<'a>(pub &'a ProviderConfigs, pub Scope);

pub(crate) struct SecretIndex<'a>(pub &'a Secrets);

impl<I: Index> Indexer<I> {
    pub(crate) fn new(index: I) -> Self {
        Self {
            index,
            unlisted: HashSet::new(),
        }
    }

    pub(crate) fn handle(&mut self, event: Event<I::Item>) {
        match event {
            Event::Init => self.unlisted = self.index.keys().into_iter().collect(),
            Event::InitApply(item) => {
                let was_known = self.unlisted.remove(&self.index.key(&item));
                let arrival = if was_known {
                    Arrival::ListedAgain
                } else {
                    Arrival::FirstListed
                };
                self.index.apply(item, arrival);
            }
            Event::InitDone => {
                for key in std::mem::take(&mut self.unlisted) {
                    self.index.remove(key);
                }
                self.index.list_ended();
            }
            Event::Apply(item) => self.index.apply(item, Arrival::Watched),
            Event::Delete(item) => self.index.delete(item),
        }
    }
}

impl<'a> ObjectIndex<'a> {
    pub(crate) fn new(objects: &'a Objects, scheduler: &'a Scheduler, kind: KindId) -> Self {
        Self {
            objects,
            scheduler,
            kind,
            settled: Vec::new(),
        }
    }
}

impl Index for ObjectIndex<'_> {
    type Item = Managed;
    type Key = Uid;

    fn key(&self, object: &Managed) -> Uid {
        object.metadata.uid.as_str().into()
    }

    fn keys(&self) -> Vec<Uid> {
        self.objects.uids_of(self.kind)
    }

    fn apply(&mut self, object: Managed, arrival: Arrival) {
        let is_at_rest = arrival == Arrival::FirstListed && is_settled(&object, &object.status());
        let source = if arrival == Arrival::Watched {
            Source::Watch
        } else {
            Source::List
        };
        match self.objects.put(self.kind, &object, source) {
            Some(uid) if is_at_rest => self.settled.push(uid),
            Some(uid) => self.scheduler.wake([&uid], Priority::Urgent),
            None => {}
        }
    }

    fn remove(&mut self, uid: Uid) {
        self.objects.remove(&uid);
    }

    fn list_ended(&mut self) {
        self.scheduler.spread(&std::mem::take(&mut self.settled));
    }
}

impl Index for ConfigIndex<'_> {
    type Item = ProviderConfig;
    type Key = ConfigKey;

    fn key(&self, config: &ProviderConfig) -> ConfigKey {
        config.key(self.1)
    }

    fn keys(&self) -> Vec<ConfigKey> {
        self.0
            .keys()
            .into_iter()
            .filter(|key| key.kind == self.1)
            .collect()
    }

    fn apply(&mut self, config: ProviderConfig, _: Arrival) {
        self.0.put(self.1, config);
    }

    fn remove(&mut self, key: ConfigKey) {
        self.0.remove(&key);
    }
}

impl Index for UsageIndex<'_> {
    type Item = Usage;
    type Key = Digest;

    fn key(&self, usage: &Usage) -> Digest {
        Digest::of(usage.user())
    }

    fn keys(&self) -> Vec<Digest> {
        self.0.users_in(self.1)
    }

    fn apply(&mut self, usage: Usage, _: Arrival) {
        self.0.warn_if_unserved(&usage);
        self.0.set_usage(self.key(&usage), usage.config());
    }

    fn remove(&mut self, user: Digest) {
        self.0.set_usage(user, None);
    }
}

impl Index for SecretIndex<'_> {
    type Item = PartialObjectMeta<v1::Secret>;
    type Key = Topic;

    fn key(&self, secret: &Self::Item) -> Topic {
        Topic::secret(&secret.namespace().unwrap_or_default(), &secret.name_any())
    }

    fn keys(&self) -> Vec<Topic> {
        self.0.present()
    }

    fn apply(&mut self, secret: Self::Item, arrival: Arrival) {
        self.0.announce(
            &secret.namespace().unwrap_or_default(),
            &secret.name_any(),
            &secret.resource_version().unwrap_or_default(),
            arrival != Arrival::Watched,
        );
    }

    fn remove(&mut self, topic: Topic) {
        self.0.invalidate(topic);
    }

    fn delete(&mut self, secret: Self::Item) {
        self.apply(secret, Arrival::Watched);
    }

    fn list_ended(&mut self) {
        self.0.listed();
    }
}
