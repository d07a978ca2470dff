//! Reads a value as an author's struct. What is null or unknown becomes `None`, empty or zero.
//!
//! A struct must be readable when most of it is missing: before its create, and when only its ID is
//! known.

use std::fmt;

use serde::{
    Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor},
};
use upjet_core::{Step, json};

use crate::{Error, Json, Result, Value};

pub(super) fn decode<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(Decoder(value)).map_err(|Failure(error)| error)
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Failure(Error);

impl de::Error for Failure {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Error::new(message))
    }

    // The defaults quote the value, which may be secret.
    fn invalid_type(_found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn invalid_value(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_found: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format_args!("expected one of {}", expected.join(", ")))
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a>(&'a Value);

impl<'de> Decoder<'de> {
    fn is_unset(self) -> bool {
        matches!(self.0, Value::Null | Value::Unknown)
    }

    fn plain<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match json::to_plain(self.0) {
            Json::Bool(flag) => visitor.visit_bool(flag),
            Json::String(text) => visitor.visit_string(text),
            Json::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(int), _) => visitor.visit_u64(int),
                (_, Some(int)) => visitor.visit_i64(int),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            _ => visitor.visit_unit(),
        }
    }
}

macro_rules! zero_when_unset {
    ($($($method:ident)* => $visit:ident($zero:expr);)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
            if self.is_unset() { visitor.$visit($zero) } else { self.deserialize_any(visitor) }
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Decoder<'de> {
    type Error = Failure;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.0 {
            Value::List(_) | Value::Set(_) => self.deserialize_seq(visitor),
            Value::Map(_) | Value::Object(_) => self.deserialize_map(visitor),
            Value::Dynamic(typed) => Decoder(&typed.1).deserialize_any(visitor),
            _ => self.plain(visitor),
        }
    }

    zero_when_unset! {
        deserialize_bool => visit_bool(false);
        deserialize_str deserialize_string => visit_str("");
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 => visit_i64(0);
        deserialize_f32 deserialize_f64 => visit_i64(0);
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 => visit_u64(0);
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        if self.is_unset() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        let items = self.0.elements().iter().enumerate();
        visitor.visit_seq(Children::new(
            items.map(|(index, item)| (Step::Index(index), item)),
        ))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Failure> {
        let entries = self.0.entries().into_iter().flatten();
        visitor.visit_map(Children::new(
            entries.map(|(key, entry)| (Step::Key(key.clone()), entry)),
        ))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        visitor.visit_map(Children::new(
            fields
                .iter()
                .map(|&name| (Step::Attribute(name.into()), self.0.get(name))),
        ))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        let name = self
            .0
            .as_str()
            .or(variants.first().copied())
            .unwrap_or_default();
        visitor.visit_enum(name.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

/// The values inside a collection or struct, whose errors say where they are.
struct Children<'a, I> {
    rest: I,
    next: Option<(Step, &'a Value)>,
}

impl<'de, I: Iterator<Item = (Step, &'de Value)>> Children<'de, I> {
    fn new(rest: I) -> Self {
        Self { rest, next: None }
    }
}

fn read_child<'de, S: DeserializeSeed<'de>>(
    (step, value): (Step, &'de Value),
    seed: S,
) -> Result<S::Value, Failure> {
    seed.deserialize(Decoder(value))
        .map_err(|Failure(error)| Failure(error.under(step)))
}

impl<'de, I: Iterator<Item = (Step, &'de Value)>> de::SeqAccess<'de> for Children<'de, I> {
    type Error = Failure;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        self.rest
            .next()
            .map(|child| read_child(child, seed))
            .transpose()
    }
}

impl<'de, I: Iterator<Item = (Step, &'de Value)>> de::MapAccess<'de> for Children<'de, I> {
    type Error = Failure;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        self.next = self.rest.next();
        let Some((Step::Attribute(name) | Step::Key(name), _)) = &self.next else {
            return Ok(None);
        };
        seed.deserialize(name.as_str().into_deserializer())
            .map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Failure> {
        read_child(
            self.next
                .take()
                .ok_or_else(|| Failure(Error::new("a value was read before its key")))?,
            seed,
        )
    }
}
