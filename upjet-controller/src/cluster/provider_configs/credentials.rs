//! From a provider config to the provider block that it stands for.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::io::AsyncReadExt;
use upjet_core::{
    ArgumentSource, ConfigMapping, ConfigRules, Credentials, Digest, Error, Result, TenantKeys,
    Value,
    layout::{self, SecretRef},
};

use super::{ConfigKey, ConfigKind, ProviderConfig, ProviderConfigs};
use crate::{
    cluster::secrets::{Secret, Secrets},
    keys::Topic,
    scheduler::Subscriptions,
};

/// As much as a Secret can hold.
const MAX_FILE_BYTES: u64 = 1 << 20;
const OTHER_FORM: &str = "see `providerConfig` in provider.yaml for configs of another form";

#[derive(Deserialize)]
#[serde(tag = "source")]
enum Source {
    None,
    InjectedIdentity,
    Secret {
        #[serde(rename = "secretRef")]
        secret: SecretRef,
    },
    Environment {
        env: Variable,
    },
    Filesystem {
        fs: File,
    },
}

#[derive(Deserialize)]
struct Variable {
    name: String,
}

#[derive(Deserialize)]
struct File {
    path: PathBuf,
}

/// Resolves one provider config for one reconcile, which comes to depend on all that is read.
pub(crate) struct CredentialsResolver<'a> {
    pub configs: &'a ProviderConfigs,
    pub secrets: &'a Secrets,
    pub subscriptions: &'a Subscriptions<'a>,
    pub key: &'a ConfigKey,
}

