//! Which credentials are known to lead to which places.
//!
//! A place is an account or a server. Where a provider block names it in plain settings, its ID
//! follows from those. Otherwise it gets a random ID, and a [`PlaceLedger`] ties credentials to it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{FormatError, envelope::parse_versioned, stable_digest};

/// The type of the Secret that holds a provider's ledger, under [`SECRET_KEY`](crate::SECRET_KEY).
pub const PLACES_SECRET_TYPE: &str = "upjet.rs/places";

/// Settings that name an account, a role or a server, whatever the credentials are.
const NAMING_SETTINGS: [&str; 11] = [
    "account_id",
    "address",
    "allowed_account_ids",
    "host",
    "hostname",
    "organization",
    "owner",
    "project",
    "role_arn",
    "server",
    "subscription_id",
];
/// Settings that narrow a named place down. Two blocks that differ in one are in different places.
const NARROWING_SETTINGS: [&str; 7] = [
    "base_url",
    "endpoint",
    "endpoints",
    "namespace",
    "port",
    "tenant_id",
    "url",
];
/// Settings that say where in a place a resource goes, unless it has such a field of its own.
pub const LOCATING_SETTINGS: [&str; 6] = [
    "datacenter",
    "location",
    "namespace",
    "project",
    "region",
    "zone",
];

/// How many sets of credentials are remembered for each provider config.
const MAX_ENTRIES_PER_CONFIG: usize = 4;
/// Keeps the ledger well within the size of a Secret.
const MAX_ENTRIES: usize = 4096;
const MAX_PLACES_PER_ENTRY: usize = 64;

/// The credentials that are known to lead to places. Losing it is safe: objects then look for
/// evidence again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PlaceLedger {
    version: u64,
    /// A random key for the digests of credentials.
    key: String,
    /// Oldest first.
    entries: Vec<Entry>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    config: String,
    credentials: String,
    /// The IDs under which objects know the one place that these credentials lead to.
    places: Vec<String>,
}

impl Default for PlaceLedger {
    fn default() -> Self {
        Self {
            version: crate::FORMAT_VERSION,
            key: random_id(),
            entries: Vec::new(),
        }
    }
}

impl PlaceLedger {
    /// Parses the content of the ledger's Secret.
    pub fn parse(text: &[u8]) -> Result<Self, FormatError> {
        parse_versioned(text, |ledger: &Self| ledger.version)
    }

    /// The text to store.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a ledger is plain JSON")
    }

    /// The IDs of the place that `block` leads to. The first is the one for new bindings.
    pub fn places_of(&self, block: &Json) -> Vec<String> {
        let credentials = self.digest(block);
        let entries = self
            .entries
            .iter()
            .filter(|entry| entry.credentials == credentials);
        let mut places: Vec<String> = named_place(block).into_iter().collect();
        add_missing(&mut places, entries.flat_map(|entry| &entry.places));
        places
    }

    /// Notes that `block`, of the provider config `config`, leads to `place`, or to a new place if
    /// that is `None`.
    pub fn confirm(&mut self, config: &str, block: &Json, place: Option<&str>) {
        let place = place.map_or_else(random_id, str::to_owned);
        let mut places = vec![place.clone()];
        let aliases = self
            .entries
            .iter()
            .filter(|entry| entry.places.contains(&place));
        add_missing(&mut places, aliases.flat_map(|entry| &entry.places));
        add_missing(&mut places, &self.places_of(block));
        places.truncate(MAX_PLACES_PER_ENTRY);

        let credentials = self.digest(block);
        self.entries
            .retain(|entry| entry.config != config || entry.credentials != credentials);
        self.entries.push(Entry {
            config: config.into(),
            credentials,
            places,
        });
        let is_ours = |entry: &Entry| entry.config == config;
        if self.entries.iter().filter(|entry| is_ours(entry)).count() > MAX_ENTRIES_PER_CONFIG
            && let Some(oldest) = self.entries.iter().position(is_ours)
        {
            self.entries.remove(oldest);
        }
        if self.entries.len() > MAX_ENTRIES {
            self.entries.remove(0);
        }
    }

    fn digest(&self, block: &Json) -> String {
        named_place(block).unwrap_or_else(|| {
            // A password never chooses the account, and a weak one could be guessed from a digest.
            let is_password = |name: &str| {
                ["password", "passphrase"]
                    .iter()
                    .any(|word| name.contains(word))
            };
            let settings = leaves(block)
                .into_iter()
                .filter(|(path, _)| !is_password(path));
            let parts = settings.flat_map(|(path, value)| [path, value]);
            stable_digest([self.key.clone()].into_iter().chain(parts))
        })
    }
}

