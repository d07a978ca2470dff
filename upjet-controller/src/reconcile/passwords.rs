//! Generates the secret inputs that a spec asks us to make up.

use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;
use upjet_core::{
    Error, Result,
    managed::{SecretRef, Spec},
};

use super::object::ObjectHandle;
use crate::{
    cluster::secrets::{self, Secrets},
    lifecycle::binding,
    scheduler::Subscriptions,
};

/// As long as those of Go providers. Letters and digits suit every backend.
const LENGTH: usize = 27;

/// Fills each key that is missing and whose switch is on. An object that has its resource gets no
/// new password, as its Secret may only be missing for a while.
pub(super) async fn generate(
    object: &ObjectHandle<'_>,
    spec: &Spec,
    secrets: &Secrets,
    subscriptions: &Subscriptions<'_>,
) -> Result<()> {
    for member in &object.kind().kind.layout.members {
        let is_on = |switch: &String| spec.for_provider[switch] == true;
        if !member.generate_when.as_ref().is_some_and(is_on) {
            continue;
        }
        let Ok(named) = SecretRef::deserialize(&spec.for_provider[member.spec_name()]) else {
            continue;
        };
        let namespace = object.namespace().unwrap_or(&named.namespace);
        let failed = |error| Error::new(format!("cannot generate {}: {error}", named.describe()));
        let existing = secrets.get(subscriptions, namespace, &named.name).await;
        let existing = existing.map_err(failed)?;
        let value = existing.as_ref().and_then(|it| it.data.expose(&named.key));
        if value.is_some_and(|value| !value.is_empty()) || has_resource(object) {
            continue;
        }
        let mut owner = object.as_controller();
        (owner.controller, owner.block_owner_deletion) = (None, None);
        let secret = v1::Secret {
            metadata: ObjectMeta {
                namespace: Some(namespace.into()),
                name: Some(named.name.clone()),
                owner_references: existing.is_none().then(|| vec![owner]),
                ..ObjectMeta::default()
            },
            data: Some(secrets::encode([(&*named.key, &*password()?)])),
            ..v1::Secret::default()
        };
        secrets
            .write(secret, existing.as_deref())
            .await
            .map_err(failed)?;
    }
    Ok(())
}

fn has_resource(object: &ObjectHandle) -> bool {
    let binding = binding::stored(object.get());
    binding.is_some_and(|it| it.name.is_some()) || object.status().at_provider["id"].is_string()
}

fn password() -> Result<Vec<u8>> {
    let random = rustls::crypto::aws_lc_rs::default_provider().secure_random;
    let mut password = Vec::new();
    while password.len() < LENGTH {
        let mut bytes = [0; 256];
        random
            .fill(&mut bytes)
            .map_err(|_| Error::new("the system has no source of randomness"))?;
        password.extend(bytes.into_iter().filter(u8::is_ascii_alphanumeric));
    }
    password.truncate(LENGTH);
    Ok(password)
}
