//! Terraform values.

use std::{collections::BTreeMap, fmt, ops::Deref};

use crate::{Number, Path, Step, Type};

/// The members of an object, or the entries of a map.
pub type Map = BTreeMap<String, Value>;

/// A Terraform value.
///
/// `==` is structural: sets are unordered, numbers compare by value, and an unknown equals an
/// unknown. `Debug` prints everything, so never log a value: only its schema knows which parts are
/// secret.
///
/// ```
/// # use upjet_core::Value;
/// let tags = Value::map([("team", "a".into())]);
/// let mut config = Value::object([("name", "web".into()), ("tags", tags)]);
/// config.insert("size", 3);
/// assert_eq!(config.get("tags").get("team").as_str(), Some("a"));
/// assert_eq!(config.get("size").to_text().as_deref(), Some("3"));
/// assert!(config.get("zone").get("name").is_null());
/// ```
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    /// No value.
    #[default]
    Null,
    /// A value that the provider will choose during Apply.
    Unknown,
    /// A boolean.
    Bool(bool),
    /// An exact number.
    Number(Number),
    /// Text.
    String(String),
    /// A list or a tuple.
    List(Vec<Value>),
    /// A set.
    Set(Set),
    /// A map, whose keys are data.
    Map(Map),
    /// An object or block, whose keys come from the schema. A missing member reads as null.
    Object(Map),
    /// The value of a `dynamic` attribute, with its concrete type.
    Dynamic(Box<(Type, Value)>),
}

/// Set elements in canonical order. Duplicates are dropped, unless an unknown could still tell them
/// apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Set(Vec<Value>);

static NULL: Value = Value::Null;

impl Value {
    /// An object with these members.
    pub fn object<K: Into<String>>(members: impl IntoIterator<Item = (K, Value)>) -> Self {
        Self::Object(
            members
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
        )
    }

