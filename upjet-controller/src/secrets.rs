//! The Secrets that objects use, and no others.
//!
//! One watch on the metadata of all Secrets says when an entry is out of date; it is then fetched on its next use.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::{ByteString, api::core::v1, apimachinery::pkg::apis::meta::v1::OwnerReference};
use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use upjet_core::{Digest, SecretData};

use crate::{
    api::{Api, ApiError, Collection, Verb, revision},
    queue::{Queue, Topic},
};

#[derive(Debug)]
pub(crate) struct Secret {
    pub data: Arc<SecretData>,
    pub r#type: String,
    pub resource_version: String,
    pub owners: Vec<OwnerReference>,
    pub annotations: BTreeMap<String, String>,
}

pub(crate) struct Secrets {
    pub collection: Collection,
    api: Arc<dyn Api>,
    queue: Arc<Queue>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    slots: HashMap<Topic, Slot>,
    /// Nothing is remembered until the watch works.
    watching: bool,
    /// While the watch lists again: the entries that it has yet to mention.
    unlisted: HashSet<Topic>,
}

#[derive(Default)]
struct Slot {
    /// `Some(None)` if the Secret is known not to exist.
    cached: Option<Option<Arc<Secret>>>,
    /// The revision of what is cached.
    known: u64,
    /// The latest revision that the watch has mentioned.
    announced: u64,
    /// Our own write is under way, and must not wake the writer.
    writing: bool,
}

pub(crate) fn topic(namespace: &str, name: &str) -> Topic {
    Digest::of(("secret", namespace, name))
}

/// `data` as the `data` of a Secret.
pub(crate) fn encode<'a>(data: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Json {
    data.into_iter()
        .map(|(key, value)| (key, json!(ByteString(value.to_vec()))))
        .collect()
}

/// A Secret's manifest as the API server would store it, with `stringData` moved into `data`.
pub(crate) fn fold_string_data(mut manifest: Json) -> Json {
    if let Some(Json::Object(text)) = manifest
        .as_object_mut()
        .and_then(|members| members.remove("stringData"))
    {
        let entries = text
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default().as_bytes()));
        json_patch::merge(&mut manifest["data"], &encode(entries));
    }
    manifest
}

impl Secrets {
    pub(crate) fn new(api: Arc<dyn Api>, queue: Arc<Queue>) -> Self {
        Self {
            collection: Collection::new("", "v1", "Secret", "secrets"),
            api,
            queue,
            state: Mutex::default(),
        }
    }

    /// The Secret, if it exists. Subscribe to its [`topic`] first, for the entry lives as long as its dependants.
    pub(crate) async fn get(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Secret>>, ApiError> {
        let cached = self
            .state
            .lock()
            .slots
            .get(&topic(namespace, name))
            .and_then(|slot| slot.cached.clone());
        match cached {
            Some(secret) => Ok(secret),
            None => self.fetch(namespace, name).await,
        }
    }

    /// The Secret as the API server has it now.
    pub(crate) async fn fetch(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Secret>>, ApiError> {
        match self.exchange(Verb::Get, namespace, name).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// Creates or patches a Secret.
    pub(crate) async fn write(
        &self,
        verb: Verb,
        namespace: &str,
        name: &str,
    ) -> Result<(), ApiError> {
        self.exchange(verb, namespace, name).await.map(drop)
    }

    pub(crate) async fn delete(&self, namespace: &str, name: &str) -> Result<(), ApiError> {
        self.evict(topic(namespace, name));
        match self
            .api
            .send(self.collection.request(Verb::Delete, Some(namespace), name))
            .await
        {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) fn evict(&self, topic: Topic) {
        self.state.lock().slots.remove(&topic);
    }

    /// The watch saw this Secret written or deleted.
    pub(crate) fn announce(&self, namespace: &str, name: &str, resource_version: &str) {
        let (topic, mut state) = (topic(namespace, name), self.state.lock());
        state.unlisted.remove(&topic);
        let Some(slot) = state.slots.get_mut(&topic) else {
            return;
        };
        slot.announced = slot.announced.max(revision(resource_version));
        if (slot.announced > slot.known || slot.announced == u64::MAX) && !slot.writing {
            slot.cached = None;
            self.queue.publish(topic);
        }
    }

    pub(crate) fn list_began(&self) {
        let mut state = self.state.lock();
        let existing = state
            .slots
            .iter()
            .filter(|(_, slot)| matches!(slot.cached, Some(Some(_))));
        state.unlisted = existing.map(|(topic, _)| *topic).collect();
    }

    /// What the list did not mention was deleted while nobody watched.
    pub(crate) fn list_ended(&self) {
        let mut state = self.state.lock();
        state.watching = true;
        for topic in std::mem::take(&mut state.unlisted) {
            state
                .slots
                .entry(topic)
                .and_modify(|slot| slot.cached = None);
            self.queue.publish(topic);
        }
    }

    async fn exchange(
        &self,
        verb: Verb,
        namespace: &str,
        name: &str,
    ) -> Result<Arc<Secret>, ApiError> {
        let (topic, writes) = (topic(namespace, name), !matches!(verb, Verb::Get));
        let announced_before = self.with_slot(topic, |slot, _| {
            slot.writing |= writes;
            slot.announced
        });
        let reply = self
            .api
            .call::<v1::Secret>(self.collection.request(verb, Some(namespace), name))
            .await;
        let reply = reply.map(|secret| Arc::new(Secret::from(secret)));
        self.with_slot(topic, |slot, watching| {
            slot.writing &= !writes;
            let (known, content) = match &reply {
                Ok(secret) => (
                    revision(&secret.resource_version).max(announced_before),
                    Some(Some(secret.clone())),
                ),
                Err(error) => (
                    announced_before,
                    (error.is_not_found() && !writes).then_some(None),
                ),
            };
            slot.known = known;
            slot.cached = content.filter(|_| watching && slot.announced <= known);
            if writes && slot.announced > known {
                self.queue.publish(topic);
            }
        });
        reply
    }

    fn with_slot<T>(&self, topic: Topic, edit: impl FnOnce(&mut Slot, bool) -> T) -> T {
        let mut state = self.state.lock();
        let watching = state.watching;
        edit(state.slots.entry(topic).or_default(), watching)
    }
}

impl From<v1::Secret> for Secret {
    fn from(secret: v1::Secret) -> Self {
        Self {
            data: Arc::new(
                secret
                    .data
                    .into_iter()
                    .flatten()
                    .map(|(key, value)| (key, value.0))
                    .collect(),
            ),
            r#type: secret.type_.unwrap_or_default(),
            resource_version: secret.metadata.resource_version.unwrap_or_default(),
            owners: secret.metadata.owner_references.unwrap_or_default(),
            annotations: secret
                .metadata
                .annotations
                .into_iter()
                .flatten()
                .filter(|(name, _)| name.starts_with("upjet.rs/"))
                .collect(),
        }
    }
}
