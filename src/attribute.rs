//! How Rust types appear in a schema.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use upjet_core::{Nested, Nesting, Shape};

use crate::{Block, Field, Json, Settings, Type};

/// A type that a field of a derived [`Terraformed`](trait@crate::Terraformed) struct can have.
///
/// Derive it for nested structs, and for enums without data, which are strings. Options and
/// collections are optional, and everything else is required.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a field of a managed resource",
    note = "use a string, number, bool, Option, Vec, set or map with String keys, or derive \
            `upjet::Attribute` for it"
)]
pub trait Attribute {
    /// The schema of a field of this type.
    fn field() -> Field;

    /// The fields of a struct, as [`ConfigSpec::fields`](crate::ConfigSpec::fields) wants them.
    fn block() -> Block {
        Self::field()
            .shape
            .nested()
            .map(|nested| nested.block.clone())
            .unwrap_or_default()
    }

    /// Adds what the fields inside say about themselves, such as references. Their names start with
    /// `prefix`.
    fn add_settings(settings: Settings, _prefix: &str) -> Settings {
        settings
    }
}

macro_rules! leaves {
    ($($ty:expr => $($rust:ty),*;)*) => {$($(
        impl Attribute for $rust {
            fn field() -> Field {
                Field::required($ty)
            }
        }
    )*)*};
}

leaves! {
    Type::String => String, std::path::PathBuf;
    Type::Number => i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f64;
    Type::Bool => bool;
    Type::Dynamic => Json;
}

macro_rules! wrappers {
    ($($rust:ty => $field:expr;)*) => {$(
        impl<T: Attribute> Attribute for $rust {
            fn field() -> Field {
                $field
            }

            fn add_settings(settings: Settings, prefix: &str) -> Settings {
                T::add_settings(settings, prefix)
            }
        }
    )*};
}

wrappers! {
    Box<T> => T::field();
    Option<T> => optional(T::field());
    Vec<T> => collection(T::field(), Nesting::List, Type::list);
    BTreeSet<T> => collection(T::field(), Nesting::Set, Type::set);
    HashSet<T> => collection(T::field(), Nesting::Set, Type::set);
    BTreeMap<String, T> => collection(T::field(), Nesting::Map, Type::map);
    HashMap<String, T> => collection(T::field(), Nesting::Map, Type::map);
}

fn optional(mut field: Field) -> Field {
    field.required = false;
    field.optional = true;
    field
}

fn collection(mut item: Field, nesting: Nesting, of: fn(Type) -> Type) -> Field {
    item.shape = match item.shape {
        Shape::Attributes(inner) if inner.nesting == Nesting::Single => {
            Shape::Attributes(Nested::new(nesting, inner.block))
        }
        // The schema cannot mark a field inside a collection of collections. So the whole
        // collection is sensitive, or forces a replacement, if any field inside it does.
        shape => {
            item.sensitive |= any_inside(&shape, |field| field.sensitive);
            item.replaces |= any_inside(&shape, |field| field.replaces);
            Shape::Value(of(shape.ty()))
        }
    };
    optional(item)
}

pub(crate) fn any_inside(shape: &Shape, test: fn(&Field) -> bool) -> bool {
    let mut fields = shape
        .nested()
        .into_iter()
        .flat_map(|nested| nested.block.fields.values());
    fields.any(|field| test(field) || any_inside(&field.shape, test))
}
