//! ProviderConfigUsages, each of which says that one managed resource uses one provider config.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ApiResource;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value as Json, json};
use upjet_core::{Digest, Scope, managed::ConfigRef};

use super::{ConfigKey, ConfigKind};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Usage {
    metadata: UsageMetadata,
    #[serde(default)]
    provider_config_ref: ConfigRef,
    #[serde(default)]
    pub(super) resource_ref: ResourceRef,
}

/// The managed resource of a usage.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ResourceRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UsageMetadata {
    name: Box<str>,
    namespace: Option<String>,
    #[serde(default)]
    owner_references: Vec<IgnoredAny>,
}

/// Which config each managed resource uses, and how many use each config.
#[derive(Default)]
pub(super) struct UsageCounts {
    /// By the digest of the managed resource's UID. The users of one config share one copy of its
    /// key.
    configs: HashMap<Digest, Arc<ConfigKey>>,
    counts: HashMap<Arc<ConfigKey>, usize>,
}

impl Usage {
    /// The UID of the managed resource, which is also the usage's name.
    pub(crate) fn user(&self) -> &str {
        &self.metadata.name
    }

    /// The config in use. A usage without an owner, as a restore can leave, does not count: it
    /// would block the config's deletion for ever.
    pub(crate) fn config(&self) -> Option<ConfigKey> {
        if self.metadata.owner_references.is_empty() {
            return None;
        }
        ConfigKey::new(
            self.metadata.namespace.as_deref(),
            &self.provider_config_ref,
        )
    }
}

impl UsageCounts {
    pub(super) fn config_of(&self, user: Digest) -> Option<&Arc<ConfigKey>> {
        self.configs.get(&user)
    }

    pub(super) fn count(&self, key: &ConfigKey) -> usize {
        self.counts.get(key).copied().unwrap_or(0)
    }

    pub(super) fn users_in(&self, scope: Scope) -> Vec<Digest> {
        let in_scope = self
            .configs
            .iter()
            .filter(|(_, key)| key.kind.scope() == scope);
        in_scope.map(|(user, _)| *user).collect()
    }

    /// Returns the config that `user` used until now.
    pub(super) fn set(&mut self, user: Digest, key: Option<ConfigKey>) -> Option<ConfigKey> {
        let former = self.configs.remove(&user);
        if let Some(former) = &former
            && let Some(count) = self.counts.get_mut(former)
        {
            *count -= 1;
            if *count == 0 {
                self.counts.remove(former);
            }
        }
        if let Some(key) = key {
            let entry = self.counts.entry(Arc::new(key));
            self.configs.insert(user, entry.key().clone());
            *entry.or_default() += 1;
        }
        former.map(Arc::unwrap_or_clone)
    }
}

/// The usage that says that `user`, which is in `namespace`, uses `config`.
pub(crate) fn usage_manifest(
    resource: &ApiResource,
    user: &OwnerReference,
    namespace: Option<&str>,
    config: &ConfigKey,
) -> Json {
    let mut usage = json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {
            "name": user.uid,
            "namespace": namespace,
            "ownerReferences": [user],
            "labels": {"crossplane.io/provider-config": label_value(&config.name)},
        },
        "providerConfigRef": {"name": config.name},
        "resourceRef": {"apiVersion": user.api_version, "kind": user.kind, "name": user.name},
    });
    if config.kind != ConfigKind::Legacy {
        let kind = config.kind.name();
        usage["providerConfigRef"]["kind"] = kind.into();
        usage["metadata"]["labels"]["crossplane.io/provider-config-kind"] = kind.into();
    }
    usage
}

/// A name can be longer than a label's value may be.
fn label_value(name: &str) -> &str {
    name[..name.floor_char_boundary(63)].trim_end_matches(['-', '.'])
}
