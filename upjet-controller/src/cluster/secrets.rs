//! The Secrets that objects use, and no others.
//!
//! One watch on the metadata of all Secrets says when an entry is out of date. The entry is then
//! fetched on its next use.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use k8s_openapi::{ByteString, api::core::v1, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::core::ApiResource;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use tokio::{sync::Notify, time::Instant};
use upjet_core::SecretData;

use super::api::{Api, ApiError, Request, Verb, revision};
use crate::{
    keys::Topic,
    scheduler::{Scheduler, Subscriptions},
};

/// How long the answer that Secrets can be created in a namespace is trusted.
const WRITABLE_FOR: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(crate) struct Secret {
    pub data: Arc<SecretData>,
    pub r#type: String,
    pub resource_version: String,
    pub owners: Vec<OwnerReference>,
    /// Only our own annotations.
    pub annotations: BTreeMap<String, String>,
}

pub(crate) struct Secrets {
    resource: ApiResource,
    api: Arc<dyn Api>,
    scheduler: Arc<Scheduler>,
    state: Mutex<State>,
    has_changes: Notify,
}

#[derive(Default)]
struct State {
    slots: HashMap<Topic, Slot>,
    /// The watch works, so an entry that it has not mentioned is current.
    is_watching: bool,
    /// When a Secret was last known to be creatable in each namespace.
    writable: HashMap<String, Instant>,
    /// Each Secret that someone has written, by namespace and name, as it was before. It is `None`
    /// unless [`Secrets::compare_changes`] runs.
    changes: Option<HashMap<(String, String), Arc<Secret>>>,
}

#[derive(Default)]
struct Slot {
    content: Content,
    /// The revision of `content`.
    known: u64,
    /// The latest revision that the watch has mentioned.
    announced: u64,
    /// Our own write is under way, and must not wake the writer.
    is_writing: bool,
}

#[derive(Clone, Default)]
enum Content {
    #[default]
    Unknown,
    Absent,
    Present(Arc<Secret>),
}

impl Secrets {
    pub(super) fn new(api: Arc<dyn Api>, scheduler: Arc<Scheduler>) -> Self {
        Self {
            resource: ApiResource::erase::<v1::Secret>(&()),
            api,
            scheduler,
            state: Mutex::default(),
            has_changes: Notify::new(),
        }
    }

    pub(crate) fn resource(&self) -> &ApiResource {
        &self.resource
    }

