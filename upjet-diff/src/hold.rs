//! Observed values in place of held ones, so that an update made for another reason leaves them
//! alone.

use upjet_core::{Block, Field, Map, Step, Value, layout::Pattern};

use crate::{
    cursor::{Cursor, NULL, edit_items, name_of, zip_entries},
    held::Held,
    partners::partners,
};

/// Puts the `prior` value at each `held` place of the sparse `config`, or leaves the place out if
/// `prior` lacks it.
///
/// A pattern that goes into a list or block never adds or removes an item, and a new item keeps the
/// members that it requires. A new item of a set keeps them all. A null `prior` takes every held member out.
pub fn hold(block: &Block, config: &mut Value, prior: &Value, held: &[Pattern]) {
    let holder = Holder {
        exists: !prior.is_null(),
    };
    holder.value(&Held::new(held), Cursor::Object(block), config, prior);
}

struct Holder {
    /// Whether the resource has a prior state at all.
    exists: bool,
}

impl Holder {
    fn value(&self, held: &Held, cursor: Cursor, config: &mut Value, prior: &Value) {
        if held.whole {
            *config = prior.clone();
            return keep_arguments(cursor, config);
        }
        match config {
            Value::Object(entries) | Value::Map(entries) => {
                self.entries(held, cursor, entries, prior)
            }
            Value::Null if matches!(prior, Value::Map(_)) => {
                let mut entries = Map::new();
                self.entries(held, cursor, &mut entries, prior);
                if !entries.is_empty() {
                    *config = Value::Map(entries);
                }
            }
            _ if cursor.is_indexed(config) => edit_items(config, |index, item| {
                let step = Step::Index(index);
                let prior = prior.step(&step);
                for held in held
                    .below(&step)
                    .filter(|held| !(held.whole && prior.is_null()))
                {
                    self.value(held, cursor.item(), item, prior);
                }
            }),
            Value::Set(_) => self.set_items(held, cursor, config, prior),
            _ => {}
        }
    }

    /// An index counts in the order that the set has in `config`.
    fn set_items(&self, held: &Held, cursor: Cursor, config: &mut Value, prior: &Value) {
        let is_held =
            |index, name: &str| held.covers(&[Step::Index(index), Step::Attribute(name.into())]);
        let items = config.elements().to_vec();
        let partners = partners(&items, prior.elements(), is_held);
        edit_items(config, |index, item| {
            let Some(prior) = partners[index].or((!self.exists).then_some(&NULL)) else {
                return;
            };
            for held in held.below(&Step::Index(index)).filter(|held| !held.whole) {
                self.value(held, cursor.item(), item, prior);
            }
        });
        if self.exists && held.each.as_ref().is_some_and(|each| each.whole) {
            *config = prior.clone();
            keep_arguments(cursor, config);
        }
    }

    fn entries(&self, held: &Held, cursor: Cursor, config: &mut Map, prior: &Value) {
        for (step, held) in &held.only {
            if let Some(name) = name_of(step) {
                self.entry(held, cursor, name, config, prior);
            }
        }
        if let Some(each) = &held.each {
            for (name, ..) in zip_entries(&Value::Map(config.clone()), prior) {
                self.entry(each, cursor, name, config, prior);
            }
        }
    }

    fn entry(&self, held: &Held, cursor: Cursor, name: &str, config: &mut Map, prior: &Value) {
        let is_left_alone = |field: &Field| {
            if held.whole {
                !field.is_argument() || (field.required && self.exists && prior.is_null())
            } else {
                // Setting one key of a map that the provider fills would remove the others.
                field.computed && config.get(name).is_none_or(Value::is_null)
            }
        };
        if cursor.field(name).is_some_and(is_left_alone) {
            return;
        }
        let (key, mut value) = config
            .remove_entry(name)
            .unwrap_or_else(|| (name.to_owned(), Value::Null));
        self.value(held, cursor.named(name), &mut value, prior.get(name));
        if !value.is_null() {
            config.insert(key, value);
        }
    }
}

/// Turns a piece of state into sparse configuration.
fn keep_arguments(cursor: Cursor, value: &mut Value) {
    match value {
        Value::Object(members) => {
            for (name, member) in members.iter_mut() {
                keep_arguments(cursor.named(name), member);
            }
            members.retain(|name, member| {
                !member.is_null() && cursor.field(name).is_none_or(Field::is_argument)
            });
        }
        Value::Dynamic(_) => {}
        _ => value.edit_children(|item| keep_arguments(cursor.item(), item)),
    }
}
