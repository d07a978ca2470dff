//! uptest's placeholders: `${Rand.RFC1123Subdomain}` and `${data.KEY}`.

use std::{collections::BTreeMap, iter};

use serde_json::Value as Json;

use crate::Failure;

const RANDOM: &str = "Rand.RFC1123Subdomain";

/// The values of `${data.KEY}`.
pub(crate) type Data = BTreeMap<String, String>;

/// A file's text that is ready to be parsed.
///
/// A value could hold anything, YAML included, so a plain word stands for it until then.
pub(super) struct Prepared<'a> {
    pub text: String,
    /// Each word, with its key and its value if there is one.
    words: BTreeMap<String, (&'a str, Option<&'a str>)>,
}

const WORD_PREFIX: &str = "upjet-data-";
const WORD_SUFFIX: usize = 12;

impl<'a> Prepared<'a> {
    pub(super) fn new(mut rest: &'a str, data: &'a Data) -> Self {
        let mut text = String::new();
        let mut words = BTreeMap::new();
        while let Some((before, after)) = rest.split_once("${") {
            text.push_str(before);
            let is_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
            let (name, tail) = after.split_at(after.find(|c| !is_name(c)).unwrap_or(after.len()));
            rest = match (tail.strip_prefix('}'), name.strip_prefix("data.")) {
                (Some(tail), _) if name == RANDOM => {
                    text.push_str(&format!("op-{}", random(8)));
                    tail
                }
                (Some(tail), Some(key)) => {
                    let word = format!("{WORD_PREFIX}{}", random(WORD_SUFFIX));
                    text.push_str(&word);
                    words.insert(word, (key, data.get(key).map(String::as_str)));
                    tail
                }
                _ => {
                    text.push_str("${");
                    after
                }
            };
        }
        text.push_str(rest);
        Self { text, words }
    }

    /// Puts the values into `json`, which was parsed from the text.
    pub(super) fn fill(&self, json: &mut Json) -> Result<(), Failure> {
        match json {
            Json::String(text) => *text = self.filled(text)?,
            Json::Array(items) => items.iter_mut().try_for_each(|item| self.fill(item))?,
            Json::Object(members) => {
                for (name, mut value) in std::mem::take(members) {
                    self.fill(&mut value)?;
                    members.insert(self.filled(&name)?, value);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn filled(&self, text: &str) -> Result<String, Failure> {
        let mut filled = String::new();
        let mut copied = 0;
        for (start, _) in text.match_indices(WORD_PREFIX) {
            let end = start + WORD_PREFIX.len() + WORD_SUFFIX;
            let Some((key, value)) = text.get(start..end).and_then(|it| self.words.get(it)) else {
                continue;
            };
            let missing = || {
                Failure::new(
                    format!("${{data.{key}}} has no value"),
                    format!("give `{key}` in the file that --data-source names"),
                )
            };
            filled.push_str(&text[copied..start]);
            filled.push_str(value.ok_or_else(missing)?);
            copied = end;
        }
        Ok(filled + &text[copied..])
    }
}

fn random(length: usize) -> String {
    iter::repeat_with(fastrand::lowercase)
        .take(length)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn filled(text: &str, data: &[(&str, &str)]) -> Result<Json, Failure> {
        let data = data
            .iter()
            .map(|&(key, it)| (key.into(), it.into()))
            .collect();
        let prepared = Prepared::new(text, &data);
        let mut json = serde_json::from_str(&prepared.text).unwrap();
        prepared.fill(&mut json).map(|()| json)
    }

    #[test]
    fn a_value_stays_text_whatever_it_holds() {
        let value = "\"}\n---\n${data.a}";
        let json = filled(r#"{"${data.a}": ["<${data.a}>"]}"#, &[("a", value)]);
        assert_eq!(json, Ok(json!({value: [format!("<{value}>")]})));
    }

    #[test]
    fn each_random_name_is_another() {
        let text = r#"["${Rand.RFC1123Subdomain}", "${Rand.RFC1123Subdomain}"]"#;
        let names = filled(text, &[]).unwrap();
        assert_ne!(names[0], names[1]);
        assert!(names[0].as_str().unwrap().starts_with("op-"));
    }

    #[test]
    fn other_expressions_are_left_alone_and_a_missing_key_is_named() {
        let others = json!([
            "${aws:username}",
            "${jsonencode({})}",
            "${data.",
            "upjet-data-é"
        ]);
        assert_eq!(filled(&others.to_string(), &[]), Ok(others));
        let failure = filled(r#""${data.region}""#, &[]).unwrap_err();
        assert_eq!(failure.message, "${data.region} has no value");
    }
}
