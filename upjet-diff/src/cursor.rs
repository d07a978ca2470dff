//! Walking a schema and its values side by side.

use std::cmp::Ordering;

use upjet_core::{Block, Field, Nested, Nesting, Path, Step, Value};

pub(crate) static NULL: Value = Value::Null;

/// What the schema says about one place in a value.
#[derive(Clone, Copy)]
pub(crate) enum Cursor<'a> {
    /// An object whose members have flags.
    Object(&'a Block),
    /// A list, set or map of such objects.
    Collection(&'a Nested),
    /// The inside of a plain attribute, or something that the schema lacks.
    Plain,
}

impl<'a> Cursor<'a> {
    pub(crate) fn of(field: &'a Field) -> Self {
        match field.shape.nested() {
            Some(nested) if matches!(nested.nesting, Nesting::Single | Nesting::Group) => {
                Self::Object(&nested.block)
            }
            Some(nested) => Self::Collection(nested),
            None => Self::Plain,
        }
    }

    pub(crate) fn field(self, name: &str) -> Option<&'a Field> {
        match self {
            Self::Object(block) => block.fields.get(name),
            _ => None,
        }
    }

    /// The place of a member or a map entry.
    pub(crate) fn named(self, name: &str) -> Self {
        self.field(name).map_or(self.item(), Self::of)
    }

    /// The place of a collection's items.
    pub(crate) fn item(self) -> Self {
        match self {
            Self::Collection(nested) => Self::Object(&nested.block),
            _ => Self::Plain,
        }
    }

    pub(crate) fn at(self, path: &[Step]) -> Self {
        path.iter().fold(self, |cursor, step| {
            name_of(step).map_or(cursor.item(), |name| cursor.named(name))
        })
    }

    /// The fields that `path` passes through, outermost first.
    pub(crate) fn fields_along(self, path: &[Step]) -> impl Iterator<Item = &'a Field> {
        path.iter()
            .enumerate()
            .filter_map(move |(depth, step)| self.at(&path[..depth]).field(name_of(step)?))
    }

    /// Whether `value` has items with positions: a list, or the set of a block that holds at most
    /// one.
    pub(crate) fn is_indexed(self, value: &Value) -> bool {
        match (self, value) {
            (_, Value::List(_)) => true,
            (Self::Collection(nested), Value::Set(items)) => {
                nested.is_singleton() && items.len() <= 1
            }
            _ => false,
        }
    }
}

pub(crate) fn name_of(step: &Step) -> Option<&str> {
    match step {
        Step::Attribute(name) | Step::Key(name) => Some(name),
        Step::Index(_) => None,
    }
}

/// A step that borrows its name, so that a walk which finds nothing allocates nothing.
#[derive(Clone, Copy)]
pub(crate) enum StepRef<'a> {
    Attribute(&'a str),
    Key(&'a str),
    Index(usize),
}

impl<'a> From<&'a Step> for StepRef<'a> {
    fn from(step: &'a Step) -> Self {
        match step {
            Step::Attribute(name) => Self::Attribute(name),
            Step::Key(key) => Self::Key(key),
            Step::Index(index) => Self::Index(*index),
        }
    }
}

pub(crate) fn path_of(trail: &[StepRef]) -> Path {
    let step = |step_ref: &StepRef| match *step_ref {
        StepRef::Attribute(name) => Step::Attribute(name.to_owned()),
        StepRef::Key(key) => Step::Key(key.to_owned()),
        StepRef::Index(index) => Step::Index(index),
    };
    trail.iter().map(step).collect()
}

/// The members or entries of two values side by side, in one pass. A missing one is null.
pub(crate) fn zip_entries<'a>(
    left: &'a Value,
    right: &'a Value,
) -> impl Iterator<Item = (&'a str, &'a Value, &'a Value)> {
    let [mut left, mut right] = [left, right].map(|value| {
        value
            .entries()
            .map(|entries| entries.iter())
            .unwrap_or_default()
            .peekable()
    });
    std::iter::from_fn(move || {
        let order = match (left.peek(), right.peek()) {
            (Some((left, _)), Some((right, _))) => left.cmp(right),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let left = if order.is_le() { left.next() } else { None };
        let right = if order.is_ge() { right.next() } else { None };
        let value = |entry: Option<(_, &'a Value)>| entry.map_or(&NULL, |(_, value)| value);
        Some((left.or(right)?.0.as_str(), value(left), value(right)))
    })
}

/// The items of two values side by side. A missing one is null.
pub(crate) fn zip_items<'a>(
    left: &'a Value,
    right: &'a Value,
) -> impl Iterator<Item = (usize, &'a Value, &'a Value)> {
    let length = left.elements().len().max(right.elements().len());
    (0..length).map(|index| {
        let step = Step::Index(index);
        (index, left.step(&step), right.step(&step))
    })
}

/// Calls `edit` on each item of a list or set, with its position.
pub(crate) fn edit_items(value: &mut Value, mut edit: impl FnMut(usize, &mut Value)) {
    let mut index = 0;
    value.edit_children(|item| {
        edit(index, item);
        index += 1;
    });
}

/// Whether `value` is null or a collection with nothing in it.
pub(crate) fn is_empty(value: &Value) -> bool {
    matches!(
        value,
        Value::Null | Value::List(_) | Value::Set(_) | Value::Map(_)
    ) && value.children().next().is_none()
}

/// Equality as plans mean it: an unknown equals nothing.
pub(crate) fn is_same(prior: &Value, planned: &Value) -> bool {
    prior == planned && planned.is_known()
}
