//! Which prior item of a set each configured item stands for.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use upjet_core::{Block, Path, Value};

use crate::cursor::{Cursor, NULL, StepRef, path_of};

/// Pairs of a `prior` item and the `config` item that stands for it. A new item is paired with
/// null.
///
/// Partners differ only in computed attributes that the config leaves null. Items that set more of
/// those choose first, so that a vaguer one cannot take their only partner.
pub(crate) fn pair<'a>(
    block: &Block,
    prior: &'a [Value],
    config: &'a [Value],
) -> Vec<(&'a Value, &'a Value)> {
    let mut unclaimed: HashMap<Value, Vec<Item>> = HashMap::new();
    for (fixed, item) in prior.iter().map(|value| Item::split(block, value)) {
        unclaimed.entry(fixed).or_default().push(item);
    }
    let mut groups: BTreeMap<_, Vec<Item>> = BTreeMap::new();
    for (fixed, item) in config.iter().map(|value| Item::split(block, value)) {
        let given: Vec<Path> = item.computed.keys().cloned().collect();
        groups
            .entry((Reverse(given.len()), given, fixed))
            .or_default()
            .push(item);
    }
    let mut pairs = Vec::with_capacity(config.len());
    for ((_, given, fixed), items) in groups {
        claim(
            unclaimed.entry(fixed).or_default(),
            &items,
            &given,
            &mut pairs,
        );
    }
    pairs
}

/// Pairs `items`, which all set the computed attributes at `given`, and takes their partners out of
/// `candidates`.
fn claim<'a>(
    candidates: &mut Vec<Item<'a>>,
    items: &[Item<'a>],
    given: &[Path],
    pairs: &mut Vec<(&'a Value, &'a Value)>,
) {
    let key = |item: &Item| {
        given
            .iter()
            .map(|path| item.computed.get(path).cloned())
            .collect::<Vec<_>>()
    };
    let mut index: BTreeMap<_, Vec<Item>> = BTreeMap::new();
    for candidate in candidates.drain(..).rev() {
        index.entry(key(&candidate)).or_default().push(candidate);
    }
    for item in items {
        let partner = index.get_mut(&key(item)).and_then(Vec::pop);
        pairs.push((partner.map_or(&NULL, |partner| partner.value), item.value));
    }
    candidates.extend(index.into_values().flat_map(|rest| rest.into_iter().rev()));
}

struct Item<'a> {
    value: &'a Value,
    /// The computed attributes that are not null.
    computed: BTreeMap<Path, Value>,
}

impl<'a> Item<'a> {
    /// `value` without its computed attributes, and the item that holds them.
    fn split(block: &Block, value: &'a Value) -> (Value, Self) {
        let mut item = Self {
            value,
            computed: BTreeMap::new(),
        };
        let fixed = item.take_computed(Cursor::Object(block), value, &mut Vec::new());
        (fixed, item)
    }

    fn take_computed(
        &mut self,
        cursor: Cursor,
        value: &'a Value,
        trail: &mut Vec<StepRef<'a>>,
    ) -> Value {
        let mut below = |step_ref, cursor, value, computed: bool| {
            trail.push(step_ref);
            let mut rest = self.take_computed(cursor, value, trail);
            if computed && !rest.is_null() {
                self.computed
                    .insert(path_of(trail), std::mem::take(&mut rest));
            }
            trail.pop();
            rest
        };
        match (cursor, value) {
            (
                Cursor::Object(_) | Cursor::Collection(_),
                Value::Object(entries) | Value::Map(entries),
            ) => {
                let entries = entries.iter().map(|(name, entry)| {
                    let computed = cursor.field(name).is_some_and(|field| field.computed);
                    (
                        name,
                        below(StepRef::Key(name), cursor.named(name), entry, computed),
                    )
                });
                Value::map(entries.filter(|(_, rest)| !rest.is_null()))
            }
            (Cursor::Collection(_), Value::List(items)) => Value::List(
                items
                    .iter()
                    .enumerate()
                    .map(|(at, item)| below(StepRef::Index(at), cursor.item(), item, false))
                    .collect(),
            ),
            _ => value.clone(),
        }
    }
}
