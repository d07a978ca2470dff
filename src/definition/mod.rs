//! What an author says about a whole provider.

#[cfg(feature = "plugin")]
mod file;
#[cfg(feature = "plugin")]
mod lock;
mod manual;
#[cfg(feature = "plugin")]
mod plugin;
mod resolve;
mod run;
mod shipping;
mod webhooks;

use std::{
    any::{Any, TypeId},
    collections::BTreeMap,
    fmt,
    sync::Arc,
};

#[cfg(feature = "plugin")]
pub use self::{lock::PluginLock, plugin::PluginSource};
pub use resolve::Resolved;
use upjet_controller::Backend;
use upjet_core::{ConfigRules, CustomConfig, DefinitionError, Hooks, Mode, Schema};

use crate::{
    ConfigSpec, Connecter, FromConfig, Hook, Native, PerConfig, Provider, Settings, TenantKeys,
    Terraformed, native,
};

/// A provider: its name, its kinds and what serves them.
///
/// Building one does no I/O and cannot fail. A mistake is reported when it is
/// [resolved](Self::resolve), which every way of running it does first.
#[must_use]
pub struct Definition {
    name: String,
    root_group: String,
    source: Option<Source>,
    entries: BTreeMap<(Mode, String), Entry>,
    config: ConfigRules,
    adjustments: Vec<Box<Adjustment>>,
    /// The hooks that were added to resource types by name.
    hooks: BTreeMap<String, Hooks>,
    /// A [`PerConfig`] for each [`Native::Config`] type, which the kinds of that type share.
    native_configs: BTreeMap<TypeId, Box<dyn Any + Send + Sync>>,
    mistake: Option<DefinitionError>,
}

type Adjustment = dyn Fn(&Schema, Settings) -> Settings + Send + Sync;

/// Where the kinds without an implementation of their own come from.
enum Source {
    #[cfg(feature = "plugin")]
    Plugin(PluginSource),
    Provider(Arc<dyn Provider>),
}

/// One listed kind.
struct Entry {
    settings: Settings,
    /// The hooks of its [`Terraformed`] type, if it was listed by one.
    hooks: Option<Hooks>,
    /// Its schema and backend, unless those come from the plugin.
    own: Option<(Arc<Schema>, Backend)>,
}

