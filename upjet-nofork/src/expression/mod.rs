//! Strings such as `${jsonencode(...)}`, which Go upjet evaluates as HCL templates. This is pure.
//!
//! There are three outcomes: the value that Go upjet computes, the string unchanged if Go leaves it
//! so, or an error if we cannot be sure to match Go. A string never gets a value that Go would not
//! give it.

mod functions;
mod json;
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
    let mut budget = MAX_SIZE;
    evaluate_members(layout, config, &mut budget)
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
        (Value::String(text), _) => {
            if let Some(evaluated) = evaluate_within(text, budget)? {
                *text = evaluated;
            }
        }
        (object @ Value::Object(_), Some(layout)) => evaluate_members(layout, object, budget)?,
        (Value::Dynamic(_), _) => {}
        (collection, _) => {
            let mut failure = None;
            let mut steps = steps(collection).into_iter();
            collection.edit_children(|child| {
                let step = steps.next();
                if failure.is_none() {
                    failure = evaluate_inside(layout, child, budget).err().zip(step);
                }
            });
            if let Some((error, step)) = failure {
                return Err(error.under(step));
            }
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
    let mut budget = MAX_SIZE;
    evaluate_within(text, &mut budget)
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

/// Whether Go upjet would try to evaluate `text`: it holds `${`, a word and `(`, and later a `}`.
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
