//! Takes known secrets out of text.

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value as Json;

use crate::{Credentials, Value};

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
        let go_escaped = json_escaped
            .replace('<', "\\u003c")
            .replace('>', "\\u003e")
            .replace('&', "\\u0026");
        let in_path = percent_encode(secret);
        let in_query = in_path.replace("%20", "+");
        let mut forms = vec![
            secret.trim(),
            json_escaped,
            &go_escaped,
            &in_path,
            &in_query,
        ];
        forms.retain(|form| form.len() >= SHORTEST_REDACTED);
        forms.dedup();
        self.0.extend(forms.into_iter().map(SecretString::from));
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

    /// Hides the secrets in a provider block, and not its addresses and other plain settings.
    pub fn add_credentials(&mut self, credentials: &Credentials) {
        for secret in credentials.secrets() {
            self.add(&secret);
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
