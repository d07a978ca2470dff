//! Secret material. None of these types can be printed.

use std::{collections::BTreeMap, fmt};

use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde_json::Value as Json;

use crate::{Digest, Value};

/// Arguments of a provider block that are worth more in an error message than hidden. All others count as secret.
const PUBLIC_ARGUMENTS: &[&str] = &[
    "database",
    "default_tags",
    "endpoints",
    "host",
    "ignore_tags",
    "location",
    "profile",
    "project",
    "region",
    "scheme",
    "sslmode",
    "user",
    "username",
    "zone",
];
/// Hiding anything shorter would garble messages, and tell the reader what was hidden.
const SHORTEST_REDACTED: usize = 4;

/// A resolved provider config: the provider block, as JSON in Terraform's names.
pub struct Credentials {
    block: Json,
    digest: Digest,
}

/// The keys and values of a Kubernetes Secret.
#[derive(Default)]
pub struct SecretData(BTreeMap<String, SecretSlice<u8>>);

/// What is published to an object's connection Secret.
pub type ConnectionDetails = SecretData;

/// Removes known secret values from text.
#[derive(Debug, Default)]
pub struct Redactor(Vec<SecretString>);

impl Credentials {
    /// Wraps a provider block.
    pub fn new(block: Json) -> Self {
        Self { digest: Digest::of(&block), block }
    }

    /// The provider block, secrets and all.
    pub fn expose(&self) -> &Json {
        &self.block
    }

    /// Equal for equal blocks.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Credentials").finish_non_exhaustive()
    }
}

impl SecretData {
    /// No keys.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a key.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.insert(key, value);
        self
    }

    /// Sets a key.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<Vec<u8>>) {
        self.0.insert(key.into(), value.into().into());
    }

    /// The value of one key.
    pub fn expose(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(ExposeSecret::expose_secret)
    }

    /// Every key and value, in key order.
    pub fn expose_all(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.expose_secret()))
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Into<String>, V: Into<Vec<u8>>> FromIterator<(K, V)> for SecretData {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        entries.into_iter().fold(Self::new(), |data, (key, value)| data.with(key, value))
    }
}

impl Clone for SecretData {
    fn clone(&self) -> Self {
        self.expose_all().collect()
    }
}

impl fmt::Debug for SecretData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Redactor {
    /// Hides `secret`, also when it is quoted, trimmed or percent-encoded.
    pub fn add(&mut self, secret: &str) {
        let quoted = Json::from(secret).to_string();
        let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        let encoded: String = secret.bytes().map(encode).collect();
        let forms = [secret.trim(), &quoted[1..quoted.len() - 1], &encoded];
        self.0.extend(forms.into_iter().filter(|form| form.len() >= SHORTEST_REDACTED).map(SecretString::from));
    }

    /// Hides every string and number in `value`.
    pub fn add_value(&mut self, value: &Value) {
        match value.to_text() {
            Some(_) if matches!(value, Value::Bool(_)) => {}
            Some(text) => self.add(&text),
            None => value.children().for_each(|child| self.add_value(child)),
        }
    }

    /// Hides every string in a provider block, except for plain settings such as the region and host.
    pub fn add_credentials(&mut self, credentials: &Credentials) {
        self.add_arguments(credentials.expose());
    }

    fn add_arguments(&mut self, json: &Json) {
        match json {
            Json::String(text) if text.parse::<bool>().is_err() => self.add(text),
            Json::Array(items) => items.iter().for_each(|item| self.add_arguments(item)),
            Json::Object(members) => {
                let private = members.iter().filter(|(name, _)| !PUBLIC_ARGUMENTS.contains(&name.as_str()));
                private.for_each(|(_, member)| self.add_arguments(member));
            }
            _ => {}
        }
    }

    /// `text` with every known secret replaced by `[redacted]`.
    pub fn redact(&self, text: &str) -> String {
        // Marking first copes with secrets that overlap or contain each other.
        let mut hidden = vec![false; text.len()];
        for (start, secret) in self.0.iter().flat_map(|secret| text.match_indices(secret.expose_secret())) {
            hidden[start..start + secret.len()].fill(true);
        }
        let mut shown = String::with_capacity(text.len());
        for (position, character) in text.char_indices() {
            if !hidden[position] {
                shown.push(character);
            } else if position == 0 || !hidden[position - 1] {
                shown.push_str("[redacted]");
            }
        }
        shown
    }
}
