//! A kind of managed resource whose controller is the test.

use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::{Value, json};
use upjet_testkit::{Cluster, object};

pub(crate) const CRD: &str = include_str!("../fixtures/widget-crd.yaml");

/// One YAML document.
pub(crate) fn widget(namespace: &str, name: &str, size: u32) -> String {
    let mut widget = object("test.example.org/v1", "Widget", namespace, name);
    widget["spec"] = json!({"forProvider": {"size": size}});
    format!("---\n{widget}\n")
}

/// Reports a widget as ready and synced at `generation`, or else as failing with `error`.
pub(crate) async fn reconcile(
    client: kube::Client,
    namespace: &str,
    name: &str,
    generation: i64,
    error: Option<&str>,
) {
    let synced = if error.is_some() { "False" } else { "True" };
    let status = json!({"status": {"conditions": [
        {"type": "Ready", "status": "True", "observedGeneration": generation},
        {"type": "Synced", "status": synced, "message": error, "observedGeneration": generation},
    ]}});
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("test.example.org", "v1", "Widget"));
    let api = Api::<DynamicObject>::namespaced_with(client, namespace, &kind);
    api.patch_status(
        name,
        &PatchParams::default(),
        &Patch::<Value>::Merge(status),
    )
    .await
    .unwrap();
}

/// Installs the kind and creates `namespace`.
pub(crate) async fn prepare(cluster: &Cluster, namespace: &str) {
    cluster.apply(CRD).await.unwrap();
    cluster
        .apply_value(&object("v1", "Namespace", "", namespace))
        .await
        .unwrap();
    // Discovery lists a kind a moment after it is established. This waits for that.
    cluster
        .list("test.example.org/v1", "Widget", namespace)
        .await
        .unwrap();
}
