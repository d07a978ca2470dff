//! Changes as Terraform's SDK lists them: one for each scalar, and one for each collection whose
//! length changes.
//!
//! Keys print as `tags.%`, `rule.#` and `rule.0.port`, but are never parsed, so a map key may hold
//! any character.
//!
//! The crate's own [`filter`](crate::filter()) decides what is held by these keys, so both forms of
//! a change follow the same rules.

use std::{collections::HashSet, fmt};

use upjet_core::{Block, Path, Step, Value, layout::Pattern};

use crate::{
    cursor::{Cursor, StepRef, is_empty, is_same, name_of, path_of, zip_entries, zip_items},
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

/// Every key whose value differs between `prior` and `planned`. A length comes before what it
/// counts, and that of a null collection is 0.
pub fn changes(block: &Block, prior: &Value, planned: &Value) -> Vec<Change> {
    let mut flattener = Flattener::default();
    flattener.compare(Cursor::Object(block), prior, planned);
    flattener.changes
}

/// Drops the changes at `held` places, and their copies in `tags_all`.
///
/// The length of a collection goes with its held entries, but only if no other change under it is
/// left.
pub fn filter(changes: &mut Vec<Change>, held: &[Pattern]) {
    drop_held(changes, |change| &change.key, held);
}

/// Drops each of `changes` that has no key left once the held keys are filtered out.
pub(crate) fn drop_held_changes(
    block: &Block,
    changes: &mut Vec<upjet_core::Change>,
    held: &[Pattern],
) {
    let mut keys = Vec::new();
    for (position, change) in changes.iter().enumerate() {
        for key in keys_of(block, change) {
            keys.push((position, key));
        }
    }
    drop_held(&mut keys, |(_, key)| key, held);
    let left: HashSet<usize> = keys.into_iter().map(|(position, _)| position).collect();
    for (position, change) in std::mem::take(changes).into_iter().enumerate() {
        if left.contains(&position) {
            changes.push(change);
        }
    }
}

/// The keys of one change, of which there is at least one. A whole list or map has its length and
/// its entries.
fn keys_of(block: &Block, change: &upjet_core::Change) -> Vec<Key> {
    let can_flatten = |value: &Value| matches!(value, Value::Null | Value::List(_) | Value::Map(_));
    let mut flattener = Flattener::default();
    if can_flatten(&change.from) && can_flatten(&change.to) {
        flattener.trail = change.path.iter().map(StepRef::from).collect();
        let cursor = Cursor::Object(block).at(&change.path);
        flattener.compare(cursor, &change.from, &change.to);
    }
    if flattener.changes.is_empty() {
        return vec![Key::Value(change.path.clone())];
    }
    flattener.changes.into_iter().map(|flat| flat.key).collect()
}

/// Applies the rules of [`filter`] to anything that has a key.
fn drop_held<T>(items: &mut Vec<T>, key_of: fn(&T) -> &Key, held: &[Pattern]) {
    let held = Held::new(held);
    let mut dropped: Vec<T> = items
        .extract_if(.., |item| held.covers(key_of(item).path()))
        .collect();

    let tags: HashSet<_> = dropped
        .iter()
        .filter_map(|item| key_of(item).below("tags"))
        .collect();
    let is_copy = |item: &mut T| {
        key_of(item)
            .below("tags_all")
            .is_some_and(|tag| tags.contains(tag))
    };
    let copies: Vec<T> = items.extract_if(.., is_copy).collect();
    dropped.extend(copies);

    // The collections that lost an entry. Their lengths go too, unless a key under them is kept.
    let mut emptied: HashSet<Vec<Step>> = dropped
        .iter()
        .map(|item| collection_of(key_of(item).path(), &held).to_vec())
        .collect();
    // A length comes before what it counts, so going backwards meets its entries first.
    let mut kept = Vec::with_capacity(items.len());
    while let Some(item) = items.pop() {
        let key = key_of(&item);
        let path = &key.path()[..];
        if key.is_length() && emptied.contains(path) {
            continue;
        }
        for depth in 0..=path.len() {
            emptied.remove(&path[..depth]);
        }
        kept.push(item);
    }
    items.extend(kept.into_iter().rev());
}

/// The parent of the outermost held place along `path`, or of `path` itself if none is held.
fn collection_of<'a>(path: &'a [Step], held: &Held) -> &'a [Step] {
    let depth = (1..path.len())
        .find(|depth| held.covers(&path[..*depth]))
        .unwrap_or(path.len());
    &path[..depth.saturating_sub(1)]
}

impl Key {
    /// The place of the value, or of the collection.
    pub fn path(&self) -> &Path {
        let (Self::Value(path) | Self::MapLength(path) | Self::ListLength(path)) = self;
        path
    }

    fn is_length(&self) -> bool {
        !matches!(self, Self::Value(_))
    }

    /// The rest of the path, if it starts at the top-level `attribute` and is not that attribute's
    /// own length.
    fn below(&self, attribute: &str) -> Option<&[Step]> {
        let (first, rest) = self.path().split_first()?;
        let is_own_length = rest.is_empty() && self.is_length();
        (name_of(first) == Some(attribute) && !is_own_length).then_some(rest)
    }
}

/// A map key that could be taken for a length, or for several steps, is quoted: `tags."%"`,
/// `tags."a.b"`.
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
    trail: Vec<StepRef<'a>>,
    changes: Vec<Change>,
}

impl<'a> Flattener<'a> {
    fn compare(&mut self, cursor: Cursor, prior: &'a Value, planned: &'a Value) {
        let both_are = |test: &dyn Fn(&Value) -> bool| {
            [prior, planned]
                .into_iter()
                .all(|value| value.is_null() || test(value))
        };
        let typed = match planned {
            Value::Null | Value::Unknown => prior,
            _ => planned,
        };
        match typed {
            Value::Map(_) => self.record(Key::MapLength, &length(prior), &length(planned)),
            Value::List(_) | Value::Set(_) => {
                self.record(Key::ListLength, &length(prior), &length(planned))
            }
            _ => {}
        }
        if both_are(&|value| matches!(value, Value::Object(_))) {
            for (name, from, to) in zip_entries(prior, planned) {
                self.descend(StepRef::Attribute(name), cursor.named(name), from, to);
            }
        } else if both_are(&|value| matches!(value, Value::Map(_))) {
            for (key, from, to) in zip_entries(prior, planned) {
                self.descend(StepRef::Key(key), cursor.item(), from, to);
            }
        } else if both_are(&|value| cursor.is_indexed(value)) {
            for (index, from, to) in zip_items(prior, planned) {
                self.descend(StepRef::Index(index), cursor.item(), from, to);
            }
        } else if !both_are(&is_empty) {
            self.record(Key::Value, prior, planned);
        }
    }

    fn descend(
        &mut self,
        step_ref: StepRef<'a>,
        cursor: Cursor,
        prior: &'a Value,
        planned: &'a Value,
    ) {
        if !is_same(prior, planned) {
            self.trail.push(step_ref);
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
