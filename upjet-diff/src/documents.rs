//! Strings that hold JSON, compared by meaning.

use std::collections::{BTreeSet, HashMap};

use upjet_core::{Step, Type, Value, json};

use crate::cursor::edit_items;

/// Gives each of `fields` in `config` the text of `prior` where both mean the same JSON, so that no
/// change is planned.
///
/// Fields are dotted Terraform names, such as `rule.policy`. Spacing, key order and the spelling of
/// numbers and escapes mean nothing; the order of an array does.
pub fn keep_equal_json(config: &mut Value, prior: &Value, fields: &BTreeSet<String>) {
    for field in fields {
        let names: Vec<&str> = field.split('.').collect();
        let mut observed = HashMap::new();
        collect(prior, &names, &mut observed);
        respell(config, prior, &names, &observed);
    }
}

/// The value of `text`, if it is JSON.
pub(crate) fn parse_document(text: &str) -> Option<Value> {
    json::from_plain(&Type::Dynamic, &serde_json::from_str(text).ok()?).ok()
}

fn collect<'a>(prior: &'a Value, names: &[&str], observed: &mut HashMap<Value, &'a str>) {
    match (prior, names) {
        (Value::String(text), []) => {
            if let Some(document) = parse_document(text) {
                observed.insert(document, text);
            }
        }
        (Value::Object(_), [name, rest @ ..]) => collect(prior.get(name), rest, observed),
        _ => {
            for child in prior.children() {
                collect(child, names, observed);
            }
        }
    }
}

/// Replaces each document in `config` with the prior text that means the same. The text at the same
/// path is preferred. Items of sets have no path, so they are looked up in `observed`.
fn respell(config: &mut Value, prior: &Value, names: &[&str], observed: &HashMap<Value, &str>) {
    match (&mut *config, names) {
        (Value::String(text), []) if prior.as_str() != Some(text) => {
            let Some(wanted) = parse_document(text) else {
                return;
            };
            let here = prior
                .as_str()
                .filter(|prior| parse_document(prior).as_ref() == Some(&wanted));
            if let Some(spelling) = here.or(observed.get(&wanted).copied()) {
                spelling.clone_into(text);
            }
        }
        (Value::Object(members), [name, rest @ ..]) => {
            if let Some(member) = members.get_mut(*name) {
                respell(member, prior.get(name), rest, observed);
            }
        }
        (Value::Map(entries), _) => {
            for (key, entry) in entries {
                respell(entry, prior.get(key), names, observed);
            }
        }
        (Value::List(_) | Value::Set(_), _) => {
            edit_items(config, |index, item| {
                respell(item, prior.step(&Step::Index(index)), names, observed)
            });
        }
        _ => {}
    }
}
