//! One served kind: a schema, an author's settings and hooks, and what follows from them.

use std::{sync::Arc, time::Duration};

use crate::{
    Block, Deferred, Hooks, Schema, Scope, Settings, Template, Value, json,
    layout::Layout,
    names::{self, is_dns_name, is_label},
    versions::{self, Spoke},
};

const CREATION_GRACE: Duration = Duration::from_secs(30);

/// Whether a kind manages something or only reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// A Terraform resource type.
    Resource,
    /// A Terraform data source.
    DataSource,
}

/// A kind of managed resource, in either scope.
#[derive(Debug)]
#[non_exhaustive]
pub struct Kind {
    /// Resource or data source.
    pub mode: Mode,
    /// The API group, without the provider's root.
    pub group: String,
    /// The Kubernetes kind.
    pub name: String,
    /// The plural, in lower case.
    pub plural: String,
    /// The API version that is stored and reconciled.
    pub version: String,
    /// The other API versions that are served.
    pub spokes: Vec<Spoke>,
    /// The Terraform schema.
    pub schema: Arc<Schema>,
    /// How the schema's fields appear in manifests.
    pub layout: Deferred<Layout>,
    /// The author's settings.
    pub settings: Arc<Settings>,
    /// The author's hooks.
    pub hooks: Hooks,
    /// The resource exists only in its state.
    pub logical: bool,
    /// The kind in the namespaced scope, if the settings make it differ there.
    pub(crate) namespaced: Option<Arc<Kind>>,
}

/// A provider's definition contradicts itself or its schemas.
#[derive(Debug, thiserror::Error)]
#[error("{subject}: {problem}")]
#[non_exhaustive]
pub struct DefinitionError {
    /// The Terraform type or the setting at fault.
    pub subject: String,
    /// What is wrong.
    pub problem: String,
}

impl DefinitionError {
    /// A `problem` with `subject`.
    pub fn new(subject: impl Into<String>, problem: impl Into<String>) -> Self {
        Self {
            subject: subject.into(),
            problem: problem.into(),
        }
    }
}

impl Kind {
    /// Checks `settings` against `schema` and fills in their defaults. The kind gets the hooks in
    /// the settings, and then `later_hooks`.
    pub fn new(
        mode: Mode,
        schema: Arc<Schema>,
        mut settings: Settings,
        later_hooks: Hooks,
    ) -> Result<Self, DefinitionError> {
        let fail = |problem: String| DefinitionError::new(schema.name(), problem);
        let mut hooks = std::mem::take(&mut settings.hooks);
        hooks.append(later_hooks);
        let (group, name) = names::group_and_kind(schema.name());
        let name = settings.kind.clone().unwrap_or(name);
        let version = settings
            .version
            .clone()
            .unwrap_or_else(|| "v1alpha1".into());
        let block = schema.glance();
        let layout = Layout::new(&block, &settings, mode).map_err(fail)?;
        let settings = Arc::new(settings);
        let namespaced = match settings.when_namespaced() {
            Some(settings) => {
                let kind = Self::new(mode, schema.clone(), settings, hooks.clone())
                    .map_err(|error| fail(format!("namespaced: {}", error.problem)))?;
                Some(Arc::new(kind))
            }
            None => None,
        };
        let kind = Self {
            namespaced,
            mode,
            group: settings.group.clone().unwrap_or(group),
            plural: settings
                .plural
                .clone()
                .unwrap_or_else(|| names::plural(&name)),
            name,
            spokes: versions::spokes(&version, &layout, &settings.versions).map_err(fail)?,
            version,
            layout: Deferred::new({
                let (schema, settings) = (schema.clone(), settings.clone());
                move || {
                    Layout::new(&schema.glance(), &settings, mode)
                        .expect("the same layout was made when the kind was checked")
                }
            }),
            logical: mode == Mode::Resource && settings.logical == Some(true),
            schema: schema.clone(),
            settings,
            hooks,
        };
        kind.check_names().map_err(fail)?;
        kind.check_templates(&block).map_err(fail)?;
        if kind
            .settings
            .not_found_errors
            .iter()
            .any(|text| text.trim().is_empty())
        {
            return Err(fail(
                "notFoundErrors: an empty text would match every error".into(),
            ));
        }
        Ok(kind)
    }

    /// The kind as it is served in `scope`. Its versions and layout can differ between the two.
    pub fn in_scope(self: &Arc<Self>, scope: Scope) -> &Arc<Self> {
        match (scope, &self.namespaced) {
            (Scope::Namespaced, Some(kind)) => kind,
            _ => self,
        }
    }

    /// The Terraform type name.
    pub fn type_name(&self) -> &str {
        self.schema.name()
    }

    /// How long the backend may hide a new resource.
    pub fn creation_grace(&self) -> Duration {
        match self.settings.creation_grace {
            Some(grace) => grace,
            None if self.logical => Duration::ZERO,
            None => CREATION_GRACE,
        }
    }

    /// The author's defaults, with their templates rendered by `value_of`.
    pub fn defaults(&self, value_of: &dyn Fn(&str) -> Option<String>) -> crate::Result<Value> {
        if self.settings.defaults.is_empty() {
            return Ok(Value::Null);
        }
        self.defaults_in(self.schema.block(), value_of)
    }

    fn defaults_in(
        &self,
        block: &Block,
        value_of: &dyn Fn(&str) -> Option<String>,
    ) -> crate::Result<Value> {
        let defaults = self.settings.defaults.clone().into_iter().collect();
        json::from_block(block, &Template::render_json(defaults, value_of)?)
    }

    fn check_names(&self) -> Result<(), String> {
        let lower = self.name.to_lowercase();
        let checks = [
            ("group", &self.group, is_dns_name(&self.group)),
            (
                "kind",
                &self.name,
                is_label(&lower) && lower.len() + "list".len() <= 63 && !self.name.contains('-'),
            ),
            ("plural", &self.plural, is_label(&self.plural)),
            ("version", &self.version, is_label(&self.version)),
        ];
        match checks.into_iter().find(|(.., valid)| !valid) {
            Some((key, name, _)) => Err(format!(
                "`{name}` is not a valid Kubernetes {key}; set another with `{key}`"
            )),
            None => Ok(()),
        }
    }

    fn check_templates(&self, block: &Block) -> Result<(), String> {
        let templates = self
            .settings
            .external_name
            .template
            .iter()
            .chain(self.settings.connection_details.values());
        for variable in templates.flat_map(Template::variables) {
            let field = variable
                .strip_prefix("parameters.")
                .or(variable.strip_prefix("state."));
            let top_level = field.and_then(|field| field.split('.').next());
            if top_level.is_some_and(|name| !block.fields.contains_key(name)) {
                return Err(format!("the template variable .{variable} names no field"));
            }
        }
        // The variables have no values yet. "0" stands in for them, because it is both a valid
        // string and a valid number.
        self.defaults_in(block, &|_| Some("0".into()))
            .map(drop)
            .map_err(|error| format!("defaults: {error}"))
    }
}
