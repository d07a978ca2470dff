//! No crash, restore or outage duplicates a resource, loses one, or gives a secret away.

mod connection_secrets;
mod finalizers;
mod interrupted_creates;
mod outages;
mod postgres;
mod secret_inputs;
mod stored_state;
#[path = "../support/mod.rs"]
mod support;

use serde_json::{Value, json};
use support::{Result, Rig};
use upjet_testkit::object;

const PENDING: &str = "crossplane.io/external-create-pending";
const SUCCEEDED: &str = "crossplane.io/external-create-succeeded";

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

impl Rig {
    /// The address of a Secret in the rig's namespace.
    fn secret_at(&self, name: &str) -> Value {
        object("v1", "Secret", &self.namespace, name)
    }

    /// What a cluster-scoped object's `...SecretRef` holds.
    fn key_ref(&self, name: &str, key: &str) -> Value {
        json!({"namespace": self.namespace, "name": name, "key": key})
    }

    /// The Secret with the state of `object`, if there is one.
    async fn state_secret(&self, object: &Value) -> Result<Option<Value>> {
        let kind = object["kind"].as_str().unwrap_or_default().to_lowercase();
        let prefix = format!("upjet-state-{kind}-{}-", name(object));
        let secrets = self.cluster.list("v1", "Secret", &self.namespace).await?;
        Ok(secrets
            .into_iter()
            .find(|secret| name(secret).starts_with(&prefix)))
    }

    async fn all_settled(&self, objects: &[Value]) -> Result<Vec<Value>> {
        let mut settled = Vec::new();
        for object in objects {
            settled.push(self.settled(object).await?);
        }
        Ok(settled)
    }
}
