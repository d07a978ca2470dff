//! Object metadata, decoded into the little that a controller needs.

use std::{collections::BTreeMap, fmt, iter};

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};

use super::{FINALIZER, FINALIZER_MANAGER};

/// A copy of the whole manifest, which would double an object's size.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The metadata of a managed resource.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "ObjectMeta")]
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
    /// The position of the controller's finalizer among the object's finalizers.
    pub finalizer_index: Option<usize>,
    /// Whether the controller's field manager is the finalizer's only owner, so that a server-side
    /// apply can remove it.
    pub finalizer_applied: bool,
    /// The names of the annotations that this field manager has applied. Its next apply removes any
    /// that it leaves out.
    #[doc(hidden)]
    pub applied_annotations: Box<[String]>,
    /// The finalizers of other controllers.
    pub other_finalizers: Box<[String]>,
}

/// Labels or annotations, in name order.
// Every object is kept in memory, so all pairs share one allocation. Each name and each value is
// written as `<length>:<text>`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Pairs(pub(super) Box<str>);

impl Pairs {
    fn pack(pairs: &BTreeMap<Box<str>, Box<str>>) -> Self {
        let texts = pairs.iter().flat_map(|(name, value)| [name, value]);
        let packed: String = texts.map(|text| format!("{}:{text}", text.len())).collect();
        // Copying allocates the exact size. Shrinking in place would fragment the heap.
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
            // A poll looks up dozens of annotations, and `split_once` and `parse` are slow for that.
            let digits = rest.bytes().take_while(u8::is_ascii_digit);
            let (count, length) = digits.fold((0, 0), |(count, length), digit| {
                (count + 1, length * 10 + usize::from(digit - b'0'))
            });
            let (text, after) = rest.get(count + 1..)?.split_at_checked(length)?;
            rest = after;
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
struct ObjectMeta {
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
    owner_references: Vec<OwnerReference>,
    managed_fields: Vec<ManagedFieldsEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnerReference {
    uid: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFieldsEntry {
    manager: String,
    operation: String,
    fields_v1: FieldsV1,
}

#[derive(Default, Deserialize)]
struct FieldsV1 {
    #[serde(default, rename = "f:metadata")]
    metadata: MetadataFields,
}

#[derive(Default, Deserialize)]
struct MetadataFields {
    #[serde(default, rename = "f:finalizers")]
    finalizers: BTreeMap<String, IgnoredAny>,
    #[serde(default, rename = "f:annotations")]
    annotations: BTreeMap<String, IgnoredAny>,
}

impl ManagedFieldsEntry {
    fn is_our_apply(&self) -> bool {
        self.manager == FINALIZER_MANAGER && self.operation == "Apply"
    }
}

impl From<ObjectMeta> for Metadata {
    fn from(mut meta: ObjectMeta) -> Self {
        let item = format!("v:\"{FINALIZER}\"");
        let owners: Vec<_> = meta
            .managed_fields
            .iter()
            .filter(|entry| entry.fields_v1.metadata.finalizers.contains_key(&item))
            .collect();
        let finalizer_applied = matches!(owners[..], [only] if only.is_our_apply());
        let ours = meta.managed_fields.iter().filter(|it| it.is_our_apply());
        let applied_annotations = ours
            .flat_map(|entry| entry.fields_v1.metadata.annotations.keys())
            .filter_map(|field| field.strip_prefix("f:").map(str::to_owned))
            .collect();
        meta.annotations.remove(LAST_APPLIED);
        Self {
            finalizer_applied,
            applied_annotations,
            finalizer_index: meta
                .finalizers
                .iter()
                .position(|finalizer| finalizer == FINALIZER),
            other_finalizers: meta
                .finalizers
                .into_iter()
                .filter(|name| name != FINALIZER)
                .collect(),
            name: meta.name,
            namespace: meta.namespace,
            uid: meta.uid,
            resource_version: meta.resource_version,
            generation: meta.generation,
            created: meta.creation_timestamp.unwrap_or_default(),
            deleted: meta.deletion_timestamp,
            labels: Pairs::pack(&meta.labels),
            annotations: Pairs::pack(&meta.annotations),
            controller: meta
                .owner_references
                .into_iter()
                .find(|owner| owner.controller)
                .map(|owner| owner.uid),
        }
    }
}
