//! Terraform types and their JSON notation.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

/// The type of a Terraform value. It serializes in Terraform's notation: `"string"`,
/// `["list", "number"]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "Json", into = "Json")]
pub enum Type {
    /// Text.
    String,
    /// An exact number.
    Number,
    /// A boolean.
    Bool,
    /// Any type; each value carries its own.
    Dynamic,
    /// Ordered elements of one type.
    List(Box<Type>),
    /// Unordered, distinct elements of one type.
    Set(Box<Type>),
    /// Elements of one type under string keys.
    Map(Box<Type>),
    /// A fixed number of elements, each with its own type.
    Tuple(Vec<Type>),
    /// Named members.
    Object(BTreeMap<String, Type>),
}

impl Type {
    /// A list of `element`.
    pub fn list(element: Type) -> Self {
        Self::List(Box::new(element))
    }

    /// A set of `element`.
    pub fn set(element: Type) -> Self {
        Self::Set(Box::new(element))
    }

    /// A map of `element`.
    pub fn map(element: Type) -> Self {
        Self::Map(Box::new(element))
    }

    /// An object with these members.
    pub fn object<K: Into<String>>(members: impl IntoIterator<Item = (K, Type)>) -> Self {
        Self::Object(
            members
                .into_iter()
                .map(|(name, ty)| (name.into(), ty))
                .collect(),
        )
    }

    /// The type's name in messages.
    pub(crate) fn noun(&self) -> &'static str {
        match self {
            Self::String => "a string",
            Self::Number => "a number",
            Self::Bool => "a boolean",
            Self::Dynamic => "a value with its type",
            Self::List(_) | Self::Set(_) => "a list",
            Self::Tuple(_) => "a list of fixed length",
            Self::Map(_) => "a map",
            Self::Object(_) => "an object",
        }
    }

    fn parse(json: &Json) -> Option<Self> {
        let name = json.as_str().or(json[0].as_str())?;
        let inner = &json[1];
        Some(match name {
            "string" => Self::String,
            "number" => Self::Number,
            "bool" => Self::Bool,
            "dynamic" => Self::Dynamic,
            "list" => Self::list(Self::parse(inner)?),
            "set" => Self::set(Self::parse(inner)?),
            "map" => Self::map(Self::parse(inner)?),
            "tuple" => Self::Tuple(
                inner
                    .as_array()?
                    .iter()
                    .map(Self::parse)
                    .collect::<Option<_>>()?,
            ),
            "object" => {
                let members = inner
                    .as_object()?
                    .iter()
                    .map(|(name, ty)| Some((name.clone(), Self::parse(ty)?)));
                Self::Object(members.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}

impl TryFrom<Json> for Type {
    type Error = crate::Error;

    fn try_from(json: Json) -> crate::Result<Self> {
        Self::parse(&json)
            .ok_or_else(|| crate::Error::new(format!("{json} is not a Terraform type")))
    }
}

impl From<Type> for Json {
    fn from(ty: Type) -> Json {
        match ty {
            Type::String => json!("string"),
            Type::Number => json!("number"),
            Type::Bool => json!("bool"),
            Type::Dynamic => json!("dynamic"),
            Type::List(element) => json!(["list", element]),
            Type::Set(element) => json!(["set", element]),
            Type::Map(element) => json!(["map", element]),
            Type::Tuple(elements) => json!(["tuple", elements]),
            Type::Object(members) => json!(["object", members]),
        }
    }
}
