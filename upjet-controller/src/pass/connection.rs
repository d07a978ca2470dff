//! The connection Secret.

use serde_json::json;
use upjet_core::{ConnectionDetails, Error, Result, Value};

use super::{Halt, Pass, Stage, Work};
use crate::{
    api::Verb,
    secrets::{self, Secret},
};

const SECRET_TYPE: &str = "connection.crossplane.io/v1alpha1";

impl Pass<'_> {
    /// Writes the sensitive fields of `state`, and `extra`, to the connection Secret. No key is ever removed or blanked.
    pub(super) async fn publish(&mut self, work: &Work, state: &Value, extra: &ConnectionDetails) -> Result<(), Halt> {
        let Some(target) = work.spec.write_connection_secret_to_ref.as_ref().filter(|target| !target.name.is_empty())
        else {
            return Ok(());
        };
        let namespace = self.object.metadata.namespace.clone().unwrap_or_else(|| target.namespace.clone());
        self.depend_on(secrets::topic(&namespace, &target.name));
        let written = self.write_connection(&namespace, &target.name, state, extra).await;
        written.map_err(|error| {
            Stage::Publish.failed()(Error::new(format!("cannot create or update connection secret: {error}")))
        })
    }

    async fn write_connection(
        &self,
        namespace: &str,
        name: &str,
        state: &Value,
        extra: &ConnectionDetails,
    ) -> Result<()> {
        let mut details = self.table.kind.layout.connection_details(state);
        for (key, value) in extra.expose_all().filter(|(_, value)| !value.is_empty()) {
            if details.expose(key).is_some() {
                return Err(Error::new(format!("overriding a reserved connection key ({key:?}) is not allowed")));
            }
            details.insert(key, value);
        }
        let mut body = json!({"metadata": {"name": name, "ownerReferences": [self.as_controller()]}});
        let existing = self.engine.secrets.get(namespace, name).await?;
        if let Some(secret) = &existing {
            let current = details.expose_all().all(|(key, value)| secret.data.expose(key) == Some(value));
            if self.check_owner(secret)? && current {
                return Ok(());
            }
            let others = secret.owners.iter().filter(|owner| owner.controller != Some(true)).map(|owner| json!(owner));
            body["metadata"]["ownerReferences"] = others.chain([self.as_controller()]).collect();
            body["metadata"]["resourceVersion"] = secret.resource_version.as_str().into();
        }
        body["data"] = secrets::encode(details.expose_all());
        let verb = match existing {
            Some(_) => Verb::Merge(body),
            None => {
                json_patch::merge(
                    &mut body,
                    &json!({"apiVersion": "v1", "kind": "Secret", "type": SECRET_TYPE, "metadata": {"namespace": namespace}}),
                );
                Verb::Create(body)
            }
        };
        Ok(self.engine.secrets.write(verb, namespace, name).await?)
    }

    /// Whether this object already controls `secret`; an error if it may not take it.
    fn check_owner(&self, secret: &Secret) -> Result<bool> {
        let collection = &self.table.collection;
        match secret.owners.iter().find(|owner| owner.controller == Some(true)) {
            Some(owner) if *owner.uid == *self.uid => Ok(true),
            // A restore from backup gives the same object a new UID.
            Some(owner)
                if (&owner.kind, &owner.name) == (&collection.kind, &self.object.metadata.name)
                    && owner.api_version.split('/').next() == Some(&collection.group) =>
            {
                Ok(false)
            }
            Some(_) => Err(Error::new(format!("existing secret is not controlled by UID {:?}", self.uid))),
            None if secret.r#type == SECRET_TYPE => Ok(false),
            None => Err(Error::new(format!("refusing to modify uncontrolled secret of type {:?}", secret.r#type))),
        }
    }
}
