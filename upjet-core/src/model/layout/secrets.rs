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
            let key = path
                .iter()
                .map(segment)
                .fold("attribute".to_owned(), |key, name| {
                    match name.contains('.') {
                        true => format!("{key}...{name}..."),
                        false => format!("{key}.{name}"),
                    }
                });
            // Go upjet cuts one `s` from the name of a collection, and consumers rely on it.
            let singular = key.strip_suffix('s').unwrap_or(&key);
            match value {
                Value::List(_) | Value::Set(_) | Value::Map(_) => {
                    steps(value).for_each(|(step, item)| {
                        put(&mut details, format!("{singular}.{}", segment(&step)), item)
                    });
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
        for member in self.members.iter().filter(|_| self.has_secrets) {
            let value = value.get(&member.terraform_name);
            if value.is_null()
                || !(member.sensitive || member.form.layout().is_some_and(|it| it.has_secrets))
            {
                continue;
            }
            path.push(Step::Attribute(member.terraform_name.clone()));
            match member.sensitive {
                true if is_empty(value) => {}
                true => found.push((path.clone(), value)),
                false => member.form.collect_sensitive(value, path, found),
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
    value
        .to_text()
        .map_or_else(|| value.children().next().is_none(), |text| text.is_empty())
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
            let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
                true => char::from(byte).to_string(),
                false => format!("_x{byte:02x}"),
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
