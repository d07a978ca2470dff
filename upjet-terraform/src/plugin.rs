//! A provider binary as a [`Provider`].

use std::{fmt, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use upjet_core::{
    Caller, Credentials, Error, Provider, ProviderSchema, Result, Selection, Session,
};

use crate::{
    AddressError, PluginOptions,
    handshake::Handshake,
    launcher::{Launcher, Origin},
    pool::Pool,
    router::Router,
    unconfigured::Unconfigured,
};

/// A Terraform provider plugin, with a supervised process for each configuration that has work.
///
/// Processes start on first use, on the caller's Tokio runtime. After the plugin is dropped, each
/// process ends when its last session does.
pub struct Plugin {
    pool: Arc<Pool>,
}

/// The current processes of a [`Plugin`], and totals since it was made.
///
/// Processes that only fetch the schema are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PluginStats {
    /// Processes that are starting, serving or finishing.
    pub processes: u64,
    /// The IDs of those that we started and have configured.
    pub pids: Vec<u32>,
    /// Their resident memory, without the binary's pages, which they share.
    pub resident_bytes: u64,
    /// Configurations that wait for a process.
    pub waiting: u64,
    /// Attempts to start and configure a process.
    pub starts: u64,
    /// Those attempts that failed.
    pub failed_starts: u64,
    /// Processes that died, or hung and were killed.
    pub crashes: u64,
    /// Processes that were replaced because their memory grew.
    pub recycled: u64,
    /// Processes that were replaced because of their age.
    pub expired: u64,
    /// Processes that were replaced because a call failed in them.
    pub renewed: u64,
    /// Objects whose calls run apart, because they were running when a process crashed.
    pub suspects: u64,
    /// Whether starts are waiting because there is no memory for another process.
    pub is_short_of_memory: bool,
}

impl Plugin {
    /// The provider at `binary`. Nothing is run or checked before the first call.
    pub fn new(binary: PathBuf, options: PluginOptions) -> Self {
        Self::from_origin(Origin::Binary(binary), options)
    }

    /// A provider that is already running. It serves one configuration at a time, and we never
    /// stop it.
    ///
    /// `address` is its handshake line, or a `TF_REATTACH_PROVIDERS` value that holds `source`,
    /// such as `hashicorp/aws`.
    pub fn attach(
        address: &str,
        source: &str,
        options: PluginOptions,
    ) -> Result<Self, AddressError> {
        let handshake = Handshake::of_running(address, source)?;
        Ok(Self::from_origin(Origin::Address(handshake), options))
    }

    /// Like [`attach`](Self::attach), but reads the address from `file` for each new connection.
    ///
    /// Use it for a sidecar, whose socket gets a new name each time it restarts.
    pub fn attach_file(file: PathBuf, source: &str, options: PluginOptions) -> Self {
        let source = source.to_owned();
        Self::from_origin(Origin::AddressFile { file, source }, options)
    }

    /// The plugin's schemas as the content of its [schema file](crate::schema_file_of), with which
    /// no process is started to ask for them.
    pub async fn schema_file(&self) -> Result<Vec<u8>> {
        let launcher = &self.pool.launcher;
        let Origin::Binary(binary) = &launcher.origin else {
            return Err(Error::new("an attached plugin has no schema file"));
        };
        launcher.stored_or_asked().await?.write_for(binary).await
    }

    /// The current processes and totals.
    pub fn stats(&self) -> PluginStats {
        self.pool.stats()
    }

    fn from_origin(origin: Origin, options: PluginOptions) -> Self {
        Self {
            pool: Arc::new(Pool::new(Launcher::new(origin, options))),
        }
    }
}

#[async_trait]
impl Provider for Plugin {
    async fn schema(&self, wanted: &Selection) -> Result<ProviderSchema> {
        self.pool.launcher.schema(wanted).await
    }

    async fn configure(&self, credentials: &Arc<Credentials>) -> Result<Arc<dyn Session>> {
        Ok(Router::open(&self.pool, credentials, None).await?)
    }

    async fn configure_for(
        &self,
        credentials: &Arc<Credentials>,
        caller: Caller,
    ) -> Result<Arc<dyn Session>> {
        Ok(Router::open(&self.pool, credentials, Some(caller)).await?)
    }

    async fn unconfigured(&self) -> Result<Option<Arc<dyn Session>>> {
        Ok(Some(Arc::new(Unconfigured::new(self.pool.clone()))))
    }

    fn has_costly_sessions(&self) -> bool {
        true
    }

    fn retire(&self, credentials: &Credentials) {
        self.pool.retire(|key| key == credentials.digest());
    }

    fn gauges(&self) -> Vec<(&'static str, u64)> {
        let stats = self.stats();
        vec![
            ("plugin_processes", stats.processes),
            ("plugin_resident_bytes", stats.resident_bytes),
            ("plugin_waiting_configs", stats.waiting),
            ("plugin_starts_total", stats.starts),
            ("plugin_failed_starts_total", stats.failed_starts),
            ("plugin_crashes_total", stats.crashes),
            ("plugin_recycled_total", stats.recycled),
            ("plugin_expired_total", stats.expired),
            ("plugin_renewed_total", stats.renewed),
            ("plugin_suspects", stats.suspects),
            ("plugin_short_of_memory", stats.is_short_of_memory.into()),
        ]
    }

    async fn interrupt(&self) {
        self.pool.interrupt().await;
    }

    async fn shutdown(&self) {
        self.pool.shutdown().await;
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        self.pool.retire(|_| true);
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Plugin")
            .field(&self.pool.launcher.origin)
            .finish()
    }
}
