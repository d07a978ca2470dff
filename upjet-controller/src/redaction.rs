//! Takes known secrets out of text that came from a provider.

use upjet_core::{Desired, Error, Kind, Redactor, Value};

pub(crate) struct Redaction(Redactor);

/// The redaction of an object's credentials, its secret inputs and the secrets in `state`.
pub(crate) fn of(kind: &Kind, desired: &Desired, state: &Value) -> Redaction {
    let mut redactor = Redactor::default();
    redactor.add_credentials(&desired.credentials);
    for value in [&desired.for_provider, &desired.init_provider, state] {
        kind.layout
            .sensitive_values(value)
            .into_iter()
            .for_each(|(_, secret)| redactor.add_value(secret));
    }
    Redaction(redactor)
}

impl Redaction {
    pub(crate) fn text(&self, text: &str) -> String {
        self.0.redact(text)
    }

    pub(crate) fn apply(&self, error: &Error) -> Error {
        let parts = error
            .diagnostics()
            .iter()
            .map(|diagnostic| Error::at(diagnostic.path.clone(), self.text(&diagnostic.message)));
        let redacted = parts.reduce(Error::and).unwrap_or_else(|| error.clone());
        if error.is_uncertain() {
            redacted.uncertain()
        } else {
            redacted
        }
    }
}
