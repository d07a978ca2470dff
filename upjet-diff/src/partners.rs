//! Which item of one set stands for which of another, when some of their members may differ.

use std::collections::HashMap;

use upjet_core::Value;

/// For each of the sparse `items`, the candidate that it stands for, if there is one.
///
/// That is one with the same values in all the scalar members that the item sets, or else one with
/// the same `name`. A member that `may_differ` in the item at some position does not count.
pub(crate) fn partners<'a>(
    items: &'a [Value],
    candidates: &'a [Value],
    may_differ: impl Fn(usize, &str) -> bool,
) -> Vec<Option<&'a Value>> {
    let mut partners = vec![None; items.len()];
    let mut is_taken = vec![false; candidates.len()];
    for is_exact in [true, false] {
        // The candidates by their values, for each choice of members that some item makes.
        let mut indexes: HashMap<Vec<&str>, HashMap<Vec<&Value>, Vec<usize>>> = HashMap::new();
        for (position, item) in items.iter().enumerate() {
            let counts = |(name, value): &(&String, &Value)| {
                (is_exact || *name == "name")
                    && value.to_text().is_some()
                    && !may_differ(position, name)
            };
            let members = item.entries().into_iter().flatten().filter(counts);
            let names: Vec<_> = members.map(|(name, _)| name.as_str()).collect();
            let is_ambiguous = names.is_empty() && !(is_exact && candidates.len() == 1);
            if partners[position].is_some() || is_ambiguous {
                continue;
            }
            let key = |value: &'a Value| names.iter().map(|name| value.get(name)).collect();
            let index = indexes.entry(names.clone()).or_insert_with(|| {
                let mut index: HashMap<_, Vec<_>> = HashMap::new();
                for (at, candidate) in candidates.iter().enumerate().rev() {
                    index.entry(key(candidate)).or_default().push(at);
                }
                index
            });
            let equals = index.entry(key(item)).or_default();
            if let Some(at) = std::iter::from_fn(|| equals.pop()).find(|at| !is_taken[*at]) {
                is_taken[at] = true;
                partners[position] = Some(&candidates[at]);
            }
        }
    }
    partners
}
