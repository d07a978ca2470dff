//! Plugins in the long run: logins expire, objects crash them, and backends hang.

mod crashes;
mod fairness;
mod logins;
mod messages;

use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, Setup};
use upjet_testkit::object;

use crate::provider;

const VAULT_KINDS: &str = "
resources:
  vault_github_team: {group: vault, kind: Team}
  vault_mount: {group: vault, kind: Mount}
  vault_policy: {group: vault, kind: Policy}
  vault_token: {group: vault, kind: Token, creationGrace: 1s}
";

fn vault_provider(block: Value) -> Setup {
    provider("vault", VAULT_KINDS).credentials(block)
}

/// Also waits until the controller has seen its provider configs. An object that it saw before them
/// would get a warning, and these tests count warnings.
async fn start(setup: Setup) -> Result<Rig> {
    let rig = setup.start().await?;
    rig.quiesce().await?;
    Ok(rig)
}

async fn create_policy(rig: &Rig, name: &str) -> Result<Value> {
    rig.settled(&apply_policy(rig, name).await?).await
}

async fn apply_policy(rig: &Rig, name: &str) -> Result<Value> {
    let fields = json!({"name": name, "policy": "path \"a\" { capabilities = [\"read\"] }"});
    rig.apply("vault/Policy", name, fields).await
}

/// The metric `upjet_plugin_<name>`.
async fn plugin_metric(rig: &Rig, name: &str) -> Result<usize> {
    let series = format!("upjet_plugin_{name}");
    Ok(rig.controller.metric(&series).await? as usize)
}

/// The messages of the object's warning events. Each failed reconcile has one.
async fn warnings(rig: &Rig, object: &Value) -> Result<Vec<String>> {
    let events = rig.cluster.events(object).await?;
    let warnings = events.iter().filter(|event| event["type"] == "Warning");
    let messages = warnings.filter_map(|event| event["message"].as_str());
    Ok(messages.map(str::to_owned).collect())
}

/// The address of the provider config of cluster-scoped objects with this name.
fn config(rig: &Rig, name: &str) -> Value {
    let api_version = format!("{}.example.org/v1beta1", rig.namespace);
    object(&api_version, "ProviderConfig", "", name)
}
