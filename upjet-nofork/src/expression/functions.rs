//! The functions that Go upjet offers.

use base64::{Engine, prelude::BASE64_STANDARD};
use upjet_core::{Map, Number, Value};

use super::{MAX_SIZE, Stop, json, text, unsupported};

/// Every function that Go upjet has. It leaves a string unchanged if that calls any other.
const IN_GO: &str = "abs base64decode base64encode ceil chomp chunklist coalescelist compact \
    concat contains csvdecode distinct element flatten floor format formatdate formatlist indent \
    join jsondecode jsonencode keys log lower max merge min parseint pow range regex regexall \
    reverse setintersection setproduct setsubtract setunion signum slice sort split strrev substr \
    timeadd title trim trimprefix trimspace trimsuffix upper values yamldecode yamlencode zipmap";

/// What a function gives; `None` if we do not evaluate it with such arguments.
type CallResult = Result<Option<Value>, Stop>;

pub(super) fn call(name: &str, arguments: &[Value]) -> Result<Value, Stop> {
    if !IN_GO.split(' ').any(|known| known == name) {
        return Err(Stop::Invalid);
    }
    for family in [encodings, strings, lists, objects, numbers] {
        if let Some(value) = family(name, arguments)? {
            return Ok(value);
        }
    }
    unsupported(format!("this call of {name}"))
}

fn encodings(name: &str, arguments: &[Value]) -> CallResult {
    Ok(Some(match (name, arguments) {
        ("jsonencode", [value]) => json::encode(value).into(),
        ("jsondecode", [encoded]) => return json::decode(&text(encoded)?),
        ("base64encode", [plain]) => BASE64_STANDARD.encode(text(plain)?).into(),
        ("base64decode", [encoded]) => {
            match BASE64_STANDARD.decode(text(encoded)?.replace(['\r', '\n'], "")) {
                Ok(bytes) => String::from_utf8(bytes).map_err(|_| Stop::Invalid)?.into(),
                Err(base64::DecodeError::InvalidLastSymbol(..)) => return Ok(None),
                Err(_) => return Err(Stop::Invalid),
            }
        }
        _ => return Ok(None),
    }))
}

fn strings(name: &str, arguments: &[Value]) -> CallResult {
    // Go counts grapheme clusters. In ASCII text without `\r`, each character is one cluster.
    let is_simple = |string: &String| string.is_ascii() && !string.contains('\r');
    Ok(Some(match (name, arguments) {
        ("upper", [Value::String(string)]) if string.is_ascii() => {
            string.to_ascii_uppercase().into()
        }
        ("lower", [Value::String(string)]) if string.is_ascii() => {
            string.to_ascii_lowercase().into()
        }
        ("title", [Value::String(string)]) if string.is_ascii() => {
            let words = string.split_inclusive(|it: char| !it.is_ascii_alphanumeric() && it != '_');
            words
                .map(|word| word[..1].to_ascii_uppercase() + &word[1..])
                .collect::<String>()
                .into()
        }
        ("strrev", [Value::String(string)]) if is_simple(string) => {
            string.chars().rev().collect::<String>().into()
        }
        ("substr", [Value::String(string), offset, length]) if is_simple(string) => {
            let length = if *length == Value::from(-1) {
                usize::MAX
            } else {
                count(length)?
            };
            string
                .chars()
                .skip(count(offset)?)
                .take(length)
                .collect::<String>()
                .into()
        }
        ("chomp", [string]) => text(string)?.trim_end_matches(['\r', '\n']).into(),
        ("trimspace", [string]) => text(string)?.trim().into(),
        ("trim", [string, Value::String(set)]) if set.len() <= 256 => {
            text(string)?.trim_matches(|it| set.contains(it)).into()
        }
        ("trimprefix", [Value::String(string), prefix]) => {
            string.strip_prefix(&text(prefix)?).unwrap_or(string).into()
        }
        ("trimsuffix", [Value::String(string), suffix]) => {
            string.strip_suffix(&text(suffix)?).unwrap_or(string).into()
        }
        ("indent", [width, string]) => {
            let width = count(width)?;
            let string = text(string)?;
            match string.matches('\n').count().saturating_mul(width) {
                0 => string.into(),
                1..=MAX_SIZE => string
                    .replace('\n', &format!("\n{}", " ".repeat(width)))
                    .into(),
                _ => return too_large(),
            }
        }
        ("split", [Value::String(separator), string]) if !separator.is_empty() => {
            Value::List(text(string)?.split(separator).map(Value::from).collect())
        }
        ("join", [separator, Value::List(items)]) => join(&texts(items)?, &text(separator)?)?,
        ("format", [Value::String(pattern), values @ ..]) => return Ok(format(pattern, values)),
        _ => return Ok(None),
    }))
}

