//! The served kinds in both scopes, each with all that a reconcile needs to know about it.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use kube::core::{ApiResource, GroupVersionKind};
use upjet_core::{Catalog, Connecter, Credentials, Deferred, Kind, Provider, Scope};
use upjet_state::{Packer, StateCache};

use crate::{
    admin::metrics::Labels,
    keys::KindId,
    lifecycle::{binding, history::KindTraits},
    served::{Backend, Served},
};

pub(crate) struct Kinds {
    catalog: Catalog,
    /// For each kind of the catalog, its cluster-scoped and its namespaced form.
    scoped: Vec<[ScopedKind; 2]>,
    providers: Vec<Arc<dyn Provider>>,
    state_cache: Arc<StateCache>,
}

/// One kind in one scope.
pub(crate) struct ScopedKind {
    pub id: KindId,
    pub kind: Arc<Kind>,
    pub traits: KindTraits,
    pub resource: ApiResource,
    pub labels: Labels,
    pub connecter: Arc<dyn Connecter>,
    /// Its checkpoints are Terraform records, and not an author's own JSON.
    pub stores_records: bool,
    /// The arguments that say where one of its resources is.
    pub locator_fields: Deferred<Arc<[String]>>,
    /// The required arguments that force replacement, if the schema says. A plugin's does not.
    pub declared_forcing_arguments: Option<Vec<String>>,
    /// Its name in a kubectl command.
    pub crd_name: String,
    /// A reference of some kind can name its objects.
    pub is_target: bool,
    /// The kinds whose objects a reconcile looks at: its own in both scopes, which can have the
    /// same resource, and the targets of its references.
    pub related: Box<[KindId]>,
    /// Packs its objects for the cache.
    pub packer: Packer,
}

impl Kinds {
    pub(crate) fn new(served: Served) -> Self {
        let state_cache = Arc::new(StateCache::default());
        let targets: HashSet<_> = (served.catalog.scoped_kinds())
            .flat_map(|(kind, _)| kind.settings.references.values())
            .filter_map(|reference| served.catalog.target(reference))
            .collect();
        let provider_arguments: Arc<[String]> = served.provider_arguments.as_slice().into();
        let scoped_kind = |position: usize, scope| {
            let kind = served.catalog.kinds[position].in_scope(scope);
            let group = served.catalog.group(kind, scope);
            let stores_records = matches!(served.backends[position], Backend::Terraform(_));
            let resource = api_resource(&group, &kind.version, &kind.name, &kind.plural);
            let references = kind.settings.references.values();
            let related: BTreeSet<_> = references
                .filter_map(|reference| served.catalog.target(reference))
                .map(|target| KindId::new(target, scope))
                .chain(Scope::ALL.map(|scope| KindId::new(position, scope)))
                .collect();
            ScopedKind {
                id: KindId::new(position, scope),
                kind: kind.clone(),
                traits: KindTraits::of(kind),
                labels: Labels::of(&resource),
                crd_name: crd_name(&resource),
                locator_fields: Deferred::new({
                    let (kind, arguments) = (kind.clone(), provider_arguments.clone());
                    move || binding::locator_fields(&kind, &arguments).into()
                }),
                is_target: targets.contains(&position),
                related: related.into_iter().collect(),
                packer: Packer::default(),
                resource,
                connecter: served.connecter(position, scope, &state_cache),
                stores_records,
                declared_forcing_arguments: (!stores_records).then(|| forcing_arguments(kind)),
            }
        };
        let scoped = (0..served.catalog.kinds.len())
            .map(|position| Scope::ALL.map(|scope| scoped_kind(position, scope)))
            .collect();
        Self {
            scoped,
            providers: served.providers(),
            catalog: served.catalog,
            state_cache,
        }
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(crate) fn get(&self, id: KindId) -> &ScopedKind {
        let [cluster_scoped, namespaced] = &self.scoped[id.position()];
        match id.scope {
            Scope::Cluster => cluster_scoped,
            Scope::Namespaced => namespaced,
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &ScopedKind> {
        self.scoped.iter().flatten()
    }

    pub(crate) fn providers(&self) -> &[Arc<dyn Provider>] {
        &self.providers
    }

    pub(crate) fn state_cache(&self) -> &StateCache {
        &self.state_cache
    }

    /// Tells every backend that `credentials` were rotated or deleted.
    pub(crate) fn retire(&self, credentials: &Credentials) {
        for provider in &self.providers {
            provider.retire(credentials);
        }
        for kind in self.iter() {
            kind.connecter.retire(credentials);
        }
    }
}

fn forcing_arguments(kind: &Kind) -> Vec<String> {
    let block = kind.schema.glance();
    let fields = block.fields.iter();
    let forcing = fields.filter(|(_, field)| field.required && field.replaces && !field.sensitive);
    forcing.map(|(name, _)| name.clone()).collect()
}

pub(crate) fn api_resource(group: &str, version: &str, kind: &str, plural: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
}

/// The name of the CRD that defines `resource`.
pub(crate) fn crd_name(resource: &ApiResource) -> String {
    format!("{}.{}", resource.plural, resource.group)
}
