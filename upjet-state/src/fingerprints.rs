//! What the user had asked for at the last successful apply, without the values.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use upjet_core::{Path, Step, Value, json};

/// A short hash of each value in a configuration, by path. It tells a user's edit from drift.
///
/// Objects and lists of objects are followed down; anything else is hashed whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprints(BTreeMap<String, String>);

impl Fingerprints {
    /// The fingerprints of what `config` sets.
    pub fn of(config: &Value) -> Self {
        let mut fingerprints = Self::default();
        fingerprints.add(&mut Path::default(), config);
        fingerprints
    }

    /// Whether the two configurations differ at, below or just above `path`.
    pub fn differ_at(&self, other: &Self, path: &Path) -> bool {
        let path = path.to_string();
        let inside = |outer: &str, inner: &str| {
            inner
                .strip_prefix(outer)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let related = |(key, _): &(&String, &String)| inside(&path, key) || inside(key, &path);
        !self
            .0
            .iter()
            .filter(related)
            .eq(other.0.iter().filter(related))
    }

    /// Whether the configuration sets anything at, below or just above `path`.
    pub fn sets(&self, path: &Path) -> bool {
        self.differ_at(&Self::default(), path)
    }

    /// Whether this configuration sets something at or below `path` that `other` sets differently
    /// or not at all. A mere removal does not count.
    pub fn adds_at(&self, other: &Self, path: &Path) -> bool {
        let mut shared = other.clone();
        shared.0.retain(|key, _| self.0.contains_key(key));
        self.differ_at(&shared, path)
    }

    fn add(&mut self, path: &mut Path, value: &Value) {
        let mut descend = |step, child| {
            path.push(step);
            self.add(path, child);
            path.pop();
        };
        match value {
            Value::Null => {}
            Value::Object(members) if members.values().any(|member| !member.is_null()) => {
                members
                    .iter()
                    .for_each(|(name, member)| descend(Step::Attribute(name.clone()), member));
            }
            Value::List(items) if matches!(items.first(), Some(Value::Object(_))) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| descend(Step::Index(index), item));
            }
            _ if path.is_empty() => {}
            _ => {
                let mut plain = json::to_plain(value);
                plain.sort_all_objects();
                self.0.insert(
                    path.to_string(),
                    format!("{:x}", Sha256::digest(plain.to_string()))[..10].to_owned(),
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk(size: i64, encrypted: Option<bool>) -> Fingerprints {
        let disk = Value::object([
            ("size", size.into()),
            ("encrypted", encrypted.map_or(Value::Null, Value::from)),
        ]);
        Fingerprints::of(&Value::object([
            ("disk", vec![disk].into()),
            ("disk_type", size.into()),
        ]))
    }

    #[test]
    fn only_an_edit_of_the_field_itself_counts() {
        let path = Path::attribute("disk")
            .join(Step::Index(0))
            .join(Step::Attribute("encrypted".into()));
        for (why, edited, differs) in [
            ("a sibling changed", disk(2, Some(true)), false),
            ("it changed", disk(1, Some(false)), true),
            ("it was removed", disk(1, None), true),
        ] {
            assert_eq!(
                disk(1, Some(true)).differ_at(&edited, &path),
                differs,
                "{why}"
            );
        }
        assert!(
            disk(1, None).differ_at(&disk(2, None), &Path::attribute("disk")),
            "something below it changed"
        );
    }
}
