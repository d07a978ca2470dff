//! Which changes call for an update.

use std::collections::HashSet;

use upjet_core::{Block, Change, Shape, Step, Value, layout::Pattern};

use crate::{
    cursor::{Cursor, is_empty, name_of},
    held::Held,
    propose::propose,
};

/// Drops the changes at `held` places, and then whatever merely follows from them.
///
/// Providers with default tags repeat each of `tags` in `tags_all`, so a dropped tag is dropped there too.
pub fn filter(block: &Block, changes: &mut Vec<Change>, config: &Value, held: &[Pattern]) {
    if changes.is_empty() {
        return;
    }
    let held = Held::new(held);
    let dropped: Vec<Change> = changes
        .extract_if(.., |change| held.covers(&change.path))
        .collect();
    if !dropped.is_empty() {
        let tags: HashSet<_> = dropped
            .iter()
            .filter_map(|change| below("tags", &change.path))
            .collect();
        changes
            .retain(|change| below("tags_all", &change.path).is_none_or(|tag| !tags.contains(tag)));
        drop_consequences(block, changes, config);
    }
}

/// Empties `changes` if none of them is a reason to update. Call it after dropping some.
///
/// A plan that changes anything also makes computed values unknown, and may swap null for empty in a collection that
/// `config` leaves unset.
pub fn drop_consequences(block: &Block, changes: &mut Vec<Change>, config: &Value) {
    if changes
        .iter()
        .all(|change| is_consequence(Cursor::Object(block), change, config.at(&change.path)))
    {
        changes.clear();
    }
}

pub(crate) fn below<'a>(attribute: &str, path: &'a [Step]) -> Option<&'a [Step]> {
    path.split_first()
        .filter(|(first, _)| name_of(first) == Some(attribute))
        .map(|(_, rest)| rest)
}

fn is_consequence(root: Cursor, Change { path, from, to, .. }: &Change, config: &Value) -> bool {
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
