//! From a binary or an address to a configured connection.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::{fs::File, io::AsyncReadExt, net::UnixStream, sync::OnceCell, time::timeout};
use upjet_core::{
    Credentials, Error, ProviderSchema, Redactor, Result, Schema, Selection, Value, json,
};

use crate::{
    PluginOptions,
    connection::Connection,
    diagnostics::check,
    handshake::Handshake,
    process::Process,
    schema::{self, Profile},
    session::{CAPABILITIES, pack},
    tls::ClientIdentity,
    wire::{self, Method},
};

/// The version that we report to plugins: the first Terraform release with write-only attributes.
const TERRAFORM_VERSION: &str = "1.11.0";
/// How much of an address file is read. It is often a plugin's whole output, which keeps growing.
const ADDRESS_BYTES: u64 = 64 << 10;

/// Where a plugin's processes come from.
#[derive(Debug)]
pub(crate) enum Origin {
    /// We start them.
    Binary(PathBuf),
    /// Someone else runs one here.
    Address(Handshake),
    /// Someone else runs one, and keeps its address in this file.
    AddressFile { file: PathBuf, source: String },
}

pub(crate) struct Launcher {
    pub(crate) origin: Origin,
    pub(crate) options: PluginOptions,
    profile: OnceCell<Arc<Profile>>,
}

impl Launcher {
    pub(crate) fn new(origin: Origin, options: PluginOptions) -> Self {
        Self {
            origin,
            options,
            profile: OnceCell::new(),
        }
    }

    pub(crate) async fn schema(&self, wanted: &Selection) -> Result<ProviderSchema> {
        let (schema, profile) = self.fetch_schema(wanted).await?;
        let _ = self.profile.set(profile);
        Ok(schema)
    }

    /// A new connection, configured by `credentials`.
    pub(crate) async fn launch(
        &self,
        credentials: &Credentials,
    ) -> Result<(Connection, Arc<Profile>)> {
        let fetch = || async {
            self.fetch_schema(&Selection::default())
                .await
                .map(|(_, profile)| profile)
        };
        let profile = self.profile.get_or_try_init(fetch).await?;
        let blame_config = |error| config_error(&error, credentials);
        let config = provider_block(&profile.provider, credentials).map_err(blame_config)?;
        let connection = self.connect().await?;
        let configuring = configure(&connection, profile, &config);
        match self
            .with_timeout("answer to the configuration", configuring)
            .await
        {
            Ok(()) => Ok((connection, profile.clone())),
            Err(error) => {
                connection.abort().await;
                Err(blame_config(error))
            }
        }
    }

    /// Uses a process of its own, because a large provider keeps hundreds of megabytes of memory
    /// after this call.
    async fn fetch_schema(&self, wanted: &Selection) -> Result<(ProviderSchema, Arc<Profile>)> {
        let connection = self.connect().await?;
        let fetched = self
            .with_timeout("schema", schema::fetch(&connection, wanted))
            .await;
        connection.abort().await;
        let (schema, profile) =
            fetched.map_err(|error| self.cannot("read the schema of", &error))?;
        Ok((schema, Arc::new(profile)))
    }

    /// A new connection to a plugin that is not configured yet.
    pub(crate) async fn connect(&self) -> Result<Connection> {
        let connecting = async {
            match &self.origin {
                Origin::Binary(binary) => spawn(binary, &self.options).await,
                Origin::Address(handshake) => attach(handshake).await,
                Origin::AddressFile { file, source } => {
                    attach(&read_address(file, source).await?).await
                }
            }
        };
        let action = if matches!(self.origin, Origin::Binary(_)) {
            "start"
        } else {
            "attach to"
        };
        self.with_timeout("handshake", connecting)
            .await
            .map_err(|error| self.cannot(action, &error))
    }

    async fn with_timeout<T>(
        &self,
        awaited: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let limit = self.options.start_timeout;
        timeout(limit, work)
            .await
            .map_err(|_| Error::new(format!("the plugin gave no {awaited} within {limit:?}")))?
    }

    fn cannot(&self, action: &str, cause: &Error) -> Error {
        let place = match &self.origin {
            Origin::Binary(path) | Origin::AddressFile { file: path, .. } => path,
            Origin::Address(handshake) => &handshake.socket,
        };
        Error::new(format!(
            "cannot {action} the plugin at {}: {}",
            place.display(),
            one_line(&cause.to_string())
        ))
    }
}

async fn spawn(binary: &Path, options: &PluginOptions) -> Result<Connection> {
    let identity = ClientIdentity::generate()?;
    let (process, handshake) = Process::start(binary, &identity.pem(), options).await?;
    let certificate = handshake
        .certificate
        .ok_or_else(|| Error::new("it does not offer mutual TLS"))?;
    let socket = UnixStream::connect(&handshake.socket).await?;
    let stream = identity.secure(socket, certificate).await?;
    Connection::open(stream, handshake.protocol, Some(process)).await
}

async fn read_address(file: &Path, source: &str) -> Result<Handshake> {
    let mut start = Vec::new();
    let file = File::open(file).await?;
    file.take(ADDRESS_BYTES).read_to_end(&mut start).await?;
    let text = String::from_utf8_lossy(&start);
    Ok(Handshake::of_running(&text, source)?)
}

async fn attach(handshake: &Handshake) -> Result<Connection> {
    let socket = UnixStream::connect(&handshake.socket).await?;
    Connection::open(socket, handshake.protocol, None).await
}

fn provider_block(schema: &Schema, credentials: &Credentials) -> Result<Value> {
    let mut config = match json::from_block(schema.block(), credentials.expose())? {
        Value::Null => Value::Object(Default::default()),
        config => config,
    };
    schema.block().complete(&mut config);
    Ok(config)
}

async fn configure(connection: &Connection, profile: &Profile, config: &Value) -> Result<()> {
    let schema = &profile.provider;
    if !profile.capabilities.get_provider_schema_optional {
        connection.call::<()>(Method::SCHEMA, ()).await?;
    }
    if let Some(process) = connection.process() {
        process.seal_output();
    }
    let request = wire::ValidateProviderRequest {
        config: pack(schema, config)?,
    };
    let reply: wire::ValidateProviderResponse =
        connection.call(Method::VALIDATE_PROVIDER, request).await?;
    check(schema.ty(), reply.diagnostics)?;
    let request = wire::ConfigureRequest {
        terraform_version: TERRAFORM_VERSION.to_owned(),
        config: pack(schema, config)?,
        client_capabilities: CAPABILITIES,
    };
    let reply: wire::Diagnostics = connection.call(Method::CONFIGURE, request).await?;
    check(schema.ty(), reply.diagnostics)
}

/// A redacted error about the provider config. Attribute paths become part of the text, so that
/// they are not mistaken for paths in a managed resource.
fn config_error(error: &Error, credentials: &Credentials) -> Error {
    let mut redactor = Redactor::default();
    redactor.add_credentials(credentials);
    Error::new(format!(
        "provider config: {}",
        one_line(&redactor.redact(&error.to_string()))
    ))
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
