//! Providers that report a missing resource as an error.

use upjet_core::{Error, Instance, Kind, Result};

/// How such errors are often worded. That is no proof, so it only brings advice.
const LIKELY_WORDS: [&str; 6] = [
    "does not exist",
    "doesn't exist",
    "not found",
    "notfound",
    "nosuch",
    "was nil",
];
/// Words of errors that must never be taken for absence.
const OTHER_WORDS: [&str; 10] = [
    "connection",
    "credential",
    "denied",
    "expired",
    "forbidden",
    "throttl",
    "timed out",
    "timeout",
    "unauthorized",
    "unavailable",
];

/// What a Read or an import has returned, with a null state in place of an error that the kind's
/// `notFoundErrors` match.
pub fn or_absent(kind: &Kind, read: Result<Instance>) -> Result<Instance> {
    let is_absence = |error: &Error| {
        let texts = &kind.settings.not_found_errors;
        let mut messages = error.diagnostics().iter().map(|it| &it.message);
        !error.is_uncertain()
            && messages.all(|message| texts.iter().any(|text| message.contains(text)))
    };
    match read {
        Err(error) if is_absence(&error) => Ok(Instance::default()),
        read => read,
    }
}

/// Adds the name of that setting to the error of a Read, if it may be such an error. That is likely
/// if the resource `is_new`, and so was not expected to be there.
pub(crate) fn with_advice(kind: &Kind, error: Error, is_new: bool) -> Error {
    if error.is_uncertain() {
        return error;
    }
    error.map_messages(|message| {
        if !may_be_absence(message, is_new) {
            return message.into();
        }
        format!(
            "{} (if this only means that there is no such resource, put a part of it in the \
             setting `notFoundErrors` of {})",
            message.trim_end(),
            kind.type_name()
        )
    })
}

fn may_be_absence(message: &str, is_new: bool) -> bool {
    let lower = message.to_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|it| lower.contains(it));
    // A request ID can have these digits too, and the advice must not come and go with it.
    let mut words = lower.split(|it: char| !it.is_alphanumeric());
    let has_status = words.any(|word| word == "404");
    has_status || has_any(&LIKELY_WORDS) || (is_new && !has_any(&OTHER_WORDS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_in_an_id_are_no_status_code() {
        for (message, expected) in [
            ("StatusCode: 404, RequestID: 17", true),
            (r#"{"code":404}"#, true),
            ("the server said 404.", true),
            ("StatusCode: 403, RequestID: 4045095704", false),
            ("StatusCode: 403, RequestID: 1f0c-a404-77e1", false),
            ("dial tcp 10.0.0.2:40412", false),
        ] {
            assert_eq!(may_be_absence(message, false), expected, "{message}");
        }
    }
}
