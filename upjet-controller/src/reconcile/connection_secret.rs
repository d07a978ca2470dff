//! The connection Secret. No key of it is ever removed or blanked.

use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use upjet_core::{ConnectionDetails, Error, Value, managed::Spec};

use super::{exit::WriteError, object::ObjectHandle};
use crate::{
    cluster::secrets::{self, Secrets},
    lifecycle::{
        conditions::{Event, Failure, Stage},
        connection::{self, SecretControl},
    },
    scheduler::Subscriptions,
};

/// Writes one object's connection Secret, if its spec names one.
pub(super) struct ConnectionSecret<'a> {
    secrets: &'a Secrets,
    subscriptions: &'a Subscriptions<'a>,
    /// The Secret's namespace and name.
    target: Option<(String, String)>,
}

impl<'a> ConnectionSecret<'a> {
    pub(super) fn new(
        secrets: &'a Secrets,
        subscriptions: &'a Subscriptions<'a>,
        object: &ObjectHandle,
        spec: &Spec,
    ) -> Self {
        let named = spec
            .write_connection_secret_to_ref
            .as_ref()
            .filter(|named| !named.name.is_empty());
        let target = named.map(|named| {
            let namespace = object.namespace().unwrap_or(&named.namespace);
            (namespace.to_owned(), named.name.clone())
        });
        Self {
            secrets,
            subscriptions,
            target,
        }
    }

    /// Writes the sensitive fields of `state`, and `extra`, unless the Secret has them already.
    pub(super) async fn publish(
        &self,
        object: &ObjectHandle<'_>,
        state: &Value,
        extra: &ConnectionDetails,
    ) -> Result<(), WriteError> {
        let Some((namespace, name)) = &self.target else {
            return Ok(());
        };
        let existing = self
            .secrets
            .get(self.subscriptions, namespace, name)
            .await?;
        let keys =
            connection::keys(&object.kind().kind, state, extra).map_err(WriteError::Refused)?;
        let controller = object.as_controller();
        let mut owners = Vec::new();
        if let Some(secret) = &existing {
            let control = connection::secret_control(&controller, &secret.owners, &secret.r#type)
                .map_err(WriteError::Refused)?;
            let has_keys = keys
                .expose_all()
                .all(|(key, value)| secret.data.expose(key) == Some(value));
            if control == SecretControl::Ours && has_keys {
                return Ok(());
            }
            owners.extend(
                secret
                    .owners
                    .iter()
                    .filter(|owner| owner.controller != Some(true))
                    .cloned(),
            );
        }
        owners.push(controller);
        let secret = v1::Secret {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                namespace: Some(namespace.clone()),
                owner_references: Some(owners),
                ..ObjectMeta::default()
            },
            type_: Some(connection::secret_type(&object.kind().kind).into()),
            data: Some(secrets::encode(keys.expose_all())),
            ..v1::Secret::default()
        };
        Ok(self.secrets.write(secret, existing.as_deref()).await?)
    }

    /// A warning if the Secret was made with another type than the kind now asks for. We do not
    /// replace it, as it may hold keys that cannot be had again.
    pub(super) async fn type_warning(&self, object: &ObjectHandle<'_>) -> Option<Event> {
        let wanted = object
            .kind()
            .kind
            .settings
            .connection_secret_type
            .as_ref()?;
        let (namespace, name) = self.target.as_ref()?;
        let secret = self
            .secrets
            .get(self.subscriptions, namespace, name)
            .await
            .ok()??;
        (secret.r#type != *wanted).then(|| {
            let message = format!(
                "Secret {namespace}/{name} has the type {}, which cannot change; to get {wanted}, \
                 delete it or name another",
                secret.r#type
            );
            Event::warning("ConnectionSecretType", message)
        })
    }
}

pub(super) fn unpublished(error: WriteError) -> Failure {
    Stage::Publish.failed(Error::new(format!(
        "cannot create or update connection secret: {error}"
    )))
}
