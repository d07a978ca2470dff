//! Everything that one provider serves.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value as Json;

use crate::{
    Block, DefinitionError, Kind, Mode, Result, Settings, json, kind::is_dns_name, layout::Layout, settings::Reference,
};

/// Where a kind's objects live. Every kind is served in both scopes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// Outside any namespace, under the root group.
    Cluster,
    /// In a namespace, under the root group with `m` after its first label.
    Namespaced,
}

impl Scope {
    /// Both scopes.
    pub const ALL: [Scope; 2] = [Self::Cluster, Self::Namespaced];
}

/// A provider's name, API groups, kinds and provider config.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Catalog {
    /// The provider's name, such as `provider-aws`.
    pub name: String,
    /// The root of its cluster-scoped groups, such as `aws.example.org`.
    pub root_group: String,
    /// Its kinds, ordered by mode and Terraform type.
    pub kinds: Vec<Arc<Kind>>,
    /// What its provider configs hold, and who may write them.
    pub config: ConfigRules,
}

/// What a provider's configs hold, and who may write them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConfigRules {
    /// Without these, a namespaced ProviderConfig is refused.
    pub tenants: Option<TenantKeys>,
    /// The author's own fields.
    pub custom: Option<Arc<CustomConfig>>,
}

/// The arguments of the provider block that a namespaced ProviderConfig may and must set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TenantKeys {
    /// Arguments that tenants may set.
    pub allowed: Vec<String>,
    /// Arguments that tenants must set, so that the provider never falls back on the pod's identity.
    pub required: Vec<String>,
}

/// An author's own fields in the spec of a provider config, beside `credentials`.
pub trait ConfigSpec: DeserializeOwned + 'static {
    /// The fields, in Terraform's names. Manifests spell them in camel case.
    fn fields() -> Block;

    /// The provider block for this spec and what its credential source holds.
    fn provider_block(self, credentials: Option<&[u8]>) -> Result<Json>;

    /// How the fields appear in manifests, if not in camel case.
    fn settings() -> Settings {
        Settings::new()
    }

    /// The standard credential source that the manifest's `spec.credentials` stands for.
    ///
    /// A provider with sources of its own implements this, and lists `credentials` among its [fields](Self::fields).
    fn credential_source(credentials: &Json) -> Result<Json> {
        Ok(credentials.clone())
    }

    /// Finishes the provider block, given the plugin's `schema` for it.
    fn complete(_block: &mut Json, _schema: &Block) {}
}

/// A [`ConfigSpec`] with its type erased.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CustomConfig {
    /// How the fields appear in manifests.
    pub layout: Layout,
    build: fn(Json, Option<&[u8]>) -> Result<Json>,
    source: fn(&Json) -> Result<Json>,
    complete: fn(&mut Json, &Block),
    provider_schema: Block,
}

impl Catalog {
    /// Checks that names are valid and distinct, and that every reference has a target.
    pub fn new(name: &str, root_group: &str, mut kinds: Vec<Arc<Kind>>) -> Result<Self, DefinitionError> {
        if !is_dns_name(name) {
            return Err(DefinitionError::new(
                "name",
                format!("`{name}` must be lower-case letters, digits and dashes"),
            ));
        }
        if !is_dns_name(root_group) || !root_group.contains('.') {
            let problem = format!("`{root_group}` must be a domain name, such as aws.example.org");
            return Err(DefinitionError::new("rootGroup", problem));
        }
        kinds.sort_by(|left, right| (left.mode, left.type_name()).cmp(&(right.mode, right.type_name())));
        let catalog = Self { name: name.into(), root_group: root_group.into(), kinds, config: ConfigRules::default() };
        catalog.check_collisions()?;
        catalog.scoped_kinds().try_for_each(|(kind, scope)| catalog.check_references(kind, scope))?;
        Ok(catalog)
    }

    /// Each kind as it is served in each scope.
    pub fn scoped_kinds(&self) -> impl Iterator<Item = (&Arc<Kind>, Scope)> {
        self.kinds.iter().flat_map(|kind| Scope::ALL.map(|scope| (kind.in_scope(scope), scope)))
    }

    /// The first label of the root group, which is the provider's `kubectl get` category.
    pub fn short_name(&self) -> &str {
        self.root_group.split('.').next().unwrap_or_default()
    }

