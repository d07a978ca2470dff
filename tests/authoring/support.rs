//! What the tests of kinds in the group `things.test.example.org` share.

use upjet::{Definition, InMemory, Json, json};
use upjet_testkit::condition;

pub(crate) const EXTERNAL_NAME: &str = "crossplane.io/external-name";

pub(crate) fn provider() -> Definition {
    Definition::new("provider-test", "test.example.org")
}

pub(crate) fn manifest(kind: &str, name: &str, spec: Json) -> Json {
    json!({
        "apiVersion": "things.test.example.org/v1alpha1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    })
}

/// Sets the `configuration` of the provider config `name`.
pub(crate) fn configure(cluster: &InMemory, name: &str, configuration: Json) {
    let config = json!({
        "apiVersion": "test.example.org/v1beta1",
        "kind": "ProviderConfig",
        "metadata": {"name": name},
        "spec": {"credentials": {"source": "None"}, "configuration": configuration},
    });
    cluster.apply(config).unwrap();
}

/// Applies `manifest`, and returns its object once that is reconciled.
pub(crate) async fn reconciled(cluster: &InMemory, manifest: &Json) -> Json {
    cluster.apply(manifest.clone()).unwrap();
    cluster.settle().await;
    let kind = manifest["kind"].as_str().unwrap();
    let name = manifest["metadata"]["name"].as_str().unwrap();
    cluster.get(kind, name).unwrap()
}

/// `object` with its annotations and status, for another cluster to go on from.
pub(crate) fn backup(object: &Json) -> Json {
    let mut backup = object.clone();
    backup["metadata"] = json!({
        "name": object["metadata"]["name"],
        "annotations": object["metadata"]["annotations"],
    });
    backup
}

pub(crate) fn is_ready(object: &Json) -> bool {
    condition(object, "Ready")["status"] == "True"
}

/// The message of the `Synced` condition.
pub(crate) fn problem(object: &Json) -> &str {
    let message = &condition(object, "Synced")["message"];
    message.as_str().unwrap_or_default()
}
