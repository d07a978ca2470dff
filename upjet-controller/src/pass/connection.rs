//! The connection Secret.

use std::time::Duration;

use serde_json::json;
use upjet_core::{ConnectionDetails, Error, Value};

use super::{Halt, Pass, Stage, Work};
use crate::{
    api::{ApiError, Verb},
    decide::backoff,
    secrets::{self, Secret},
};

const SECRET_TYPE: &str = "connection.crossplane.io/v1alpha1";
/// Their waits add up to 15 seconds.
const RETRIES: u32 = 4;

impl Pass<'_> {
    /// Writes the sensitive fields of `state`, and `extra`, to the connection Secret. No key is ever removed or blanked.
    pub(super) async fn publish(
        &mut self,
        work: &Work,
        state: &Value,
        extra: &ConnectionDetails,
    ) -> Result<(), Halt> {
        self.try_publish(work, state, extra)
            .await
            .map_err(unpublished)
    }

    /// Writes keys that an operation returned. No read may show them again, so they are kept until that succeeds.
    pub(super) async fn publish_returned(
        &mut self,
        work: &Work,
        keys: &ConnectionDetails,
    ) -> Result<(), Halt> {
        let _unfinished = self.engine.operations.begin(&self.uid);
        let kept = self.memory.unpublished.get_or_insert_default();
        keys.expose_all()
            .for_each(|(key, value)| kept.insert(key, value));
        let mut failures = 0;
        loop {
            match self.try_publish(work, &Value::Null, keys).await {
                Err(error) if !error.is_permanent() && failures < RETRIES => failures += 1,
                written => return written.map_err(unpublished),
            }
            tokio::time::sleep(backoff(failures, Duration::MAX)).await;
        }
    }

    async fn try_publish(
        &mut self,
        work: &Work,
        state: &Value,
        extra: &ConnectionDetails,
    ) -> Result<(), ApiError> {
        if let Some(target) = work
            .spec
            .write_connection_secret_to_ref
            .as_ref()
            .filter(|it| !it.name.is_empty())
        {
            let namespace = self
                .object
                .metadata
                .namespace
                .clone()
                .unwrap_or_else(|| target.namespace.clone());
            self.depend_on(secrets::topic(&namespace, &target.name));
            Box::pin(self.write_connection(&namespace, &target.name, state, extra)).await?;
        }
        self.memory.unpublished = None;
        Ok(())
    }

    async fn write_connection(
        &self,
        namespace: &str,
        name: &str,
        state: &Value,
        extra: &ConnectionDetails,
    ) -> Result<(), ApiError> {
        let mut details = self.table.kind.layout.connection_details(state);
        for (key, value) in extra.expose_all().filter(|(_, value)| !value.is_empty()) {
            if details.expose(key).is_some() {
                return Err(refusal(format!(
                    "overriding a reserved connection key ({key:?}) is not allowed"
                )));
            }
            details.insert(key, value);
        }
        for (key, value) in self
            .memory
            .unpublished
            .iter()
            .flat_map(|kept| kept.expose_all())
        {
            if details.expose(key).is_none() && !value.is_empty() {
                details.insert(key, value);
            }
        }
        let mut body =
            json!({"metadata": {"name": name, "ownerReferences": [self.as_controller()]}});
        let existing = self.engine.secrets.get(namespace, name).await?;
        if let Some(secret) = &existing {
            let current = details
                .expose_all()
                .all(|(key, value)| secret.data.expose(key) == Some(value));
            if self.check_owner(secret)? && current {
                return Ok(());
            }
            let others = secret
                .owners
                .iter()
                .filter(|owner| owner.controller != Some(true))
                .map(|owner| json!(owner));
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
        self.engine.secrets.write(verb, namespace, name).await
    }

    /// Whether this object already controls `secret`; an error if it may not take it.
    fn check_owner(&self, secret: &Secret) -> Result<bool, ApiError> {
        let collection = &self.table.collection;
        match secret
            .owners
            .iter()
            .find(|owner| owner.controller == Some(true))
        {
            Some(owner) if *owner.uid == *self.uid => Ok(true),
            // A restore from backup gives the same object a new UID.
            Some(owner)
                if (&owner.kind, &owner.name) == (&collection.kind, &self.object.metadata.name)
                    && owner.api_version.split('/').next() == Some(&collection.group) =>
            {
                Ok(false)
            }
            Some(_) => Err(refusal(format!(
                "existing secret is not controlled by UID {:?}",
                self.uid
            ))),
            None if secret.r#type == SECRET_TYPE => Ok(false),
            None => Err(refusal(format!(
                "refusing to modify uncontrolled secret of type {:?}",
                secret.r#type
            ))),
        }
    }
}

fn refusal(message: String) -> ApiError {
    ApiError::status(422, message)
}

fn unpublished(error: ApiError) -> Halt {
    Stage::Publish.failed()(Error::new(format!(
        "cannot create or update connection secret: {error}"
    )))
}
