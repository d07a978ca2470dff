//! Provider configs and their usages, as last seen.

mod accounting;
pub(crate) mod resolve;

use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::Arc,
};

pub(crate) use accounting::account_for_usage;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value as Json;
use tokio::sync::Notify;
use upjet_core::{Catalog, Credentials, Digest, Managed, Scope, managed::ConfigRef};

use crate::api::Collection;

/// The three kinds of provider config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum ConfigKind {
    /// `ProviderConfig` in the root group, for cluster-scoped objects.
    Legacy,
    /// `ClusterProviderConfig`, for namespaced objects anywhere.
    Shared,
    /// `ProviderConfig` in a namespace.
    Tenant,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ConfigKey {
    pub kind: ConfigKind,
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Deserialize)]
pub(crate) struct Config {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Json,
    #[serde(default)]
    pub status: Json,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Usage {
    metadata: UsageMetadata,
    #[serde(default)]
    provider_config_ref: ConfigRef,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UsageMetadata {
    name: Box<str>,
    namespace: Option<String>,
    #[serde(default)]
    owner_references: Vec<IgnoredAny>,
}

pub(crate) struct Configs {
    collections: [Collection; 3],
    usage_collections: [Collection; 2],
    state: Mutex<State>,
    unaccounted: Notify,
}

#[derive(Default)]
struct State {
    configs: HashMap<ConfigKey, Entry>,
    /// The config that each usage names, by the UID of its managed resource.
    usages: HashMap<Box<str>, Arc<ConfigKey>>,
    users: HashMap<Arc<ConfigKey>, usize>,
    /// Configs whose finalizer or status may be out of date.
    unaccounted: BTreeSet<ConfigKey>,
}

struct Entry {
    config: Arc<Config>,
    /// The credentials, and a digest of what they were made from.
    resolved: Option<(Digest, Arc<Credentials>)>,
}

impl ConfigKind {
    pub(crate) const ALL: [Self; 3] = [Self::Legacy, Self::Shared, Self::Tenant];

    pub(crate) fn name(self) -> &'static str {
        if self == Self::Shared {
            "ClusterProviderConfig"
        } else {
            "ProviderConfig"
        }
    }

    pub(crate) fn scope(self) -> Scope {
        if self == Self::Legacy {
            Scope::Cluster
        } else {
            Scope::Namespaced
        }
    }
}

impl ConfigKey {
    /// The config that an object in `namespace` names; `None` if there is no such kind.
    pub(crate) fn new(namespace: Option<&str>, reference: &ConfigRef) -> Option<Self> {
        let (kind, namespace) = match (namespace, reference.kind.as_str()) {
            (None, _) => (ConfigKind::Legacy, None),
            (Some(_), "ClusterProviderConfig") => (ConfigKind::Shared, None),
            (Some(namespace), "ProviderConfig") => (ConfigKind::Tenant, Some(namespace.to_owned())),
            _ => return None,
        };
        Some(Self {
            kind,
            namespace,
            name: reference.name.clone(),
        })
    }

    /// The config that `object` names, without parsing the rest of its spec.
    pub(crate) fn of(object: &Managed) -> Option<Self> {
        #[derive(Deserialize)]
        struct Spec {
            #[serde(default, rename = "providerConfigRef")]
            reference: ConfigRef,
        }
        let spec: Spec = serde_json::from_str(object.spec_json()).ok()?;
        Self::new(object.metadata.namespace.as_deref(), &spec.reference)
    }

    /// The config's lane in the queue, and the topic of its changes.
    pub(crate) fn digest(&self) -> Digest {
        Digest::of(self)
    }
}

impl fmt::Display for ConfigKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self
            .namespace
            .as_ref()
            .map(|namespace| format!("{namespace}/"))
            .unwrap_or_default();
        write!(f, "{} {namespace}{}", self.kind.name(), self.name)
    }
}

impl Config {
    pub(crate) fn key(&self, kind: ConfigKind) -> ConfigKey {
        ConfigKey {
            kind,
            namespace: self.metadata.namespace.clone(),
            name: self.metadata.name.clone().unwrap_or_default(),
        }
    }
}

