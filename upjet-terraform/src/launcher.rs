//! From a binary or an address to a configured connection.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{fs::File, io::AsyncReadExt, net::UnixStream, sync::OnceCell, time::timeout};
use upjet_core::{
    Credentials, Error, ProviderSchema, Redactor, Result, Schema, Selection, Value, Warning, json,
};

use crate::{
    PluginOptions,
    connection::Connection,
    diagnostics::{self, check},
    environment::{Environment, Tuning},
    handshake::Handshake,
    log::Log,
    process::Process,
    procfs,
    schema::{self, Profile},
    schema_file::SchemaFile,
    session::{CAPABILITIES, pack},
    tls::ClientIdentity,
    vault,
    wire::{self, Method},
};

/// The version that we report to plugins: the first Terraform release with write-only attributes.
const TERRAFORM_VERSION: &str = "1.11.0";
/// How much of an address file is read. It is often a plugin's whole output, which keeps growing.
const ADDRESS_BYTES: u64 = 64 << 10;

/// A plugin that holds this much before its first call is worth tuning.
const LARGE_PLUGIN_BYTES: u64 = 64 << 20;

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
    is_large: AtomicBool,
}

/// What a new process is for.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub(crate) credentials: &'a Credentials,
    pub(crate) needs_lasting_login: bool,
    /// Whether the plugin has yet to check the block. For aws that costs six times a start.
    pub(crate) needs_validation: bool,
    /// It will probably end after a few calls.
    pub(crate) is_brief: bool,
    /// Told, with any warnings, when the block has passed its check, and all that is left is for
    /// the plugin to log in.
    pub(crate) on_login: &'a (dyn Fn(Vec<Warning>) + Sync),
}

/// A configured process.
pub(crate) struct Launched {
    pub(crate) connection: Connection,
    pub(crate) profile: Arc<Profile>,
    /// How long it may take new calls.
    pub(crate) max_age: Duration,
    /// What it said while it logged in.
    pub(crate) warnings: Vec<Warning>,
}

impl Launcher {
    pub(crate) fn new(origin: Origin, options: PluginOptions) -> Self {
        Self {
            origin,
            options,
            profile: OnceCell::new(),
            is_large: false.into(),
        }
    }

    pub(crate) async fn schema(&self, wanted: &Selection) -> Result<ProviderSchema> {
        let (schema, profile) = self.fetch_schema(wanted).await?;
        let _ = self.profile.set(profile);
        Ok(schema)
    }

    /// Starts a process and configures it.
    pub(crate) async fn launch(&self, request: Launch<'_>) -> Result<Launched> {
        let credentials = request.credentials;
        let profile = self.profile().await?;
        let mut redactor = Redactor::default();
        redactor.add_credentials(credentials);
        let blame_config = |error| config_error(&error, &redactor);
        let mut config = provider_block(&profile.provider, credentials).map_err(blame_config)?;
        if request.needs_lasting_login {
            vault::use_lasting_login(&profile.provider, &mut config);
        }
        let tuning = match (self.is_large.load(Ordering::Relaxed), request.is_brief) {
            (false, _) => Tuning::OneCore,
            (true, true) => Tuning::Cpu,
            (true, false) => Tuning::Memory,
        };
        let ask = async |connection: &Connection, step| {
            let answer = self.with_timeout(
                "answer to the configuration",
                send(connection, profile, &config, step),
            );
            match answer.await {
                Ok(warnings) => Ok(Vec::from_iter(
                    warnings.iter().map(|it| config_warning(it, &redactor)),
                )),
                Err(error) => {
                    connection.abort().await;
                    Err(blame_config(error))
                }
            }
        };

        // The check makes much garbage, and takes twice as long where that is collected often.
        let checks_apart = request.needs_validation && tuning == Tuning::Memory;
        let first_tuning = if checks_apart { Tuning::Cpu } else { tuning };
        let mut connection = self.connect(Some(credentials), first_tuning).await?;
        ask(&connection, Step::Prepare).await?;
        let mut warnings = Vec::new();
        if request.needs_validation {
            warnings = ask(&connection, Step::Validate).await?;
        }
        if checks_apart {
            connection.abort().await;
            connection = self.connect(Some(credentials), tuning).await?;
            ask(&connection, Step::Prepare).await?;
        }
        (request.on_login)(warnings);
        Ok(Launched {
            warnings: ask(&connection, Step::Configure).await?,
            connection,
            profile: profile.clone(),
            // Half of the login's time is left for the calls that are running by then.
            max_age: vault::login_lifetime(&config)
                .map_or(self.options.max_age, |it| self.options.max_age.min(it / 2)),
        })
    }

