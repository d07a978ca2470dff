//! Terraform's correction of what a provider returns for blocks that are not there.

use upjet_core::{Block, Nesting, Shape, Value};

/// Makes each null list or set of blocks in `state` empty. SDKv2 returns null for a computed block
/// that a Read never sets, and would then plan to compute it after every update.
pub(crate) fn fill_absent(block: &Block, state: &mut Value) {
    let Value::Object(members) = state else {
        return;
    };
    for (name, field) in &block.fields {
        let Shape::Block(nested) = &field.shape else {
            continue;
        };
        let Some(value) = members.get_mut(name) else {
            continue;
        };
        match nested.nesting {
            Nesting::List if value.is_null() => *value = Value::List(Vec::new()),
            Nesting::Set if value.is_null() => *value = Value::set([]),
            Nesting::Single | Nesting::Group => fill_absent(&nested.block, value),
            _ => value.edit_children(|item| fill_absent(&nested.block, item)),
        }
    }
}
