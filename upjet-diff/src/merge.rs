//! `initProvider` under `forProvider`.

use upjet_core::{
    Block, Step, Value,
    layout::{Pattern, PatternStep},
};

use crate::{
    cursor::{Cursor, NULL, StepRef, path_of, zip_entries, zip_items},
    partners::partners,
};

/// What [`merge`] found.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Merged {
    /// The sparse configuration that a create uses.
    pub config: Value,
    /// The places that only `initProvider` sets.
    pub init_only: Vec<Pattern>,
}

/// Lays `init_provider` under `for_provider`. Both are sparse, and either may be null.
///
/// `for_provider` wins wherever it is not null, with `false`, `0`, `""` and `[]` too. Objects and
/// maps merge key by key, and so does a block that holds at most one item. A list takes its length
/// from `for_provider`, and its objects merge by position. So does a set, whose objects merge with
/// the one that has all their scalars, or else their `name`. A dynamic value is taken whole.
pub fn merge(block: &Block, for_provider: &Value, init_provider: &Value) -> Merged {
    let mut merger = Merger::default();
    let config = Value::Object(merger.entries(
        Cursor::Object(block),
        for_provider,
        init_provider,
        StepRef::Attribute,
    ));
    Merged {
        config,
        init_only: merger.init_only,
    }
}

#[derive(Default)]
struct Merger<'a> {
    trail: Vec<StepRef<'a>>,
    init_only: Vec<Pattern>,
}

impl<'a> Merger<'a> {
    fn value(
        &mut self,
        step_ref: StepRef<'a>,
        cursor: Cursor,
        wanted: &'a Value,
        initial: &'a Value,
    ) -> Value {
        self.trail.push(step_ref);
        let merged = match (wanted, initial) {
            (_, Value::Null) => wanted.clone(),
            (Value::Null, _) => {
                self.init_only.push(path_of(&self.trail).into());
                initial.clone()
            }
            (Value::Object(_), Value::Object(_)) => {
                Value::Object(self.entries(cursor, wanted, initial, StepRef::Attribute))
            }
            (Value::Map(_), Value::Map(_)) => {
                Value::Map(self.entries(cursor, wanted, initial, StepRef::Key))
            }
            (Value::List(_), Value::List(_)) => Value::List(self.items(cursor, wanted, initial)),
            (Value::Set(_), Value::Set(_)) if cursor.is_indexed(wanted) => {
                Value::set(self.items(cursor, wanted, initial))
            }
            (Value::Set(_), Value::Set(_)) => self.set(cursor, wanted, initial),
            _ => wanted.clone(),
        };
        self.trail.pop();
        merged
    }

    fn entries(
        &mut self,
        cursor: Cursor,
        wanted: &'a Value,
        initial: &'a Value,
        step_ref: fn(&'a str) -> StepRef<'a>,
    ) -> upjet_core::Map {
        zip_entries(wanted, initial)
            .map(|(name, wanted, initial)| {
                (
                    name.into(),
                    self.value(step_ref(name), cursor.named(name), wanted, initial),
                )
            })
            .collect()
    }

    fn set(&mut self, cursor: Cursor, wanted: &'a Value, initial: &'a Value) -> Value {
        let partners = partners(wanted.elements(), initial.elements(), |_, _| false);
        let merge_item = |(wanted, initial): (&'a Value, Option<&'a Value>)| {
            let mut inner = Merger::default();
            let item = inner.value(
                StepRef::Index(0),
                cursor.item(),
                wanted,
                initial.unwrap_or(&NULL),
            );
            (item, inner.init_only)
        };
        let mut items: Vec<_> = wanted
            .elements()
            .iter()
            .zip(partners)
            .map(merge_item)
            .collect();
        // An item's position is known only once it is complete.
        items.sort();
        items.dedup_by(|next, kept| next.0 == kept.0);
        for (index, (_, patterns)) in items.iter().enumerate() {
            let mut place = path_of(&self.trail);
            place.push(Step::Index(index));
            for inner in patterns {
                let outer = place.iter().cloned().map(PatternStep::Only);
                self.init_only
                    .push(outer.chain(inner.steps().iter().skip(1).cloned()).collect());
            }
        }
        Value::set(items.into_iter().map(|(item, _)| item))
    }

    fn items(&mut self, cursor: Cursor, wanted: &'a Value, initial: &'a Value) -> Vec<Value> {
        zip_items(wanted, initial)
            .take(wanted.elements().len())
            .map(|(index, wanted, initial)| {
                self.value(StepRef::Index(index), cursor.item(), wanted, initial)
            })
            .collect()
    }
}