    /// A map with these entries.
    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        Self::Map(
            entries
                .into_iter()
                .map(|(key, value)| (key.into(), value))
                .collect(),
        )
    }

    /// A set with these elements.
    pub fn set(elements: impl IntoIterator<Item = Value>) -> Self {
        Self::Set(elements.into_iter().collect())
    }

    /// Whether this is null.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether no unknown is left at any depth.
    pub fn is_known(&self) -> bool {
        *self != Self::Unknown && self.children().all(Self::is_known)
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// A string, number or boolean as text.
    pub fn to_text(&self) -> Option<String> {
        match self {
            Self::String(text) => Some(text.clone()),
            Self::Number(number) => Some(number.to_string()),
            Self::Bool(flag) => Some(flag.to_string()),
            Self::Dynamic(typed) => typed.1.to_text(),
            _ => None,
        }
    }

    /// The elements of a list or set; none for anything else.
    pub fn elements(&self) -> &[Value] {
        match self {
            Self::List(items) | Self::Set(Set(items)) => items,
            Self::Dynamic(typed) => typed.1.elements(),
            _ => &[],
        }
    }

    /// The members of an object or the entries of a map.
    pub fn entries(&self) -> Option<&Map> {
        match self {
            Self::Map(entries) | Self::Object(entries) => Some(entries),
            Self::Dynamic(typed) => typed.1.entries(),
            _ => None,
        }
    }

    /// The values directly inside this one.
    pub fn children(&self) -> impl Iterator<Item = &Value> {
        self.elements()
            .iter()
            .chain(self.entries().into_iter().flat_map(Map::values))
    }

    /// A member or map entry; null if there is none.
    pub fn get(&self, name: &str) -> &Value {
        self.entries()
            .and_then(|entries| entries.get(name))
            .unwrap_or(&NULL)
    }

    /// The value one step down; null if there is none. An index into a set follows its canonical
    /// order.
    pub fn step(&self, step: &Step) -> &Value {
        match step {
            Step::Attribute(name) | Step::Key(name) => self.get(name),
            Step::Index(index) => self.elements().get(*index).unwrap_or(&NULL),
        }
    }

    /// The value at `path`; null if there is none, and unknown below an unknown.
    pub fn at(&self, path: &Path) -> &Value {
        let mut value = self;
        for step in path.iter() {
            if *value == Self::Unknown {
                break;
            }
            value = value.step(step);
        }
        value
    }

    /// Sets a member or map entry. Any other value becomes an object first.
    pub fn insert(&mut self, name: impl Into<String>, value: impl Into<Value>) {
        match self {
            Self::Map(entries) | Self::Object(entries) => {
                entries.insert(name.into(), value.into());
            }
            _ => *self = Self::object([(name.into(), value.into())]),
        }
    }

    /// Puts `value` at `path`, making the objects, maps and first list items on the way.
    ///
    /// Returns false, changing nothing below that point, at an index past the end of a list.
    pub fn put(&mut self, path: &[Step], value: Value) -> bool {
        let Some((step, rest)) = path.split_first() else {
            *self = value;
            return true;
        };
        match (&mut *self, step) {
            (Self::Dynamic(typed), _) => typed.1.put(path, value),
            (
                Self::Map(entries) | Self::Object(entries),
                Step::Attribute(name) | Step::Key(name),
            ) => entries.entry(name.clone()).or_default().put(rest, value),
            (Self::List(items), Step::Index(index)) => {
                if *index == items.len() {
                    items.push(Self::Null);
                }
                items
                    .get_mut(*index)
                    .is_some_and(|item| item.put(rest, value))
            }
            (Self::Set(set), Step::Index(_)) => {
                let mut list = Self::List(std::mem::take(&mut set.0));
                let done = list.put(path, value);
                *set = list.elements().iter().cloned().collect();
                done
            }
            (_, step) => {
                *self = match step {
                    Step::Attribute(_) => Self::Object(Map::new()),
                    Step::Key(_) => Self::Map(Map::new()),
                    Step::Index(_) => Self::List(Vec::new()),
                };
                self.put(path, value)
            }
        }
    }

    /// Calls `edit` on each value directly inside this one.
    pub fn edit_children(&mut self, mut edit: impl FnMut(&mut Value)) {
        match self {
            Self::List(items) => {
                for item in items {
                    edit(item);
                }
            }
            Self::Map(entries) | Self::Object(entries) => {
                for entry in entries.values_mut() {
                    edit(entry);
                }
            }
            Self::Set(set) => {
                for element in &mut set.0 {
                    edit(element);
                }
                // Edited elements may be out of order, or equal to each other.
                *set = std::mem::take(&mut set.0).into_iter().collect();
            }
            Self::Dynamic(typed) => edit(&mut typed.1),
            _ => {}
        }
    }

    /// Turns every unknown into null, because a state must not hold any.
    pub fn forget_unknowns(&mut self) {
        match self {
            Self::Unknown => *self = Self::Null,
            _ => self.edit_children(Self::forget_unknowns),
        }
    }
}

impl FromIterator<Value> for Set {
    fn from_iter<I: IntoIterator<Item = Value>>(elements: I) -> Self {
        let mut elements: Vec<Value> = elements.into_iter().collect();
        elements.sort_unstable();
        elements.dedup_by(|next, kept| next == kept && kept.is_known());
        Self(elements)
    }
}

impl IntoIterator for Set {
    type Item = Value;
    type IntoIter = std::vec::IntoIter<Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl Deref for Set {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Unknown => f.write_str("unknown"),
            Self::Bool(flag) => flag.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::String(text) => text.fmt(f),
            Self::List(items) => items.fmt(f),
            Self::Set(set) => set.fmt(f),
            Self::Map(entries) => f.debug_tuple("Map").field(entries).finish(),
            Self::Object(members) => members.fmt(f),
            Self::Dynamic(typed) => f.debug_tuple("Dynamic").field(&typed.1).finish(),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }
    )*};
}
value_from!(
    bool => Bool,
    i64 => Number,
    Number => Number,
    &str => String,
    String => String,
    Vec<Value> => List
);
