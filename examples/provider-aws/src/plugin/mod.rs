//! The aws plugin, configured for the partition that each resource is in.
//!
//! One plugin process serves every region of a partition, but no region of another. Go's
//! ProviderConfigs need not name theirs, so it may be known only when a call names a region.

mod account;
mod login;
mod session;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use upjet::{
    Definition, Error, Provider, Result, async_trait,
    model::{Caller, Credentials, ProviderSchema, Schema, Selection, Session},
    terraform::Plugin,
};

use self::account::Accounts;
pub(crate) use self::session::{AwsSession, REGION_PLACEHOLDER};
use crate::pod::Pod;

/// The data sources that this crate reads for itself.
const DATA_SOURCES: [&str; 3] = [
    "aws_caller_identity",
    "aws_eks_cluster",
    "aws_eks_cluster_auth",
];

/// The plugin and what is known about its provider configs. Clones share both.
#[derive(Clone)]
pub(crate) struct AwsPlugin {
    plugin: Arc<Plugin>,
    accounts: Accounts,
    data_sources: Arc<OnceLock<BTreeMap<String, Arc<Schema>>>>,
}

impl AwsPlugin {
    pub(crate) fn new(plugin: Plugin, pod: Pod) -> Self {
        Self {
            plugin: Arc::new(plugin),
            accounts: Accounts::new(pod),
            data_sources: Arc::default(),
        }
    }

    /// Makes this the source of `definition`'s kinds.
    pub(crate) fn serve(&self, definition: Definition) -> Definition {
        let accounts = self.accounts.clone();
        definition
            .provider(Arc::new(self.clone()))
            .each_resource(move |_, settings| settings.hook(accounts.clone()))
    }

    pub(crate) async fn session(
        &self,
        credentials: &Arc<Credentials>,
        caller: Option<Caller>,
    ) -> Result<AwsSession> {
        AwsSession::new(self.clone(), self.accounts.of(credentials), caller).await
    }

    fn data_source(&self, name: &str) -> Result<&Schema> {
        let schema = self.data_sources.get().and_then(|all| all.get(name));
        let missing = || Error::new(format!("the plugin has no data source {name}"));
        Ok(schema.ok_or_else(missing)?)
    }
}

#[async_trait]
impl Provider for AwsPlugin {
    async fn schema(&self, wanted: &Selection) -> Result<ProviderSchema> {
        let mut wanted = wanted.clone();
        wanted.data_sources.extend(DATA_SOURCES.map(String::from));
        let schemas = self.plugin.schema(&wanted).await?;
        self.data_sources
            .get_or_init(|| schemas.data_sources.clone());
        Ok(schemas)
    }

    async fn configure(&self, credentials: &Arc<Credentials>) -> Result<Arc<dyn Session>> {
        Ok(Arc::new(self.session(credentials, None).await?))
    }

    async fn configure_for(
        &self,
        credentials: &Arc<Credentials>,
        caller: Caller,
    ) -> Result<Arc<dyn Session>> {
        Ok(Arc::new(self.session(credentials, Some(caller)).await?))
    }

    fn has_costly_sessions(&self) -> bool {
        self.plugin.has_costly_sessions()
    }

    fn retire(&self, credentials: &Credentials) {
        for login in self.accounts.remove(credentials) {
            self.plugin.retire(&login);
        }
    }

    fn gauges(&self) -> Vec<(&'static str, u64)> {
        self.plugin.gauges()
    }

    async fn interrupt(&self) {
        self.plugin.interrupt().await;
    }

    async fn shutdown(&self) {
        self.plugin.shutdown().await;
    }
}
