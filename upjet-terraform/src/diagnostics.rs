//! A plugin's diagnostics and attribute paths, in our terms.

use upjet_core::{Error, Path, Result, Step, Type};

use crate::wire::{AttributePath, Diagnostic, PathStep};

const WARNING: i32 = 2;

/// Fails with every diagnostic that is not a warning. Their paths lead into a value of type `ty`.
pub(crate) fn check(ty: &Type, diagnostics: Vec<Diagnostic>) -> Result<()> {
    let error = |Diagnostic {
                     summary,
                     detail,
                     path: at,
                     ..
                 }| {
        // Line breaks stay, or a secret that spans lines would no longer be recognised and removed.
        let parts: Vec<_> = [summary.trim(), detail.trim()]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect();
        Error::at(
            at.map(|at| path(ty, at)).unwrap_or_default(),
            parts.join(": "),
        )
    };
    let errors = diagnostics
        .into_iter()
        .filter(|diagnostic| diagnostic.severity != WARNING)
        .map(error);
    errors.reduce(Error::and).map_or(Ok(()), Err)
}

/// The part of `path` that can be followed in a value of type `ty`. It ends at a set, whose elements have no address.
pub(crate) fn path(mut ty: &Type, path: AttributePath) -> Path {
    let follow = |PathStep {
                      attribute,
                      key,
                      index,
                  }| {
        let index = index.and_then(|index| usize::try_from(index).ok());
        let (step, inner) = match (ty, attribute.or(key), index) {
            (Type::Object(members), Some(name), _) => {
                let member = members.get(&name)?;
                (Step::Attribute(name), member)
            }
            (Type::Map(element), Some(key), _) => (Step::Key(key), &**element),
            (Type::List(element), _, Some(index)) => (Step::Index(index), &**element),
            (Type::Tuple(items), _, Some(index)) => (Step::Index(index), items.get(index)?),
            _ => return None,
        };
        ty = inner;
        Some(step)
    };
    path.steps.into_iter().map_while(follow).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_followed_as_far_as_values_have_addresses() {
        let rule = Type::object([("tags", Type::map(Type::String))]);
        let ty = Type::object([("list", Type::list(rule.clone())), ("set", Type::set(rule))]);
        let step = |text: &str| match text.parse() {
            Ok(index) => PathStep {
                index: Some(index),
                ..Default::default()
            },
            Err(_) => PathStep {
                attribute: Some(text.to_owned()),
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
            assert_eq!(
                path(
                    &ty,
                    AttributePath {
                        steps: steps.split(' ').map(step).collect()
                    }
                )
                .to_string(),
                want
            );
        }
    }
}
