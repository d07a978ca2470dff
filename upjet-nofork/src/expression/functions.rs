//! The functions that Go upjet offers.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value as Json;
use upjet_core::{Map, Number, Value};

use super::{MAX_SIZE, Stop, text, unsupported};

/// Every function that Go has. It keeps a string that calls another.
const IN_GO: &str = "abs base64decode base64encode ceil chomp chunklist coalescelist compact concat contains csvdecode \
    distinct element flatten floor format formatdate formatlist indent join jsondecode jsonencode keys log lower max \
    merge min parseint pow range regex regexall reverse setintersection setproduct setsubtract setunion signum slice \
    sort split strrev substr timeadd title trim trimprefix trimspace trimsuffix upper values yamldecode yamlencode \
    zipmap";

/// What a function gives; `None` if we do not evaluate it with such arguments.
type Answer = Result<Option<Value>, Stop>;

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

fn encodings(name: &str, arguments: &[Value]) -> Answer {
    Ok(Some(match (name, arguments) {
        ("jsonencode", [value]) => json_text(value).into(),
        ("jsondecode", [json]) => {
            let json = text(json)?;
            let colons = |json: &str| json.matches(':').count();
            match serde_json::from_str::<Json>(&json) {
                // A key was repeated, which Go may refuse.
                Ok(parsed) if colons(&parsed.to_string()) < colons(&json) => return Ok(None),
                Ok(parsed) => return Ok(from_json(parsed, has_long_number(&json))),
                // Go accepts some of the rest, such as deep nesting and huge numbers.
                Err(error) if error.is_eof() || error.to_string().starts_with("expected") => {
                    return Err(Stop::Invalid);
                }
                Err(_) => return Ok(None),
            }
        }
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

fn strings(name: &str, arguments: &[Value]) -> Answer {
    // Go counts graphemes and maps case one character at a time, which for such text is what we do.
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
            let (width, string) = (count(width)?, text(string)?);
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

fn lists(name: &str, arguments: &[Value]) -> Answer {
    let all_lists =
        !arguments.is_empty() && arguments.iter().all(|it| matches!(it, Value::List(_)));
    let all_strings = |items: &[Value]| items.iter().all(|item| item.as_str().is_some());
    Ok(Some(Value::List(match (name, arguments) {
        ("element", [Value::List(items), index]) => {
            return Ok(Some(
                items[count(index)?
                    .checked_rem(items.len())
                    .ok_or(Stop::Invalid)?]
                .clone(),
            ));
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
            items
                .iter()
                .filter(|item| seen.insert(*item))
                .cloned()
                .collect()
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

fn objects(name: &str, arguments: &[Value]) -> Answer {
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

fn numbers(name: &str, arguments: &[Value]) -> Answer {
    let all_numbers = arguments.iter().all(|it| matches!(it, Value::Number(_)));
    // With so few digits, a float is on the same side of every integer as the number itself.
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
    let whole = if let Value::Number(number) = value {
        number.as_i64()
    } else {
        None
    };
    whole.and_then(|it| it.try_into().ok()).map_or_else(
        || unsupported("a position that is not 0, 1, 2 or so on"),
        Ok,
    )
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

/// Knows `%s`, `%d` and `%%`.
fn format(pattern: &str, values: &[Value]) -> Option<Value> {
    let (mut formatted, mut values, mut characters) =
        (String::new(), values.iter(), pattern.chars());
    while let Some(character) = characters.next() {
        match if character == '%' {
            characters.next()?
        } else {
            '%'
        } {
            '%' => formatted.push(character),
            's' => formatted += &values.next()?.to_text()?,
            'd' => formatted += &values.next()?.to_text()?.parse::<i64>().ok()?.to_string(),
            _ => return None,
        }
    }
    values.next().is_none().then(|| formatted.into())
}

/// JSON as Go writes it: compact, with sorted keys, exact numbers, and escapes for what is special in HTML.
fn json_text(value: &Value) -> String {
    let quoted = |string: &str| {
        let escape = |json: String, special: char| {
            json.replace(special, &format!("\\u{:04x}", u32::from(special)))
        };
        ['<', '>', '&', '\u{2028}', '\u{2029}']
            .into_iter()
            .fold(Json::from(string).to_string(), escape)
    };
    match value {
        Value::String(string) => quoted(string),
        Value::List(items) => format!(
            "[{}]",
            items.iter().map(json_text).collect::<Vec<_>>().join(",")
        ),
        Value::Object(members) => {
            let members = members
                .iter()
                .map(|(key, member)| format!("{}:{}", quoted(key), json_text(member)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
        other => other.to_text().unwrap_or_else(|| "null".into()),
    }
}

fn has_long_number(json: &str) -> bool {
    json.split(|it: char| !it.is_ascii_digit() && it != '.')
        .any(|digits| digits.len() > 15)
}

/// `None` if reading `json` may have changed a number, or if Go would normalize a string.
fn from_json(json: Json, may_round: bool) -> Option<Value> {
    let normal = |string: String| unicode_normalization::is_nfc(&string).then_some(string);
    Some(match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => {
                Number::from_f64(number.as_f64().filter(|it| it.is_normal() && !may_round)?)?.into()
            }
        },
        Json::String(string) => normal(string)?.into(),
        Json::Array(items) => Value::List(
            items
                .into_iter()
                .map(|it| from_json(it, may_round))
                .collect::<Option<_>>()?,
        ),
        Json::Object(members) => {
            let members = members
                .into_iter()
                .map(|(key, member)| normal(key).zip(from_json(member, may_round)));
            Value::Object(members.collect::<Option<_>>()?)
        }
    })
}