fn lists(name: &str, arguments: &[Value]) -> CallResult {
    let all_lists =
        !arguments.is_empty() && arguments.iter().all(|it| matches!(it, Value::List(_)));
    let all_strings = |items: &[Value]| items.iter().all(|item| item.as_str().is_some());
    Ok(Some(Value::List(match (name, arguments) {
        ("element", [Value::List(items), index]) => {
            let wrapped = count(index)?
                .checked_rem(items.len())
                .ok_or(Stop::Invalid)?;
            return Ok(Some(items[wrapped].clone()));
        }
        (
            "contains",
            [
                Value::List(items),
                wanted @ (Value::String(_) | Value::Number(_)),
            ],
        ) => {
            return Ok(Some(items.contains(wanted).into()));
        }
        ("coalescelist", _) if all_lists => arguments
            .iter()
            .map(Value::elements)
            .find(|items| !items.is_empty())
            .ok_or(Stop::Invalid)?
            .to_vec(),
        ("concat", _) if all_lists => arguments
            .iter()
            .flat_map(Value::elements)
            .cloned()
            .collect(),
        ("compact", [Value::List(items)]) if all_strings(items) => items
            .iter()
            .filter(|item| item.as_str() != Some(""))
            .cloned()
            .collect(),
        ("distinct", [Value::List(items)]) if all_strings(items) => {
            let mut seen = std::collections::BTreeSet::new();
            let mut distinct = Vec::new();
            for item in items {
                let is_new = seen.insert(item);
                if is_new {
                    distinct.push(item.clone());
                }
            }
            distinct
        }
        ("sort", [Value::List(items)]) => {
            let mut sorted = texts(items)?;
            sorted.sort();
            sorted.into_iter().map(Value::from).collect()
        }
        ("flatten", [list @ Value::List(_)]) => leaves(list),
        ("reverse", [Value::List(items)]) => items.iter().rev().cloned().collect(),
        ("slice", [Value::List(items), from, to]) => items
            .get(count(from)?..count(to)?)
            .ok_or(Stop::Invalid)?
            .to_vec(),
        _ => return Ok(None),
    })))
}

fn objects(name: &str, arguments: &[Value]) -> CallResult {
    Ok(Some(match (name, arguments) {
        ("keys", [Value::Object(members)]) => {
            Value::List(members.keys().cloned().map(Value::from).collect())
        }
        ("values", [Value::Object(members)]) => Value::List(members.values().cloned().collect()),
        ("merge", _) if arguments.iter().all(|it| it.entries().is_some()) => Value::Object(
            arguments
                .iter()
                .filter_map(Value::entries)
                .flat_map(Map::clone)
                .collect(),
        ),
        ("zipmap", [Value::List(keys), Value::List(values)]) if keys.len() == values.len() => {
            Value::object(texts(keys)?.into_iter().zip(values.iter().cloned()))
        }
        _ => return Ok(None),
    }))
}

fn numbers(name: &str, arguments: &[Value]) -> CallResult {
    let all_numbers = arguments.iter().all(|it| matches!(it, Value::Number(_)));
    // Up to 15 characters, converting to a float cannot move a number across an integer.
    let round = |number: &Number, to: fn(f64) -> f64| {
        (number.to_string().len() <= 15).then(|| Value::from(to(number.to_f64()) as i64))
    };
    Ok(match (name, arguments) {
        ("max", _) if all_numbers => arguments.iter().max().cloned(),
        ("min", _) if all_numbers => arguments.iter().min().cloned(),
        ("abs", [Value::Number(number)]) => number
            .to_string()
            .trim_start_matches('-')
            .parse()
            .ok()
            .map(Value::Number),
        ("ceil", [Value::Number(number)]) => round(number, f64::ceil),
        ("floor", [Value::Number(number)]) => round(number, f64::floor),
        ("signum", [Value::Number(number)]) => number.as_i64().map(|whole| whole.signum().into()),
        ("parseint", [Value::String(digits), base]) => {
            let base = u32::try_from(count(base)?)
                .ok()
                .filter(|base| (2..=36).contains(base));
            base.and_then(|base| i64::from_str_radix(digits, base).ok())
                .map(Value::from)
        }
        _ => None,
    })
}

/// A whole number that is not negative.
pub(super) fn count(value: &Value) -> Result<usize, Stop> {
    if let Value::Number(number) = value
        && let Some(whole) = number.as_i64()
        && let Ok(count) = usize::try_from(whole)
    {
        return Ok(count);
    }
    unsupported("a position that is not 0, 1, 2 or so on")
}

pub(super) fn too_large<T>() -> Result<T, Stop> {
    unsupported("functions that return more than 1 MiB in all")
}

fn texts(items: &[Value]) -> Result<Vec<String>, Stop> {
    items.iter().map(text).collect()
}

fn join(parts: &[String], separator: &str) -> Result<Value, Stop> {
    let separators = parts
        .len()
        .saturating_sub(1)
        .saturating_mul(separator.len());
    if separators > MAX_SIZE {
        too_large()
    } else {
        Ok(parts.join(separator).into())
    }
}

fn leaves(value: &Value) -> Vec<Value> {
    match value {
        Value::List(items) => items.iter().flat_map(leaves).collect(),
        leaf => vec![leaf.clone()],
    }
}

/// The `format` function, for the verbs `%s`, `%d` and `%%` only.
fn format(pattern: &str, values: &[Value]) -> Option<Value> {
    let mut formatted = String::new();
    let mut values = values.iter();
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        if character != '%' {
            formatted.push(character);
            continue;
        }
        match characters.next()? {
            '%' => formatted.push('%'),
            's' => formatted += &values.next()?.to_text()?,
            'd' => formatted += &values.next()?.to_text()?.parse::<i64>().ok()?.to_string(),
            _ => return None,
        }
    }
    values.next().is_none().then(|| formatted.into())
}
