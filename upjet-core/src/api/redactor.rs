//! Takes known secrets out of text.

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value as Json;

use crate::{Credentials, Value};

/// Arguments of a provider block that are worth more in an error message than hidden. All others
/// count as secret.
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

/// Removes known secret values from text.
#[derive(Debug, Default)]
pub struct Redactor(Vec<SecretString>);

impl Redactor {
    /// Hides `secret`, also when it is quoted, trimmed or percent-encoded.
    pub fn add(&mut self, secret: &str) {
        let quoted = Json::from(secret).to_string();
        let json_escaped = &quoted[1..quoted.len() - 1];
        for form in [secret.trim(), json_escaped, &percent_encode(secret)] {
            if form.len() >= SHORTEST_REDACTED {
                self.0.push(SecretString::from(form));
            }
        }
    }

    /// Hides every string and number in `value`.
    pub fn add_value(&mut self, value: &Value) {
        match value.to_text() {
            Some(_) if matches!(value, Value::Bool(_)) => {}
            Some(text) => self.add(&text),
            None => {
                for child in value.children() {
                    self.add_value(child);
                }
            }
        }
    }

    /// Hides every string in a provider block, except for plain settings such as the region and
    /// host.
    pub fn add_credentials(&mut self, credentials: &Credentials) {
        self.add_arguments(credentials.expose());
    }

    fn add_arguments(&mut self, json: &Json) {
        match json {
            Json::String(text) if text.parse::<bool>().is_err() => self.add(text),
            Json::Array(items) => {
                for item in items {
                    self.add_arguments(item);
                }
            }
            Json::Object(members) => {
                for (name, member) in members {
                    if !PUBLIC_ARGUMENTS.contains(&name.as_str()) {
                        self.add_arguments(member);
                    }
                }
            }
            _ => {}
        }
    }

    /// `text` with every known secret replaced by `[redacted]`.
    pub fn redact(&self, text: &str) -> String {
        // Marking first copes with secrets that overlap or contain each other.
        let mut hidden = vec![false; text.len()];
        for secret in &self.0 {
            for (start, found) in text.match_indices(secret.expose_secret()) {
                hidden[start..start + found.len()].fill(true);
            }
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

fn percent_encode(text: &str) -> String {
    let mut encoded = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
            encoded.push(char::from(byte));
        } else {
            encoded.push_str(&format!("%{byte:02X}"));
        }
    }
    encoded
}
