//! Managed resources as Rust types, for use with [`kube::Api`]. `upjet generate types` writes the
//! kinds.

use std::{borrow::Cow, collections::BTreeMap, fmt::Debug, marker::PhantomData};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
pub use k8s_openapi::{ClusterResourceScope as Cluster, NamespaceResourceScope as Namespaced};
use serde::{Deserialize, Serialize, Serializer, de::DeserializeOwned};
pub use serde_json::Number;

use crate::{Json, Settings, Terraformed};

/// A kind whose names and fields are known when compiling.
pub trait Typed: Terraformed {
    /// `spec.forProvider` and `spec.initProvider` of cluster-scoped objects.
    type Parameters: Fields;
    /// `status.atProvider` of cluster-scoped objects.
    type Observation: Fields;
    /// The parameters of namespaced objects. Only the `namespaced` setting makes the scopes differ.
    type NamespacedParameters: Fields;
    /// The observation of namespaced objects.
    type NamespacedObservation: Fields;
    /// The API group of cluster-scoped objects.
    const CLUSTER_GROUP: &'static str;
    /// The API group of namespaced objects.
    const NAMESPACED_GROUP: &'static str;
    /// The API version of cluster-scoped objects, without the group.
    const VERSION: &'static str;
    /// The API version of namespaced objects.
    const NAMESPACED_VERSION: &'static str = Self::VERSION;
    /// The kind.
    const KIND: &'static str;
    /// The plural.
    const PLURAL: &'static str;
}

/// A struct that can hold a kind's parameters or observation.
pub trait Fields: Clone + Debug + Default + Serialize + DeserializeOwned {}

impl<T: Clone + Debug + Default + Serialize + DeserializeOwned> Fields for T {}

/// [`Namespaced`] or [`Cluster`].
pub trait Scope: kube::core::ResourceScope + sealed::Sealed {
    /// The parameters of `K` in this scope.
    type Parameters<K: Typed>: Fields;
    /// The observation of `K` in this scope.
    type Observation<K: Typed>: Fields;
    /// The API group of `K` in this scope.
    fn group<K: Typed>() -> &'static str;
    /// The API version of `K` in this scope.
    fn version<K: Typed>() -> &'static str;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Cluster {}
    impl Sealed for super::Namespaced {}
}

impl Scope for Cluster {
    type Parameters<K: Typed> = K::Parameters;
    type Observation<K: Typed> = K::Observation;

    fn group<K: Typed>() -> &'static str {
        K::CLUSTER_GROUP
    }

    fn version<K: Typed>() -> &'static str {
        K::VERSION
    }
}

impl Scope for Namespaced {
    type Parameters<K: Typed> = K::NamespacedParameters;
    type Observation<K: Typed> = K::NamespacedObservation;

    fn group<K: Typed>() -> &'static str {
        K::NAMESPACED_GROUP
    }

    fn version<K: Typed>() -> &'static str {
        K::NAMESPACED_VERSION
    }
}

/// A managed resource of the kind `K`.
#[derive(Deserialize)]
#[serde(bound = "")]
pub struct Object<K: Typed, S: Scope = Namespaced> {
    /// Its metadata.
    pub metadata: ObjectMeta,
    /// What it asks for.
    pub spec: Spec<S::Parameters<K>>,
    /// What the controller saw.
    pub status: Option<Status<S::Observation<K>>>,
    #[serde(skip)]
    scope: PhantomData<fn() -> S>,
}

/// The spec of a managed resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Spec<P> {
    /// The arguments that are enforced.
    pub for_provider: P,
    /// The arguments that apply at creation only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub init_provider: Option<P>,
    /// What the controller may do; everything by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub management_policies: Option<Vec<String>>,
    /// `Orphan` keeps the resource when a cluster-scoped object is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<String>,
    /// The provider config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_config_ref: Option<Ref>,
    /// The connection Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_connection_secret_to_ref: Option<Ref>,
}

/// The status of a managed resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status<O> {
    /// The resource as last read.
    pub at_provider: O,
    /// `Ready`, `Synced` and others.
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

/// Names another object: a managed resource, a provider config, a Secret or one of its keys.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ref {
    /// The object's name.
    pub name: String,
    /// Its namespace, where the field has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The kind of a namespaced object's provider config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The key of a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// When a reference is resolved, and whether it must be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Policy>,
}

/// Selects the managed resources that a field refers to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Selector {
    /// The labels they must have.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Whether they must have the same controller as this object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_controller_ref: Option<bool>,
    /// Their namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// When the selector is resolved, and whether it must be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Policy>,
}

/// How a reference or selector is resolved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Policy {
    /// `Required` or `Optional`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<String>,
    /// `Always` or `IfNotPresent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolve: Option<String>,
}

impl<K: Typed, S: Scope> Object<K, S> {
    /// An object with this name that asks for `for_provider`.
    pub fn new(name: impl Into<String>, for_provider: S::Parameters<K>) -> Self {
        let metadata = ObjectMeta {
            name: Some(name.into()),
            ..ObjectMeta::default()
        };
        Self {
            metadata,
            spec: Spec {
                for_provider,
                ..Spec::default()
            },
            status: None,
            scope: PhantomData,
        }
    }

    /// Whether the condition of this type, such as `Ready`, is true.
    pub fn holds(&self, condition_type: &str) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| &status.conditions);
        conditions.any(|condition| condition.type_ == condition_type && condition.status == "True")
    }
}

impl Ref {
    /// The object with this name.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// One key of the Secret with this name.
    pub fn secret_key(name: impl Into<String>, key: impl Into<String>) -> Self {
        Self {
            key: Some(key.into()),
            ..Self::named(name)
        }
    }
}

impl<K: Typed, S: Scope> kube::Resource for Object<K, S> {
    type DynamicType = ();
    type Scope = S;

    fn kind((): &()) -> Cow<'_, str> {
        K::KIND.into()
    }

    fn group((): &()) -> Cow<'_, str> {
        S::group::<K>().into()
    }

    fn version((): &()) -> Cow<'_, str> {
        S::version::<K>().into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::PLURAL.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl<K: Typed, S: Scope> Serialize for Object<K, S> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        use serde::ser::SerializeMap;
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("apiVersion", &<Self as kube::Resource>::api_version(&()))?;
        object.serialize_entry("kind", K::KIND)?;
        object.serialize_entry("metadata", &self.metadata)?;
        object.serialize_entry("spec", &self.spec)?;
        if let Some(status) = &self.status {
            object.serialize_entry("status", status)?;
        }
        object.end()
    }
}

impl<K: Typed, S: Scope> Clone for Object<K, S> {
    fn clone(&self) -> Self {
        Self {
            metadata: self.metadata.clone(),
            spec: self.spec.clone(),
            status: self.status.clone(),
            scope: PhantomData,
        }
    }
}

impl<K: Typed, S: Scope> Debug for Object<K, S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            metadata,
            spec,
            status,
            scope: _,
        } = self;
        f.debug_struct(K::KIND)
            .field("metadata", metadata)
            .field("spec", spec)
            .field("status", status)
            .finish()
    }
}

/// The settings that generated code carries over from `provider.yaml`.
///
/// # Panics
///
/// If `entry` is not the settings of one type.
pub fn settings(entry: Json) -> Settings {
    serde_json::from_value(entry)
        .expect("generated settings are valid; run `upjet generate types` again")
}
