//! `jsonencode` and `jsondecode`.

use serde_json::Value as Json;
use upjet_core::{Number, Value};

use super::Stop;

/// JSON as Go writes it: compact, with sorted keys, exact numbers and escapes for HTML.
pub(super) fn encode(value: &Value) -> String {
    match value {
        Value::String(string) => quote(string),
        Value::List(items) => {
            let items: Vec<_> = items.iter().map(encode).collect();
            format!("[{}]", items.join(","))
        }
        Value::Object(members) => {
            let members: Vec<_> = members
                .iter()
                .map(|(key, member)| format!("{}:{}", quote(key), encode(member)))
                .collect();
            format!("{{{}}}", members.join(","))
        }
        other => other.to_text().unwrap_or_else(|| "null".into()),
    }
}

fn quote(string: &str) -> String {
    let mut quoted = Json::from(string).to_string();
    for special in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        quoted = quoted.replace(special, &format!("\\u{:04x}", u32::from(special)));
    }
    quoted
}

/// The value of `json`, or `None` if Go might read it differently.
pub(super) fn decode(json: &str) -> Result<Option<Value>, Stop> {
    let colons = |json: &str| json.matches(':').count();
    match serde_json::from_str::<Json>(json) {
        // Parsing lost a colon, so a key was repeated. Go may refuse that.
        Ok(parsed) if colons(&parsed.to_string()) < colons(json) => Ok(None),
        Ok(parsed) => Ok(to_value(parsed, has_long_number(json))),
        Err(error) if error.is_eof() || error.to_string().starts_with("expected") => {
            Err(Stop::Invalid)
        }
        // Go accepts some of what serde_json refuses, such as deep nesting and huge numbers.
        Err(_) => Ok(None),
    }
}

/// Whether `json` may hold a number with more digits than a float keeps.
fn has_long_number(json: &str) -> bool {
    json.split(|it: char| !it.is_ascii_digit() && it != '.')
        .any(|digits| digits.len() > 15)
}

/// `None` if parsing may have rounded a number, or if Go would normalize a string.
fn to_value(json: Json, may_be_rounded: bool) -> Option<Value> {
    let if_normalized = |string: String| unicode_normalization::is_nfc(&string).then_some(string);
    match json {
        Json::Null => Some(Value::Null),
        Json::Bool(flag) => Some(flag.into()),
        Json::Number(number) => {
            if let Some(whole) = number.as_i64() {
                return Some(whole.into());
            }
            let float = number.as_f64()?;
            if may_be_rounded || !float.is_normal() {
                return None;
            }
            Some(Number::from_f64(float)?.into())
        }
        Json::String(string) => Some(if_normalized(string)?.into()),
        Json::Array(items) => {
            let items = items.into_iter().map(|item| to_value(item, may_be_rounded));
            Some(Value::List(items.collect::<Option<_>>()?))
        }
        Json::Object(members) => {
            let members = members
                .into_iter()
                .map(|(key, member)| if_normalized(key).zip(to_value(member, may_be_rounded)));
            Some(Value::Object(members.collect::<Option<_>>()?))
        }
    }
}
