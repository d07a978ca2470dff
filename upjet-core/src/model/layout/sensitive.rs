//! The sensitive parts of a value.

use super::{Form, Layout};
use crate::{ConnectionDetails, Path, Step, Value, json};

impl Layout {
    /// Every sensitive field that has a value in `value`.
    pub fn sensitive_values<'a>(&self, value: &'a Value) -> Vec<(Path, &'a Value)> {
        let mut found = Vec::new();
        self.collect_sensitive(value, &mut Path::default(), &mut found);
        found
    }

    /// The sensitive fields of `state` under Go upjet's keys, such as `attribute.user.0.password`.
    pub fn connection_details(&self, state: &Value) -> ConnectionDetails {
        let mut details = ConnectionDetails::new();
        for (path, value) in self.sensitive_values(state) {
            let key = connection_key(&path);
            // Go upjet cuts one `s` from the name of a collection, and consumers rely on it.
            let singular = key.strip_suffix('s').unwrap_or(&key);
            match value {
                Value::List(_) | Value::Set(_) | Value::Map(_) => {
                    for (step, item) in steps(value) {
                        let key = format!("{singular}.{}", segment(&step));
                        put(&mut details, key, item);
                    }
                }
                _ => put(&mut details, key, value),
            }
        }
        details
    }

    fn collect_sensitive<'a>(
        &self,
        value: &'a Value,
        path: &mut Path,
        found: &mut Vec<(Path, &'a Value)>,
    ) {
        if !self.has_secrets {
            return;
        }
        for member in &self.members {
            let holds_secrets =
                member.sensitive || member.form.layout().is_some_and(|inner| inner.has_secrets);
            if !holds_secrets {
                continue;
            }
            let value = value.get(&member.terraform_name);
            if value.is_null() {
                continue;
            }
            path.push(Step::Attribute(member.terraform_name.clone()));
            if !member.sensitive {
                member.form.collect_sensitive(value, path, found);
            } else if !is_empty(value) {
                found.push((path.clone(), value));
            }
            path.pop();
        }
    }
}

impl Form {
    fn collect_sensitive<'a>(
        &self,
        value: &'a Value,
        path: &mut Path,
        found: &mut Vec<(Path, &'a Value)>,
    ) {
        if let Self::Object(layout) = self {
            return layout.collect_sensitive(value, path, found);
        }
        for (step, child) in steps(value) {
            path.push(step);
            match self {
                Self::List(item) | Self::Set(item) | Self::Map(item) => {
                    item.collect_sensitive(child, path, found)
                }
                Self::Singleton { layout, .. } => layout.collect_sensitive(child, path, found),
                Self::Leaf(_) | Self::Object(_) => {}
            }
            path.pop();
        }
    }
}

/// SDKv2 reports an unset secret as an empty one.
fn is_empty(value: &Value) -> bool {
    match value.to_text() {
        Some(text) => text.is_empty(),
        None => value.children().next().is_none(),
    }
}

/// The connection Secret's key for `path`. As in Go upjet, a name that contains a dot stands
/// between two `...`.
fn connection_key(path: &Path) -> String {
    let mut key = "attribute".to_owned();
    for name in path.iter().map(segment) {
        if name.contains('.') {
            key.push_str(&format!("...{name}..."));
        } else {
            key.push_str(&format!(".{name}"));
        }
    }
    key
}

fn steps(value: &Value) -> impl Iterator<Item = (Step, &Value)> {
    let items = value
        .elements()
        .iter()
        .enumerate()
        .map(|(index, item)| (Step::Index(index), item));
    items.chain(
        value
            .entries()
            .into_iter()
            .flatten()
            .map(|(key, entry)| (Step::Key(key.clone()), entry)),
    )
}

/// A step as part of a Secret's key, which allows only letters, digits and `-_.`.
fn segment(step: &Step) -> String {
    match step {
        Step::Index(index) => index.to_string(),
        Step::Attribute(name) | Step::Key(name) => {
            let escape = |byte: u8| {
                if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
                    char::from(byte).to_string()
                } else {
                    format!("_x{byte:02x}")
                }
            };
            name.bytes().map(escape).collect()
        }
    }
}

fn put(details: &mut ConnectionDetails, key: String, value: &Value) {
    if !value.is_null() {
        details.insert(
            key,
            value
                .to_text()
                .unwrap_or_else(|| json::to_plain(value).to_string()),
        );
    }
}
