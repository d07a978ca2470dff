//! The settings that make a kind fit CRDs which exist already.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Reference, Settings, is_default, or_defaults};
use crate::versions::Version;

/// How one field appears in manifests, where that is not as its schema suggests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct FieldSettings {
    /// Its name in manifests.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The name of its `...SecretRef` field. It is then a secret, whatever the provider says.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_field: Option<String>,
    /// How a list or set of objects is held.
    #[serde(skip_serializing_if = "is_default")]
    pub shape: Option<Held>,
    /// The only part of a manifest that has it.
    #[serde(skip_serializing_if = "is_default")]
    pub appears: Option<Appears>,
    /// It locates the resource, so it is absent from `initProvider`.
    #[serde(skip_serializing_if = "is_default")]
    pub identifier: bool,
    /// A spec must set it, although the provider does not require it.
    #[serde(skip_serializing_if = "is_default")]
    pub required: bool,
    /// For a list of objects, the fields that tell its items apart. Server-side apply then merges
    /// the items one by one, and does not replace the list.
    #[serde(skip_serializing_if = "is_default")]
    pub merge_keys: Vec<String>,
    /// It is no field of the provider's, but another way to set the one of this name beside it.
    /// With a reference of its own, that one can have targets of a second kind.
    #[serde(skip_serializing_if = "is_default")]
    pub alias_of: Option<String>,
    /// For a secret argument, the name in manifests of a switch that has its value generated.
    #[serde(skip_serializing_if = "is_default")]
    pub generate_when: Option<String>,
}

/// How manifests hold a list or set of objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Held {
    /// As its only item.
    Object,
    /// As an array, even if it has at most one item.
    List,
}

/// The part of a manifest that a field is confined to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Appears {
    /// `forProvider` and `initProvider`.
    Spec,
    /// `atProvider`.
    Status,
    /// Neither.
    Nowhere,
}

/// How a kind's namespaced CRD differs from its cluster-scoped one. Each key replaces the setting
/// of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Namespaced {
    /// The API version that is stored and reconciled.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// The other API versions. There are none unless they are listed here.
    #[serde(deserialize_with = "or_defaults", skip_serializing_if = "is_default")]
    pub versions: BTreeMap<String, Version>,
    /// How fields appear in manifests.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: Option<BTreeMap<String, FieldSettings>>,
    /// Fields whose value can come from another managed resource.
    #[serde(skip_serializing_if = "is_default")]
    pub references: Option<BTreeMap<String, Reference>>,
}

impl Settings {
    /// Calls `field` by this name in manifests.
    #[must_use]
    pub fn field_name(mut self, field: &str, name: &str) -> Self {
        self.fields.entry(field.into()).or_default().name = Some(name.into());
        self
    }

    /// Has server-side apply merge the items of the list `field`, which these `keys` tell apart.
    #[must_use]
    pub fn merge_keys<'a>(mut self, field: &str, keys: impl IntoIterator<Item = &'a str>) -> Self {
        let keys = keys.into_iter().map(str::to_owned).collect();
        self.fields.entry(field.into()).or_default().merge_keys = keys;
        self
    }

    /// The settings of the namespaced scope, if they differ.
    pub(crate) fn when_namespaced(&self) -> Option<Self> {
        let mut settings = self.clone();
        let Namespaced {
            version,
            versions,
            fields,
            references,
        } = settings.namespaced.take()?;
        Some(Self {
            version: version.or(settings.version),
            versions,
            fields: fields.unwrap_or(settings.fields),
            references: references.unwrap_or(settings.references),
            ..settings
        })
    }
}