/// The ID of the place that `block` names in plain settings. An empty block names the process's
/// own.
pub fn named_place(block: &Json) -> Option<String> {
    let all = leaves(block);
    let is_among = |path: &str, names: &[&str]| {
        let mut steps = path.split('.');
        // Tags are the user's own words, and may be called anything.
        !path.contains("tags") && steps.any(|step| names.contains(&step))
    };
    if !all.is_empty() && !all.keys().any(|path| is_among(path, &NAMING_SETTINGS)) {
        return None;
    }
    let mut parts = Vec::new();
    for (path, value) in &all {
        let is_nested_secret = ["password", "secret", "token", "key"]
            .iter()
            .any(|word| path.contains(word))
            && !path.starts_with("endpoints.");
        if (is_among(path, &NAMING_SETTINGS) || is_among(path, &NARROWING_SETTINGS))
            && !is_nested_secret
        {
            // A URL can hold a password before its `@`.
            parts.extend([path.as_str(), value.rsplit('@').next().unwrap_or_default()]);
        }
    }
    (all.is_empty() || !parts.is_empty()).then(|| stable_digest(parts))
}

/// Every value in `block` that is set, as text under its dotted path.
fn leaves(block: &Json) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    let mut open = vec![(String::new(), block)];
    while let Some((path, json)) = open.pop() {
        let below = |step: &dyn std::fmt::Display| {
            if path.is_empty() {
                step.to_string()
            } else {
                format!("{path}.{step}")
            }
        };
        match json {
            Json::Null => {}
            Json::String(text) if text.is_empty() => {}
            Json::Object(members) => {
                open.extend(members.iter().map(|(name, member)| (below(name), member)))
            }
            Json::Array(items) => open.extend(
                items
                    .iter()
                    .enumerate()
                    .map(|(index, item)| (below(&index), item)),
            ),
            Json::String(text) => {
                found.insert(path, text.clone());
            }
            Json::Bool(_) | Json::Number(_) => {
                found.insert(path, json.to_string());
            }
        }
    }
    found
}

fn add_missing<'a>(places: &mut Vec<String>, more: impl IntoIterator<Item = &'a String>) {
    for place in more {
        if !places.contains(place) {
            places.push(place.clone());
        }
    }
}

fn random_id() -> String {
    stable_digest([uuid::Uuid::new_v4().as_bytes()])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn plain_settings_name_a_place_whatever_the_credentials_are() {
        let vault =
            |address: &str, token: &str| named_place(&json!({"address": address, "token": token}));
        let role = |arn: &str, key: &str| {
            named_place(&json!({"access_key": key, "assume_role": [{"role_arn": arn}]}))
        };
        assert!(vault("https://a", "1").is_some() && role("arn:1", "1").is_some());
        assert_eq!(vault("https://a", "1"), vault("https://a", "2"));
        assert_eq!(
            vault("https://me:one@a", "1"),
            vault("https://me:two@a", "1")
        );
        assert_eq!(role("arn:1", "1"), role("arn:1", "2"));
        assert_ne!(vault("https://a", "1"), vault("https://b", "1"));
        assert_ne!(role("arn:1", "1"), role("arn:2", "1"));
        assert_ne!(
            vault("https://a", "1"),
            named_place(&json!({"address": "https://a", "namespace": "team"}))
        );
        for unnamed in [
            json!({"access_key": "1", "region": "eu-west-1"}),
            json!({"api_key": "1", "url": "https://shared.example.org"}),
            json!({"access_key": "1", "default_tags": [{"tags": {"owner": "me"}}]}),
        ] {
            assert_eq!(named_place(&unnamed), None, "{unnamed}");
        }
    }

    #[test]
    fn one_witness_confirms_every_id_of_its_place_and_no_other() {
        let keys = |key: &str| json!({"access_key": key});
        let mut ledger = PlaceLedger::default();
        ledger.confirm("default", &keys("first"), Some("home"));
        ledger.confirm("default", &keys("second"), Some("early"));
        ledger.confirm("default", &keys("second"), Some("home"));
        ledger.confirm("default", &keys("wrong"), Some("abroad"));
        ledger.confirm("default", &keys("third"), Some("early"));
        assert_eq!(ledger.places_of(&keys("third")), ["early", "home"]);
        assert_eq!(ledger.places_of(&keys("wrong")), ["abroad"]);
        assert_eq!(ledger.places_of(&keys("unseen")), [""; 0]);
    }

    #[test]
    fn rotations_do_not_make_it_grow_and_no_password_goes_into_it() {
        let mut ledger = PlaceLedger::default();
        for rotation in 0..20 {
            ledger.confirm("default", &json!({"token": rotation}), Some("home"));
        }
        assert_eq!(ledger.entries.len(), MAX_ENTRIES_PER_CONFIG);
        let login =
            |password: &str| ledger.digest(&json!({"username": "me", "password": password}));
        assert_eq!(login("one"), login("two"));
    }
}
