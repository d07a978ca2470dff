//! Seeded mutation of valid inputs, for testing parsers.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

const CASES_VARIABLE: &str = "UPJET_FUZZ_CASES";
const CASES: u64 = 500;
const MAX_BYTES: usize = 32 << 10;
/// What tends to end, open or overflow something.
const AWKWARD: &str = "\" \\ [ ] { } ( ) , : . * | - 0 \n \t \0 é e\u{301} \u{feff} 😀 null true 1e4096 -1 4294967296 \
    18446744073709551616 \\u0000 \\ud800";

/// Calls `check` with each seed and with 500 damaged copies, or as many as `$UPJET_FUZZ_CASES`
/// says.
///
/// The copies are the same in every run. If `check` panics, so does this, with the input.
pub fn fuzz(seeds: &[impl AsRef<[u8]>], check: impl Fn(&[u8])) {
    let seeds: Vec<&[u8]> = seeds.iter().map(AsRef::as_ref).collect();
    let cases = std::env::var(CASES_VARIABLE)
        .map_or(CASES, |cases| cases.parse().expect("a number of cases"));
    let damaged = (0..cases).map(|case| damaged(&seeds, &mut Rng::with_seed(case)));
    for input in seeds.iter().map(|seed| seed.to_vec()).chain(damaged) {
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&input)));
        assert!(
            outcome.is_ok(),
            "the input was b\"{}\"",
            input.escape_ascii()
        );
    }
}

/// [`fuzz`] for a parser of text.
pub fn fuzz_text(seeds: &[impl AsRef<[u8]>], check: impl Fn(&str)) {
    fuzz(seeds, |bytes| check(&String::from_utf8_lossy(bytes)));
}

fn damaged(seeds: &[&[u8]], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = seeds[rng.usize(..seeds.len())].to_vec();
    for _ in 0..rng.usize(1..=3) {
        let place = span(&bytes, rng);
        let other = seeds[rng.usize(..seeds.len())];
        let piece = match rng.u8(..16) {
            0..3 => Vec::new(),
            3..6 => place.clone().map(|_| rng.u8(..)).collect(),
            6..10 => rng
                .choice(AWKWARD.split(' ').collect::<Vec<_>>())
                .unwrap_or_default()
                .into(),
            10..14 => other[span(other, rng)].to_vec(),
            14 => bytes[place.clone()].repeat(2),
            // This finds recursion without a bound.
            _ => bytes[place.clone()].repeat(rng.usize(..=MAX_BYTES / (place.len() + 1))),
        };
        bytes.splice(place, piece);
    }
    bytes
}

/// A part of `bytes`, most often a short one.
fn span(bytes: &[u8], rng: &mut Rng) -> std::ops::Range<usize> {
    let start = rng.usize(..=bytes.len());
    let longest = 1 << rng.u8(..6);
    start..bytes.len().min(start + rng.usize(..=longest))
}
