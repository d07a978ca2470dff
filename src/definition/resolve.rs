//! From a definition to kinds with schemas and backends.

use std::{collections::BTreeMap, fmt, sync::Arc};

use upjet_controller::{Backend, Served};
use upjet_core::{Catalog, DefinitionError, Kind, Mode, ProviderSchema, Schema, Selection};

use super::{Definition, Entry, Source, shipping::to_stream};
use crate::{Json, Options, Provider, SetupError, crd::Endpoint, error::suggestion};

/// A [`Definition`] that has been checked against its schemas. Its plugin may be running.
pub struct Resolved {
    catalog: Catalog,
    backends: BTreeMap<(Mode, String), Backend>,
    lookup_schemas: BTreeMap<String, Arc<Schema>>,
    provider: Option<Arc<dyn Provider>>,
}

impl Definition {
    /// Finds the plugin as `options` say, fetches the schemas that are needed, and checks every kind against its own.
    pub async fn resolve(self, options: &Options) -> Result<Resolved, SetupError> {
        if let Some(mistake) = self.mistake {
            return Err(mistake.into());
        }
        let Some(provider) = self
            .source
            .as_ref()
            .map(|source| source.open(options))
            .transpose()?
        else {
            return Ok(self.assemble(None, &ProviderSchema::default())?);
        };
        let resolved = match provider.schema(&self.selection()).await {
            Ok(schemas) => self
                .assemble(Some(provider.clone()), &schemas)
                .map_err(SetupError::from),
            Err(error) => Err(SetupError::Plugin(error)),
        };
        if resolved.is_err() {
            provider.shutdown().await;
        }
        resolved
    }

    fn selection(&self) -> Selection {
        let mut selection = Selection::default();
        for ((mode, type_name), entry) in
            self.entries.iter().filter(|(_, entry)| entry.own.is_none())
        {
            let names = if *mode == Mode::Resource {
                &mut selection.resources
            } else {
                &mut selection.data_sources
            };
            names.insert(type_name.clone());
            selection.data_sources.extend(
                entry
                    .settings
                    .lookup
                    .iter()
                    .map(|query| query.data_source.clone()),
            );
        }
        selection
    }

    fn assemble(
        self,
        provider: Option<Arc<dyn Provider>>,
        schemas: &ProviderSchema,
    ) -> Result<Resolved, DefinitionError> {
        if self.entries.is_empty() {
            return Err(DefinitionError::new(
                self.name,
                "it serves nothing; list a resource or a data source",
            ));
        }
        let (mut kinds, mut backends, mut lookup_schemas) =
            (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for (
            (mode, type_name),
            Entry {
                settings,
                hooks,
                own,
            },
        ) in self.entries
        {
            let fail = |problem: String| DefinitionError::new(&type_name, problem);
            let (schema, backend) = match (own, &provider) {
                (Some(own), _) => own,
                (None, Some(provider)) => (
                    find(schemas, mode, &type_name).map_err(fail)?,
                    Backend::Terraform(provider.clone()),
                ),
                (None, None) => {
                    return Err(fail(
                        "it needs a plugin, and the provider names none".into(),
                    ));
                }
            };
            if let Some(query) = &settings.lookup {
                let found = find(schemas, Mode::DataSource, &query.data_source);
                let found = found
                    .map_err(|problem| fail(format!("lookup: {}: {problem}", query.data_source)))?;
                lookup_schemas.insert(query.data_source.clone(), found);
            }
            let adjustments = self.adjustments.iter().filter(|_| mode == Mode::Resource);
            let settings = adjustments.fold(settings, |settings, adjust| adjust(&schema, settings));
            kinds.push(Arc::new(Kind::new(
                mode,
                schema,
                settings,
                hooks.unwrap_or_default(),
            )?));
            backends.insert((mode, type_name), backend);
        }
        let mut catalog = Catalog::new(&self.name, &self.root_group, kinds)?;
        catalog.config = self.config;
        catalog.config.custom = catalog
            .config
            .custom
            .map(|custom| Arc::new(custom.for_provider(&schemas.provider)));
        Ok(Resolved {
            catalog,
            backends,
            lookup_schemas,
            provider,
        })
    }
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
    selected.get(type_name).cloned().ok_or_else(|| {
        match schemas.type_names.iter().any(|name| name == type_name) {
            true => format!("the plugin has this only as {other}"),
            false => {
                let hint = suggestion(type_name, schemas.type_names.iter().map(String::as_str));
                format!("the plugin has no such {noun}{hint}")
            }
        }
    })
}

impl Resolved {
    /// The provider's names and kinds.
    #[doc(hidden)]
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Every CRD: the provider configs, their usages, and each kind in both scopes.
    pub fn crds(&self) -> Result<Vec<Json>, SetupError> {
        Ok(upjet_crd::crds(&self.catalog)?)
    }

    /// The [CRDs](Self::crds) as a YAML stream. Kinds with several versions are converted at `endpoint`.
    #[doc(hidden)]
    pub fn crds_yaml(&self, endpoint: &Endpoint) -> Result<String, SetupError> {
        to_stream(
            upjet_crd::each_crd(&self.catalog).map(|crd| crd.map(|crd| endpoint.connect(crd))),
        )
    }

    /// The kinds and their backends, as the controller takes them.
    #[doc(hidden)]
    pub fn served(&self) -> Served {
        let backend_of =
            |kind: &Kind| self.backends[&(kind.mode, kind.type_name().to_owned())].clone();
        Served::new(self.catalog.clone(), backend_of)
            .with_lookup_schemas(self.lookup_schemas.clone())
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
