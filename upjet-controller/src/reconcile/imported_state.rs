//! The state that `import --from-state` has put in a Secret, for an object to start from.

use std::sync::Arc;

use upjet_core::{Managed, managed::annotation};
use upjet_state::{Envelope, IMPORTED_SECRET_TYPE, Record, SECRET_KEY, Storage};

use crate::{cluster::secrets::Secrets, scheduler::Subscriptions};

/// A record, and the external name in it.
pub(super) struct ImportedState {
    pub record: Arc<str>,
    pub name: String,
}

/// The state in the Secret that `pointer`, the annotation of `object`, names.
pub(super) async fn read(
    object: &Managed,
    pointer: &str,
    secrets: &Secrets,
    subscriptions: &Subscriptions<'_>,
) -> Result<ImportedState, String> {
    let (named_namespace, name) = pointer.split_once('/').unwrap_or(("", pointer));
    let namespace = object
        .metadata
        .namespace
        .as_deref()
        .unwrap_or(named_namespace);
    let fail = |problem: &str| {
        format!(
            "Secret {namespace}/{name}, with the state from Terraform, {problem}. Apply it again, \
             or remove the annotation {} to do without what a read cannot bring back",
            annotation::IMPORTED_STATE
        )
    };
    let secret = secrets.get(subscriptions, namespace, name).await;
    let secret = secret.map_err(|error| fail(&format!("cannot be read: {error}")))?;
    let secret = secret.ok_or_else(|| fail("does not exist"))?;
    // Any other Secret may be another object's, and must not be published through this one.
    if secret.r#type != IMPORTED_SECRET_TYPE {
        return Err(fail(&format!("is not of the type {IMPORTED_SECRET_TYPE}")));
    }
    let envelope = Envelope::parse(secret.data.expose(SECRET_KEY).unwrap_or_default());
    let envelope = envelope.map_err(|error| fail(&error.to_string()))?;
    let Storage::Here(record) = envelope.storage() else {
        return Err(fail("is empty"));
    };
    let Record { name, .. } = Record::parse(record).map_err(|error| fail(&error.to_string()))?;
    Ok(ImportedState {
        record: record.into(),
        name,
    })
}

/// Fails if the object has taken its resource from another state than `pointer` names now. That
/// manifest is of another resource, which had the same address.
pub(super) fn check_origin(record: &str, pointer: &str) -> Result<(), String> {
    let origin = Record::parse(record)
        .ok()
        .and_then(|record| record.imported_from);
    match origin {
        Some(origin) if pointer.rsplit('/').next() != Some(&origin) => Err(format!(
            "this object has the resource from Secret {origin}, and its manifest is now from \
             another Terraform state, so nothing is changed. Apply the earlier manifest again, and \
             import the other state with --prefix"
        )),
        _ => Ok(()),
    }
}
