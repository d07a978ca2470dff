//! Two long values, cut down to where they differ.

use upjet_core::{Change, Kind, Value};
use upjet_nofork::redaction::Redaction;

/// Values up to this length are shown whole.
const SHORT_BYTES: usize = 160;
/// How much is kept on either side of the difference.
const CONTEXT_BYTES: usize = 40;

/// The two sides of `change` for people to read, without secrets. Long ones lose the start and the
/// end that they share.
pub(crate) fn sides(kind: &Kind, redaction: &Redaction, change: &Change) -> [String; 2] {
    let show = |value: &Value| redaction.text(&kind.layout.show(&change.path, value));
    let mut shown = [&change.from, &change.to].map(show);
    if shown.iter().all(|text| text.len() <= SHORT_BYTES) {
        return shown;
    }
    // Two documents would otherwise differ from their first space, or in the order of their keys.
    if let [Some(from), Some(to)] = [&change.from, &change.to].map(|it| canonical(it, redaction))
        && from != to
    {
        shown = [&from, &to].map(show);
    }
    excerpts(&shown[0], &shown[1])
}

/// A JSON document in one spelling. One with a secret has none, as that could be spelled anew too.
fn canonical(value: &Value, redaction: &Redaction) -> Option<Value> {
    let text = value
        .as_str()
        .filter(|text| redaction.text(text) == *text)?;
    let mut document: serde_json::Value = serde_json::from_str(text).ok()?;
    document.sort_all_objects();
    Some(document.to_string().into())
}

fn excerpts(from: &str, to: &str) -> [String; 2] {
    let same = |(one, other): &(u8, u8)| one == other;
    let start = from.bytes().zip(to.bytes()).take_while(same).count();
    let [from_rest, to_rest] = [from, to].map(|text| text.bytes().skip(start).rev());
    let end = from_rest.zip(to_rest).take_while(same).count();
    [from, to].map(|text| {
        let first = text.floor_char_boundary(start.saturating_sub(CONTEXT_BYTES));
        let last = text.ceil_char_boundary((text.len() - end + CONTEXT_BYTES).min(text.len()));
        let gap = |is_cut| if is_cut { "..." } else { "" };
        format!(
            "{}{}{}",
            gap(first > 0),
            &text[first..last],
            gap(last < text.len())
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_shared_is_cut_at_whole_characters() {
        let (head, tail) = ("é".repeat(300), "ü".repeat(300));
        let [from, to] = excerpts(&format!("{head}à{tail}"), &format!("{head}áb{tail}"));
        let (head, tail) = ("é".repeat(20), "ü".repeat(20));
        assert_eq!(from, format!("...{head}à{tail}..."));
        assert_eq!(to, format!("...{head}áb{tail}..."));
        assert_eq!(excerpts("aa", "aaa"), ["aa", "aaa"]);
    }
}
