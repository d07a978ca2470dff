//! What an author says about a provider's configs.

use std::sync::Arc;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value as Json;

use crate::{Block, ConfigMapping, DefinitionError, Mode, Result, Settings, json, layout::Layout};

/// What a provider's configs hold, and who may write them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ConfigRules {
    /// Without these, a namespaced ProviderConfig is refused.
    pub tenants: Option<TenantKeys>,
    /// The author's own fields.
    pub custom: Option<Arc<CustomConfig>>,
    /// What a `provider.yaml` maps. It counts only without `custom`.
    pub mapping: ConfigMapping,
}

/// The arguments of the provider block that a namespaced ProviderConfig may and must set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TenantKeys {
    /// Arguments that tenants may set.
    pub allowed: Vec<String>,
    /// Arguments that tenants must set, so that the provider never falls back on the pod's
    /// identity.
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
    /// A provider with sources of its own implements this, and lists `credentials` among its
    /// [fields](Self::fields).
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

impl TenantKeys {
    /// Tenants must set `required`, and may also set `allowed`.
    pub fn new(required: &[&str], allowed: &[&str]) -> Self {
        let owned = |keys: &[&str]| keys.iter().map(|&key| key.to_owned()).collect();
        Self {
            allowed: owned(allowed),
            required: owned(required),
        }
    }
}

impl CustomConfig {
    /// Erases `T`.
    pub fn of<T: ConfigSpec>() -> Result<Self, DefinitionError> {
        let layout = Layout::new(&T::fields(), &T::settings(), Mode::DataSource);
        Ok(Self {
            layout: layout.map_err(|problem| DefinitionError::new("provider config", problem))?,
            build: |spec, credentials| {
                serde_json::from_value::<T>(spec)?.provider_block(credentials)
            },
            source: T::credential_source,
            complete: T::complete,
            provider_schema: Block::new(),
        })
    }

    /// A copy that knows the plugin's schema for the provider block.
    #[must_use]
    pub fn for_provider(&self, schema: &Block) -> Self {
        Self {
            provider_schema: schema.clone(),
            ..self.clone()
        }
    }

    /// The standard credential source that the manifest's `spec.credentials` stands for.
    pub fn credential_source(&self, credentials: &Json) -> Result<Json> {
        (self.source)(credentials)
    }

    /// The provider block for the author's `fields` and what the credential source holds.
    pub fn provider_block(
        &self,
        fields: &crate::Value,
        credentials: Option<&[u8]>,
    ) -> Result<Json> {
        let mut block = (self.build)(json::to_plain(fields), credentials)?;
        (self.complete)(&mut block, &self.provider_schema);
        Ok(block)
    }
}