    /// Starts a process that is never configured.
    pub(crate) async fn launch_unconfigured(&self) -> Result<(Connection, Arc<Profile>)> {
        let profile = self.profile().await?;
        let connection = self.connect(None, Tuning::Cpu).await?;
        let preparing = send(&connection, profile, &Value::Null, Step::Prepare);
        self.with_timeout("schema", preparing).await?;
        Ok((connection, profile.clone()))
    }

    async fn profile(&self) -> Result<&Arc<Profile>> {
        let fetch = || async {
            let fetched = self.fetch_schema(&Selection::default()).await;
            fetched.map(|(_, profile)| profile)
        };
        self.profile.get_or_try_init(fetch).await
    }

    async fn fetch_schema(&self, wanted: &Selection) -> Result<(ProviderSchema, Arc<Profile>)> {
        let file = self.stored_or_asked().await?;
        self.is_large.store(file.is_large, Ordering::Relaxed);
        let (schema, profile) = schema::decode(file.told, wanted)
            .map_err(|error| self.cannot("read the schema of", &error))?;
        Ok((schema, Arc::new(profile)))
    }

    pub(crate) async fn stored_or_asked(&self) -> Result<SchemaFile> {
        if let Origin::Binary(binary) = &self.origin
            && let Some(file) = SchemaFile::read_for(binary).await
        {
            return Ok(file);
        }
        // It gets a process of its own, because a large provider keeps hundreds of megabytes of
        // memory after this call.
        let connection = self.connect(None, Tuning::Nothing).await?;
        let memory = connection.pid().and_then(procfs::private_memory);
        let fetched = self
            .with_timeout("schema", schema::fetch(&connection))
            .await;
        connection.abort().await;
        let told = fetched.map_err(|error| self.cannot("read the schema of", &error))?;
        Ok(SchemaFile::new(told, memory >= Some(LARGE_PLUGIN_BYTES)))
    }

    /// A new connection to a plugin that is not configured yet, and will be by `credentials`.
    pub(crate) async fn connect(
        &self,
        credentials: Option<&Credentials>,
        tuning: Tuning,
    ) -> Result<Connection> {
        let connecting = async {
            match &self.origin {
                Origin::Binary(binary) => spawn(binary, &self.options, credentials, tuning).await,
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

    pub(crate) async fn with_timeout<T>(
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

async fn spawn(
    binary: &Path,
    options: &PluginOptions,
    credentials: Option<&Credentials>,
    tuning: Tuning,
) -> Result<Connection> {
    let identity = ClientIdentity::generate()?;
    let environment = Environment {
        options,
        has_pod_identity: credentials.is_some_and(Credentials::uses_pod_identity),
        tuning,
    };
    let log = Log::new(options.log, credentials);
    let (process, handshake) = Process::start(binary, &identity.pem(), environment, log).await?;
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

/// A step from a connection to a configured one.
#[derive(Clone, Copy)]
enum Step {
    Prepare,
    Validate,
    Configure,
}

/// Takes one step, and returns its warnings.
async fn send(
    connection: &Connection,
    profile: &Profile,
    config: &Value,
    step: Step,
) -> Result<Vec<Warning>> {
    let schema = &profile.provider;
    let diagnostics = match step {
        Step::Prepare => {
            if !profile.capabilities.get_provider_schema_optional {
                connection.call::<()>(Method::SCHEMA, ()).await?;
            }
            if let Some(process) = connection.process() {
                process.seal_output();
            }
            Vec::new()
        }
        Step::Validate => {
            let request = wire::ValidateProviderRequest {
                config: pack(schema, config)?,
            };
            let reply: wire::ValidateProviderResponse =
                connection.call(Method::VALIDATE_PROVIDER, request).await?;
            reply.diagnostics
        }
        Step::Configure => {
            let request = wire::ConfigureRequest {
                terraform_version: TERRAFORM_VERSION.to_owned(),
                config: pack(schema, config)?,
                client_capabilities: CAPABILITIES,
            };
            let reply: wire::Diagnostics = connection.call(Method::CONFIGURE, request).await?;
            reply.diagnostics
        }
    };
    let warnings = diagnostics::warnings(schema.ty(), &diagnostics).collect();
    check(schema.ty(), diagnostics)?;
    Ok(warnings)
}

/// A redacted error about the provider config. Attribute paths become part of the text, so that
/// they are not mistaken for paths in a managed resource.
fn config_error(error: &Error, redactor: &Redactor) -> Error {
    let text = one_line(&redactor.redact(&error.to_string()));
    Error::new(format!("provider config: {text}"))
}

fn config_warning(warning: &Warning, redactor: &Redactor) -> Warning {
    let diagnostic = &warning.diagnostic;
    let with_path = Error::at(diagnostic.path.clone(), &diagnostic.message);
    Warning::about_config(config_error(&with_path, redactor))
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