    /// The group of the provider configs that objects of this scope use.
    pub fn root(&self, scope: Scope) -> String {
        match scope {
            Scope::Cluster => self.root_group.clone(),
            Scope::Namespaced => self.root_group.replacen('.', ".m.", 1),
        }
    }

    /// The full API group of `kind` in `scope`.
    pub fn group(&self, kind: &Kind, scope: Scope) -> String {
        format!("{}.{}", kind.group, self.root(scope))
    }

    /// The position in [`kinds`](Self::kinds) of this Terraform type.
    pub fn position(&self, mode: Mode, type_name: &str) -> Option<usize> {
        self.kinds.binary_search_by(|kind| (kind.mode, kind.type_name()).cmp(&(mode, type_name))).ok()
    }

    /// The position in [`kinds`](Self::kinds) of a reference's target.
    pub fn target(&self, reference: &Reference) -> Option<usize> {
        match (&reference.resource, &reference.data_source) {
            (Some(type_name), None) => self.position(Mode::Resource, type_name),
            (None, Some(type_name)) => self.position(Mode::DataSource, type_name),
            _ => None,
        }
    }

    fn check_collisions(&self) -> Result<(), DefinitionError> {
        let mut taken = BTreeMap::new();
        for (position, kind) in self.kinds.iter().enumerate() {
            for name in [kind.name.to_lowercase(), kind.plural.clone()] {
                let first = *taken.entry((&kind.group, name.clone())).or_insert(position);
                if first != position {
                    let other = self.kinds[first].type_name();
                    let problem = format!("{name}.{} is taken by {other}; set `group`, `kind` or `plural`", kind.group);
                    return Err(DefinitionError::new(kind.type_name(), problem));
                }
            }
        }
        Ok(())
    }

    fn check_references(&self, kind: &Kind, scope: Scope) -> Result<(), DefinitionError> {
        for (field, reference) in kind.settings.references.iter().filter(|(_, it)| it.unserved.is_none()) {
            let fail = |problem: &str| DefinitionError::new(kind.type_name(), format!("references.{field}: {problem}"));
            let target = self.target(reference).map(|position| self.kinds[position].in_scope(scope));
            let target = target.ok_or_else(|| fail("set either `type` or `dataSource`, to one that is served"))?;
            if let Some(attribute) = &reference.attribute
                && !target.layout.member(attribute).is_some_and(|member| member.is_observed())
            {
                return Err(fail(&format!("the status of {} has no `{attribute}`", target.type_name())));
            }
        }
        Ok(())
    }
}

impl TenantKeys {
    /// Tenants must set `required`, and may also set `allowed`.
    pub fn new(required: &[&str], allowed: &[&str]) -> Self {
        let owned = |keys: &[&str]| keys.iter().map(|&key| key.to_owned()).collect();
        Self { allowed: owned(allowed), required: owned(required) }
    }
}

impl CustomConfig {
    /// Erases `T`.
    pub fn of<T: ConfigSpec>() -> Result<Self, DefinitionError> {
        let layout = Layout::new(&T::fields(), &T::settings(), Mode::DataSource);
        Ok(Self {
            layout: layout.map_err(|problem| DefinitionError::new("provider config", problem))?,
            build: |spec, credentials| serde_json::from_value::<T>(spec)?.provider_block(credentials),
            source: T::credential_source,
            complete: T::complete,
            provider_schema: Block::new(),
        })
    }

    /// A copy that knows the plugin's schema for the provider block.
    #[must_use]
    pub fn for_provider(&self, schema: &Block) -> Self {
        Self { provider_schema: schema.clone(), ..self.clone() }
    }

    /// The standard credential source that the manifest's `spec.credentials` stands for.
    pub fn credential_source(&self, credentials: &Json) -> Result<Json> {
        (self.source)(credentials)
    }

    /// The provider block for the author's `fields` and what the credential source holds.
    pub fn provider_block(&self, fields: &crate::Value, credentials: Option<&[u8]>) -> Result<Json> {
        let mut block = (self.build)(json::to_plain(fields), credentials)?;
        (self.complete)(&mut block, &self.provider_schema);
        Ok(block)
    }
}
