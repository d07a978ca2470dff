//! From a provider config to the provider block that it stands for.

use std::{path::PathBuf, sync::Arc};

use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::io::AsyncReadExt;
use upjet_core::{
    ConfigRules, Credentials, Digest, Error, Result, TenantKeys,
    layout::{SecretRef, Secrets},
};

use super::{Config, ConfigKey, ConfigKind};
use crate::{engine::Engine, queue::Topic, secrets};

/// As much as a Secret can hold.
const MAX_FILE_BYTES: u64 = 1 << 20;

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
    let config = engine
        .configs
        .get(key)
        .ok_or_else(|| Error::new(format!("cannot get referenced ProviderConfig: {key} does not exist")))?;
    resolve(engine, key, &config, depend).await.map_err(|error| Error::new(format!("{key}: {error}")))
}

async fn resolve(
    engine: &Engine,
    key: &ConfigKey,
    config: &Config,
    depend: &mut (dyn FnMut(Topic) + Send),
) -> Result<Arc<Credentials>> {
    let rules = &engine.catalog.config;
    let source = Source::deserialize(&config.spec["credentials"])
        .map_err(|error| Error::new(format!("spec.credentials: {error}")))?;
    let restricted = key.kind == ConfigKind::Tenant && !engine.options.trust_namespaced_configs;
    let tenant_keys = restricted.then(|| tenant_keys(rules, &source)).transpose()?;
    let content = read(engine, key, source, depend).await?;
    let inputs = Digest::of((&config.metadata.uid, config.metadata.generation, &content));
    let known = engine.configs.state.lock().configs.get(key).and_then(|entry| entry.resolved.clone());
    if let Some((_, credentials)) = known.as_ref().filter(|(digest, _)| *digest == inputs) {
        return Ok(credentials.clone());
    }
    let block = provider_block(rules, &config.spec, content.as_deref())?;
    tenant_keys.map(|keys| check_tenant_block(keys, &block)).transpose()?;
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
            // A tenant's config reads from its own namespace, whichever it names.
            secret.namespace = key.namespace.clone().unwrap_or(secret.namespace);
            let fail =
                |problem: String| Error::new(format!("cannot get credentials secret: {}{problem}", secret.describe()));
            depend(secrets::topic(&secret.namespace, &secret.name));
            let found = engine
                .secrets
                .get(&secret.namespace, &secret.name)
                .await
                .map_err(|error| fail(format!(": {error}")))?;
            let found = found.ok_or_else(|| fail(" does not exist".into()))?;
            found.data.expose(&secret.key).ok_or_else(|| fail(format!(" has no key {:?}", secret.key)))?.to_vec()
        }
        Source::Environment { env } => {
            let value = std::env::var_os(&env.name);
            value
                .ok_or_else(|| Error::new(format!("the environment variable {} is not set", env.name)))?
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
    let size = tokio::fs::File::open(path).await?.take(MAX_FILE_BYTES + 1).read_to_end(&mut content).await?;
    if size as u64 > MAX_FILE_BYTES { Err(std::io::Error::other("it is larger than 1 MiB")) } else { Ok(content) }
}

fn provider_block(rules: &ConfigRules, spec: &Json, content: Option<&[u8]>) -> Result<Json> {
    if let Some(custom) = &rules.custom {
        let fields: Json = spec
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| *name != "credentials")
            .map(|(name, field)| (name, field.clone()))
            .collect();
        return custom.provider_block(&custom.layout.read_spec(&fields, &Secrets::default())?, content);
    }
    let mut block = if spec["configuration"].is_object() { spec["configuration"].clone() } else { json!({}) };
    if let Some(content) = content {
        // A syntax error gives a position and never quotes the text.
        let secret: Json = serde_json::from_slice(content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content))
            .map_err(|error| Error::new(format!("the credentials are not valid JSON: {error}")))?;
        if !secret.is_object() {
            return Err(Error::new("the credentials must be a JSON object with the provider's arguments"));
        }
        json_patch::merge(&mut block, &secret);
    }
    Ok(block)
}

/// A provider block can name files, commands and endpoints, so a tenant may set only what the author allows.
fn tenant_keys<'a>(rules: &'a ConfigRules, source: &Source) -> Result<&'a TenantKeys> {
    if !matches!(source, Source::None | Source::Secret { .. }) {
        return Err(Error::new("refused: a namespaced ProviderConfig may take its credentials only from a Secret"));
    }
    rules.tenants.as_ref().ok_or_else(|| {
        Error::new(
            "refused: this provider does not list what a namespaced ProviderConfig may set (`tenantConfig`); \
             use a ClusterProviderConfig, or run the provider with --trust-namespaced-configs",
        )
    })
}

fn check_tenant_block(keys: &TenantKeys, block: &Json) -> Result<()> {
    let mut given = block.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    if let Some((name, _)) = given.find(|(name, _)| !keys.allowed.contains(name) && !keys.required.contains(name)) {
        return Err(Error::new(format!("refused: a namespaced ProviderConfig may not set `{name}`")));
    }
    let is_blank = |value: &Json| value.is_null() || *value == "" || *value == json!([]) || *value == json!({});
    match keys.required.iter().find(|name| is_blank(&block[name])) {
        Some(name) => Err(Error::new(format!("refused: a namespaced ProviderConfig must set `{name}`"))),
        None => Ok(()),
    }
}
