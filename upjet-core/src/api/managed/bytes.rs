//! An object as one run of bytes, for a cache in memory. The form is never stored.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Managed, Metadata, Pairs};
use crate::Result;

/// All but the UID, which the cache has as its key.
#[derive(Serialize, Deserialize)]
struct Flat<'a> {
    name: &'a str,
    namespace: Option<&'a str>,
    resource_version: &'a str,
    generation: i64,
    created: i128,
    deleted: Option<i128>,
    labels: &'a str,
    controller: Option<&'a str>,
    finalizer_index: Option<usize>,
    finalizer_applied: bool,
    applied_annotations: Box<[String]>,
    other_finalizers: Box<[String]>,
    annotations: &'a str,
    spec: Option<&'a str>,
    status: Option<&'a str>,
}

impl Managed {
    /// The object without its UID. Only this process can read the bytes.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let metadata = &self.metadata;
        Ok(postcard::to_stdvec(&Flat {
            name: &metadata.name,
            namespace: metadata.namespace.as_deref(),
            resource_version: &metadata.resource_version,
            generation: metadata.generation,
            created: metadata.created.as_nanosecond(),
            deleted: metadata.deleted.map(Timestamp::as_nanosecond),
            labels: &metadata.labels.0,
            controller: metadata.controller.as_deref(),
            finalizer_index: metadata.finalizer_index,
            finalizer_applied: metadata.finalizer_applied,
            applied_annotations: metadata.applied_annotations.clone(),
            other_finalizers: metadata.other_finalizers.clone(),
            annotations: &metadata.annotations.0,
            spec: self.spec.as_deref(),
            status: self.status.as_deref(),
        })?)
    }

    /// The object with this UID that [`to_bytes`](Self::to_bytes) gave these `bytes` for.
    #[doc(hidden)]
    pub fn from_bytes(uid: &str, bytes: &[u8]) -> Result<Self> {
        let flat: Flat = postcard::from_bytes(bytes)?;
        Ok(Self {
            metadata: Metadata {
                name: flat.name.into(),
                namespace: flat.namespace.map(Into::into),
                uid: uid.into(),
                resource_version: flat.resource_version.into(),
                generation: flat.generation,
                created: Timestamp::from_nanosecond(flat.created)?,
                deleted: flat.deleted.map(Timestamp::from_nanosecond).transpose()?,
                labels: Pairs(flat.labels.into()),
                annotations: Pairs(flat.annotations.into()),
                controller: flat.controller.map(Into::into),
                finalizer_index: flat.finalizer_index,
                finalizer_applied: flat.finalizer_applied,
                applied_annotations: flat.applied_annotations,
                other_finalizers: flat.other_finalizers,
            },
            spec: flat.spec.map(Into::into),
            status: flat.status.map(Into::into),
        })
    }
}