impl CredentialsResolver<'_> {
    pub(crate) async fn resolve(&self) -> Result<Arc<Credentials>> {
        let key = self.key;
        self.subscriptions.add(Topic::provider_config(key));
        let Some(config) = self.configs.get(key) else {
            return Err(Error::new(format!(
                "cannot get referenced ProviderConfig: {key} does not exist"
            )));
        };
        let resolved = self.credentials_of(&config).await;
        resolved.map_err(|error| Error::new(format!("{key}: {error}")))
    }

    async fn credentials_of(&self, config: &ProviderConfig) -> Result<Arc<Credentials>> {
        let rules = self.configs.rules();
        let given = rules.mapping.credentials_of(&config.spec);
        let source_name = given["source"].as_str().unwrap_or_default();
        let source = source(rules, &given)
            .map_err(|error| Error::new(format!("spec.credentials: {error}")))?;
        let tenant_keys = if self.key.kind == ConfigKind::Tenant && !self.configs.trusts_tenants {
            Some(tenant_keys(rules, &source)?)
        } else {
            None
        };
        let uses_pod_identity = matches!(source, Source::InjectedIdentity);
        let content = self.read(source).await?;
        let fields = self.custom_fields(&config.spec).await?;
        let mut mapped = Vec::new();
        if rules.custom.is_none() {
            rules.mapping.check_fields(&config.spec, source_name)?;
            for (name, argument) in rules.mapping.arguments_for(source_name) {
                if tenant_keys.is_some() && argument.reads_the_pod() {
                    return Err(Error::new(format!(
                        "refused: a namespaced ProviderConfig may not take `{name}` from the pod"
                    )));
                }
                let value = self
                    .argument(argument, &config.spec, content.as_deref())
                    .await;
                let value = value.map_err(|error| Error::new(format!("`{name}`: {error}")))?;
                mapped.extend(value.map(|value| (name, argument, value)));
            }
        }
        let inputs = Digest::of((
            &config.metadata.uid,
            config.metadata.generation,
            &content,
            &fields,
            mapped.iter().map(|(.., value)| value).collect::<Vec<_>>(),
        ));
        if let Some(credentials) = self.configs.cached_credentials(self.key, inputs) {
            return Ok(credentials);
        }

        let block = match &rules.custom {
            Some(custom) => custom.provider_block(&fields, content.as_deref())?,
            None => provider_block(&rules.mapping, &config.spec, content.as_deref(), &mapped)?,
        };
        if let Some(keys) = tenant_keys {
            check_tenant_block(keys, &block)?;
        }
        let mut public = config.spec["configuration"].clone();
        for (name, _, value) in mapped.iter().filter(|(_, it, _)| it.field.is_some()) {
            rules.mapping.put(&mut public, name, value.clone())?;
        }
        let mut credentials = Credentials::new(block).with_public(public);
        if uses_pod_identity {
            credentials = credentials.with_pod_identity();
        }
        if self.configs.was_accepted(self.key) {
            credentials = credentials.accepted_before();
        }
        let credentials = Arc::new(credentials);
        self.configs
            .cache_credentials(self.key, inputs, &credentials);
        Ok(credentials)
    }

    /// The value of a mapped argument. `content` is what the credential source holds.
    async fn argument(
        &self,
        argument: &ArgumentSource,
        spec: &Json,
        content: Option<&[u8]>,
    ) -> Result<Option<Json>> {
        let given = argument.value_in(spec);
        let bytes = if argument.field.is_some() {
            return Ok(given.or(argument.default.as_ref()).cloned());
        } else if let Some(secret) = given {
            let secret = SecretRef::deserialize(secret)?;
            self.read(Source::Secret { secret }).await?
        } else if let Some(path) = argument.file.clone() {
            self.read(Source::Filesystem { fs: File { path } }).await?
        } else if let Some(name) = argument.env.clone() {
            match self
                .read(Source::Environment {
                    env: Variable { name },
                })
                .await
            {
                Err(_) if argument.default.is_some() => None,
                read => read?,
            }
        } else {
            content.filter(|_| argument.credentials).map(<[u8]>::to_vec)
        };
        let Some(bytes) = bytes else {
            return Ok(argument.default.clone());
        };
        let text = str::from_utf8(&bytes).map_err(|_| Error::new("the value is not UTF-8"))?;
        // Editors and `echo` add these, and no token or key has them.
        Ok(Some(text.trim_end_matches(['\r', '\n']).into()))
    }

    async fn read(&self, source: Source) -> Result<Option<Vec<u8>>> {
        let content = match source {
            Source::None | Source::InjectedIdentity => return Ok(None),
            Source::Secret { secret } => self.read_secret(secret).await?,
            Source::Environment { env } => match std::env::var_os(&env.name) {
                Some(value) => value.into_encoded_bytes(),
                None => {
                    return Err(Error::new(format!(
                        "the environment variable {} is not set",
                        env.name
                    )));
                }
            },
            Source::Filesystem { fs } => read_file(&fs.path).await.map_err(|error| {
                Error::new(format!("cannot read {}: {error}", fs.path.display()))
            })?,
        };
        // Windows saves text as UTF-16, or with a byte-order mark.
        let mut decoded = Vec::new();
        let mut decoder = DecodeReaderBytesBuilder::new();
        let mut decoder = decoder
            .utf8_passthru(true)
            .strip_bom(true)
            // This runs at each poll, and the default buffer is 8 KiB.
            .build_with_buffer(&content[..], [0; 256])?;
        decoder.read_to_end(&mut decoded)?;
        Ok(Some(decoded))
    }

    async fn read_secret(&self, mut named: SecretRef) -> Result<Vec<u8>> {
        named.namespace = self.namespace_of(&named).to_owned();
        let problem = match self.get_secret(&named).await {
            Ok(Some(secret)) => match secret.data.expose(&named.key) {
                Some(content) => return Ok(content.to_vec()),
                None => format!(" has no key {:?}", named.key),
            },
            Ok(None) => " does not exist".into(),
            Err(error) => format!(": {error}"),
        };
        Err(Error::new(format!(
            "cannot get credentials secret: {}{problem}",
            named.describe()
        )))
    }

    /// The author's own fields in `spec`, with the sensitive ones read from their Secrets.
    async fn custom_fields(&self, spec: &Json) -> Result<Value> {
        let Some(custom) = &self.configs.rules().custom else {
            return Ok(Value::Null);
        };
        let mut fields = spec.clone();
        if custom.layout.get("credentials").is_none()
            && let Some(fields) = fields.as_object_mut()
        {
            fields.remove("credentials");
        }
        let mut secrets = layout::Secrets::default();
        for named in custom.layout.secret_refs(&fields) {
            match self.get_secret(&named).await {
                Ok(Some(secret)) => secrets
                    .found
                    .extend([((named.namespace, named.name), secret.data.clone())]),
                Ok(None) => {}
                Err(error) => {
                    return Err(Error::new(format!(
                        "cannot get {}: {error}",
                        named.describe()
                    )));
                }
            }
        }
        custom.layout.read_spec(&fields, &secrets)
    }

    async fn get_secret(&self, named: &SecretRef) -> Result<Option<Arc<Secret>>> {
        Ok(self
            .secrets
            .get(self.subscriptions, self.namespace_of(named), &named.name)
            .await?)
    }

    /// A tenant's config reads from its own namespace, whichever it names.
    fn namespace_of<'s>(&'s self, named: &'s SecretRef) -> &'s str {
        self.key.namespace.as_deref().unwrap_or(&named.namespace)
    }
}

