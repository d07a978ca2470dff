//! The difference between a prior state and a plan.

use upjet_core::{Block, Change, Path, Plan, Shape, Value};

use crate::cursor::{Cursor, StepRef, is_empty, is_same, path_of, zip_entries, zip_items};

/// Every place where `planned` differs from `prior`, in path order. An unknown differs from
/// everything.
///
/// Objects, maps and lists are compared part by part. A set is one change, unless it is a block of
/// at most one item, and so is an object or list item that comes or goes. Null and empty differ for
/// an attribute, but not for a block.
pub fn changes(block: &Block, prior: &Value, planned: &Value) -> Vec<Change> {
    let mut differ = Differ::default();
    differ.members(Cursor::Object(block), prior, planned);
    differ.changes
}

/// The paths for which `plan` replaces the resource, sorted. Providers list paths that do not
/// change, too.
///
/// A write-only attribute has no prior value to compare, so it counts whenever it is listed.
pub fn replacement_paths(block: &Block, prior: &Value, plan: &Plan) -> Vec<Path> {
    let forces = |path: &&Path| {
        let prior = prior.at(path);
        let planned = plan.planned.state.at(path);
        match Cursor::Object(block).fields_along(path).last() {
            Some(field) if field.write_only => true,
            Some(field) if is_absent_block(&field.shape, prior, planned) => false,
            _ => !is_same(prior, planned),
        }
    };
    let mut paths: Vec<Path> = plan
        .requires_replace
        .iter()
        .filter(forces)
        .cloned()
        .collect();
    paths.sort_unstable();
    paths.dedup();
    paths
}

/// Whether this is a block that neither side has. For a block, null and empty mean the same.
fn is_absent_block(shape: &Shape, prior: &Value, planned: &Value) -> bool {
    matches!(shape, Shape::Block(_)) && is_empty(prior) && is_empty(planned)
}

#[derive(Default)]
struct Differ<'a> {
    trail: Vec<StepRef<'a>>,
    changes: Vec<Change>,
}

impl<'a> Differ<'a> {
    fn members(&mut self, cursor: Cursor, prior: &'a Value, planned: &'a Value) {
        for (name, prior, planned) in differing(zip_entries(prior, planned)) {
            if !cursor
                .field(name)
                .is_some_and(|field| is_absent_block(&field.shape, prior, planned))
            {
                self.value(StepRef::Attribute(name), cursor.named(name), prior, planned);
            }
        }
    }

    fn value(
        &mut self,
        step_ref: StepRef<'a>,
        cursor: Cursor,
        prior: &'a Value,
        planned: &'a Value,
    ) {
        self.trail.push(step_ref);
        let both_are = |test: &dyn Fn(&Value) -> bool| {
            [prior, planned]
                .into_iter()
                .all(|value| value.is_null() || test(value))
                && !(is_empty(prior) && is_empty(planned))
        };
        if let (Value::Object(_), Value::Object(_)) = (prior, planned) {
            self.members(cursor, prior, planned);
        } else if both_are(&|value| matches!(value, Value::Map(_))) {
            for (key, prior, planned) in differing(zip_entries(prior, planned)) {
                self.value(StepRef::Key(key), cursor.item(), prior, planned);
            }
        } else if both_are(&|value| cursor.is_indexed(value))
            && !ends_in_null(prior)
            && !ends_in_null(planned)
        {
            for (index, prior, planned) in differing(zip_items(prior, planned)) {
                self.value(StepRef::Index(index), cursor.item(), prior, planned);
            }
        } else {
            self.changes.push(Change::new(
                path_of(&self.trail),
                prior.clone(),
                planned.clone(),
            ));
        }
        self.trail.pop();
    }
}

fn differing<'a, K>(
    parts: impl Iterator<Item = (K, &'a Value, &'a Value)>,
) -> impl Iterator<Item = (K, &'a Value, &'a Value)> {
    parts.filter(|(_, prior, planned)| !is_same(prior, planned))
}

/// A missing item reads as null, so comparing item by item cannot tell such a list from a shorter
/// one.
fn ends_in_null(list: &Value) -> bool {
    list.elements().last().is_some_and(Value::is_null)
}
