//! Keeps a provider config alive while it is in use, and says how many use it.

use std::time::Duration;

use serde_json::{Value as Json, json};
use upjet_core::managed::{Condition, Status};

use super::{Config, ConfigKey};
use crate::{
    api::{ApiError, Verb},
    engine::Engine,
};

const FINALIZER: &str = "in-use.crossplane.io";
const IN_USE: &str = "Blocking deletion while usages still exist";
/// Lets a wave of new users cost one write.
const PAUSE: Duration = Duration::from_secs(2);

/// Runs until it is dropped.
pub(crate) async fn account_for_usage(engine: &Engine) {
    loop {
        engine.configs.unaccounted.notified().await;
        let keys = std::mem::take(&mut engine.configs.state.lock().unaccounted);
        for key in keys {
            let config = engine.configs.get(&key);
            let Some(config) = config
                .filter(|config| engine.owns(config.metadata.uid.as_deref().unwrap_or_default()))
            else {
                continue;
            };
            match account(engine, &key, &config).await {
                Err(error) if !error.is_not_found() => {
                    tracing::debug!(config = %key, %error, "cannot update the provider config");
                    engine.configs.recheck(key);
                }
                _ => {}
            }
        }
        tokio::time::sleep(PAUSE).await;
    }
}

async fn account(engine: &Engine, key: &ConfigKey, config: &Config) -> Result<(), ApiError> {
    let collection = engine.configs.collection(key.kind);
    let request = |verb| collection.request(verb, key.namespace.as_deref(), &key.name);
    let deleting = config.metadata.deletion_timestamp.is_some();
    let mut users = engine
        .configs
        .state
        .lock()
        .users
        .get(key)
        .copied()
        .unwrap_or(0);
    if deleting {
        // Deleting a namespace removes its usages at once, while their objects still need the config.
        users = users.max(engine.holders_of(key));
        engine.configs.recheck(key.clone());
    }

    let mut finalizers = config.metadata.finalizers.clone().unwrap_or_default();
    let held = finalizers.iter().any(|finalizer| finalizer == FINALIZER);
    if (!held && !deleting) || (held && deleting && users == 0) {
        finalizers.retain(|finalizer| finalizer != FINALIZER);
        finalizers.extend((!held).then(|| FINALIZER.to_owned()));
        let patch = json!({"metadata": {"resourceVersion": config.metadata.resource_version, "finalizers": finalizers}});
        engine.api.send(request(Verb::Merge(patch))).await?;
    }
    if deleting && users == 0 {
        return Ok(());
    }

    let mut status: Status = serde_json::from_value(config.status.clone()).unwrap_or_default();
    let newly_blocked = deleting && !status.holds("Terminating");
    if newly_blocked {
        let mut blocked = Condition::new(
            "Terminating",
            true,
            "InUse",
            config.metadata.generation.unwrap_or(0),
            engine.now(),
        );
        blocked.message = IN_USE.into();
        status.set(blocked);
        let subject = json!({
            "apiVersion": collection.api_version(), "kind": collection.kind,
            "namespace": key.namespace, "name": key.name, "uid": config.metadata.uid,
        });
        let source =
            format!("providerconfig/{}.{}", collection.kind, collection.group).to_lowercase();
        engine
            .emit(
                subject,
                &source,
                crate::events::Event::warning("UsageAccounting", IN_USE),
                Json::Null,
            )
            .await;
    }
    if newly_blocked || config.status["users"].as_u64().unwrap_or(0) != users as u64 {
        let status = json!({"users": users, "conditions": status.conditions});
        let patch =
            crate::api::json_patch(json!([{"op": "add", "path": "/status", "value": status}]));
        engine.api.send(request(Verb::PatchStatus(patch))).await?;
    }
    Ok(())
}
