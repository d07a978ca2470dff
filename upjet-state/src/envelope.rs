//! The versioned wrapper around stored state, in the `upjet.rs/state` annotation and in the state
//! Secret.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use crate::{Binding, Record};

/// The version of the stored format that this release writes.
pub const FORMAT_VERSION: u64 = 1;
/// The type of a state Secret.
pub const SECRET_TYPE: &str = "upjet.rs/state";
/// The type of a Secret with the state that an object starts from. No controller writes one.
pub const IMPORTED_SECRET_TYPE: &str = "upjet.rs/imported-state";
/// The key of a state Secret that holds its envelope.
pub const SECRET_KEY: &str = "state";

/// The annotation of a state Secret that holds the UID of the object that wrote it.
pub const SECRET_WRITER: &str = "upjet.rs/written-by";

/// State, or word of where it is, under a random token that ties an annotation to its Secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Envelope {
    version: u64,
    token: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    secret: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data: Option<Box<RawValue>>,
    /// Which resource the object is bound to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub binding: Option<Binding>,
}

/// Where an envelope says that the state is.
pub enum Storage<'a> {
    /// Nowhere yet. A Secret with the same token may have been written just before a crash.
    Reserved,
    /// In the envelope.
    Here(&'a str),
    /// In the Secret with the same token.
    Secret,
}

/// Why stored text is not an envelope. It never quotes the text, which may hold secrets.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// It does not parse.
    #[error("is damaged")]
    Damaged,
    /// A later release wrote it.
    #[error(
        "has format version {0}, but this release reads only version {FORMAT_VERSION}; upgrade the \
         provider"
    )]
    Newer(u64),
}

impl Envelope {
    /// An empty envelope with a new token.
    pub fn reserve() -> Self {
        Self {
            version: FORMAT_VERSION,
            token: uuid::Uuid::new_v4().simple().to_string(),
            secret: false,
            data: None,
            binding: None,
        }
    }

    /// The content of a Secret with an imported state. Its token ties it to nothing, so the same
    /// state always gives the same Secret.
    pub fn imported(record: &Record) -> Self {
        let data = serde_json::value::to_raw_value(record).expect("a record is plain JSON");
        Self {
            token: String::new(),
            ..Self::reserve().holding(&data)
        }
    }

    /// Parses an annotation, or the content of a Secret.
    pub fn parse(text: &[u8]) -> Result<Self, FormatError> {
        parse_versioned(text, |envelope: &Self| envelope.version)
    }

    /// An envelope with the same token and binding that holds `data`.
    #[must_use]
    pub fn holding(&self, data: &RawValue) -> Self {
        Self {
            version: FORMAT_VERSION,
            token: self.token.clone(),
            secret: false,
            data: Some(data.to_owned()),
            binding: self.binding.clone(),
        }
    }

    /// An envelope with the same token and binding that points to the Secret.
    #[must_use]
    pub fn pointing_to_secret(&self) -> Self {
        Self {
            version: FORMAT_VERSION,
            token: self.token.clone(),
            secret: true,
            data: None,
            binding: self.binding.clone(),
        }
    }

    /// An envelope with the same token and binding, and no state.
    #[must_use]
    pub fn without_state(self) -> Self {
        Self {
            secret: false,
            data: None,
            ..self
        }
    }

    /// The token.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Where the state is.
    pub fn storage(&self) -> Storage<'_> {
        match &self.data {
            Some(data) => Storage::Here(data.get()),
            None if self.secret => Storage::Secret,
            None => Storage::Reserved,
        }
    }

    /// The text to store.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("an envelope is plain JSON")
    }
}

/// Parses a `T` whose `version` must be the one that this release reads.
pub(crate) fn parse_versioned<T: DeserializeOwned>(
    text: &[u8],
    version: impl Fn(&T) -> u64,
) -> Result<T, FormatError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    match serde_json::from_slice(text) {
        Ok(parsed) if version(&parsed) == FORMAT_VERSION => Ok(parsed),
        _ => match serde_json::from_slice(text) {
            Ok(Versioned { version }) if version > FORMAT_VERSION => {
                Err(FormatError::Newer(version))
            }
            _ => Err(FormatError::Damaged),
        },
    }
}

/// The name of an object's state Secret. It has no UID in it, so it survives a restore from backup.
pub fn secret_name(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> String {
    let hash = Sha256::digest(format!(
        "{group}/{kind}/{}/{name}",
        namespace.unwrap_or_default()
    ));
    let readable: String = format!("{kind}-{name}")
        .to_lowercase()
        .replace('.', "-")
        .chars()
        .take(64)
        .collect();
    format!("upjet-state-{readable}-{}", &format!("{hash:x}")[..16])
}
