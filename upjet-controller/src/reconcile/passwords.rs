//! Generates the secret inputs that a spec asks us to make up.

use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;
use upjet_core::{
    Error, Result,
    managed::{Action, Policies, SecretRef, Spec},
};

use super::object::ObjectHandle;
use crate::{
    cluster::{
        api::ApiError,
        secrets::{self, Secrets},
    },
    lifecycle::binding,
    scheduler::Subscriptions,
};

/// As long as those of Go providers. Letters and digits suit every backend.
const LENGTH: usize = 27;

/// The keys that are missing and whose switch is on. An object that has its resource gets no new
/// password, as its Secret may only be missing for a while.
pub(crate) async fn missing(
    object: &ObjectHandle<'_>,
    spec: &Spec,
    policies: Policies,
    secrets: &Secrets,
    subscriptions: &Subscriptions<'_>,
) -> Result<Vec<SecretRef>> {
    let mut missing = Vec::new();
    for member in &object.kind().kind.layout.members {
        let is_on = |switch: &String| spec.for_provider[switch] == true;
        if !member.generate_when.as_ref().is_some_and(is_on) || !may_create(object, policies) {
            continue;
        }
        let Ok(named) = SecretRef::deserialize(&spec.for_provider[member.spec_name()]) else {
            continue;
        };
        let namespace = object.namespace().unwrap_or(&named.namespace);
        let existing = secrets.get(subscriptions, namespace, &named.name).await;
        let existing = existing.map_err(|error| failure(&named, &error))?;
        let value = existing.as_ref().and_then(|it| it.data.expose(&named.key));
        if value.is_none_or(<[u8]>::is_empty) {
            missing.push(named);
        }
    }
    Ok(missing)
}

/// Fills each key that is [`missing`].
pub(super) async fn generate(
    object: &ObjectHandle<'_>,
    spec: &Spec,
    policies: Policies,
    secrets: &Secrets,
    subscriptions: &Subscriptions<'_>,
) -> Result<()> {
    for named in missing(object, spec, policies, secrets, subscriptions).await? {
        let namespace = object.namespace().unwrap_or(&named.namespace);
        let failed = |error| failure(&named, &error);
        let existing = secrets.get(subscriptions, namespace, &named.name).await;
        let existing = existing.map_err(failed)?;
        // Two fields may name one key, and someone else may have filled it meanwhile.
        let value = existing.as_ref().and_then(|it| it.data.expose(&named.key));
        if value.is_some_and(|value| !value.is_empty()) {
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

fn failure(named: &SecretRef, error: &ApiError) -> Error {
    Error::new(format!("cannot generate {}: {error}", named.describe()))
}

fn may_create(object: &ObjectHandle, policies: Policies) -> bool {
    let is_bound = binding::stored(object.get()).is_some_and(|it| it.name.is_some());
    let has_resource = is_bound || object.status().at_provider["id"].is_string();
    policies.allow(Action::Create) && !has_resource && !object.get().is_deleting()
}

pub(super) fn password() -> Result<Vec<u8>> {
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
