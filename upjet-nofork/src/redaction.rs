//! Takes known secrets out of text that came from a provider.

use upjet_core::{Desired, Error, Kind, Redactor, Value, Warning};

/// The secrets that one object's provider knows, and could quote.
pub struct Redaction(Redactor);

/// The redaction of an object's credentials, its secret inputs and the secrets in `state`.
pub fn of(kind: &Kind, desired: &Desired, state: &Value) -> Redaction {
    let mut redactor = Redactor::default();
    redactor.add_credentials(&desired.credentials);
    for value in [&desired.for_provider, &desired.init_provider, state] {
        for (_, secret) in kind.layout.sensitive_values(value) {
            redactor.add_value(secret);
        }
    }
    Redaction(redactor)
}

impl Redaction {
    /// `text` without the secrets.
    pub fn text(&self, text: &str) -> String {
        self.0.redact(text)
    }

    /// `warning` without the secrets.
    pub fn warning(&self, mut warning: Warning) -> Warning {
        warning.diagnostic.message = self.text(&warning.diagnostic.message);
        warning
    }

    /// `error` without the secrets.
    pub fn apply(&self, error: &Error) -> Error {
        error.clone().map_messages(|message| self.text(message))
    }
}
