//! Reads a state back from an object's status, which we or Go upjet wrote.

use heck::ToSnakeCase;
use serde_json::Value as Json;
use upjet_core::{Desired, Hooks, Kind, Origin, Value, json};

use crate::{naming, resource::Resource};

/// The state in the object's status, unless that describes another resource than `resource`.
pub(crate) fn state_of(
    kind: &Kind,
    hooks: &Hooks,
    desired: &Desired,
    resource: &Resource,
) -> Option<Value> {
    let state = kind
        .layout
        .read_status(&desired.object.status().at_provider);
    let id = state.get("id").to_text()?;
    let name = naming::of(kind, hooks, desired, &state).ok()?;
    let is_same_resource = match (&resource.record, desired.origin) {
        (Some(record), _) => record.id() == id,
        (None, Origin::Untried | Origin::Created) => {
            let id_form_is_unknown = kind.settings.external_name.uncertain;
            resource.name.is_empty()
                || resource.name == name
                || (id_form_is_unknown && id_fits_name(&id, &resource.name))
        }
        // Another create has begun since the status was written.
        (None, _) => false,
    };
    is_same_resource.then_some(state)
}

/// A status that was written under an earlier schema, as a state for the provider to upgrade.
///
/// A top-level field that today's schema lacks, or gives another type, is passed on as it is.
pub(crate) fn earlier_state(kind: &Kind, status: &Json) -> Json {
    let mut state = json::to_state(&kind.layout.read_status(status));
    for (name, value) in status.as_object().into_iter().flatten() {
        let member = kind.layout.members.iter().find(|it| it.name == *name);
        let name = member.map_or_else(|| name.to_snake_case(), |it| it.terraform_name.clone());
        if state[&name].is_null() {
            state[&name] = value.clone();
        }
    }
    state
}

/// Removes the blocks that Go upjet shows as `{}` although they are absent. A blank block is really
/// there only if `config` has it.
pub(crate) fn drop_absent_blocks(state: &mut Value, config: &Value) {
    let Value::Object(members) = state else {
        let mut wanted = config.elements().iter();
        state.edit_children(|item| drop_absent_blocks(item, wanted.next().unwrap_or(&Value::Null)));
        return;
    };
    let is_blank =
        |block: &Value| matches!(block.elements(), [Value::Object(only)] if only.is_empty());
    members.retain(|name, member| !(is_blank(member) && config.get(name).is_null()));
    for (name, member) in members {
        drop_absent_blocks(member, config.get(name));
    }
}

/// Whether the resource with this `id` can be the one that another controller calls `name`. One
/// must be a whole part of the other, as `reader` is of `arn:aws:iam::1:policy/reader`.
fn id_fits_name(id: &str, name: &str) -> bool {
    let is_separator = |c: char| !c.is_alphanumeric() && !"-.".contains(c);
    let is_part = |whole: &str, part: &str| {
        whole.match_indices(part).any(|(start, _)| {
            let before = whole[..start].chars().next_back();
            let after = whole[start + part.len()..].chars().next();
            before.is_none_or(is_separator) && after.is_none_or(is_separator)
        })
    };
    !id.is_empty() && (is_part(id, name) || is_part(name, id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_must_be_a_whole_part_of_the_id() {
        for (id, name, expected) in [
            ("arn:aws:iam::1:policy/reader", "reader", true),
            ("role:inline", "inline", true),
            ("arn:aws:iam::1:policy/reader-2", "reader", false),
            ("vpc-12", "vpc-1", false),
        ] {
            assert_eq!(id_fits_name(id, name), expected, "{id} {name}");
        }
    }

    #[test]
    fn a_blank_block_stays_only_if_the_configuration_has_it() {
        let block = |members: &[(&str, &Value)]| {
            let members = members
                .iter()
                .map(|(name, value)| (*name, (*value).clone()));
            Value::List(vec![Value::object(members)])
        };
        let blank = block(&[]);
        let days = Value::from(7);
        let log = block(&[("days", &days), ("to", &blank)]);
        let mut state = block(&[("allow", &blank), ("deny", &blank), ("log", &log)]);
        drop_absent_blocks(&mut state, &block(&[("allow", &blank)]));
        assert_eq!(
            state,
            block(&[("allow", &blank), ("log", &block(&[("days", &days)]))])
        );
    }
}
