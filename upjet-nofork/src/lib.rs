//! The no-fork clients, which manage a resource through a [`Provider`]'s own read, plan and apply.
//!
//! They know nothing of the Kubernetes API, and decide nothing about a resource's life cycle. The
//! controller says in [`Desired`] what it wants and how to search, and gets facts back.
//!
//! [`OwnConnecter`] applies the same settings and hooks around a client that an author wrote.
//!
//! A provider's author uses this crate through `upjet`.

mod absence;
mod blocks;
mod client;
mod config;
mod data_source;
mod describe;
pub mod expression;
mod imported;
mod leftovers;
mod naming;
mod own_client;
mod planner;
mod probe;
mod recall;
pub mod redaction;
mod resource;
mod status;
mod unread;

use std::sync::Arc;

use async_trait::async_trait;
use upjet_core::{
    Caller, Connecter, Credentials, Desired, Digest, ExternalClient, Kind, Managed, Mode, Provider,
    Result, Schema, managed::annotation,
};
use upjet_state::StateCache;

pub use self::{
    absence::or_absent, config::configuration, naming::of as external_name,
    own_client::OwnConnecter,
};
use self::{client::NoForkClient, data_source::DataSourceClient, probe::TypeFacts};

/// Connects the objects of one kind to their provider.
pub struct NoForkConnecter {
    kind: Arc<Kind>,
    provider: Arc<dyn Provider>,
    cache: Arc<StateCache>,
    lookup_schema: Option<Arc<Schema>>,
    facts: Arc<TypeFacts>,
}

impl NoForkConnecter {
    /// A connecter that keeps states in `cache`. `lookup_schema` is that of the data source which
    /// the kind's `lookup` setting names.
    pub fn new(
        kind: Arc<Kind>,
        provider: Arc<dyn Provider>,
        cache: Arc<StateCache>,
        lookup_schema: Option<Arc<Schema>>,
    ) -> Self {
        Self {
            kind,
            provider,
            cache,
            lookup_schema,
            facts: Arc::default(),
        }
    }
}

#[async_trait]
impl Connecter for NoForkConnecter {
    async fn connect(&self, desired: &Desired) -> Result<Box<dyn ExternalClient>> {
        let kind = self.kind.clone();
        let hooks = kind.hooks.for_config(&desired.credentials).await?;
        let caller = caller(&kind, &desired.object);
        let session = self
            .provider
            .configure_for(&desired.credentials, caller)
            .await?;
        if kind.mode == Mode::DataSource {
            return Ok(Box::new(DataSourceClient {
                kind,
                hooks,
                session,
            }));
        }
        let cache = self.cache.clone();
        let lookup_schema = self.lookup_schema.clone();
        Ok(Box::new(NoForkClient::new(
            kind,
            hooks,
            session,
            cache,
            lookup_schema,
            self.facts.clone(),
        )))
    }

    fn forget(&self, uid: &str) {
        self.cache.remove(uid);
    }

    fn retire(&self, credentials: &Credentials) {
        self.kind.hooks.retire(credentials);
    }
}

fn caller(kind: &Arc<Kind>, object: &Managed) -> Caller {
    let request = object.annotation(annotation::RECONCILE_REQUESTED_AT);
    let version = Digest::of((object.metadata.generation, request));
    Caller::new(kind.clone(), Digest::of(&object.metadata.uid), version)
}
