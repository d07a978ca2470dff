//! Values as JSON in Terraform's names: the form of stored state, provider blocks and native
//! resources.

use serde_json::{Value as Json, json};
use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::{
    Block, Error, Map, Nesting, Number, Result, Shape, Step, Type, Value,
    msgpack::{expected, lacks_members},
};

/// A value as plain JSON. Unknowns become null; a number that JSON readers would round becomes a
/// decimal string.
pub fn to_plain(value: &Value) -> Json {
    write(value, &|typed| to_plain(&typed.1))
}

/// A state as Terraform stores it. It is [`to_plain`], except that dynamic values keep their type.
pub fn to_state(value: &Value) -> Json {
    write(
        value,
        &|typed| json!({"type": typed.0, "value": to_state(&typed.1)}),
    )
}

/// Reads plain JSON as `ty`, converting between strings, numbers and booleans as Terraform does.
///
/// Objects hold only the members given, and one that the type lacks is an error.
pub fn from_plain(ty: &Type, json: &Json) -> Result<Value> {
    read(ty, json, Source::Plain)
}

/// Reads what [`to_state`] wrote. Members that the type no longer has are dropped.
pub fn from_state(ty: &Type, json: &Json) -> Result<Value> {
    read(ty, json, Source::State)
}

/// Reads a block as people write it in JSON, where a lone object stands for a list of one nested
/// block.
///
/// The result holds only the members given; see [`Block::complete`].
pub fn from_block(block: &Block, json: &Json) -> Result<Value> {
    let mut json = json.clone();
    wrap_lone_blocks(block, &mut json);
    from_plain(&block.ty(), &json)
}

fn wrap_lone_blocks(block: &Block, json: &mut Json) {
    for (name, member) in json.as_object_mut().into_iter().flatten() {
        let Some(Shape::Block(nested)) = block.fields.get(name).map(|field| &field.shape) else {
            continue;
        };
        if member.is_object() && matches!(nested.nesting, Nesting::List | Nesting::Set) {
            *member = json!([member.take()]);
        }
        match member {
            Json::Array(items) => {
                for item in items {
                    wrap_lone_blocks(&nested.block, item);
                }
            }
            single => wrap_lone_blocks(&nested.block, single),
        }
    }
}

fn write(value: &Value, dynamic: &dyn Fn(&(Type, Value)) -> Json) -> Json {
    match value {
        Value::Null | Value::Unknown => Json::Null,
        Value::Bool(flag) => Json::from(*flag),
        Value::Number(number) => write_number(number),
        Value::String(text) => Json::from(text.as_str()),
        Value::List(_) | Value::Set(_) => value
            .elements()
            .iter()
            .map(|item| write(item, dynamic))
            .collect(),
        Value::Map(entries) | Value::Object(entries) => Json::Object(
            entries
                .iter()
                .map(|(key, entry)| (key.clone(), write(entry, dynamic)))
                .collect(),
        ),
        Value::Dynamic(typed) => dynamic(typed),
    }
}

fn write_number(number: &Number) -> Json {
    if let Some(int) = number.as_i64() {
        return int.into();
    }
    let text = number.to_string();
    if let Ok(int) = text.parse::<u64>() {
        return int.into();
    }
    let float = number.to_f64();
    let is_exact = Number::from_f64(float).as_ref() == Some(number);
    if is_exact { float.into() } else { text.into() }
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Plain,
    State,
    /// Inside a dynamic value of a state, whose type is written with it.
    Typed,
}

fn read(ty: &Type, json: &Json, source: Source) -> Result<Value> {
    Ok(match (ty, json) {
        (_, Json::Null) => Value::Null,
        (Type::String, Json::String(text)) if source != Source::Plain => Value::from(text.as_str()),
        (Type::String, Json::String(text)) => Value::String(normalize(text)),
        (Type::String, Json::Number(_) | Json::Bool(_)) => Value::String(json.to_string()),
        (Type::Bool, Json::Bool(flag)) => Value::Bool(*flag),
        (Type::Bool, Json::String(text)) => Value::Bool(text.parse().map_err(|_| expected(ty))?),
        (Type::Number, Json::Number(number)) => match number.as_i64() {
            Some(int) => Value::from(int),
            None => Value::Number(number.to_string().parse()?),
        },
        (Type::Number, Json::String(text)) => Value::Number(text.parse()?),
        (Type::List(element), Json::Array(items)) => {
            Value::List(read_items(std::iter::repeat(&**element), items, source)?)
        }
        (Type::Set(element), Json::Array(items)) => {
            Value::set(read_items(std::iter::repeat(&**element), items, source)?)
        }
        (Type::Tuple(types), Json::Array(items)) if types.len() == items.len() => {
            Value::List(read_items(types.iter(), items, source)?)
        }
        (Type::Map(element), Json::Object(entries)) => {
            let entry = |(key, entry): (&String, _)| {
                let value = read(element, entry, source)
                    .map_err(|error| error.under(Step::Key(key.clone())))?;
                Ok((key.clone(), value))
            };
            Value::Map(entries.iter().map(entry).collect::<Result<_>>()?)
        }
        // The input chose this type. If missing members were filled in, a wide type with many empty
        // objects could take far more memory than the input does.
        (Type::Object(types), Json::Object(given))
            if source == Source::Typed && given.len() < types.len() =>
        {
            return Err(lacks_members());
        }
        (Type::Object(types), Json::Object(given)) => {
            let mut members = Map::new();
            for (name, member) in given {
                let value = match types.get(name) {
                    Some(ty) => read(ty, member, source),
                    None if source == Source::State => continue,
                    None => Err(Error::new("no such field")),
                };
                members.insert(
                    name.clone(),
                    value.map_err(|error| error.under(Step::Attribute(name.clone())))?,
                );
            }
            Value::Object(members)
        }
        (Type::Dynamic, _) if source == Source::Plain => {
            let concrete = infer(json);
            let value = read(&concrete, json, source)?;
            Value::Dynamic(Box::new((concrete, value)))
        }
        (Type::Dynamic, _) => {
            let concrete = serde_json::from_value(json["type"].clone())?;
            let value = read(&concrete, &json["value"], Source::Typed)?;
            Value::Dynamic(Box::new((concrete, value)))
        }
        _ => return Err(expected(ty)),
    })
}

fn read_items<'a>(
    types: impl Iterator<Item = &'a Type>,
    items: &[Json],
    source: Source,
) -> Result<Vec<Value>> {
    let item = |(index, (ty, item))| {
        read(ty, item, source).map_err(|error| error.under(Step::Index(index)))
    };
    types.zip(items).enumerate().map(item).collect()
}

/// The type that Terraform gives a literal.
fn infer(json: &Json) -> Type {
    match json {
        Json::Null => Type::Dynamic,
        Json::Bool(_) => Type::Bool,
        Json::Number(_) => Type::Number,
        Json::String(_) => Type::String,
        Json::Array(items) => Type::Tuple(items.iter().map(infer).collect()),
        Json::Object(members) => {
            Type::object(members.iter().map(|(name, member)| (name, infer(member))))
        }
    }
}

/// `text` in Unicode NFC. Some providers return NFC whatever they were sent, so any other form
/// would always show as a change.
pub(crate) fn normalize(text: &str) -> String {
    if text.is_ascii() || is_nfc(text) {
        text.to_owned()
    } else {
        text.nfc().collect()
    }
}
