//! Provider configs and their usages, as last seen.

mod accounting;
mod credentials;
mod key;
mod rechecks;
mod usage;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{api::ObjectMeta, core::ApiResource};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value as Json;
use upjet_core::{
    ConfigRules, Credentials, Digest, Scope,
    managed::{ConditionStatus, Status},
};

use self::usage::UsageCounts;
pub(crate) use self::{
    accounting::Accountant,
    credentials::CredentialsResolver,
    key::{ConfigKey, ConfigKind},
    rechecks::Rechecks,
    usage::{Usage, usage_manifest},
};
use crate::{
    cluster::events::EventSubject,
    keys::Topic,
    kinds::{Kinds, api_resource},
    lifecycle::warnings::Warned,
    scheduler::Scheduler,
};

/// A provider config of any of the three kinds.
#[derive(Deserialize)]
pub(crate) struct ProviderConfig {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Json,
    #[serde(default)]
    pub status: Json,
}

pub(crate) struct ProviderConfigs {
    kinds: Arc<Kinds>,
    scheduler: Arc<Scheduler>,
    /// A namespaced ProviderConfig may set anything.
    trusts_tenants: bool,
    resources: [ApiResource; 3],
    usage_resources: [ApiResource; 2],
    state: Mutex<State>,
    pub rechecks: Arc<Rechecks>,
}

#[derive(Default)]
struct State {
    configs: HashMap<ConfigKey, Entry>,
    usages: UsageCounts,
    /// The group and kind of each object that a usage has named.
    used_kinds: HashSet<Digest>,
}

struct Entry {
    config: Arc<ProviderConfig>,
    /// Its credentials, with a digest of what they were made from.
    resolved: Option<(Digest, Arc<Credentials>)>,
    /// It was ready when this process first saw it, and its spec has not changed since.
    was_ready: bool,
    warned: Warned,
}

impl ProviderConfig {
    fn parsed_status(&self) -> Status {
        Status::deserialize(&self.status).unwrap_or_default()
    }

    fn is_ready(&self) -> bool {
        self.parsed_status()
            .condition("Ready")
            .is_some_and(|ready| {
                ready.status == ConditionStatus::True
                    && ready.observed_generation == self.metadata.generation
            })
    }

    pub(crate) fn key(&self, kind: ConfigKind) -> ConfigKey {
        ConfigKey {
            kind,
            namespace: self.metadata.namespace.clone(),
            name: self.metadata.name.clone().unwrap_or_default(),
        }
    }
}

impl ProviderConfigs {
    pub(super) fn new(kinds: Arc<Kinds>, scheduler: Arc<Scheduler>, trusts_tenants: bool) -> Self {
        let resource = |scope, kind: &str| {
            let plural = format!("{}s", kind.to_lowercase());
            api_resource(&kinds.catalog().root(scope), "v1beta1", kind, &plural)
        };
        Self {
            resources: ConfigKind::ALL.map(|kind| resource(kind.scope(), kind.name())),
            usage_resources: Scope::ALL.map(|scope| resource(scope, "ProviderConfigUsage")),
            kinds,
            scheduler,
            trusts_tenants,
            state: Mutex::default(),
            rechecks: Arc::default(),
        }
    }

    pub(crate) fn resource(&self, kind: ConfigKind) -> &ApiResource {
        &self.resources[kind as usize]
    }

    pub(crate) fn usage_resource(&self, scope: Scope) -> &ApiResource {
        &self.usage_resources[scope as usize]
    }

    pub(crate) fn keys(&self) -> Vec<ConfigKey> {
        self.state.lock().configs.keys().cloned().collect()
    }

    /// Stores a config, and wakes its users if its spec has changed.
    pub(crate) fn put(&self, kind: ConfigKind, config: ProviderConfig) {
        let key = config.key(kind);
        let mut state = self.state.lock();
        let old = state.configs.remove(&key);
        let has_changed = old
            .as_ref()
            .is_none_or(|old| old.config.spec != config.spec);
        let config = Arc::new(config);
        let entry = match old {
            Some(old) => Entry {
                config,
                was_ready: old.was_ready && !has_changed,
                ..old
            },
            None => Entry {
                was_ready: config.is_ready(),
                config,
                resolved: None,
                warned: Warned::default(),
            },
        };
        state.configs.insert(key.clone(), entry);
        drop(state);
        if has_changed {
            self.scheduler.publish(Topic::provider_config(&key), None);
        }
        self.rechecks.add([key]);
    }

