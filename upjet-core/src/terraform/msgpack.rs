//! Terraform's MessagePack form of values. It does not tell a list from a set, so both directions
//! follow a type.

use rmp::{Marker, decode as read, encode as write, encode::ByteBuf};

use crate::{Error, Map, Number, Result, Step, Type, Value};

/// Dynamic values bring their own types, so a type alone does not bound the depth.
const MAX_DEPTH: usize = 128;
const UNKNOWN: [u8; 3] = [0xd4, 0, 0];

/// Where in a value the decoder is.
#[derive(Clone, Copy, Default)]
struct Place {
    depth: usize,
    /// Whether this is inside a dynamic value, whose type comes from the input.
    in_dynamic: bool,
}

impl Place {
    fn below(self) -> Self {
        Self {
            depth: self.depth + 1,
            ..self
        }
    }
}

/// Encodes `value`. Equal values give equal bytes; members that an object leaves out are null.
pub fn encode(ty: &Type, value: &Value) -> Result<Vec<u8>> {
    let mut out = ByteBuf::with_capacity(512);
    encode_value(&mut out, ty, value)?;
    Ok(out.into_vec())
}

/// Decodes a value of type `ty`. Objects come back with every member.
pub fn decode(ty: &Type, mut bytes: &[u8]) -> Result<Value> {
    decode_value(&mut bytes, ty, Place::default())
}

fn encode_value(out: &mut ByteBuf, ty: &Type, value: &Value) -> Result<()> {
    match (ty, value) {
        (_, Value::Null) => write::write_nil(out)?,
        (_, Value::Unknown) => out.as_mut_vec().extend(UNKNOWN),
        (Type::Bool, Value::Bool(flag)) => write::write_bool(out, *flag)?,
        (Type::String, Value::String(text)) => write::write_str(out, text)?,
        (Type::Number, Value::Number(number)) => match number.as_i64() {
            Some(int) => {
                write::write_sint(out, int)?;
            }
            None => write::write_str(out, &number.to_string())?,
        },
        (Type::List(element) | Type::Set(element), Value::List(_) | Value::Set(_)) => {
            encode_items(out, std::iter::repeat(&**element), value.elements())?;
        }
        (Type::Tuple(types), Value::List(items)) if types.len() == items.len() => {
            encode_items(out, types.iter(), items)?
        }
        (Type::Map(element), Value::Map(entries) | Value::Object(entries)) => {
            write::write_map_len(out, u32::try_from(entries.len())?)?;
            for (key, entry) in entries {
                write::write_str(out, key)?;
                encode_value(out, element, entry)
                    .map_err(|error| error.under(Step::Key(key.clone())))?;
            }
        }
        (Type::Object(types), Value::Object(_) | Value::Map(_)) => {
            write::write_map_len(out, u32::try_from(types.len())?)?;
            for (name, ty) in types {
                write::write_str(out, name)?;
                encode_value(out, ty, value.get(name))
                    .map_err(|error| error.under(Step::Attribute(name.clone())))?;
            }
        }
        (Type::Dynamic, Value::Dynamic(typed)) => {
            write::write_array_len(out, 2)?;
            write::write_bin(out, &serde_json::to_vec(&typed.0)?)?;
            encode_value(out, &typed.0, &typed.1)?;
        }
        _ => return Err(expected(ty)),
    }
    Ok(())
}

fn encode_items<'a>(
    out: &mut ByteBuf,
    types: impl Iterator<Item = &'a Type>,
    items: &[Value],
) -> Result<()> {
    write::write_array_len(out, u32::try_from(items.len())?)?;
    for (index, (ty, item)) in types.zip(items).enumerate() {
        encode_value(out, ty, item).map_err(|error| error.under(Step::Index(index)))?;
    }
    Ok(())
}

