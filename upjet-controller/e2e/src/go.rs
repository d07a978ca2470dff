//! Makes the writes that a Go upjet provider makes for an object whose resource exists.

use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::{Value, json};
use upjet_testkit::object;

use crate::{EXTERNAL_NAME, Result, Rig};

const THEN: &str = "2024-05-01T10:00:00Z";

/// Applies the cluster-scoped `manifest` as Go would leave it after creating the resource. Stop the
/// controller first.
pub async fn created(rig: &Rig, manifest: &Value, name: &str, at_provider: Value) -> Result<Value> {
    let object = adopted(rig, manifest, name, at_provider).await?;
    let times = json!({"crossplane.io/external-create-pending": THEN, "crossplane.io/external-create-succeeded": THEN});
    update(
        rig,
        &object,
        None,
        json!({"metadata": {"annotations": times}}),
    )
    .await
}

/// As [`created`], for a resource that Go found. An empty `name` leaves the external name out.
pub async fn adopted(rig: &Rig, manifest: &Value, name: &str, at_provider: Value) -> Result<Value> {
    let object = rig.cluster.apply_value(manifest).await?;
    let metadata = json!({
        "annotations": {EXTERNAL_NAME: Some(name).filter(|name| !name.is_empty())},
        "finalizers": ["finalizer.managedresource.crossplane.io"],
    });
    update(
        rig,
        &object,
        None,
        json!({"metadata": metadata, "spec": {"initProvider": {}}}),
    )
    .await?;
    let conditions = [("Synced", "ReconcileSuccess"), ("Ready", "Available"), ("LastAsyncOperation", "Success")]
        .map(|(name, reason)| json!({"type": name, "status": "True", "reason": reason, "lastTransitionTime": THEN}));
    rig.cluster.apply_value(&usage(rig, &object)).await?;
    update(
        rig,
        &object,
        Some("status"),
        json!({"status": {"atProvider": at_provider, "conditions": conditions}}),
    )
    .await
}

/// The provider config usage of `managed`.
pub fn usage(rig: &Rig, managed: &Value) -> Value {
    let api_version = format!("{}.example.org/v1beta1", rig.namespace);
    let mut usage = object(
        &api_version,
        "ProviderConfigUsage",
        "",
        managed["metadata"]["uid"].as_str().unwrap(),
    );
    usage["metadata"]["labels"] = json!({"crossplane.io/provider-config": "default"});
    usage["metadata"]["ownerReferences"] = owners(managed);
    usage["providerConfigRef"] = json!({"name": "default"});
    usage["resourceRef"] = json!({"apiVersion": managed["apiVersion"], "kind": managed["kind"], "name": managed["metadata"]["name"]});
    usage
}

/// Writes the connection Secret of `managed` as Go would.
pub async fn connection_secret(rig: &Rig, managed: &Value, data: &Value) -> Result<Value> {
    let name = managed["spec"]["writeConnectionSecretToRef"]["name"]
        .as_str()
        .ok_or("no connection Secret")?;
    let mut secret = object("v1", "Secret", &rig.namespace, name);
    secret["metadata"]["ownerReferences"] = owners(managed);
    secret["type"] = "connection.crossplane.io/v1alpha1".into();
    secret["stringData"] = data.clone();
    Ok(rig.cluster.apply_value(&secret).await?)
}

fn owners(managed: &Value) -> Value {
    let Value::Object(metadata) = &managed["metadata"] else {
        return json!([]);
    };
    json!([{
        "apiVersion": managed["apiVersion"], "kind": managed["kind"], "name": metadata["name"], "uid": metadata["uid"],
        "controller": true, "blockOwnerDeletion": true,
    }])
}

/// Go writes by update, never by apply, under the name of its binary.
async fn update(
    rig: &Rig,
    object: &Value,
    subresource: Option<&str>,
    patch: Value,
) -> Result<Value> {
    let object: DynamicObject = serde_json::from_value(object.clone())?;
    let kind = GroupVersionKind::try_from(object.types.ok_or("no kind")?)?;
    let api = Api::<DynamicObject>::all_with(rig.cluster.client(), &ApiResource::from_gvk(&kind));
    let name = object.metadata.name.unwrap_or_default();
    let patch = Patch::Merge(patch);
    let manager = PatchParams {
        field_manager: Some("provider".into()),
        ..PatchParams::default()
    };
    Ok(json!(match subresource {
        Some(subresource) =>
            api.patch_subresource(subresource, &name, &manager, &patch)
                .await?,
        None => api.patch(&name, &manager, &patch).await?,
    }))
}