    pub(crate) fn remove(&self, key: &ConfigKey) {
        let removed = self.state.lock().configs.remove(key);
        if let Some((_, credentials)) = removed.and_then(|entry| entry.resolved) {
            self.kinds.retire(&credentials);
        }
        self.scheduler.publish(Topic::provider_config(key), None);
    }

    /// The config that the usage of the managed resource with this UID names.
    pub(crate) fn usage(&self, user: &str) -> Option<Arc<ConfigKey>> {
        self.state
            .lock()
            .usages
            .config_of(Digest::of(user))
            .cloned()
    }

    /// The UIDs of the managed resources with a usage in this scope.
    pub(crate) fn users_in(&self, scope: Scope) -> Vec<Digest> {
        self.state.lock().usages.users_in(scope)
    }

    /// Notes which config a managed resource's usage names, or that it has no usage.
    pub(crate) fn set_usage(&self, user: Digest, key: Option<ConfigKey>) {
        let former = self.state.lock().usages.set(user, key.clone());
        self.rechecks.add(former.into_iter().chain(key));
    }

    /// Says once for each kind that it has objects and is not served, as when it was dropped from
    /// the provider's definition. We may have no right to list it, but its usages show it.
    pub(crate) fn warn_if_unserved(&self, usage: &Usage) {
        let user = &usage.resource_ref;
        let Some((group, _)) = user.api_version.split_once('/') else {
            return;
        };
        let kind = Digest::of((group, &user.kind));
        if usage.config().is_none() || !self.state.lock().used_kinds.insert(kind) {
            return;
        }
        let mut served = self.kinds.iter().map(|kind| &kind.resource);
        if !served.any(|it| it.group == group && it.kind == user.kind) {
            tracing::warn!(
                example = user.name,
                "{}.{group} has objects and is not served here; unless another provider serves it, \
                 nobody manages or deletes their resources",
                user.kind
            );
        }
    }

    /// Notes a provider's warning about a config. Returns whom to tell, if it is news.
    pub(crate) fn first_warning(&self, key: &ConfigKey, message: &str) -> Option<EventSubject> {
        let mut state = self.state.lock();
        let entry = state.configs.get_mut(key)?;
        entry
            .warned
            .is_first(message)
            .then(|| self.subject(key, &entry.config))
    }

    fn subject(&self, key: &ConfigKey, config: &ProviderConfig) -> EventSubject {
        let resource = self.resource(key.kind);
        EventSubject {
            object: ObjectReference {
                api_version: Some(resource.api_version.clone()),
                kind: Some(resource.kind.clone()),
                namespace: key.namespace.clone(),
                name: Some(key.name.clone()),
                uid: config.metadata.uid.clone(),
                ..ObjectReference::default()
            },
            component: format!("providerconfig/{}.{}", resource.kind, resource.group)
                .to_lowercase(),
            annotations: BTreeMap::new(),
        }
    }

    /// Whether the credentials that are about to be made are the first of a config that worked.
    fn was_accepted(&self, key: &ConfigKey) -> bool {
        let state = self.state.lock();
        let entry = state.configs.get(key);
        entry.is_some_and(|entry| entry.was_ready && entry.resolved.is_none())
    }

    fn count_usages(&self, key: &ConfigKey) -> usize {
        self.state.lock().usages.count(key)
    }

    fn rules(&self) -> &ConfigRules {
        &self.kinds.catalog().config
    }

    fn get(&self, key: &ConfigKey) -> Option<Arc<ProviderConfig>> {
        self.state
            .lock()
            .configs
            .get(key)
            .map(|entry| entry.config.clone())
    }

    fn cached_credentials(&self, key: &ConfigKey, inputs: Digest) -> Option<Arc<Credentials>> {
        let state = self.state.lock();
        let (digest, credentials) = state.configs.get(key)?.resolved.as_ref()?;
        (*digest == inputs).then(|| credentials.clone())
    }

    /// Keeps the credentials that `inputs` gave, and retires those that they replace.
    fn cache_credentials(&self, key: &ConfigKey, inputs: Digest, credentials: &Arc<Credentials>) {
        let mut state = self.state.lock();
        let Some(entry) = state.configs.get_mut(key) else {
            return;
        };
        let replaced = entry.resolved.replace((inputs, credentials.clone()));
        drop(state);
        if let Some((_, old)) = replaced
            && old.digest() != credentials.digest()
        {
            self.kinds.retire(&old);
        }
    }
}