    /// The Secret, if it exists. It stays cached for as long as an object is subscribed to it.
    pub(crate) async fn get(
        &self,
        subscriptions: &Subscriptions<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Secret>>, ApiError> {
        let topic = Topic::secret(namespace, name);
        subscriptions.add(topic);
        let (content, is_current) = self.with_slot(topic, |slot, is_watching| {
            (slot.content.clone(), is_watching)
        });
        let cached = match content {
            Content::Unknown => return self.fetch(subscriptions, namespace, name).await,
            Content::Absent => None,
            Content::Present(secret) => Some(secret),
        };
        if is_current {
            return Ok(cached);
        }
        match self.fetch(subscriptions, namespace, name).await {
            // While the API server is down, the last copy is the best there is.
            Err(error) if !error.is_permanent() => Ok(cached),
            fetched => fetched,
        }
    }

    /// The Secret as the API server has it now.
    pub(crate) async fn fetch(
        &self,
        subscriptions: &Subscriptions<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Secret>>, ApiError> {
        subscriptions.add(Topic::secret(namespace, name));
        match self.send(Verb::Get, namespace, name).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// Creates `secret`, or merges it into `existing` unless that has changed since it was read.
    pub(crate) async fn write(
        &self,
        mut secret: v1::Secret,
        existing: Option<&Secret>,
    ) -> Result<(), ApiError> {
        let namespace = secret.metadata.namespace.clone().unwrap_or_default();
        let name = secret.metadata.name.clone().unwrap_or_default();
        let verb = match existing {
            None => Verb::Create(json!(secret)),
            Some(existing) => {
                secret.metadata.resource_version = Some(existing.resource_version.clone());
                // A Secret's type cannot change.
                secret.type_ = None;
                Verb::Merge(json!(secret))
            }
        };
        let written = self.send(verb, &namespace, &name).await;
        if written.as_ref().is_err_and(ApiError::is_permanent) {
            self.state.lock().writable.remove(&namespace);
        }
        written.map(drop)
    }

    /// Fails if the API server would refuse to create `secret`.
    pub(crate) async fn check_creatable(&self, secret: v1::Secret) -> Result<(), ApiError> {
        let namespace = secret.metadata.namespace.clone().unwrap_or_default();
        let name = secret.metadata.name.clone().unwrap_or_default();
        let checked = self.state.lock().writable.get(&namespace).copied();
        if checked.is_some_and(|checked| checked.elapsed() < WRITABLE_FOR) {
            return Ok(());
        }
        let request = Request::new(
            Verb::DryRunCreate(json!(secret)),
            &self.resource,
            Some(&namespace),
            &name,
        );
        self.api.send(request).await?;
        let mut state = self.state.lock();
        state
            .writable
            .retain(|_, checked| checked.elapsed() < WRITABLE_FOR);
        state.writable.insert(namespace, Instant::now());
        Ok(())
    }

    pub(crate) async fn delete(&self, namespace: &str, name: &str) -> Result<(), ApiError> {
        self.evict(&[Topic::secret(namespace, name)]);
        match self
            .api
            .send(Request::new(
                Verb::Delete,
                &self.resource,
                Some(namespace),
                name,
            ))
            .await
        {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Drops the Secrets among `topics` from the cache.
    pub(crate) fn evict(&self, topics: &[Topic]) {
        for topic in topics {
            self.state.lock().slots.remove(topic);
        }
    }

    /// The watch saw this Secret written or deleted, or with `is_listed` found it in a list.
    pub(super) fn announce(&self, namespace: &str, name: &str, version: &str, is_listed: bool) {
        let topic = Topic::secret(namespace, name);
        let mut state = self.state.lock();
        let Some(slot) = state.slots.get_mut(&topic) else {
            return;
        };
        // After etcd is restored, a list can show an earlier version than ours.
        if is_listed && revision(version) < slot.known {
            (slot.known, slot.announced) = (0, 0);
        }
        slot.announced = slot.announced.max(revision(version));
        let is_news = slot.announced > slot.known || slot.announced == u64::MAX;
        if !is_news || slot.is_writing {
            return;
        }
        match (std::mem::take(&mut slot.content), &mut state.changes) {
            (Content::Present(former), Some(changes)) => {
                changes
                    .entry((namespace.into(), name.into()))
                    .or_insert(former);
                self.has_changes.notify_one();
            }
            _ => {
                drop(state);
                self.scheduler.publish(topic, None);
            }
        }
    }

    /// While this runs, a write to a Secret wakes its users only if it changed something that they
    /// read. Tools stamp their annotations on credentials that thousands of objects use.
    pub(crate) async fn compare_changes(&self) {
        loop {
            let changes = self.state.lock().changes.replace(HashMap::new());
            for ((namespace, name), former) in changes.into_iter().flatten() {
                let topic = Topic::secret(&namespace, &name);
                if !self.scheduler.dependants().has_any(topic) {
                    continue;
                }
                let now = self.send(Verb::Get, &namespace, &name).await;
                if !now.is_ok_and(|now| now.reads_as(&former)) {
                    self.scheduler.publish(topic, None);
                }
            }
            self.has_changes.notified().await;
        }
    }

    /// A list has ended, and from now on the watch tells every change.
    pub(super) fn listed(&self) {
        let mut state = self.state.lock();
        state.is_watching = true;
        // Versions may have gone back, and the list has not mentioned these.
        for slot in state.slots.values_mut() {
            if matches!(slot.content, Content::Absent) {
                (slot.known, slot.announced) = (0, 0);
            }
        }
    }

    /// The Secrets that are cached as existing.
    pub(super) fn present(&self) -> Vec<Topic> {
        let state = self.state.lock();
        let present = state
            .slots
            .iter()
            .filter(|(_, slot)| matches!(slot.content, Content::Present(_)));
        present.map(|(topic, _)| *topic).collect()
    }

    /// This Secret was deleted while nobody watched.
    pub(super) fn invalidate(&self, topic: Topic) {
        if let Some(slot) = self.state.lock().slots.get_mut(&topic) {
            slot.content = Content::Unknown;
            (slot.known, slot.announced) = (0, 0);
        }
        self.scheduler.publish(topic, None);
    }

    /// While the watch does not work, each use of a Secret asks the API server.
    pub(crate) fn set_watching(&self, is_watching: bool) {
        self.state.lock().is_watching = is_watching;
    }

    async fn send(&self, verb: Verb, namespace: &str, name: &str) -> Result<Arc<Secret>, ApiError> {
        let topic = Topic::secret(namespace, name);
        let is_write = !matches!(verb, Verb::Get);
        let announced_before = self.with_slot(topic, |slot, _| {
            slot.is_writing |= is_write;
            slot.announced
        });
        let request = Request::new(verb, &self.resource, Some(namespace), name);
        let reply = self.api.call::<v1::Secret>(request).await;
        let reply = reply.map(|secret| Arc::new(Secret::from(secret)));

        let (content, known) = match &reply {
            Ok(secret) => {
                let known = revision(&secret.resource_version).max(announced_before);
                (Content::Present(secret.clone()), known)
            }
            Err(error) if !is_write && error.is_not_found() => (Content::Absent, announced_before),
            // A read that failed says nothing about the Secret.
            Err(_) if !is_write => return reply,
            Err(_) => (Content::Unknown, announced_before),
        };
        let changed_meanwhile = self.with_slot(topic, |slot, _| {
            slot.is_writing &= !is_write;
            slot.known = known;
            let changed_meanwhile = slot.announced > known;
            slot.content = if changed_meanwhile {
                Content::Unknown
            } else {
                content
            };
            changed_meanwhile
        });
        // `announce` held this wake-up back, because it could not tell the change from ours.
        if is_write && changed_meanwhile {
            self.scheduler.publish(topic, None);
        }
        reply
    }

    /// `edit` is also told whether the watch works.
    fn with_slot<T>(&self, topic: Topic, edit: impl FnOnce(&mut Slot, bool) -> T) -> T {
        let mut state = self.state.lock();
        let is_watching = state.is_watching;
        edit(state.slots.entry(topic).or_default(), is_watching)
    }
}

impl Secret {
    fn reads_as(&self, other: &Self) -> bool {
        self.data.expose_all().eq(other.data.expose_all())
            && self.r#type == other.r#type
            && self.owners == other.owners
            && self.annotations == other.annotations
    }
}

impl From<v1::Secret> for Secret {
    fn from(secret: v1::Secret) -> Self {
        let data = secret
            .data
            .into_iter()
            .flatten()
            .map(|(key, value)| (key, value.0));
        let mut annotations = secret.metadata.annotations.unwrap_or_default();
        annotations.retain(|name, _| name.starts_with("upjet.rs/"));
        Self {
            data: Arc::new(data.collect()),
            r#type: secret.type_.unwrap_or_default(),
            resource_version: secret.metadata.resource_version.unwrap_or_default(),
            owners: secret.metadata.owner_references.unwrap_or_default(),
            annotations,
        }
    }
}

/// `entries` as the `data` of a Secret.
pub(crate) fn encode<'a>(
    entries: impl IntoIterator<Item = (&'a str, &'a [u8])>,
) -> BTreeMap<String, ByteString> {
    entries
        .into_iter()
        .map(|(key, value)| (key.to_owned(), ByteString(value.to_vec())))
        .collect()
}

/// A Secret's manifest as the API server would store it, with `stringData` moved into `data`.
pub(crate) fn fold_string_data(mut manifest: Json) -> Json {
    let string_data = manifest
        .as_object_mut()
        .and_then(|members| members.remove("stringData"));
    if let Some(Json::Object(texts)) = string_data {
        let entries = texts
            .iter()
            .map(|(key, text)| (key.as_str(), text.as_str().unwrap_or_default().as_bytes()));
        json_patch::merge(&mut manifest["data"], &json!(encode(entries)));
    }
    manifest
}
