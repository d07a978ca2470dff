//! A plugin's diagnostics and attribute paths, in our terms.

use upjet_core::{Error, Path, Result, Step, Type, Warning};

use crate::wire::{AttributePath, Diagnostic, PathStep};

const WARNING: i32 = 2;

/// How backends say that we ask too much. A diagnostic has no code, so its words must do.
const THROTTLING: [&str; 9] = [
    "code: 429",
    "error 429",
    "rate exceeded",
    "rate limit",
    "ratelimit",
    "requestlimitexceeded",
    "slowdown",
    "throttl",
    "too many requests",
];

/// Fails with every diagnostic that is not a warning. Their paths refer to a value of type `ty`.
pub(crate) fn check(ty: &Type, diagnostics: Vec<Diagnostic>) -> Result<()> {
    let errors = diagnostics
        .into_iter()
        .filter(|diagnostic| diagnostic.severity != WARNING)
        .map(|diagnostic| {
            let (at, message) = explain(ty, diagnostic);
            Error::at(at, message)
        });
    match errors.reduce(Error::and) {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

/// The warnings among `diagnostics`.
pub(crate) fn warnings(ty: &Type, diagnostics: &[Diagnostic]) -> impl Iterator<Item = Warning> {
    let warnings = diagnostics.iter().filter(|it| it.severity == WARNING);
    warnings.map(move |diagnostic| {
        let (at, message) = explain(ty, diagnostic.clone());
        Warning::at(at, message)
    })
}

/// Whether the backend refused because of our rate. A new login would only add to it.
pub(crate) fn is_throttling(error: &Error) -> bool {
    let text = error.to_string().to_lowercase();
    THROTTLING.iter().any(|words| text.contains(words))
}

fn explain(ty: &Type, diagnostic: Diagnostic) -> (Path, String) {
    // Line breaks are kept, so that the redactor still recognises a secret that spans lines.
    let mut parts = vec![diagnostic.summary.trim(), diagnostic.detail.trim()];
    parts.retain(|part| !part.is_empty());
    let at = diagnostic.attribute.map(|attribute| path(ty, attribute));
    (at.unwrap_or_default(), parts.join(": "))
}

/// The part of `path` that can be followed in a value of type `ty`.
///
/// It ends at a set, because the elements of a set have no index or key.
pub(crate) fn path(mut ty: &Type, path: AttributePath) -> Path {
    let mut steps = Vec::new();
    for step in path.steps {
        let Some((step, inner)) = follow(ty, step) else {
            break;
        };
        steps.push(step);
        ty = inner;
    }
    steps.into_iter().collect()
}

/// Our form of `step` and the type that it leads to, if `ty` has such a part.
fn follow(ty: &Type, step: PathStep) -> Option<(Step, &Type)> {
    let name = step.attribute_name.or(step.element_key_string);
    let index = step
        .element_key_int
        .and_then(|index| usize::try_from(index).ok());
    match (ty, name, index) {
        (Type::Object(members), Some(name), _) => {
            let member = members.get(&name)?;
            Some((Step::Attribute(name), member))
        }
        (Type::Map(element), Some(key), _) => Some((Step::Key(key), &**element)),
        (Type::List(element), _, Some(index)) => Some((Step::Index(index), &**element)),
        (Type::Tuple(items), _, Some(index)) => Some((Step::Index(index), items.get(index)?)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn throttling_is_told_from_other_refusals() {
        for (message, want) in [
            ("api error Throttling: Rate exceeded", true),
            ("URL: GET /v1/sys/mounts Code: 429. Errors:", true),
            ("googleapi: Error 403: rateLimitExceeded", true),
            ("Code: 403. Errors: invalid token", false),
        ] {
            assert_eq!(is_throttling(&Error::new(message)), want, "{message}");
        }
    }

    #[test]
    fn a_path_is_followed_as_far_as_values_have_addresses() {
        let rule = Type::object([("tags", Type::map(Type::String))]);
        let ty = Type::object([("list", Type::list(rule.clone())), ("set", Type::set(rule))]);
        let step = |text: &str| match text.parse() {
            Ok(index) => PathStep {
                element_key_int: Some(index),
                ..Default::default()
            },
            Err(_) => PathStep {
                attribute_name: Some(text.to_owned()),
                ..Default::default()
            },
        };
        for (steps, want) in [
            ("list 0 tags a.b", r#"list[0].tags["a.b"]"#),
            ("set 0 tags", "set"),
            ("set tags", "set"),
            ("list -1 tags", "list"),
            ("other 0", ""),
        ] {
            let steps = steps.split(' ').map(step).collect();
            assert_eq!(path(&ty, AttributePath { steps }).to_string(), want);
        }
    }
}
