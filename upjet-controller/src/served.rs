//! What a controller serves, and what does the work for each kind.

use std::{collections::BTreeMap, sync::Arc};

use upjet_core::{Catalog, Connecter, Kind, Provider, Schema, Scope};

use upjet_nofork::{NoForkConnecter, OwnConnecter};

/// What does the work for a kind.
#[derive(Clone)]
#[non_exhaustive]
pub enum Backend {
    /// A plugin or native resources, through the no-fork client.
    Terraform(Arc<dyn Provider>),
    /// The author's own client.
    External(Arc<dyn Connecter>),
}

/// A catalog with a backend for each kind.
#[derive(Clone)]
pub struct Served {
    pub(crate) catalog: Catalog,
    pub(crate) backends: Vec<Backend>,
    pub(crate) lookup_schemas: BTreeMap<String, Arc<Schema>>,
    pub(crate) provider_arguments: Vec<String>,
    decorate: Option<Arc<Decorator>>,
}

/// Puts something around the connecter of the kind at a position in the catalog.
type Decorator = dyn Fn(usize, Arc<dyn Connecter>) -> Arc<dyn Connecter> + Send + Sync;

impl Served {
    /// Serves every kind of `catalog`.
    pub fn new(catalog: Catalog, backend_of: impl Fn(&Kind) -> Backend) -> Self {
        let backends = catalog.kinds.iter().map(|kind| backend_of(kind)).collect();
        Self {
            catalog,
            backends,
            lookup_schemas: BTreeMap::new(),
            provider_arguments: Vec::new(),
            decorate: None,
        }
    }

    /// Supplies the schemas of the data sources that the kinds' lookups read.
    #[must_use]
    pub fn with_lookup_schemas(self, lookup_schemas: BTreeMap<String, Arc<Schema>>) -> Self {
        Self {
            lookup_schemas,
            ..self
        }
    }

    /// Supplies the names of the provider block's arguments. A resource's argument of the same
    /// name, such as `region`, says where the resource is.
    #[must_use]
    pub fn with_provider_arguments(self, provider_arguments: Vec<String>) -> Self {
        Self {
            provider_arguments,
            ..self
        }
    }

    /// Has every call to a backend go through what `decorate` makes of its connecter. It gets the
    /// kind's position in the catalog.
    #[must_use]
    pub fn decorated(
        self,
        decorate: impl Fn(usize, Arc<dyn Connecter>) -> Arc<dyn Connecter> + Send + Sync + 'static,
    ) -> Self {
        Self {
            decorate: Some(Arc::new(decorate)),
            ..self
        }
    }

    /// A connecter that remembers nothing, for the kind at this position in the catalog.
    pub fn fresh_connecter(&self, position: usize, scope: Scope) -> Arc<dyn Connecter> {
        self.connecter(position, scope, &Arc::default())
    }

    /// Asks running operations to end now and return what they have.
    pub async fn interrupt(&self) {
        let providers = self.providers();
        futures::future::join_all(providers.iter().map(|it| it.interrupt())).await;
    }

    /// The catalog.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Each provider, once.
    pub(crate) fn providers(&self) -> Vec<Arc<dyn Provider>> {
        let mut providers: Vec<Arc<dyn Provider>> = Vec::new();
        for backend in &self.backends {
            if let Backend::Terraform(provider) = backend
                && !providers.iter().any(|known| Arc::ptr_eq(known, provider))
            {
                providers.push(provider.clone());
            }
        }
        providers
    }

    /// The connecter of the kind at this position in the catalog.
    pub(crate) fn connecter(
        &self,
        position: usize,
        scope: Scope,
        cache: &Arc<upjet_state::StateCache>,
    ) -> Arc<dyn Connecter> {
        let kind = self.catalog.kinds[position].in_scope(scope);
        let connecter: Arc<dyn Connecter> = match &self.backends[position] {
            Backend::External(connecter) => {
                Arc::new(OwnConnecter::new(kind.clone(), connecter.clone()))
            }
            Backend::Terraform(provider) => {
                let lookup = kind
                    .settings
                    .lookup
                    .as_ref()
                    .and_then(|query| self.lookup_schemas.get(&query.data_source));
                Arc::new(NoForkConnecter::new(
                    kind.clone(),
                    provider.clone(),
                    cache.clone(),
                    lookup.cloned(),
                ))
            }
        };
        match &self.decorate {
            Some(decorate) => decorate(position, connecter),
            None => connecter,
        }
    }
}
