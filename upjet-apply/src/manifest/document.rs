//! Turns one YAML document into manifests.

use serde_json::Value;

use super::{Error, Manifest, Origin};

pub(super) struct Document<'a> {
    pub text: &'a str,
    /// The line of the file at which `text` starts.
    pub first_line: usize,
    pub origin: Origin,
    /// Where each of its `items` starts.
    pub item_lines: Vec<usize>,
}

impl Document<'_> {
    pub(super) fn collect(self, manifests: &mut Vec<Manifest>) -> Result<(), Error> {
        match self.value()? {
            Value::Null => Ok(()),
            value => unwrap_lists(value, self.origin, &self.item_lines, manifests),
        }
    }

    fn value(&self) -> Result<Value, Error> {
        let mut options = serde_saphyr::Options::default();
        // The outline has enforced our own limits.
        options.budget = None;
        options.alias_limits.max_total_replayed_events = usize::MAX;
        options.legacy_octal_numbers = true;
        options.with_snippet = false;
        options.emit_comments = false;
        serde_saphyr::from_str_with_options(self.text, options).map_err(|error| {
            let line = error.location().map(|at| self.first_line + (at.line() as usize).saturating_sub(1));
            // The library's messages quote the input.
            let problem = match error {
                serde_saphyr::Error::DuplicateMappingKey { .. } => "a key appears twice; is a `---` missing?",
                _ => "a key or value has no JSON form; if it is text, quote it",
            };
            Origin { line: line.unwrap_or(self.origin.line), ..self.origin.clone() }.malformed(problem)
        })
    }
}

fn unwrap_lists(mut value: Value, origin: Origin, item_lines: &[usize], into: &mut Vec<Manifest>) -> Result<(), Error> {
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
        unwrap_lists(item, Origin { line, ..origin.clone() }, &[], into)
    })
}

/// A kind such as `PrefixList` is an object of its own. It has a name, which a list does not.
fn is_list(value: &Value) -> bool {
    let (kind, named) = (value["kind"].as_str().unwrap_or_default(), value["metadata"]["name"].is_string());
    value.get("items").is_some() && (kind == "List" || kind.ends_with("List") && !named)
}
