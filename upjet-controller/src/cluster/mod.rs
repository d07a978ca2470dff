//! The cluster as this process knows it: the API server, and the caches that watches keep current.

pub(crate) mod api;
mod entry;
pub(crate) mod events;
pub(crate) mod first_lists;
pub(crate) mod indexes;
pub(crate) mod objects;
pub(crate) mod places;
pub(crate) mod provider_configs;
mod raw;
pub(crate) mod secrets;
mod store;
pub(crate) mod watch;

use std::sync::Arc;

use self::{
    api::Api, events::Events, first_lists::FirstLists, objects::Objects, places::Places,
    provider_configs::ProviderConfigs, secrets::Secrets,
};
use crate::{clock::Clock, kinds::Kinds, scheduler::Scheduler};

/// The caches. Each owns its state, and wakes the objects that a change concerns.
pub(crate) struct Cluster {
    pub api: Arc<dyn Api>,
    pub objects: Objects,
    pub secrets: Arc<Secrets>,
    pub configs: ProviderConfigs,
    pub places: Places,
    pub events: Events,
    pub first_lists: FirstLists,
}

impl Cluster {
    /// `namespace` is the provider's own. With `trusts_tenants`, a namespaced ProviderConfig may
    /// set anything.
    pub(crate) fn new(
        api: Arc<dyn Api>,
        kinds: &Arc<Kinds>,
        scheduler: &Arc<Scheduler>,
        namespace: &str,
        clock: Clock,
        trusts_tenants: bool,
    ) -> Self {
        let secrets = Arc::new(Secrets::new(api.clone(), scheduler.clone()));
        let configs = ProviderConfigs::new(kinds.clone(), scheduler.clone(), trusts_tenants);
        Self {
            objects: Objects::new(
                kinds.clone(),
                scheduler.clone(),
                secrets.clone(),
                configs.rechecks.clone(),
            ),
            configs,
            places: Places::new(
                api.clone(),
                scheduler.clone(),
                namespace,
                &kinds.catalog().name,
            ),
            events: Events::new(api.clone(), clock),
            first_lists: FirstLists::default(),
            secrets,
            api,
        }
    }
}
