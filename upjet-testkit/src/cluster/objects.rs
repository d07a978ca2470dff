//! Reading and writing objects as the test's administrator.

use std::collections::BTreeMap;

use http::Method;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Cluster,
    rest::{JSON, Rest, required, tolerate},
};
use crate::{Result, error::Context};

const APPLY: &str = "fieldManager=upjet-testkit&force=true";

/// Just enough of an object to address it. `namespace` is ignored for a cluster-scoped kind.
pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

impl Cluster {
    /// Server-side applies every document of `yaml`, in order, and returns the stored objects.
    ///
    /// Missing namespaces are created, and CRDs are established when this returns.
    pub async fn apply(&self, yaml: &str) -> Result<Vec<Value>> {
        self.apply_all(&documents(yaml)?).await
    }

    /// [`apply`](Self::apply) for exactly one document.
    pub async fn apply_one(&self, yaml: &str) -> Result<Value> {
        let documents = <[Value; 1]>::try_from(documents(yaml)?);
        let [object] = documents
            .map_err(|all| format!("found {}", all.len()))
            .cannot("apply exactly one document")?;
        self.apply_value(&object).await
    }

    /// [`apply`](Self::apply) for an object built with `json!`.
    pub async fn apply_value(&self, object: &Value) -> Result<Value> {
        Ok(self
            .apply_all(std::slice::from_ref(object))
            .await?
            .remove(0))
    }

    /// Has the server validate and default every document without storing it. Missing namespaces
    /// are still created.
    pub async fn dry_run(&self, yaml: &str) -> Result<Vec<Value>> {
        self.rest()
            .apply(&documents(yaml)?, &format!("{APPLY}&dryRun=All"))
            .await
    }

    async fn apply_all(&self, objects: &[Value]) -> Result<Vec<Value>> {
        let applied = self.rest().apply(objects, APPLY).await?;
        for crd in applied
            .iter()
            .filter(|object| object["kind"] == "CustomResourceDefinition")
        {
            self.wait_condition(crd, "Established", "True").await?;
        }
        Ok(applied)
    }

    /// The object as it is now.
    pub async fn get(&self, object: &Value) -> Result<Value> {
        let rest = self.rest();
        rest.get(&rest.path_of(object).await?).await
    }

    /// The object as it is now, if it exists.
    pub async fn find(&self, object: &Value) -> Result<Option<Value>> {
        tolerate(404, self.get(object).await)
    }

    /// All objects of a kind in `namespace`, which is ignored for a cluster-scoped kind.
    pub async fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Result<Vec<Value>> {
        let rest = self.rest();
        let mut items = rest
            .items(
                &rest
                    .locate(&object(api_version, kind, namespace, ""))
                    .await?
                    .collection,
            )
            .await?;
        // Lists of built-in kinds leave these out.
        for item in &mut items {
            item["apiVersion"] = api_version.into();
            item["kind"] = kind.into();
        }
        Ok(items)
    }

    /// Applies a JSON merge patch, in which `null` removes a field, and returns the result.
    pub async fn patch(&self, object: &Value, patch: Value) -> Result<Value> {
        let rest = self.rest();
        rest.send(
            Method::PATCH,
            &rest.path_of(object).await?,
            "application/merge-patch+json",
            Some(&patch),
        )
        .await
    }

    /// Merges `status` into the object's status, as its controller would, and returns the result.
    pub async fn patch_status(&self, object: &Value, status: Value) -> Result<Value> {
        let rest = self.rest();
        let path = format!("{}/status", rest.path_of(object).await?);
        let patch = json!({"status": status});
        rest.send(
            Method::PATCH,
            &path,
            "application/merge-patch+json",
            Some(&patch),
        )
        .await
    }

    /// Asks for deletion, without waiting. An object that is already gone is fine.
    pub async fn delete(&self, object: &Value) -> Result<()> {
        let rest = self.rest();
        tolerate(
            404,
            rest.send(Method::DELETE, &rest.path_of(object).await?, JSON, None)
                .await,
        )
        .map(drop)
    }

    /// A Secret's data as text.
    pub async fn secret(&self, namespace: &str, name: &str) -> Result<BTreeMap<String, String>> {
        let action = format!("read the Secret {namespace}/{name} as text");
        let secret = Secret::deserialize(self.get(&object("v1", "Secret", namespace, name)).await?)
            .cannot(&action)?;
        let data = secret.data.into_iter().flatten();
        data.map(|(key, bytes)| Ok((key, String::from_utf8(bytes.0).cannot(&action)?)))
            .collect()
    }

    /// The core `v1` Events about the existing or deleted object with this kind, namespace and
    /// name.
    pub async fn events(&self, object: &Value) -> Result<Vec<Value>> {
        let rest = self.rest();
        let namespace = rest.locate(object).await?.namespace.unwrap_or_default();
        let kind = required(object, "/kind")?;
        let name = required(object, "/metadata/name")?;
        let about = format!(
            "involvedObject.kind={kind},involvedObject.name={name},involvedObject.namespace={namespace}"
        );
        rest.items(&format!("/api/v1/events?fieldSelector={about}"))
            .await
    }
}

impl Rest<'_> {
    async fn apply(&self, objects: &[Value], query: &str) -> Result<Vec<Value>> {
        let mut applied = Vec::new();
        let mut last_namespace = None;
        for object in objects {
            let location = self.locate(object).await?;
            if let Some(name) = &location.namespace
                && location.namespace != last_namespace
            {
                let namespace = json!({"metadata": {"name": name}});
                tolerate(
                    409,
                    self.send(Method::POST, "/api/v1/namespaces", JSON, Some(&namespace))
                        .await,
                )?;
            }
            let path = format!("{}?{query}", location.path_of(object)?);
            applied.push(
                self.send(
                    Method::PATCH,
                    &path,
                    "application/apply-patch+yaml",
                    Some(object),
                )
                .await?,
            );
            last_namespace = location.namespace;
        }
        Ok(applied)
    }

    async fn items(&self, path: &str) -> Result<Vec<Value>> {
        serde_json::from_value(self.get(path).await?["items"].take())
            .cannot(format_args!("read the list {path}"))
    }
}

fn documents(yaml: &str) -> Result<Vec<Value>> {
    // The default budget is for untrusted input, and a provider's CRDs exceed it.
    let options = serde_saphyr::options! { budget: None };
    let documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(yaml, options).cannot("parse the YAML")?;
    Ok(documents
        .into_iter()
        .filter(|document| !document.is_null())
        .collect())
}
