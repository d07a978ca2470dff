//! Changes as Terraform's SDK lists them: one for each scalar, and one for each collection whose length changes.
//!
//! Keys print as `tags.%`, `rule.#` and `rule.0.port`, but are never parsed, so a map key may hold any character.

use std::{collections::HashSet, fmt};

use upjet_core::{Block, Path, Step, Value, layout::Pattern};

use crate::{
    cursor::{Crumb, Cursor, is_empty, is_same, path_of, zip_entries, zip_items},
    filter::below,
    held::Held,
};

/// What a flat change is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Key {
    /// A scalar, or a whole set or dynamic value: `rule.0.port`.
    Value(Path),
    /// The number of entries in a map: `tags.%`.
    MapLength(Path),
    /// The number of items in a list or set: `rule.#`.
    ListLength(Path),
}

/// One value or length that an update would change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// What changes.
    pub key: Key,
    /// The observed value; null if there is none.
    pub from: Value,
    /// The wanted value; null if it is to go, unknown if the provider will choose it.
    pub to: Value,
}

/// Every key whose value differs between `prior` and `planned`. A length comes before what it counts, and that of a
/// null collection is 0.
pub fn changes(block: &Block, prior: &Value, planned: &Value) -> Vec<Change> {
    let mut flattener = Flattener::default();
    flattener.compare(Cursor::Object(block), prior, planned);
    flattener.changes
}

/// Drops the changes at `held` places, and their copies in `tags_all`.
///
/// The length of a collection goes with its held entries, but only if no other change under it is left.
pub fn filter(changes: &mut Vec<Change>, held: &[Pattern]) {
    let held = Held::new(held);
    let mut dropped: Vec<Change> = changes
        .extract_if(.., |change| held.covers(change.key.path()))
        .collect();
    let tags: HashSet<_> = dropped
        .iter()
        .filter_map(|change| change.key.entry_of("tags"))
        .collect();
    let is_copy = |change: &mut Change| {
        change
            .key
            .entry_of("tags_all")
            .is_some_and(|tag| tags.contains(tag))
    };
    let copies: Vec<Change> = changes.extract_if(.., is_copy).collect();
    dropped.extend(copies);

    let collection = |path: &Path| {
        let depth = (1..path.len())
            .find(|depth| held.covers(&path[..*depth]))
            .unwrap_or(path.len());
        path[..depth.saturating_sub(1)].to_vec()
    };
    let mut needless: HashSet<Vec<Step>> = dropped
        .iter()
        .map(|change| collection(change.key.path()))
        .collect();
    // Backwards, a length comes after everything that it counts.
    changes.reverse();
    changes.retain(|Change { key, .. }| {
        let path = key.path();
        let stays = matches!(key, Key::Value(_)) || !needless.contains(&path[..]);
        if stays {
            (0..=path.len()).for_each(|depth| _ = needless.remove(&path[..depth]));
        }
        stays
    });
    changes.reverse();
}

impl Key {
    /// The place of the value, or of the collection.
    pub fn path(&self) -> &Path {
        let (Self::Value(path) | Self::MapLength(path) | Self::ListLength(path)) = self;
        path
    }

    fn entry_of(&self, attribute: &str) -> Option<&[Step]> {
        below(attribute, self.path()).filter(|rest| !rest.is_empty())
    }
}

/// A map key that could be taken for a length, or for several steps, is quoted: `tags."%"`, `tags."a.b"`.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.path().iter().map(|step| match step {
            Step::Key(key) if key.is_empty() || key.contains(['.', '%', '#', '"']) => {
                serde_json::Value::from(key.as_str()).to_string()
            }
            Step::Attribute(name) | Step::Key(name) => name.clone(),
            Step::Index(index) => index.to_string(),
        });
        let length = match self {
            Self::Value(_) => None,
            Self::MapLength(_) => Some("%".to_owned()),
            Self::ListLength(_) => Some("#".to_owned()),
        };
        f.write_str(&steps.chain(length).collect::<Vec<_>>().join("."))
    }
}

#[derive(Default)]
struct Flattener<'a> {
    trail: Vec<Crumb<'a>>,
    changes: Vec<Change>,
}

impl<'a> Flattener<'a> {
    fn compare(&mut self, cursor: Cursor, prior: &'a Value, planned: &'a Value) {
        let both_are = |test: &dyn Fn(&Value) -> bool| {
            [prior, planned]
                .into_iter()
                .all(|value| value.is_null() || test(value))
        };
        match if matches!(planned, Value::Null | Value::Unknown) {
            prior
        } else {
            planned
        } {
            Value::Map(_) => self.record(Key::MapLength, &length(prior), &length(planned)),
            Value::List(_) | Value::Set(_) => {
                self.record(Key::ListLength, &length(prior), &length(planned))
            }
            _ => {}
        }
        if both_are(&|value| matches!(value, Value::Object(_))) {
            zip_entries(prior, planned).for_each(|(name, from, to)| {
                self.descend(Crumb::Attribute(name), cursor.named(name), from, to)
            });
        } else if both_are(&|value| matches!(value, Value::Map(_))) {
            zip_entries(prior, planned)
                .for_each(|(key, from, to)| self.descend(Crumb::Key(key), cursor.item(), from, to));
        } else if both_are(&|value| cursor.is_indexed(value)) {
            zip_items(prior, planned)
                .for_each(|(at, from, to)| self.descend(Crumb::Index(at), cursor.item(), from, to));
        } else if !both_are(&is_empty) {
            self.record(Key::Value, prior, planned);
        }
    }

    fn descend(&mut self, crumb: Crumb<'a>, cursor: Cursor, prior: &'a Value, planned: &'a Value) {
        if !is_same(prior, planned) {
            self.trail.push(crumb);
            self.compare(cursor, prior, planned);
            self.trail.pop();
        }
    }

    fn record(&mut self, key: fn(Path) -> Key, from: &Value, to: &Value) {
        if !is_same(from, to) {
            self.changes.push(Change {
                key: key(path_of(&self.trail)),
                from: from.clone(),
                to: to.clone(),
            });
        }
    }
}

fn length(collection: &Value) -> Value {
    match collection {
        Value::Unknown => Value::Unknown,
        _ => Value::Number((collection.children().count() as u64).into()),
    }
}
