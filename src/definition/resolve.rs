//! From a definition to kinds with schemas and backends.

use std::{collections::BTreeMap, fmt, sync::Arc};

use upjet_controller::{Backend, Served};
use upjet_core::{
    Catalog, DefinitionError, Kind, Mode, ProviderSchema, Schema, Selection, Session,
};
use upjet_crd::Endpoint;

use super::{Definition, Entry, Source, manual, shipping::to_stream};
use crate::{Json, Options, Provider, Settings, SetupError, error::suggestion};

/// A [`Definition`] that has been checked against its schemas. Its plugin may be running.
pub struct Resolved {
    catalog: Catalog,
    backends: BTreeMap<(Mode, String), Backend>,
    lookup_schemas: BTreeMap<String, Arc<Schema>>,
    /// The names of the arguments of the plugin's provider block.
    provider_arguments: Vec<String>,
    provider: Option<Arc<dyn Provider>>,
}

impl Definition {
    /// Finds the plugin as `options` say, fetches the schemas that are needed, and checks every
    /// kind against its own.
    pub async fn resolve(self, options: &Options) -> Result<Resolved, SetupError> {
        if let Some(mistake) = self.mistake {
            return Err(mistake.into());
        }
        let Some(source) = &self.source else {
            return Ok(self.assemble(None, &ProviderSchema::default())?);
        };
        let provider = source.open(options)?;
        let resolving = async {
            let schemas = provider.schema(&self.selection()).await;
            let mut schemas = schemas.map_err(SetupError::Plugin)?;
            if let Some(dir) = &options.docs {
                manual::describe(&mut schemas, dir)?;
            }
            Ok(self.assemble(Some(provider.clone()), &schemas)?)
        };
        let resolved = resolving.await;
        if resolved.is_err() {
            provider.shutdown().await;
        }
        resolved
    }

    /// The schemas to ask the plugin for.
    fn selection(&self) -> Selection {
        let mut selection = Selection::default();
        for ((mode, type_name), entry) in &self.entries {
            if entry.own.is_some() {
                continue;
            }
            if *mode == Mode::Resource {
                selection.resources.insert(type_name.clone());
            } else {
                selection.data_sources.insert(type_name.clone());
            }
            if let Some(query) = &entry.settings.lookup {
                selection.data_sources.insert(query.data_source.clone());
            }
        }
        selection
    }

    fn assemble(
        self,
        provider: Option<Arc<dyn Provider>>,
        schemas: &ProviderSchema,
    ) -> Result<Resolved, DefinitionError> {
        if self.entries.is_empty() {
            let problem = "it serves nothing; list a resource or a data source";
            return Err(DefinitionError::new(self.name, problem));
        }
        for type_name in self.hooks.keys() {
            if !self
                .entries
                .contains_key(&(Mode::Resource, type_name.clone()))
            {
                let problem = "it has a hook, but is not listed as a resource type";
                return Err(DefinitionError::new(type_name, problem));
            }
        }
        let mut kinds = Vec::new();
        let mut backends = BTreeMap::new();
        let mut lookup_schemas = BTreeMap::new();
        for ((mode, type_name), entry) in &self.entries {
            let fail = |problem: String| DefinitionError::new(type_name, problem);
            let (schema, backend) = match (&entry.own, &provider) {
                (Some(own), _) => own.clone(),
                (None, Some(provider)) => {
                    let schema = find(schemas, *mode, type_name).map_err(fail)?;
                    (schema, Backend::Terraform(provider.clone()))
                }
                (None, None) => {
                    let problem = "it needs a plugin, and the provider names none";
                    return Err(fail(problem.into()));
                }
            };
            let kind = self.kind(*mode, schema, entry)?;
            if let Some(query) = &kind.settings.lookup {
                let name = &query.data_source;
                let found = find(schemas, Mode::DataSource, name)
                    .map_err(|problem| fail(format!("lookup: {name}: {problem}")))?;
                lookup_schemas.insert(name.clone(), found);
            }
            kinds.push(Arc::new(kind));
            backends.insert((*mode, type_name.clone()), backend);
        }
        let mut catalog = Catalog::new(&self.name, &self.root_group, kinds)?;
        catalog.config = self.config;
        let bound = catalog.config.mapping.bind(&schemas.provider);
        bound.map_err(|problem| DefinitionError::new("providerConfig", problem))?;
        if let Some(custom) = &mut catalog.config.custom {
            *custom = Arc::new(custom.for_provider(&schemas.provider));
        }
        Ok(Resolved {
            catalog,
            backends,
            lookup_schemas,
            provider_arguments: schemas.provider.fields.keys().cloned().collect(),
            provider,
        })
    }

