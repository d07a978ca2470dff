//! Which provider config an object names.

use std::fmt;

use serde::Deserialize;
use upjet_core::{Managed, Scope, managed::ConfigRef};

use crate::lifecycle::messages::qualified_name;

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

impl ConfigKind {
    pub(crate) const ALL: [Self; 3] = [Self::Legacy, Self::Shared, Self::Tenant];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Shared => "ClusterProviderConfig",
            Self::Legacy | Self::Tenant => "ProviderConfig",
        }
    }

    /// The scope of the objects that use it.
    pub(crate) fn scope(self) -> Scope {
        match self {
            Self::Legacy => Scope::Cluster,
            Self::Shared | Self::Tenant => Scope::Namespaced,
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
}

impl fmt::Display for ConfigKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            self.kind.name(),
            qualified_name(self.namespace.as_deref(), &self.name)
        )
    }
}
