//! An author's own client for the fake cloud, written the shortest way.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use upjet_core::{
    Checkpoint, Connecter, Desired, Error, ExternalClient, Instance, Observation, Outcome, Path,
    Replacement, Result, Schema, Session, Stored, Value,
};

use super::{
    faults::{Call, Io, Side},
    kinds::Model,
};

#[derive(Clone)]
pub(super) struct AuthorsClient {
    io: Io,
    /// The resource as last read.
    state: Value,
}

/// What the client keeps in its checkpoint.
#[derive(Serialize, Deserialize)]
struct Kept {
    key: String,
}

impl AuthorsClient {
    pub(super) fn new(io: Io) -> Self {
        Self {
            io,
            state: Value::Null,
        }
    }

    /// Makes one call that changes the cloud. A lost reply is an error like any other.
    async fn apply(&self, prior: &Value, planned: Value) -> Result<Value> {
        let applied = self
            .io
            .apply(&schema(), prior, &Instance::new(planned), &Value::Null)
            .await;
        match applied.error {
            Some(error) if applied.instance.state.is_null() && !error.is_uncertain() => {
                Err(error.nothing_created())
            }
            Some(_) => Err(Error::new("the request timed out")),
            None => Ok(applied.instance.state),
        }
    }
}

#[async_trait]
impl Connecter for AuthorsClient {
    async fn connect(&self, _: &Desired) -> Result<Box<dyn ExternalClient>> {
        self.io
            .pass(Call::Prepare, Side::Before, &Value::Null)
            .await?;
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl ExternalClient for AuthorsClient {
    async fn observe(&mut self, desired: &Desired) -> Result<Observation> {
        let Some(id) = desired.external_name.as_deref() else {
            return Ok(Observation::absent());
        };
        let known = Instance::new(Value::object([("id", id.into())]));
        self.state = self.io.read(&schema(), &known).await?.state;
        if self.state.is_null() {
            return Ok(Observation::absent());
        }
        let mut state = self.state.clone();
        if let Stored::Found(json) = &desired.stored {
            state.insert("key", serde_json::from_str::<Kept>(json)?.key);
        }
        let wanted = |name| desired.for_provider.get(name).clone();
        let mut seen = Observation::found(state)
            .compare("size", wanted("size"))
            .compare("zone", wanted("zone"));
        if *self.state.get("zone") != wanted("zone") {
            // Nothing but the user's edit changes a zone.
            seen.replacement = Some(Replacement::new(vec![Path::attribute("zone")], true));
        }
        Ok(seen)
    }

    async fn create(&mut self, desired: &Desired) -> Result<Outcome> {
        let state = self
            .apply(&Value::Null, desired.for_provider.clone())
            .await?;
        let text = |name| state.get(name).to_text().unwrap_or_default();
        let mut outcome = Outcome::named(text("id"));
        outcome.checkpoint = Some(Checkpoint::new(&Kept { key: text("key") }, true)?);
        Ok(outcome)
    }

    async fn update(&mut self, desired: &Desired) -> Result<Outcome> {
        let mut planned = self.state.clone();
        planned.insert("size", desired.for_provider.get("size").clone());
        self.apply(&self.state, planned).await?;
        Ok(Outcome::done())
    }

    async fn delete(&mut self, _: &Desired) -> Result<()> {
        self.io.require_ownership();
        self.apply(&self.state, Value::Null).await?;
        Ok(())
    }
}

fn schema() -> Schema {
    Model::External.schema(0)
}