    /// The kind that `entry` lists, with the provider-wide adjustments applied to its settings.
    fn kind(
        &self,
        mode: Mode,
        schema: Arc<Schema>,
        entry: &Entry,
    ) -> Result<Kind, DefinitionError> {
        let mut settings = entry.settings.clone();
        let mut hooks = entry.hooks.clone().unwrap_or_default();
        if mode == Mode::Resource {
            hooks.append(self.hooks.get(schema.name()).cloned().unwrap_or_default());
            // What the adjustments load of a copy goes with the copy.
            let copy = Schema::clone(&schema);
            for adjust in &self.adjustments {
                settings = adjust(&copy, settings);
            }
        }
        match (mode, &entry.own) {
            (Mode::Resource, None) => settings = settings.with_plugin_defaults(schema.name()),
            (_, Some((_, Backend::External(_)))) => check_for_own_client(schema.name(), &settings)?,
            _ => {}
        }
        Kind::new(mode, schema, settings, hooks)
    }
}

/// Refuses the settings that only a Terraform provider can honour.
fn check_for_own_client(type_name: &str, settings: &Settings) -> Result<(), DefinitionError> {
    let (setting, advice) = if settings.persist_state {
        (
            "persist_state",
            "return a `Checkpoint` with what the client needs back",
        )
    } else if settings.lookup.is_some() {
        ("lookup", "implement the `lookup` hook")
    } else if !settings.not_found_errors.is_empty() {
        ("not_found_errors", "return `Observation::absent()`")
    } else if settings.external_name.uncertain {
        (
            "external_name.uncertain",
            "return an error when absence is not certain",
        )
    } else if settings.external_name.assigned_id {
        ("external_name.assigned_id", "remove it")
    } else {
        return Ok(());
    };
    let problem =
        format!("the setting `{setting}` cannot apply to a kind with its own client; {advice}");
    Err(DefinitionError::new(type_name, problem))
}

impl Source {
    #[cfg_attr(
        not(feature = "plugin"),
        expect(unused_variables, reason = "only plugins have options")
    )]
    fn open(&self, options: &Options) -> Result<Arc<dyn Provider>, SetupError> {
        match self {
            #[cfg(feature = "plugin")]
            Self::Plugin(source) => Ok(Arc::new(source.open(options)?)),
            Self::Provider(provider) => Ok(provider.clone()),
        }
    }
}

fn find(schemas: &ProviderSchema, mode: Mode, type_name: &str) -> Result<Arc<Schema>, String> {
    let (selected, noun, other) = match mode {
        Mode::Resource => (&schemas.resources, "resource type", "a data source"),
        _ => (&schemas.data_sources, "data source", "a resource type"),
    };
    if let Some(schema) = selected.get(type_name) {
        return Ok(schema.clone());
    }
    if schemas.type_names.iter().any(|name| name == type_name) {
        return Err(format!("the plugin has this only as {other}"));
    }
    let hint = suggestion(type_name, schemas.type_names.iter().map(String::as_str));
    Err(format!("the plugin has no such {noun}{hint}"))
}

impl Resolved {
    /// The provider's names and kinds, for tools that are built on `upjet-core` or `upjet-crd`.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Every CRD: the provider configs, their usages, and each kind in both scopes.
    pub fn crds(&self) -> Result<Vec<Json>, SetupError> {
        Ok(upjet_crd::crds(&self.catalog)?)
    }

    /// The [CRDs](Self::crds) as a YAML stream. Kinds with several versions are converted at
    /// `endpoint`.
    pub fn crds_yaml(&self, endpoint: &Endpoint) -> Result<String, SetupError> {
        let crds = upjet_crd::each_crd(&self.catalog);
        to_stream(crds.map(|crd| Ok(endpoint.connect(crd?))))
    }

    /// The kinds and their backends, as `upjet-controller` takes them.
    pub fn served(&self) -> Served {
        let backend_of =
            |kind: &Kind| self.backends[&(kind.mode, kind.type_name().to_owned())].clone();
        Served::new(self.catalog.clone(), backend_of)
            .with_lookup_schemas(self.lookup_schemas.clone())
            .with_provider_arguments(self.provider_arguments.clone())
    }

    /// A session of the plugin that needs no provider config. See [`Provider::unconfigured`].
    pub async fn unconfigured(&self) -> crate::Result<Option<Arc<dyn Session>>> {
        match &self.provider {
            Some(provider) => provider.unconfigured().await,
            None => Ok(None),
        }
    }

    /// Stops the plugin. The controller does so by itself when it ends.
    pub async fn shutdown(&self) {
        if let Some(provider) = &self.provider {
            provider.shutdown().await;
        }
    }
}

impl fmt::Debug for Resolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolved")
            .field("name", &self.catalog.name)
            .finish_non_exhaustive()
    }
}