/// Where `spec.credentials` says that the credentials are.
fn source(rules: &ConfigRules, given: &Json) -> Result<Source> {
    match &rules.custom {
        Some(custom) => Ok(Source::deserialize(custom.credential_source(given)?)?),
        None if rules
            .mapping
            .own_sources()
            .any(|own| given["source"] == own) =>
        {
            let source = given["source"].as_str().unwrap_or_default();
            let has = |test: fn(&ArgumentSource) -> bool| {
                rules.mapping.arguments_for(source).any(|(_, it)| test(it))
            };
            if has(|it| it.credentials) {
                let secret = SecretRef::deserialize(&given["secretRef"])?;
                Ok(Source::Secret { secret })
            } else if has(|it| {
                it.when_source.is_some() && (it.secret_field.is_some() || it.reads_the_pod())
            }) {
                Ok(Source::None)
            } else {
                // It brings no credentials, as when it names an account to impersonate.
                Ok(Source::InjectedIdentity)
            }
        }
        None => {
            Source::deserialize(given).map_err(|error| Error::new(format!("{error}; {OTHER_FORM}")))
        }
    }
}

async fn read_file(path: &Path) -> std::io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !tokio::fs::metadata(path).await?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    let mut content = Vec::new();
    let size = tokio::fs::File::open(path)
        .await?
        .take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut content)
        .await?;
    if size as u64 > MAX_FILE_BYTES {
        Err(std::io::Error::other("it is larger than 1 MiB"))
    } else {
        Ok(content)
    }
}

/// `spec.configuration`, then what the credential source holds, then the `mapped` arguments.
/// Those that only have their default give way to the credential source.
fn provider_block(
    mapping: &ConfigMapping,
    spec: &Json,
    content: Option<&[u8]>,
    mapped: &[(&str, &ArgumentSource, Json)],
) -> Result<Json> {
    let mut block = if spec["configuration"].is_object() {
        spec["configuration"].clone()
    } else {
        json!({})
    };
    for (name, _, value) in mapped {
        mapping.put(&mut block, name, value.clone())?;
    }
    let is_one_argument = mapped.iter().any(|(_, argument, _)| argument.credentials);
    if let Some(content) = content.filter(|_| !is_one_argument) {
        // A syntax error gives a position and never quotes the text.
        let secret: Json = serde_json::from_slice(content).map_err(|error| {
            Error::new(format!(
                "the credentials are not valid JSON: {error}; {OTHER_FORM}"
            ))
        })?;
        if !secret.is_object() {
            return Err(Error::new(
                "the credentials must be a JSON object with the provider's arguments",
            ));
        }
        json_patch::merge(&mut block, &secret);
        for (name, argument, value) in mapped {
            if argument.default.as_ref() != Some(value) {
                mapping.put(&mut block, name, value.clone())?;
            }
        }
    }
    Ok(block)
}

/// A provider block can name files, commands and endpoints, so a tenant may set only what the
/// author allows.
fn tenant_keys<'a>(rules: &'a ConfigRules, source: &Source) -> Result<&'a TenantKeys> {
    if !matches!(source, Source::None | Source::Secret { .. }) {
        return Err(Error::new(
            "refused: a namespaced ProviderConfig may take its credentials only from a Secret",
        ));
    }
    rules.tenants.as_ref().ok_or_else(|| {
        Error::new(
            "refused: this provider does not list what a namespaced ProviderConfig may set (`tenantConfig`); \
             use a ClusterProviderConfig, or run the provider with --trust-namespaced-configs",
        )
    })
}

fn check_tenant_block(keys: &TenantKeys, block: &Json) -> Result<()> {
    let mut given = block
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null());
    if let Some((name, _)) =
        given.find(|(name, _)| !keys.allowed.contains(name) && !keys.required.contains(name))
    {
        return Err(Error::new(format!(
            "refused: a namespaced ProviderConfig may not set `{name}`"
        )));
    }
    let is_blank = |value: &Json| {
        value.is_null() || *value == "" || *value == json!([]) || *value == json!({})
    };
    match keys.required.iter().find(|name| is_blank(&block[name])) {
        Some(name) => Err(Error::new(format!(
            "refused: a namespaced ProviderConfig must set `{name}`"
        ))),
        None => Ok(()),
    }
}
