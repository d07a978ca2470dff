//! Object metadata, decoded into the little that a controller needs.

use std::{collections::BTreeMap, fmt, iter};

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};

use super::{FINALIZER, FINALIZER_MANAGER};

/// A copy of the whole manifest, which would double an object's size.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The metadata of a managed resource.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Wire")]
#[non_exhaustive]
pub struct Metadata {
    /// The name.
    pub name: String,
    /// The namespace; `None` for a cluster-scoped object.
    pub namespace: Option<String>,
    /// The UID.
    pub uid: String,
    /// The resource version.
    pub resource_version: String,
    /// The generation of the spec.
    pub generation: i64,
    /// When the object was created.
    pub created: Timestamp,
    /// When its deletion began.
    pub deleted: Option<Timestamp>,
    /// The labels.
    pub labels: Pairs,
    /// The annotations, without kubectl's copy of the manifest.
    pub annotations: Pairs,
    /// The UID of the owner that controls the object.
    pub controller: Option<String>,
    /// The position of our finalizer among the object's finalizers.
    #[doc(hidden)]
    pub finalizer_index: Option<usize>,
    /// Our finalizer's field manager alone owns it, so an apply can remove it.
    #[doc(hidden)]
    pub finalizer_applied: bool,
}

/// Labels or annotations, in name order.
// One allocation, in which each name and value follows its length and a colon, for every object is kept in memory.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Pairs(Box<str>);

impl Pairs {
    fn pack(pairs: &BTreeMap<Box<str>, Box<str>>) -> Self {
        let texts = pairs.iter().flat_map(|(name, value)| [name, value]);
        let packed: String = texts.map(|text| format!("{}:{text}", text.len())).collect();
        // Shrinking the string in place would leave a hole beside it.
        Self(packed.as_str().into())
    }

    /// The value under `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter()
            .find_map(|(key, value)| (key == name).then_some(value))
    }

    /// Every name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = &*self.0;
        let mut next_text = move || {
            let (length, tail) = rest.split_once(':')?;
            let text;
            (text, rest) = tail.split_at_checked(length.parse().ok()?)?;
            Some(text)
        };
        iter::from_fn(move || Some((next_text()?, next_text()?)))
    }
}

impl fmt::Debug for Pairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wire {
    name: String,
    namespace: Option<String>,
    uid: String,
    resource_version: String,
    generation: i64,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    labels: BTreeMap<Box<str>, Box<str>>,
    annotations: BTreeMap<Box<str>, Box<str>>,
    finalizers: Vec<String>,
    owner_references: Vec<Owner>,
    managed_fields: Vec<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    uid: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manager {
    manager: String,
    operation: String,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
struct Fields {
    #[serde(default, rename = "f:metadata")]
    metadata: MetadataFields,
}

#[derive(Default, Deserialize)]
struct MetadataFields {
    #[serde(default, rename = "f:finalizers")]
    finalizers: BTreeMap<String, IgnoredAny>,
}

impl From<Wire> for Metadata {
    fn from(mut wire: Wire) -> Self {
        let item = format!("v:\"{FINALIZER}\"");
        let owners: Vec<_> = wire
            .managed_fields
            .iter()
            .filter(|it| it.fields_v1.metadata.finalizers.contains_key(&item))
            .collect();
        wire.annotations.remove(LAST_APPLIED);
        Self {
            finalizer_applied: matches!(owners[..], [only] if only.manager == FINALIZER_MANAGER && only.operation == "Apply"),
            finalizer_index: wire
                .finalizers
                .iter()
                .position(|finalizer| finalizer == FINALIZER),
            name: wire.name,
            namespace: wire.namespace,
            uid: wire.uid,
            resource_version: wire.resource_version,
            generation: wire.generation,
            created: wire.creation_timestamp.unwrap_or_default(),
            deleted: wire.deletion_timestamp,
            labels: Pairs::pack(&wire.labels),
            annotations: Pairs::pack(&wire.annotations),
            controller: wire
                .owner_references
                .into_iter()
                .find(|owner| owner.controller)
                .map(|owner| owner.uid),
        }
    }
}
