//! The state that a provider's Plan starts from.

use upjet_core::{Block, Field, Shape, Value};

use crate::{
    cursor::{Cursor, zip_items},
    pairing::pair,
};

/// `config`, with each computed attribute that it leaves null taken from `prior`, as Terraform
/// proposes it.
///
/// `config` has been through [`Block::complete`]. A null `prior` proposes a create, and a null
/// `config` a destroy.
pub fn proposed_state(block: &Block, prior: &Value, config: &Value) -> Value {
    propose(Cursor::Object(block), prior, config)
}

pub(crate) fn propose(cursor: Cursor, prior: &Value, config: &Value) -> Value {
    let item = |prior, config| propose(cursor.item(), prior, config);
    match (cursor, config) {
        (Cursor::Object(block), Value::Object(_)) => Value::object(
            block
                .fields
                .iter()
                .map(|(name, field)| (name, member(field, prior.get(name), config.get(name)))),
        ),
        (Cursor::Collection(_), Value::List(items)) => Value::List(
            zip_items(prior, config)
                .take(items.len())
                .map(|(_, prior, config)| item(prior, config))
                .collect(),
        ),
        (Cursor::Collection(_), Value::Map(entries)) => Value::map(
            entries
                .iter()
                .map(|(key, config)| (key, item(prior.get(key), config))),
        ),
        (Cursor::Collection(nested), Value::Set(items)) => Value::set(
            pair(&nested.block, prior.elements(), items)
                .into_iter()
                .map(|(prior, config)| item(prior, config)),
        ),
        _ => config.clone(),
    }
}

fn member(field: &Field, prior: &Value, config: &Value) -> Value {
    let was_removed = || {
        field.optional
            && matches!(field.shape, Shape::Attributes(_))
            && was_configured(Cursor::of(field), prior)
    };
    match config {
        Value::Null if field.computed && !was_removed() => prior.clone(),
        _ => propose(Cursor::of(field), prior, config),
    }
}

/// Whether `prior` holds a member that only a user can have set.
fn was_configured(cursor: Cursor, prior: &Value) -> bool {
    match cursor {
        Cursor::Object(block) => block.fields.iter().any(|(name, field)| {
            let member = prior.get(name);
            !member.is_null() && (!field.computed || was_configured(Cursor::of(field), member))
        }),
        Cursor::Collection(_) => prior
            .children()
            .any(|item| was_configured(cursor.item(), item)),
        Cursor::Plain => false,
    }
}
