//! Strings such as `${jsonencode(...)}`, which Go upjet evaluates as HCL templates. This is pure.
//!
//! Each string gets the value that Go gives it, stays if Go keeps it, or is an error. It never gets a third value.

mod functions;
#[cfg(test)]
mod tests;
mod walk;

use upjet_core::{Error, Result, Step, Value, layout::Layout};

/// The most bytes in a string, and in all that the functions of one object return.
const MAX_SIZE: usize = 1 << 20;

/// Why a string has no value.
#[derive(Debug, PartialEq)]
enum Stop {
    /// Go fails on it too, and so keeps the string.
    Invalid,
    /// Go may have a value for it that we cannot match.
    Unsupported(String),
}

/// Evaluates every string in `config` that is not a secret.
pub(crate) fn evaluate_all(layout: &Layout, config: &mut Value) -> Result<()> {
    evaluate_members(layout, config, &mut { MAX_SIZE })
}

fn evaluate_members(layout: &Layout, config: &mut Value, budget: &mut usize) -> Result<()> {
    let Value::Object(members) = config else {
        return Ok(());
    };
    for (name, value) in members {
        if let Some(member) = layout.get(name).filter(|member| !member.sensitive) {
            let evaluated = evaluate_inside(member.form.layout(), value, budget);
            evaluated.map_err(|error| error.under(Step::Attribute(name.clone())))?;
        }
    }
    Ok(())
}

fn evaluate_inside(layout: Option<&Layout>, value: &mut Value, budget: &mut usize) -> Result<()> {
    match (value, layout) {
        (Value::String(text), _) => evaluate_within(text, budget)?
            .into_iter()
            .for_each(|evaluated| *text = evaluated),
        (object @ Value::Object(_), Some(layout)) => evaluate_members(layout, object, budget)?,
        (Value::Dynamic(_), _) => {}
        (collection, _) => {
            let (mut failure, mut steps) = (None, steps(collection).into_iter());
            collection.edit_children(|child| {
                let step = steps.next();
                if failure.is_none() {
                    failure = evaluate_inside(layout, child, budget).err().zip(step);
                }
            });
            return failure.map_or(Ok(()), |(error, step)| Err(error.under(step)));
        }
    }
    Ok(())
}

fn steps(collection: &Value) -> Vec<Step> {
    match collection.entries() {
        Some(entries) => entries.keys().cloned().map(Step::Key).collect(),
        None => (0..collection.elements().len()).map(Step::Index).collect(),
    }
}

/// The value of `text`; `None` if it stays as it is.
pub fn evaluate(text: &str) -> Result<Option<String>> {
    evaluate_within(text, &mut { MAX_SIZE })
}

fn evaluate_within(text: &str, budget: &mut usize) -> Result<Option<String>> {
    if !calls_a_function(text) {
        return Ok(None);
    }
    match walk::template(text, budget) {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Invalid) => Ok(None),
        Err(Stop::Unsupported(what)) => Err(Error::new(format!(
            "cannot evaluate {what}; write the expression's value instead"
        ))),
    }
}

/// Go upjet's test: `${`, a word and `(`, and a `}` somewhere after.
fn calls_a_function(text: &str) -> bool {
    let before_last_brace = text.rsplit_once('}').map_or("", |(before, _)| before);
    before_last_brace.split("${").skip(1).any(|after| {
        let rest = after.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '_');
        rest.len() < after.len() && rest.trim_ascii_start().starts_with('(')
    })
}

fn unsupported<T>(what: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Unsupported(what.into()))
}

/// A string, number or boolean as text. Go converts nothing else.
fn text(value: &Value) -> Result<String, Stop> {
    value.to_text().ok_or(Stop::Invalid)
}