impl Usage {
    /// The UID of the managed resource, which names its usage.
    pub(crate) fn user(&self) -> &str {
        &self.metadata.name
    }

    /// The config in use. A usage without an owner, as a restore can leave, would block its deletion for ever.
    pub(crate) fn key(&self) -> Option<ConfigKey> {
        let key = ConfigKey::new(
            self.metadata.namespace.as_deref(),
            &self.provider_config_ref,
        );
        key.filter(|_| !self.metadata.owner_references.is_empty())
    }
}

impl Configs {
    pub(crate) fn new(catalog: &Catalog) -> Self {
        let collection = |scope, kind: &str| {
            Collection::new(
                &catalog.root(scope),
                "v1beta1",
                kind,
                &format!("{}s", kind.to_lowercase()),
            )
        };
        Self {
            collections: ConfigKind::ALL.map(|kind| collection(kind.scope(), kind.name())),
            usage_collections: Scope::ALL.map(|scope| collection(scope, "ProviderConfigUsage")),
            state: Mutex::default(),
            unaccounted: Notify::new(),
        }
    }

    pub(crate) fn collection(&self, kind: ConfigKind) -> &Collection {
        &self.collections[kind as usize]
    }

    pub(crate) fn usage_collection(&self, scope: Scope) -> &Collection {
        &self.usage_collections[scope as usize]
    }

    pub(crate) fn get(&self, key: &ConfigKey) -> Option<Arc<Config>> {
        self.state
            .lock()
            .configs
            .get(key)
            .map(|entry| entry.config.clone())
    }

    pub(crate) fn keys(&self) -> Vec<ConfigKey> {
        self.state.lock().configs.keys().cloned().collect()
    }

    /// Stores a config. Returns whether its users must look at it again.
    pub(crate) fn put(&self, key: &ConfigKey, config: Config) -> bool {
        let (mut state, config) = (self.state.lock(), Arc::new(config));
        let old = state.configs.remove(key);
        let changed = old
            .as_ref()
            .is_none_or(|old| old.config.spec != config.spec);
        state.configs.insert(
            key.clone(),
            Entry {
                config,
                resolved: old.and_then(|old| old.resolved),
            },
        );
        self.mark(&mut state, key.clone());
        changed
    }

    /// Forgets a config. Returns the credentials that it last stood for.
    pub(crate) fn remove(&self, key: &ConfigKey) -> Option<Arc<Credentials>> {
        Some(self.state.lock().configs.remove(key)?.resolved?.1)
    }

    /// The config that the usage of this managed resource names.
    pub(crate) fn usage(&self, user: &str) -> Option<Arc<ConfigKey>> {
        self.state.lock().usages.get(user).cloned()
    }

    /// The UIDs of the managed resources with a usage in this scope.
    pub(crate) fn users_in(&self, scope: Scope) -> Vec<Box<str>> {
        self.state
            .lock()
            .usages
            .iter()
            .filter(|(_, key)| key.kind.scope() == scope)
            .map(|(user, _)| user.clone())
            .collect()
    }

    /// Notes which config a managed resource's usage names, or that it has none.
    pub(crate) fn set_usage(&self, user: &str, key: Option<ConfigKey>) {
        let mut state = self.state.lock();
        if let Some(old) = state.usages.remove(user) {
            if state
                .users
                .get_mut(&old)
                .is_some_and(|count| std::mem::replace(count, *count - 1) == 1)
            {
                state.users.remove(&old);
            }
            self.mark(&mut state, (*old).clone());
        }
        if let Some(key) = key {
            let counted = state
                .users
                .entry(Arc::new(key.clone()))
                .and_modify(|count| *count += 1);
            let shared = counted.key().clone();
            counted.or_insert(1);
            state.usages.insert(user.into(), shared);
            self.mark(&mut state, key);
        }
    }

    /// Has the config's finalizer and status checked soon.
    pub(crate) fn recheck(&self, key: ConfigKey) {
        self.mark(&mut self.state.lock(), key);
    }

    fn mark(&self, state: &mut State, key: ConfigKey) {
        state.unaccounted.insert(key);
        self.unaccounted.notify_one();
    }
}