fn decode_value(input: &mut &[u8], ty: &Type, place: Place) -> Result<Value> {
    if place.depth > MAX_DEPTH {
        return Err(Error::new(format!(
            "nested more than {MAX_DEPTH} levels deep"
        )));
    }
    let marker = Marker::from_u8(*input.first().ok_or_else(truncated)?);
    let mismatch = |_| expected(ty);
    Ok(match (marker, ty) {
        (Marker::Null, _) => {
            take_bytes(input, 1)?;
            Value::Null
        }
        // Terraform writes an unknown as an extension, whose payload only narrows what it may be.
        (
            Marker::FixExt1
            | Marker::FixExt2
            | Marker::FixExt4
            | Marker::FixExt8
            | Marker::FixExt16
            | Marker::Ext8
            | Marker::Ext16
            | Marker::Ext32,
            _,
        ) => {
            let size = read::read_ext_meta(input)?.size;
            take_bytes(input, size)?;
            Value::Unknown
        }
        (_, Type::Bool) => Value::Bool(read::read_bool(input).map_err(mismatch)?),
        (_, Type::String) => Value::from(decode_str(input)?),
        (_, Type::Number) => {
            Value::Number(decode_number(input, marker).ok_or_else(|| expected(ty))?)
        }
        (_, Type::List(element)) => Value::List(decode_items(input, |_| Some(element), place)?),
        (_, Type::Set(element)) => Value::set(decode_items(input, |_| Some(element), place)?),
        (_, Type::Tuple(types)) => match decode_items(input, |index| types.get(index), place)? {
            items if items.len() == types.len() => Value::List(items),
            _ => return Err(expected(ty)),
        },
        (_, Type::Map(element)) => {
            Value::Map(decode_entries(input, |_| Some(element), Step::Key, place)?)
        }
        (_, Type::Object(types)) => {
            let mut members =
                decode_entries(input, |name| types.get(name), Step::Attribute, place)?;
            if members.len() < types.len() {
                // The input chose this type. If missing members were filled in, a wide type with
                // many empty objects could take far more memory than the input does.
                if place.in_dynamic {
                    return Err(lacks_members());
                }
                for name in types.keys() {
                    members.entry(name.clone()).or_default();
                }
            }
            Value::Object(members)
        }
        (Marker::FixArray(2), Type::Dynamic) => {
            take_bytes(input, 1)?;
            let size = read::read_bin_len(input).map_err(mismatch)?;
            let concrete: Type = serde_json::from_slice(take_bytes(input, size)?)?;
            let mut inside = place.below();
            inside.in_dynamic = true;
            let value = decode_value(input, &concrete, inside)?;
            if matches!(value, Value::Null | Value::Unknown) {
                value
            } else {
                Value::Dynamic(Box::new((concrete, value)))
            }
        }
        (_, Type::Dynamic) => return Err(expected(ty)),
    })
}

fn decode_number(input: &mut &[u8], marker: Marker) -> Option<Number> {
    match marker {
        Marker::F32 => read::read_f32(input).ok()?.to_string().parse().ok(),
        Marker::F64 => Number::from_f64(read::read_f64(input).ok()?),
        Marker::U64 => read::read_u64(input).ok().map(Number::from),
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
            decode_str(input).ok()?.parse().ok()
        }
        _ => read::read_int::<i64, _>(input).ok().map(Number::from),
    }
}

fn decode_items<'a>(
    input: &mut &[u8],
    type_of: impl Fn(usize) -> Option<&'a Type>,
    place: Place,
) -> Result<Vec<Value>> {
    let count = read::read_array_len(input).map_err(|_| Error::new("expected a list"))?;
    let item = |index| {
        let ty = type_of(index).ok_or_else(|| Error::new("too many items"))?;
        decode_value(input, ty, place.below()).map_err(|error| error.under(Step::Index(index)))
    };
    (0..count as usize).map(item).collect()
}

fn decode_entries<'a>(
    input: &mut &[u8],
    type_of: impl Fn(&str) -> Option<&'a Type>,
    step: fn(String) -> Step,
    place: Place,
) -> Result<Map> {
    let count = read::read_map_len(input).map_err(|_| Error::new("expected a map"))?;
    let entry = |_| {
        let key = decode_str(input)?.to_owned();
        let value = type_of(&key)
            .ok_or_else(|| Error::new("not in the schema"))
            .and_then(|ty| decode_value(input, ty, place.below()));
        match value {
            Ok(value) => Ok((key, value)),
            Err(error) => Err(error.under(step(key))),
        }
    };
    (0..count).map(entry).collect()
}

fn decode_str<'a>(input: &mut &'a [u8]) -> Result<&'a str> {
    let size = read::read_str_len(input).map_err(|_| expected(&Type::String))?;
    Ok(std::str::from_utf8(take_bytes(input, size)?)?)
}

fn take_bytes<'a>(input: &mut &'a [u8], size: u32) -> Result<&'a [u8]> {
    input.split_off(..size as usize).ok_or_else(truncated)
}

fn truncated() -> Error {
    Error::new("the value is cut short")
}

pub(crate) fn lacks_members() -> Error {
    Error::new("the object lacks members that its type has")
}

pub(crate) fn expected(ty: &Type) -> Error {
    Error::new(format!("expected {}", ty.noun()))
}
