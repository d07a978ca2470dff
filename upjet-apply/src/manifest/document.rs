//! Turns one YAML document into manifests.

use serde_json::Value;
use upjet_yaml::Document;

use super::{Error, Manifest, Origin};

pub(super) fn collect(
    file: &str,
    document: &Document,
    manifests: &mut Vec<Manifest>,
) -> Result<(), Error> {
    let origin = Origin {
        file: file.into(),
        document: document.number,
        line: document.line,
    };
    match value(document, &origin)? {
        Value::Null => Ok(()),
        value => unwrap_lists(value, origin, &document.item_lines, manifests),
    }
}

fn value(document: &Document, origin: &Origin) -> Result<Value, Error> {
    let mut options = upjet_yaml::options();
    options.legacy_octal_numbers = true;
    serde_saphyr::from_str_with_options(document.text, options).map_err(|error| {
        let line = error
            .location()
            .map(|at| document.first_line + (at.line() as usize).saturating_sub(1));
        // The parser's own messages are not used, because they quote the input.
        let problem = match error {
            serde_saphyr::Error::DuplicateMappingKey { .. } => {
                "a key appears twice; is a `---` missing?"
            }
            _ => "a key or value has no JSON form; if it is text, quote it",
        };
        Origin {
            line: line.unwrap_or(origin.line),
            ..origin.clone()
        }
        .malformed(problem)
    })
}

fn unwrap_lists(
    mut value: Value,
    origin: Origin,
    item_lines: &[usize],
    into: &mut Vec<Manifest>,
) -> Result<(), Error> {
    if !is_list(&value) {
        into.push(Manifest::new(value, origin)?);
        return Ok(());
    }
    let items = match value["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err(origin.malformed("items must be a list")),
    };
    for (index, item) in items.into_iter().enumerate() {
        let line = item_lines.get(index).copied().unwrap_or(origin.line);
        let item_origin = Origin {
            line,
            ..origin.clone()
        };
        unwrap_lists(item, item_origin, &[], into)?;
    }
    Ok(())
}

/// A kind such as `PrefixList` is an object of its own. It has a name, which a list does not.
fn is_list(value: &Value) -> bool {
    let kind = value["kind"].as_str().unwrap_or_default();
    let has_name = value["metadata"]["name"].is_string();
    let is_list_kind = kind == "List" || (kind.ends_with("List") && !has_name);
    is_list_kind && value.get("items").is_some()
}
