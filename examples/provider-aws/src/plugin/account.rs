//! What is remembered about each provider config.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use upjet::{Hook, Managed, Result, Value, async_trait, model::Credentials};
use upjet_core::Digest;

use super::login;
use crate::{partition::Partition, pod::Pod};

/// The accounts of the provider configs that are in use.
///
/// As a [`Hook`], it tells each account which partition its objects are in.
#[derive(Clone)]
pub(crate) struct Accounts {
    pod: Arc<Pod>,
    by_credentials: Arc<Mutex<HashMap<Digest, Arc<Account>>>>,
}

/// The account that one provider config leads to.
pub(super) struct Account {
    pod: Arc<Pod>,
    credentials: Arc<Credentials>,
    /// Its partition, if the config or the pod shows it.
    pub(super) known_partition: Option<Partition>,
    /// The partition of the last object that was seen. It serves the calls that name no region,
    /// such as an import.
    last_partition: Mutex<Partition>,
    logins: Mutex<HashMap<Partition, Arc<Credentials>>>,
    /// Its ID, once something has needed that.
    pub(super) id: OnceCell<String>,
}

impl Accounts {
    pub(super) fn new(pod: Pod) -> Self {
        Self {
            pod: Arc::new(pod),
            by_credentials: Arc::default(),
        }
    }

    pub(super) fn of(&self, credentials: &Arc<Credentials>) -> Arc<Account> {
        let mut accounts = self.by_credentials.lock();
        let account = accounts.entry(credentials.digest());
        let new = || Arc::new(Account::new(credentials.clone(), self.pod.clone()));
        account.or_insert_with(new).clone()
    }

    /// Forgets an account, and returns what the plugin was configured with for it.
    pub(super) fn remove(&self, credentials: &Credentials) -> Vec<Arc<Credentials>> {
        let removed = self.by_credentials.lock().remove(&credentials.digest());
        removed.map_or_else(Vec::new, |account| {
            account.logins.lock().values().cloned().collect()
        })
    }
}

#[async_trait]
impl Hook for Accounts {
    async fn for_config(&self, credentials: &Arc<Credentials>) -> Result<Option<Arc<dyn Hook>>> {
        Ok(Some(self.of(credentials)))
    }
}

impl Account {
    fn new(credentials: Arc<Credentials>, pod: Arc<Pod>) -> Self {
        Self {
            known_partition: login::known_partition(credentials.expose(), &pod),
            last_partition: Mutex::new(Partition::STANDARD),
            logins: Mutex::default(),
            id: OnceCell::new(),
            credentials,
            pod,
        }
    }

    pub(super) fn last_partition(&self) -> Partition {
        *self.last_partition.lock()
    }

    /// What to configure the plugin with, for resources in `partition`.
    pub(super) fn login(&self, partition: Partition) -> Arc<Credentials> {
        let mut logins = self.logins.lock();
        let new = || Arc::new(self.new_login(partition));
        logins.entry(partition).or_insert_with(new).clone()
    }

    fn new_login(&self, partition: Partition) -> Credentials {
        let block = login::block_for(partition, self.credentials.expose(), &self.pod);
        self.credentials.with_block(block)
    }
}

impl Hook for Account {
    fn inject_config(&self, config: &mut Value, _: &Managed) -> Result<()> {
        if let Some(region) = config.get("region").as_str() {
            *self.last_partition.lock() = Partition::of_region(region);
        }
        Ok(())
    }
}
