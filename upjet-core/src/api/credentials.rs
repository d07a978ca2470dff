//! Secret material. None of these types can be printed.

use std::{collections::BTreeMap, fmt, hash::Hash};

use secrecy::{ExposeSecret, SecretSlice};
use serde_json::Value as Json;

use crate::Digest;

/// A resolved provider config: the provider block, as JSON in Terraform's names.
pub struct Credentials {
    block: Json,
    digest: Digest,
    public: Json,
    uses_pod_identity: bool,
    was_accepted: bool,
    /// Keeps equal blocks from sharing a session.
    separation: Option<Digest>,
}

/// The keys and values of a Kubernetes Secret.
#[derive(Default)]
pub struct SecretData(BTreeMap<String, SecretSlice<u8>>);

/// What is published to an object's connection Secret.
pub type ConnectionDetails = SecretData;

impl Credentials {
    /// Wraps a provider block.
    pub fn new(block: Json) -> Self {
        let credentials = Self {
            digest: Digest::default(),
            block,
            public: Json::Null,
            uses_pod_identity: false,
            was_accepted: false,
            separation: None,
        };
        credentials.digested()
    }

    /// Says which of the block's arguments the provider config shows in plain text.
    #[must_use]
    pub fn with_public(self, public: Json) -> Self {
        Self { public, ..self }
    }

    /// Says that the provider is to act as the pod, with the identity that the platform gives it.
    #[must_use]
    pub fn with_pod_identity(self) -> Self {
        let credentials = Self {
            uses_pod_identity: true,
            ..self
        };
        credentials.digested()
    }

    /// The same credentials with another provider block, for a provider that adds to it.
    #[must_use]
    pub fn with_block(&self, block: Json) -> Self {
        let credentials = Self {
            block,
            public: self.public.clone(),
            ..*self
        };
        credentials.digested()
    }

    /// A copy that shares a session only with those of the same `label`.
    #[must_use]
    pub fn separated(&self, label: impl Hash) -> Self {
        let mut credentials = self.with_block(self.block.clone());
        credentials.separation = Some(Digest::of(label));
        credentials.digested()
    }

    fn digested(self) -> Self {
        Self {
            digest: Digest::of((&self.block, self.uses_pod_identity, self.separation)),
            ..self
        }
    }

    /// Says that the provider config worked before this process started, and has not changed since.
    #[must_use]
    pub fn accepted_before(self) -> Self {
        Self {
            was_accepted: true,
            ..self
        }
    }

    /// See [`with_pod_identity`](Self::with_pod_identity).
    pub fn uses_pod_identity(&self) -> bool {
        self.uses_pod_identity
    }

    /// See [`accepted_before`](Self::accepted_before).
    pub fn was_accepted(&self) -> bool {
        self.was_accepted
    }

    /// The parts of the block that must not be shown.
    pub(crate) fn secrets(&self) -> Vec<String> {
        super::secret_arguments::of(&self.block, &self.public)
    }

    /// The provider block, secrets and all.
    pub fn expose(&self) -> &Json {
        &self.block
    }

    /// A fingerprint of the block, which tells whether the credentials have changed.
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
        self.0
            .iter()
            .map(|(key, value)| (key.as_str(), value.expose_secret()))
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Into<String>, V: Into<Vec<u8>>> FromIterator<(K, V)> for SecretData {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut data = Self::new();
        for (key, value) in entries {
            data.insert(key, value);
        }
        data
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
