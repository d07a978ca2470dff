//! Which keys go in a connection Secret, and whether an object may write that Secret.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use upjet_core::{ConnectionDetails, Kind, Value};

pub(super) const SECRET_TYPE: &str = "connection.crossplane.io/v1alpha1";

/// How an existing Secret stands to the object that wants to write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SecretControl {
    Ours,
    /// The object may make itself the Secret's controller.
    Adoptable,
}

/// The type of a new connection Secret.
pub(crate) fn secret_type(kind: &Kind) -> &str {
    kind.settings
        .connection_secret_type
        .as_deref()
        .unwrap_or(SECRET_TYPE)
}

/// The sensitive fields of `state`, and `extra`. Empty values are left out, so that no key is ever
/// blanked.
pub(crate) fn keys(
    kind: &Kind,
    state: &Value,
    extra: &ConnectionDetails,
) -> Result<ConnectionDetails, String> {
    let mut keys = kind.layout.connection_details(state);
    for (key, value) in extra.expose_all().filter(|(_, value)| !value.is_empty()) {
        if keys.expose(key).is_some() {
            return Err(format!(
                "overriding a reserved connection key ({key:?}) is not allowed"
            ));
        }
        keys.insert(key, value);
    }
    Ok(keys)
}

/// Whether `object` may write a Secret with these `owners` and this type, or else why not.
pub(crate) fn secret_control(
    object: &OwnerReference,
    owners: &[OwnerReference],
    secret_type: &str,
) -> Result<SecretControl, String> {
    match owners.iter().find(|owner| owner.controller == Some(true)) {
        Some(owner) if owner.uid == object.uid => Ok(SecretControl::Ours),
        // A restore from backup gives the same object a new UID.
        Some(owner) if identity(owner) == identity(object) => Ok(SecretControl::Adoptable),
        Some(_) => Err(format!(
            "existing secret is not controlled by UID {:?}",
            object.uid
        )),
        None if secret_type == SECRET_TYPE => Ok(SecretControl::Adoptable),
        None => Err(format!(
            "refusing to modify uncontrolled secret of type {secret_type:?}"
        )),
    }
}

/// The group, kind and name.
fn identity(owner: &OwnerReference) -> (Option<&str>, &str, &str) {
    (
        owner.api_version.split('/').next(),
        &owner.kind,
        &owner.name,
    )
}
