//! Any text as safe Rust source: identifiers, doc comments and literals.

use std::collections::BTreeSet;

use upjet::Json;

const WIDTH: usize = 100;
const KEYWORDS: &str = "Self abstract as async await become box break const continue crate do dyn \
    else enum extern false final fn for gen if impl in let loop macro match mod move mut override \
    priv pub ref return self static struct super trait true try type typeof unsafe unsized use \
    virtual where while yield";

/// The identifiers of one scope.
pub(super) struct Names(BTreeSet<String>);

impl Names {
    pub(super) fn reserving(taken: &[&str]) -> Self {
        Self(taken.iter().map(|&name| name.to_owned()).collect())
    }

    /// A valid identifier, as close to `wanted` as possible, that the scope does not have yet.
    pub(super) fn claim(&mut self, wanted: &str) -> String {
        let mut base: String = wanted
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || *c == '_')
            .collect();
        base = base
            .split('_')
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join("_");
        if !base.starts_with(char::is_alphabetic) {
            base.insert_str(0, if base.is_empty() { "_0" } else { "_" });
        }
        let mut name = base.clone();
        if KEYWORDS.split(' ').any(|keyword| keyword == base) {
            name.push('_');
        }
        let mut number = 2;
        while self.0.contains(&name) {
            name = format!("{base}{number}");
            number += 1;
        }
        self.0.insert(name.clone());
        name
    }
}

/// `text` as one wrapped paragraph of doc comment, in which only code spans are Markdown.
///
/// Nothing in it can become a doc test, a link or a list.
pub(super) fn doc_comment(text: &str, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words(text) {
        match lines.last_mut() {
            Some(line) if indent + "/// ".len() + line.len() + " ".len() + word.len() <= WIDTH => {
                *line += &format!(" {word}");
            }
            _ => lines.push(escape_line_start(word)),
        }
    }
    lines
        .iter()
        .map(|line| format!("{:indent$}/// {line}\n", ""))
        .collect()
}

/// The escaped words of `text`. A code span counts as one, so that it is never split over lines.
fn words(text: &str) -> Vec<String> {
    // The compiler refuses comments with characters that reverse the direction of text.
    let is_blank = |c: char| {
        c.is_whitespace()
            || c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let has_spans = !text.contains("``") && text.matches('`').count().is_multiple_of(2);
    let mut words = Vec::new();
    let mut word = String::new();
    let mut in_span = false;
    for c in text.chars() {
        match c {
            '`' if has_spans => {
                in_span = !in_span;
                word.push(c);
            }
            _ if is_blank(c) && in_span => word.push(' '),
            _ if is_blank(c) => words.push(std::mem::take(&mut word)),
            '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '~' | '|' if !in_span => {
                word.extend(['\\', c])
            }
            _ => word.push(c),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

/// Escapes a word that Markdown would read as a list marker or a heading at the start of a line.
fn escape_line_start(mut word: String) -> String {
    let digits = word.bytes().take_while(u8::is_ascii_digit).count();
    match &word[digits..] {
        "." | ")" if digits > 0 => word.insert(digits, '\\'),
        _ if word.starts_with(['#', '-', '+', '=', '_']) => word.insert(0, '\\'),
        _ => {}
    }
    word
}

/// `json` as the argument of `json!`, on a line that is indented by `indent`.
pub(super) fn json_literal(json: &Json, indent: usize) -> String {
    let inner = indent + 4;
    match json {
        Json::String(text) => format!("{text:?}"),
        Json::Number(number) if needs_suffix(number) => {
            let suffix = if number.is_u64() { "u64" } else { "i64" };
            format!("{number}_{suffix}")
        }
        Json::Array(items) => {
            let items: Vec<_> = items
                .iter()
                .map(|item| json_literal(item, indent))
                .collect();
            format!("[{}]", items.join(", "))
        }
        Json::Object(members) if !members.is_empty() => {
            let line = |(name, member)| {
                format!("{:inner$}{name:?}: {},\n", "", json_literal(member, inner))
            };
            let lines: String = members.iter().map(line).collect();
            format!("{{\n{lines}{:indent$}}}", "")
        }
        other => other.to_string(),
    }
}

/// Whether `number` is an integer too large for `i32`, the type of a literal without a suffix.
fn needs_suffix(number: &serde_json::Number) -> bool {
    let fits = number
        .as_i64()
        .is_some_and(|integer| i32::try_from(integer).is_ok());
    !number.is_f64() && !fits
}
