//! Which resource an object is bound to, and in which place.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// Outputs that name a resource in every account.
pub const GLOBAL_NAMES: [&str; 2] = ["arn", "self_link"];
/// Other outputs that a server makes up for each new resource.
pub const UNIQUE_NAMES: [&str; 5] = ["accessor", "guid", "uid", "unique_id", "uuid"];

/// An object is bound to a resource from the moment it creates or adopts it, and changes or deletes
/// no other. Nothing in a binding is secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Binding {
    /// The resource's external name; absent while its create has no result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The provider config that it was last seen through.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub config: String,
    /// The ID of the account or server that it is in; absent for a logical resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// Its own fields that say where in that place it is, such as its region.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub locators: BTreeMap<String, String>,
    /// The provider config's settings that say so, where the resource has no such field.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: BTreeMap<String, String>,
    /// When its create began or it was adopted, in Unix seconds.
    pub since: i64,
    /// The object created it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub created: bool,
    /// A digest of the values that the server gave it, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assigned: Option<String>,
    /// What two objects that are bound to one resource have in common.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<ResourceKey>,
    /// External names that a create or an update has replaced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<String>,
    /// The value of the allow-create annotation, once that has been used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_allow_create: Option<String>,
    /// How the spec last stood to the resource. It is kept while replacement is allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<SpecMark>,
}

/// A digest of what identifies a resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ResourceKey {
    /// It is made from an ARN or a self link, and holds through any provider config.
    Global(String),
    /// It holds within one place.
    Local(String),
}

/// Tells a user's removal of a field from its loss through a change of the CRD.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SpecMark {
    /// The resource matched the spec of this generation.
    InSyncAt(i64),
    /// The resource came to need a replacement although the generation had not changed.
    Pruned,
}

/// A digest of `parts` that is the same in every process and release.
pub fn stable_digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        let part = part.as_ref();
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    let digest = hash.finalize();
    let first_bytes = digest
        .iter()
        .take(8)
        .fold(0_u64, |number, byte| number << 8 | u64::from(*byte));
    format!("{first_bytes:016x}")
}
