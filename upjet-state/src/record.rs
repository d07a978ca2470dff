//! What is stored about a Terraform resource.

use std::collections::BTreeSet;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use upjet_core::{Identity, Instance, Value};

use crate::{Fingerprints, FormatError};

/// The keys under which SDKv2 keeps its schema version and timeouts in private bytes.
const SDK_BOOKKEEPING: [&str; 2] = ["schema_version", "e2bfb730-ecaa-11e6-8f88-34363bc7c4c0"];

/// The part of a resource's state that cannot be rebuilt from its object and a Read.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Record {
    /// The external name that all this belongs to.
    pub name: String,
    /// The `id` attribute, where it is not the external name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    /// The version of the schema that the state was written under.
    pub schema_version: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    identity: Option<(i64, Base64)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    private: Option<Base64>,
    /// What the user had asked for at the last successful apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<Fingerprints>,
    /// The create never finished.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    /// It was made from a Terraform state file, and no controller has seen the resource yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub imported: bool,
    /// The name of the Secret that brought the resource's state from Terraform, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported_from: Option<String>,
    /// The fields of the spec that the provider does not get, as Go upjet did not mean them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub left_out: BTreeSet<String>,
    /// The whole state as Terraform's JSON, if it is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<Json>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Base64(Vec<u8>);

impl Record {
    /// The record of `instance`, without its state.
    pub fn new(name: &str, schema_version: i64, instance: &Instance) -> Self {
        let has_private = !matches!(instance.private.as_slice(), b"" | b"null");
        Self {
            name: name.to_owned(),
            id: instance.state.get("id").to_text().filter(|id| id != name),
            schema_version,
            identity: instance
                .identity
                .as_ref()
                .map(|identity| (identity.version, Base64(identity.packed.clone()))),
            private: has_private.then(|| Base64(instance.private.clone())),
            ..Self::default()
        }
    }

    /// Parses the data of an envelope.
    pub fn parse(json: &str) -> Result<Self, FormatError> {
        serde_json::from_str(json).map_err(|_| FormatError::Damaged)
    }

    /// The resource's `id` attribute.
    pub fn id(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.name)
    }

    /// `state` with the recorded private bytes and identity.
    pub fn instance(&self, state: Value) -> Instance {
        let mut instance = Instance::new(state);
        instance.private = self
            .private
            .clone()
            .map(|bytes| bytes.0)
            .unwrap_or_default();
        instance.identity = self
            .identity
            .clone()
            .map(|(version, bytes)| Identity::new(version, bytes.0));
        instance
    }

    /// Whether the private bytes hold more than SDKv2's bookkeeping, and so perhaps a secret.
    pub fn has_opaque_private(&self) -> bool {
        self.private
            .as_ref()
            .is_some_and(|bytes| match serde_json::from_slice(&bytes.0) {
                Ok(Json::Object(notes)) => notes
                    .keys()
                    .any(|key| !SDK_BOOKKEEPING.contains(&key.as_str())),
                _ => true,
            })
    }
}

impl TryFrom<String> for Base64 {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        STANDARD.decode(text).map(Self)
    }
}

impl From<Base64> for String {
    fn from(bytes: Base64) -> Self {
        STANDARD.encode(bytes.0)
    }
}
