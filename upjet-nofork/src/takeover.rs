//! The rules for objects that Go upjet has left, which stores no state. This is pure.

use upjet_core::{Desired, Error, Kind, Origin, Result, Value, managed::annotation};

/// Whether Go upjet has managed the resource, and we have not yet. Only Go adds the finalizer by an update.
fn is_from_go(desired: &Desired) -> bool {
    let metadata = &desired.object.metadata;
    let was_observed = metadata.finalizer_index.is_some()
        && !metadata.finalizer_applied
        && desired.object.status().at_provider.get("id").is_some();
    desired.object.annotation(annotation::STATE).is_none()
        && (desired.origin == Origin::Created || was_observed)
}

/// Takes the secrets of `config` as applied, as Go does when it starts. Taking over must not write them again.
pub(super) fn assume_secrets(kind: &Kind, desired: &Desired, config: &Value, state: &mut Value) {
    if is_from_go(desired) {
        for (path, secret) in kind.layout.sensitive_values(config) {
            state.put(&path, secret.clone());
        }
    }
}

/// Go shows an absent block as `{}` in the status. Only a block that `config` has is really there.
pub(super) fn drop_absent_blocks(state: &mut Value, config: &Value) {
    let is_blank = |item: &Value| matches!(item, Value::Object(members) if members.is_empty());
    match state {
        Value::Object(members) => members.retain(|name, member| {
            let is_absent =
                matches!(member.elements(), [only] if is_blank(only)) && config.get(name).is_null();
            drop_absent_blocks(member, config.get(name));
            !is_absent
        }),
        _ => {
            let mut wanted = config.elements().iter();
            state.edit_children(|item| {
                drop_absent_blocks(item, wanted.next().unwrap_or(&Value::Null))
            });
        }
    }
}

/// Fails if Go was stopped during a create. It records success when it starts one, and the ID only afterwards.
pub(super) fn permit_create(kind: &Kind, desired: &Desired) -> Result<()> {
    let is_unnamed = desired.external_name.is_none()
        && kind.settings.external_name.naming() == upjet_core::Naming::Assigned;
    if is_unnamed
        && desired.origin == Origin::Created
        && desired
            .object
            .annotation(annotation::CREATE_PENDING)
            .is_some()
        && is_from_go(desired)
    {
        return Err(Error::new(format!(
            "Go upjet began to create the resource and recorded no external name. If the resource exists, set {} to \
             its ID; if not, remove {}",
            annotation::EXTERNAL_NAME,
            annotation::CREATE_PENDING
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blank_block_stays_only_if_the_configuration_has_it() {
        let block = |members: &[(&str, &Value)]| {
            Value::List(vec![Value::object(
                members
                    .iter()
                    .map(|(name, value)| (*name, (*value).clone())),
            )])
        };
        let (blank, days) = (block(&[]), Value::from(7));
        let mut state = block(&[
            ("allow", &blank),
            ("deny", &blank),
            ("log", &block(&[("days", &days), ("to", &blank)])),
        ]);
        drop_absent_blocks(&mut state, &block(&[("allow", &blank)]));
        assert_eq!(
            state,
            block(&[("allow", &blank), ("log", &block(&[("days", &days)]))])
        );
    }
}