impl Definition {
    /// A provider with no kinds yet, such as `provider-aws` with the root group `aws.example.org`.
    pub fn new(name: impl Into<String>, root_group: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            root_group: root_group.into(),
            source: None,
            entries: BTreeMap::new(),
            config: ConfigRules::default(),
            adjustments: Vec::new(),
            hooks: BTreeMap::new(),
            native_configs: BTreeMap::new(),
            mistake: None,
        }
    }

    /// The provider's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The root of its API groups.
    pub fn root_group(&self) -> &str {
        &self.root_group
    }

    /// The plugin that it names, if any.
    #[cfg(feature = "plugin")]
    pub fn plugin_source(&self) -> Option<&PluginSource> {
        if let Some(Source::Plugin(plugin)) = &self.source {
            Some(plugin)
        } else {
            None
        }
    }

    /// Takes resource types and data sources from this plugin, such as `"hashicorp/aws"`.
    #[cfg(feature = "plugin")]
    pub fn plugin(self, plugin: impl Into<PluginSource>) -> Self {
        Self {
            source: Some(Source::Plugin(plugin.into())),
            ..self
        }
    }

    /// Takes resource types and data sources from `provider`: a plugin that you start or attach to
    /// yourself, or a fake.
    pub fn provider(self, provider: Arc<dyn Provider>) -> Self {
        Self {
            source: Some(Source::Provider(provider)),
            ..self
        }
    }

    /// Serves the plugin's resource type `T`.
    ///
    /// A type may be listed twice, say in `provider.yaml` and here, if only one of the two has
    /// settings. It gets the hooks of the later `T`.
    pub fn resource<T: Terraformed>(self) -> Self {
        self.add(Mode::Resource, T::TYPE, Entry::of::<T>(None))
    }

    /// Serves the plugin's data source `T`.
    pub fn data_source<T: Terraformed>(self) -> Self {
        self.add(Mode::DataSource, T::TYPE, Entry::of::<T>(None))
    }

    /// Serves one of the plugin's resource types that needs no hooks.
    pub fn resource_named(self, type_name: &str, settings: Settings) -> Self {
        self.add(Mode::Resource, type_name, Entry::named(settings))
    }

    /// Serves one of the plugin's data sources that needs no hooks.
    pub fn data_source_named(self, type_name: &str, settings: Settings) -> Self {
        self.add(Mode::DataSource, type_name, Entry::named(settings))
    }

    /// Serves `T` through its own create, read, update and delete.
    ///
    /// Its [`Native::Config`] is built once for each provider config, and shared with the other
    /// kinds that are listed this way and have the same type of config.
    pub fn native<T: Native>(mut self) -> Self {
        let configs = self.shared_configs();
        self.native_with::<T>(configs)
    }

    /// As [`native`](Self::native), with the [`Native::Config`] taken from `configs`. That is how
    /// values of your own, such as flags, reach it. Pass clones to the kinds that share it.
    pub fn native_with<T: Native>(self, configs: PerConfig<T::Config>) -> Self {
        match own_schema::<T>().and_then(|block| native::Adapter::<T>::new(block, configs)) {
            Ok(adapter) => {
                let own = (adapter.schema(), Backend::Terraform(Arc::new(adapter)));
                self.add(Mode::Resource, T::TYPE, Entry::of::<T>(Some(own)))
            }
            Err(mistake) => self.fail(mistake),
        }
    }

    /// Serves `T` through the clients that `connecter` makes.
    ///
    /// `T` gives the schema, the settings and the hooks, which are applied around those clients. A
    /// setting that only a Terraform provider can honour, such as `persist_state`, is a mistake.
    pub fn external<T: Terraformed>(self, connecter: impl Connecter + 'static) -> Self {
        match own_schema::<T>() {
            Ok(block) => {
                let own = (
                    Arc::new(Schema::new(T::TYPE, 0, block)),
                    Backend::External(Arc::new(connecter)),
                );
                self.add(Mode::Resource, T::TYPE, Entry::of::<T>(Some(own)))
            }
            Err(mistake) => self.fail(mistake),
        }
    }

    /// Adds a hook to the resource type `type_name`, which must be listed too. It runs after those
    /// of the kind's settings and its [`Terraformed`] type.
    pub fn hook(mut self, type_name: &str, hook: impl Hook) -> Self {
        let hooks = self.hooks.entry(type_name.into()).or_default();
        hooks.append(Hooks::from(hook));
        self
    }

    /// Edits the settings of every resource type once its schema is known, for a rule that spans a
    /// whole provider.
    pub fn each_resource(
        mut self,
        adjust: impl Fn(&Schema, Settings) -> Settings + Send + Sync + 'static,
    ) -> Self {
        self.adjustments.push(Box::new(adjust));
        self
    }

    /// Gives provider configs the fields of `T` in place of the free-form `configuration`.
    pub fn config_spec<T: ConfigSpec>(mut self) -> Self {
        match CustomConfig::of::<T>() {
            Ok(custom) => self.config.custom = Some(Arc::new(custom)),
            Err(mistake) => return self.fail(mistake),
        }
        self
    }

    /// Accepts namespaced ProviderConfigs that keep to `keys`.
    pub fn tenant_keys(mut self, keys: TenantKeys) -> Self {
        self.config.tenants = Some(keys);
        self
    }

    fn shared_configs<C: FromConfig>(&mut self) -> PerConfig<C> {
        self.native_configs
            .entry(TypeId::of::<C>())
            .or_insert_with(|| Box::new(PerConfig::<C>::default()))
            .downcast_ref::<PerConfig<C>>()
            .expect("each entry is stored under its own type")
            .clone()
    }

    fn add(mut self, mode: Mode, type_name: &str, mut entry: Entry) -> Self {
        let key = (mode, type_name.to_owned());
        if let Some(earlier) = self.entries.remove(&key) {
            let has_settings = |entry: &Entry| entry.settings != Settings::new();
            if earlier.own.is_some() || entry.own.is_some() {
                return self.fail(DefinitionError::new(type_name, "it is listed twice"));
            }
            if has_settings(&earlier) && has_settings(&entry) && earlier.settings != entry.settings
            {
                return self.fail(DefinitionError::new(
                    type_name,
                    "it is listed twice, with different settings",
                ));
            }
            if has_settings(&earlier) {
                entry.settings = earlier.settings;
            }
            entry.hooks = entry.hooks.or(earlier.hooks);
        }
        self.entries.insert(key, entry);
        self
    }

    fn fail(mut self, mistake: DefinitionError) -> Self {
        self.mistake.get_or_insert(mistake);
        self
    }
}

impl Entry {
    fn named(settings: Settings) -> Self {
        Self {
            settings,
            hooks: None,
            own: None,
        }
    }

    fn of<T: Terraformed>(own: Option<(Arc<Schema>, Backend)>) -> Self {
        Self {
            settings: T::settings(),
            hooks: Some(Hooks::of::<T>()),
            own,
        }
    }
}

fn own_schema<T: Terraformed>() -> Result<crate::Block, DefinitionError> {
    let problem =
        "it has no fields; derive `Terraformed` on a struct with some, or implement `schema`";
    T::schema().ok_or_else(|| DefinitionError::new(T::TYPE, problem))
}

impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Definition")
            .field("name", &self.name)
            .field("kinds", &self.entries.keys())
            .finish_non_exhaustive()
    }
}
