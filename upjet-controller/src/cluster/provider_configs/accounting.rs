//! Keeps a provider config from being deleted while it is in use, and says how many use it.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::ObjectReference;
use serde_json::json;
use upjet_core::managed::{Condition, Status};

use super::{ConfigKey, ProviderConfig, ProviderConfigs};
use crate::{
    clock::Clock,
    cluster::{
        api::{Api, ApiError, Request, Verb},
        events::{EventSubject, Events},
        objects::Objects,
    },
    lifecycle::conditions::Event,
    scheduler::Replica,
};

const FINALIZER: &str = "in-use.crossplane.io";
const IN_USE: &str = "Blocking deletion while usages still exist";
/// The pause between rounds, which lets a wave of new users cost one write.
const PAUSE: Duration = Duration::from_secs(2);

/// Writes the finalizer and the status of provider configs.
pub(crate) struct Accountant<'a> {
    pub api: &'a dyn Api,
    pub configs: &'a ProviderConfigs,
    pub objects: &'a Objects,
    pub events: &'a Events,
    pub replica: &'a Replica,
    pub clock: &'a Clock,
}

impl Accountant<'_> {
    /// Runs until it is dropped.
    pub(crate) async fn run(&self) {
        loop {
            for key in self.configs.next_rechecks().await {
                let Some(config) = self.configs.get(&key) else {
                    continue;
                };
                if !self
                    .replica
                    .may_start(config.metadata.uid.as_deref().unwrap_or_default())
                {
                    continue;
                }
                if let Err(error) = self.account(&key, &config).await
                    && !error.is_not_found()
                {
                    tracing::debug!(config = %key, %error, "cannot update the provider config");
                    self.configs.recheck([key]);
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn account(&self, key: &ConfigKey, config: &ProviderConfig) -> Result<(), ApiError> {
        let is_deleting = config.metadata.deletion_timestamp.is_some();
        let mut users = self.configs.count_usages(key);
        if is_deleting {
            // Deleting a namespace removes its usages at once, while their objects still need the
            // config. Nothing tells us when those objects go, so we keep looking.
            users = users.max(self.objects.count_users_of(key));
            self.configs.recheck([key.clone()]);
        }
        let current = config.metadata.finalizers.as_deref().unwrap_or_default();
        if let Some(finalizers) = changed_finalizers(current, is_deleting, users) {
            let metadata = json!({"resourceVersion": config.metadata.resource_version, "finalizers": finalizers});
            self.send(key, Verb::Merge(json!({"metadata": metadata})))
                .await?;
        }
        if is_deleting && users == 0 {
            return Ok(());
        }

        let mut status: Status = serde_json::from_value(config.status.clone()).unwrap_or_default();
        let is_newly_blocked = is_deleting && !status.holds("Terminating");
        if is_newly_blocked {
            let generation = config.metadata.generation.unwrap_or(0);
            let mut blocked =
                Condition::new("Terminating", true, "InUse", generation, self.clock.now());
            blocked.message = IN_USE.into();
            status.set(blocked);
            self.events
                .emit(
                    self.subject(key, config),
                    Event::warning("UsageAccounting", IN_USE),
                )
                .await;
        }
        if is_newly_blocked || config.status["users"].as_u64().unwrap_or(0) != users as u64 {
            let status = json!({"users": users, "conditions": status.conditions});
            self.send(key, Verb::replace_status(status, None)).await?;
        }
        Ok(())
    }

    async fn send(&self, key: &ConfigKey, verb: Verb) -> Result<(), ApiError> {
        let resource = self.configs.resource(key.kind);
        let request = Request::new(verb, resource, key.namespace.as_deref(), &key.name);
        self.api.send(request).await.map(drop)
    }

    fn subject(&self, key: &ConfigKey, config: &ProviderConfig) -> EventSubject {
        let resource = self.configs.resource(key.kind);
        EventSubject {
            object: ObjectReference {
                api_version: Some(resource.api_version.clone()),
                kind: Some(resource.kind.clone()),
                namespace: key.namespace.clone(),
                name: Some(key.name.clone()),
                uid: config.metadata.uid.clone(),
                ..ObjectReference::default()
            },
            component: format!("providerconfig/{}.{}", resource.kind, resource.group)
                .to_lowercase(),
            annotations: BTreeMap::new(),
        }
    }
}

/// The finalizers that a config should have, if they are not the `current` ones.
fn changed_finalizers(current: &[String], is_deleting: bool, users: usize) -> Option<Vec<&str>> {
    let others = current
        .iter()
        .map(String::as_str)
        .filter(|name| *name != FINALIZER);
    let has_ours = current.iter().any(|name| name == FINALIZER);
    match (has_ours, is_deleting) {
        (false, false) => Some(others.chain([FINALIZER]).collect()),
        (true, true) if users == 0 => Some(others.collect()),
        _ => None,
    }
}
