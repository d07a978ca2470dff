//! Which changes call for an update.

use upjet_core::{Block, Change, Shape, Value, layout::Pattern};

use crate::{
    cursor::{Cursor, is_empty},
    flat,
    propose::propose,
};

/// Drops the changes at `held` places, and then whatever merely follows from them.
///
/// A change to a whole list or map is dropped if it alters only held entries and the length that
/// counts them.
///
/// Providers with default tags repeat each of `tags` in `tags_all`, so a dropped tag is dropped
/// there too.
pub fn filter(block: &Block, changes: &mut Vec<Change>, config: &Value, held: &[Pattern]) {
    if changes.is_empty() || held.is_empty() {
        return;
    }
    let count = changes.len();
    flat::drop_held_changes(block, changes, held);
    if changes.len() < count {
        drop_consequences(block, changes, config);
    }
}

/// Empties `changes` if none of them is a reason to update. Call it after dropping some.
///
/// A plan that changes anything also makes computed values unknown, and may swap null for empty in
/// a collection that `config` leaves unset.
pub fn drop_consequences(block: &Block, changes: &mut Vec<Change>, config: &Value) {
    if changes
        .iter()
        .all(|change| is_consequence(Cursor::Object(block), change, config.at(&change.path)))
    {
        changes.clear();
    }
}

/// Whether `change` is one that a plan makes only because something else changes.
fn is_consequence(root: Cursor, change: &Change, config: &Value) -> bool {
    let Change { path, from, to, .. } = change;
    match (root.at(path), to) {
        (_, Value::Unknown) => {
            // A schema does not say which blocks are computed.
            let is_block = root
                .fields_along(path)
                .last()
                .is_some_and(|field| matches!(field.shape, Shape::Block(_)));
            (is_block && is_empty(config))
                || (config.is_null() && root.fields_along(path).any(|field| field.computed))
        }
        (cursor @ Cursor::Collection(nested), Value::Set(_)) if !to.is_known() => {
            let mut config = config.clone();
            config.edit_children(|item| nested.block.complete(item));
            propose(cursor, from, &config) == *from
        }
        _ => config.is_null() && is_empty(from) && is_empty(to),
    }
}
