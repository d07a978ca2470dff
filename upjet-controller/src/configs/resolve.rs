//! From a provider config to the provider block that it stands for.

use std::{path::PathBuf, sync::Arc};

use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::io::AsyncReadExt;
use upjet_core::{
    ConfigRules, Credentials, Digest, Error, Result, TenantKeys, Value,
    layout::{SecretRef, Secrets},
};

use super::{Config, ConfigKey, ConfigKind};
use crate::{
    engine::Engine,
    queue::Topic,
    secrets::{self, Secret},
};

/// As much as a Secret can hold.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// The fields of a plain provider config. Go's may have the last, which changes neither identity nor target.
const PLAIN_FIELDS: [&str; 3] = ["configuration", "credentials", "reconciliationPolicy"];
const OTHER_FORM: &str = "only a compiled provider reads provider configs of another form";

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

/// The credentials that the config at `key` stands for. `depend` hears of everything that they are made from.
pub(crate) async fn credentials(
    engine: &Engine,
    key: &ConfigKey,
    depend: &mut (dyn FnMut(Topic) + Send),
) -> Result<Arc<Credentials>> {
    depend(key.digest());
    let config = engine.configs.get(key).ok_or_else(|| {
        Error::new(format!(
            "cannot get referenced ProviderConfig: {key} does not exist"
        ))
    })?;
    resolve(engine, key, &config, depend)
        .await
        .map_err(|error| Error::new(format!("{key}: {error}")))
}

async fn resolve(
    engine: &Engine,
    key: &ConfigKey,
    config: &Config,
    depend: &mut (dyn FnMut(Topic) + Send),
) -> Result<Arc<Credentials>> {
    let rules = &engine.catalog.config;
    let given = &config.spec["credentials"];
    let source = match &rules.custom {
        Some(custom) => custom
            .credential_source(given)
            .and_then(|source| Ok(Source::deserialize(source)?)),
        None => {
            Source::deserialize(given).map_err(|error| Error::new(format!("{error}; {OTHER_FORM}")))
        }
    };
    let source = source.map_err(|error| Error::new(format!("spec.credentials: {error}")))?;
    let restricted = key.kind == ConfigKind::Tenant && !engine.options.trust_namespaced_configs;
    let tenant_keys = restricted
        .then(|| tenant_keys(rules, &source))
        .transpose()?;
    let content = read(engine, key, source, depend).await?;
    let fields = custom_fields(engine, key, &config.spec, depend).await?;
    let inputs = Digest::of((
        &config.metadata.uid,
        config.metadata.generation,
        &content,
        &fields,
    ));
    let known = engine
        .configs
        .state
        .lock()
        .configs
        .get(key)
        .and_then(|entry| entry.resolved.clone());
    if let Some((_, credentials)) = known.as_ref().filter(|(digest, _)| *digest == inputs) {
        return Ok(credentials.clone());
    }
    let block = match &rules.custom {
        Some(custom) => custom.provider_block(&fields, content.as_deref())?,
        None => provider_block(&config.spec, content.as_deref())?,
    };
    tenant_keys
        .map(|keys| check_tenant_block(keys, &block))
        .transpose()?;
    let credentials = Arc::new(Credentials::new(block));
    if let Some(entry) = engine.configs.state.lock().configs.get_mut(key) {
        entry.resolved = Some((inputs, credentials.clone()));
    }
    if let Some((_, old)) = known.filter(|(_, old)| old.digest() != credentials.digest()) {
        engine.retire(&old);
    }
    Ok(credentials)
}

async fn read(
    engine: &Engine,
    key: &ConfigKey,
    source: Source,
    depend: &mut (dyn FnMut(Topic) + Send),
) -> Result<Option<Vec<u8>>> {
    Ok(Some(match source {
        Source::None | Source::InjectedIdentity => return Ok(None),
        Source::Secret { mut secret } => {
            secret.namespace = secret_namespace(key, &secret).to_owned();
            let fail = |problem: String| {
                Error::new(format!(
                    "cannot get credentials secret: {}{problem}",
                    secret.describe()
                ))
            };
            let found = fetch(engine, key, &secret, depend)
                .await
                .map_err(|error| fail(format!(": {error}")))?;
            let found = found.ok_or_else(|| fail(" does not exist".into()))?;
            found
                .data
                .expose(&secret.key)
                .ok_or_else(|| fail(format!(" has no key {:?}", secret.key)))?
                .to_vec()
        }
        Source::Environment { env } => {
            let value = std::env::var_os(&env.name);
            value
                .ok_or_else(|| {
                    Error::new(format!("the environment variable {} is not set", env.name))
                })?
                .into_encoded_bytes()
        }
        Source::Filesystem { fs } => read_file(&fs.path)
            .await
            .map_err(|error| Error::new(format!("cannot read {}: {error}", fs.path.display())))?,
    }))
}

async fn read_file(path: &PathBuf) -> std::io::Result<Vec<u8>> {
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

/// The author's own fields in `spec`, the sensitive ones read from their Secrets.
async fn custom_fields(
    engine: &Engine,
    key: &ConfigKey,
    spec: &Json,
    depend: &mut (dyn FnMut(Topic) + Send),
) -> Result<Value> {
    let Some(custom) = &engine.catalog.config.custom else {
        return Ok(Value::Null);
    };
    let mut fields = spec.clone();
    if custom.layout.get("credentials").is_none() {
        fields
            .as_object_mut()
            .map(|fields| fields.remove("credentials"));
    }
    let mut secrets = Secrets::default();
    for named in custom.layout.secret_refs(&fields) {
        let found = fetch(engine, key, &named, depend).await;
        let found = found
            .map_err(|error| Error::new(format!("cannot get {}: {error}", named.describe())))?;
        secrets
            .found
            .extend(found.map(|secret| ((named.namespace, named.name), secret.data.clone())));
    }
    custom.layout.read_spec(&fields, &secrets)
}

async fn fetch(
    engine: &Engine,
    key: &ConfigKey,
    secret: &SecretRef,
    depend: &mut (dyn FnMut(Topic) + Send),
) -> Result<Option<Arc<Secret>>> {
    let namespace = secret_namespace(key, secret);
    depend(secrets::topic(namespace, &secret.name));
    Ok(engine.secrets.get(namespace, &secret.name).await?)
}

/// A tenant's config reads from its own namespace, whichever it names.
fn secret_namespace<'a>(key: &'a ConfigKey, secret: &'a SecretRef) -> &'a str {
    key.namespace.as_deref().unwrap_or(&secret.namespace)
}

fn provider_block(spec: &Json, content: Option<&[u8]>) -> Result<Json> {
    let mut block = if spec["configuration"].is_object() {
        spec["configuration"].clone()
    } else {
        json!({})
    };
    // With no block to take its place, a field such as a role to assume must not give way to the pod's own identity.
    let mut fields = spec
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, _)| name.as_str());
    if let Some(name) = fields.find(|name| content.is_none() && !PLAIN_FIELDS.contains(name)) {
        return Err(Error::new(format!(
            "spec.{name} would have no effect; {OTHER_FORM}"
        )));
    }
    if let Some(content) = content {
        // A syntax error gives a position and never quotes the text.
        let secret: Json = serde_json::from_slice(
            content
                .strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(content),
        )
        .map_err(|error| {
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
    }
    Ok(block)
}

/// A provider block can name files, commands and endpoints, so a tenant may set only what the author allows.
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
