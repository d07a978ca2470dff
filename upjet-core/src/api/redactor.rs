//! Takes known secrets out of text.

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value as Json;

use crate::{Credentials, Value};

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

/// Removes known secret values from text.
#[derive(Debug, Default)]
pub struct Redactor(Vec<SecretString>);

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
        self.0.extend(
            forms
                .into_iter()
                .filter(|form| form.len() >= SHORTEST_REDACTED)
                .map(SecretString::from),
        );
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
                let private = members
                    .iter()
                    .filter(|(name, _)| !PUBLIC_ARGUMENTS.contains(&name.as_str()));
                private.for_each(|(_, member)| self.add_arguments(member));
            }
            _ => {}
        }
    }

    /// `text` with every known secret replaced by `[redacted]`.
    pub fn redact(&self, text: &str) -> String {
        // Marking first copes with secrets that overlap or contain each other.
        let mut hidden = vec![false; text.len()];
        for (start, secret) in self
            .0
            .iter()
            .flat_map(|secret| text.match_indices(secret.expose_secret()))
        {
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
