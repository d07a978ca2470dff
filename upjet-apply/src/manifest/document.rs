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
        // The library's messages quote the input.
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
    items.into_iter().enumerate().try_for_each(|(index, item)| {
        let line = item_lines.get(index).copied().unwrap_or(origin.line);
        unwrap_lists(
            item,
            Origin {
                line,
                ..origin.clone()
            },
            &[],
            into,
        )
    })
}

/// A kind such as `PrefixList` is an object of its own. It has a name, which a list does not.
fn is_list(value: &Value) -> bool {
    let (kind, named) = (
        value["kind"].as_str().unwrap_or_default(),
        value["metadata"]["name"].is_string(),
    );
    value.get("items").is_some() && (kind == "List" || kind.ends_with("List") && !named)
}
