//! Keeps a provider config from being deleted while it is in use, and says in its status how many
//! use it and whether it works.

use std::time::Duration;

use serde_json::json;
use upjet_core::managed::{Condition, Status};

use super::{ConfigKey, ProviderConfig, ProviderConfigs};
use crate::{
    clock::Clock,
    cluster::{
        api::{Api, ApiError, Request, Verb},
        events::Events,
        first_lists::{FirstLists, Watched},
        objects::Objects,
    },
    kinds::Kinds,
    lifecycle::{conditions::Event, config_health::Health},
    scheduler::Replica,
};

const FINALIZER: &str = "in-use.crossplane.io";
const READY: &str = "Ready";
const IN_USE: &str = "Blocking deletion while usages still exist";
/// The pause between rounds, which lets a wave of new users cost one write.
const PAUSE: Duration = Duration::from_secs(2);

/// Writes the finalizer and the status of provider configs.
pub(crate) struct Accountant<'a> {
    pub api: &'a dyn Api,
    pub configs: &'a ProviderConfigs,
    pub objects: &'a Objects,
    pub kinds: &'a Kinds,
    pub first_lists: &'a FirstLists,
    pub events: &'a Events,
    pub replica: &'a Replica,
    pub clock: &'a Clock,
}

impl Accountant<'_> {
    /// Runs until it is dropped.
    pub(crate) async fn run(&self) {
        loop {
            for key in self.configs.rechecks.next().await {
                let Some(config) = self.configs.get(&key) else {
                    continue;
                };
                if !self
                    .replica
                    .may_start(config.metadata.uid.as_deref().unwrap_or_default())
                {
                    continue;
                }
                if let Err(error) = self.account(&key, &config).await {
                    tracing::debug!(config = %key, %error, "cannot update the provider config");
                    self.configs.rechecks.add([key]);
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn account(&self, key: &ConfigKey, config: &ProviderConfig) -> Result<(), ApiError> {
        let is_deleting = config.metadata.deletion_timestamp.is_some();
        if !self.can_count_users(key, is_deleting) {
            self.configs.rechecks.add([key.clone()]);
            return Ok(());
        }
        let mut users = self.configs.count_usages(key);
        if is_deleting {
            // Deleting a namespace removes its usages at once, while their objects still need the
            // config. Nothing tells us when those objects go, so we keep looking.
            users = users.max(self.objects.count_users_of(key));
            self.configs.rechecks.add([key.clone()]);
        }
        let current = config.metadata.finalizers.as_deref().unwrap_or_default();
        if let Some(finalizers) = changed_finalizers(current, is_deleting, users) {
            let version = &config.metadata.resource_version;
            let metadata = json!({"resourceVersion": version, "finalizers": finalizers});
            self.send(key, Verb::Merge(json!({"metadata": metadata})))
                .await?;
        }
        if is_deleting && users == 0 {
            return Ok(());
        }

        let stored = config.parsed_status();
        let mut status = stored.clone();
        let generation = config.metadata.generation.unwrap_or(0);
        self.set_ready(&mut status, key, users, generation);
        let is_newly_blocked = is_deleting && !status.holds("Terminating");
        if is_newly_blocked {
            let mut blocked =
                Condition::new("Terminating", true, "InUse", generation, self.clock.now());
            blocked.message = IN_USE.into();
            status.set(blocked);
            self.events
                .emit(
                    self.configs.subject(key, config),
                    Event::warning("UsageAccounting", IN_USE),
                )
                .await;
        }
        // To Argo CD a count alone is healthy, and an empty list of conditions is not.
        let has_empty_list = config.status["conditions"] == json!([]);
        if status != stored || config.status["users"] != users || has_empty_list {
            let mut json = json!({"users": users});
            if !status.conditions.is_empty() {
                json["conditions"] = json!(status.conditions);
            }
            self.send(key, Verb::replace_status(json, None)).await?;
        }
        Ok(())
    }

    /// A deletion rests on the objects too, as their usages may have gone first.
    fn can_count_users(&self, key: &ConfigKey, is_deleting: bool) -> bool {
        let scope = key.kind.scope();
        let kinds = self.kinds.iter().take_while(|_| is_deleting);
        let kinds = kinds.filter(|kind| kind.id.scope == scope);
        let objects = kinds.map(|kind| Watched::Objects(kind.id));
        let needed = objects.chain([Watched::Usages(scope)]);
        let own = Watched::Configs(key.kind);
        self.first_lists.wait(own, needed).is_none()
    }

    async fn send(&self, key: &ConfigKey, verb: Verb) -> Result<(), ApiError> {
        let resource = self.configs.resource(key.kind);
        let request = Request::new(verb, resource, key.namespace.as_deref(), &key.name);
        self.api.send(request).await.map(drop)
    }

    fn set_ready(&self, status: &mut Status, key: &ConfigKey, users: usize, generation: i64) {
        let ready =
            |holds, reason| Condition::new(READY, holds, reason, generation, self.clock.now());
        match self.objects.tally(key).health(users) {
            Health::Unused => status.conditions.retain(|it| it.r#type != READY),
            Health::Works => status.set(ready(true, "Available")),
            Health::Fails => {
                let current = status.condition(READY).map_or("", |it| &it.message);
                let mut failing = ready(false, "Unavailable");
                failing.message = self.objects.complaint(key, current);
                status.set(failing);
            }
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
