//! Objects settle and stay quiet, and one that cannot says why.

mod aws;
mod conditions;
mod correction;
mod init_provider;
mod late_init;
mod replacement;
mod set_items;
mod settings;
mod update_loops;

use serde_json::Value;
use upjet_e2e::{Result, Rig, until};
use upjet_testkit::Postgres;

use crate::provider;

/// A provider of PostgreSQL roles. `settings` are more keys for the type in `provider.yaml`.
async fn postgres(settings: &str) -> Result<(Rig, &'static Postgres)> {
    let server = Postgres::shared().await?;
    let definition =
        format!("resources: {{postgresql_role: {{externalName: {{argument: name}}, {settings}}}}}");
    Ok((
        provider("postgresql", &definition)
            .credentials(server.provider_config())
            .start()
            .await?,
        server,
    ))
}

/// Asserts that settled objects do not change over two polls.
async fn assert_unchanged(rig: &Rig, objects: &[&Value]) -> Result {
    let mut before = Vec::new();
    for object in objects {
        before.push(rig.settled(object).await?);
    }
    rig.polls(objects, 2).await?;
    for object in before {
        assert_eq!(
            rig.cluster.get(&object).await?,
            object,
            "it changed at rest"
        );
    }
    Ok(())
}

/// The messages of the object's events with this reason.
async fn events(rig: &Rig, object: &Value, reason: &str) -> Result<Vec<String>> {
    let events = rig
        .cluster
        .events(object)
        .await?
        .into_iter()
        .filter(|event| event["reason"] == reason);
    Ok(events
        .map(|event| event["message"].as_str().unwrap_or_default().to_owned())
        .collect())
}

/// Waits for an event with this reason, and returns its message.
async fn event(rig: &Rig, object: &Value, reason: &str) -> Result<String> {
    until(reason, || async {
        Ok(!events(rig, object, reason).await?.is_empty())
    })
    .await?;
    Ok(events(rig, object, reason).await?.remove(0))
}
