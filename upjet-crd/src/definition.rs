//! What every CRD has around its schemas.

use serde_json::{Value as Json, json};
use upjet_core::Scope;

use crate::openapi::Build;

/// How the API server names a kind.
pub(crate) struct Names<'a> {
    pub(crate) group: String,
    pub(crate) kind: &'a str,
    pub(crate) plural: &'a str,
    pub(crate) scope: Scope,
}

impl Names<'_> {
    pub(crate) fn crd(&self, categories: [&str; 2], versions: Vec<Json>) -> Json {
        let spec = json!({
            "group": self.group,
            "names": {
                "categories": ["crossplane", categories[0], categories[1]],
                "kind": self.kind,
                "listKind": format!("{}List", self.kind),
                "plural": self.plural,
                "singular": self.kind.to_lowercase(),
            },
            "scope": if self.scope == Scope::Cluster { "Cluster" } else { "Namespaced" },
        });
        let metadata = json!({"name": format!("{}.{}", self.plural, self.group)});
        let header = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": metadata,
        });
        header.with("spec", spec.with("versions", versions))
    }
}

/// A served and stored version, with the status subresource if `schema` has a status.
pub(crate) fn version(name: &str, columns: Vec<Json>, schema: Json) -> Json {
    let subresources = if schema["properties"]["status"].is_null() {
        json!({})
    } else {
        json!({"status": {}})
    };
    json!({"name": name, "served": true, "storage": true, "subresources": subresources})
        .with("additionalPrinterColumns", columns)
        .with("schema", json!({}).with("openAPIV3Schema", schema))
}

pub(crate) fn column(name: &str, path: &str) -> Json {
    json!({"name": name, "type": "string", "jsonPath": path})
}

pub(crate) fn age_column() -> Json {
    column("AGE", ".metadata.creationTimestamp").with("type", "date")
}
