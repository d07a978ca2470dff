//! The client of a data source, which only ever reads.

use std::sync::Arc;

use async_trait::async_trait;
use upjet_core::{
    Desired, Error, ExternalClient, Hooks, Kind, Observation, Outcome, Result, Session, Warning,
};

use crate::{config::Wanted, describe::describe, naming};

pub(crate) struct DataSourceClient {
    pub kind: Arc<Kind>,
    pub hooks: Hooks,
    pub session: Arc<dyn Session>,
}

#[async_trait]
impl ExternalClient for DataSourceClient {
    async fn observe(&mut self, desired: &Desired) -> Result<Observation> {
        let mut config = Wanted::new(&self.kind, &self.hooks, desired)?.config;
        self.kind.schema.block().complete(&mut config);
        let state = self
            .session
            .read_data_source(&self.kind.schema, &config)
            .await?;
        if state.is_null() {
            return Ok(Observation::absent());
        }
        let mut seen = Observation::default();
        seen.external_name = Some(naming::of(&self.kind, &self.hooks, desired, &state)?);
        describe(&self.kind, &self.hooks, desired, state, seen)
    }

    async fn create(&mut self, _: &Desired) -> Result<Outcome> {
        Err(read_only())
    }

    async fn update(&mut self, _: &Desired) -> Result<Outcome> {
        Err(read_only())
    }

    async fn delete(&mut self, _: &Desired) -> Result<()> {
        Err(read_only())
    }

    fn renew(&mut self, failure: &Error) -> bool {
        self.session.renew(failure)
    }

    fn take_warnings(&mut self) -> Vec<Warning> {
        self.session.take_warnings()
    }
}

fn read_only() -> Error {
    Error::new("a data source is read-only")
}
