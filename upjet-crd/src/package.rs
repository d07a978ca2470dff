//! The content of a Crossplane package.

use serde_json::{Value as Json, json};
use upjet_core::Catalog;

use crate::{CrdError, DEFAULT_NAMESPACE, Endpoint, each_crd};

/// The documents of `package.yaml`: the Provider, then CRDs and webhook configurations.
///
/// Crossplane points the webhooks at its own Service and CA when it installs them.
pub fn package_objects(catalog: &Catalog) -> impl Iterator<Item = Result<Json, CrdError>> {
    let provider = json!({
        "apiVersion": "meta.pkg.crossplane.io/v1",
        "kind": "Provider",
        "metadata": {"name": catalog.name},
        // The controller serves each kind once its CRD appears, so Crossplane may leave some
        // inactive.
        "spec": {"capabilities": ["SafeStart"]},
    });
    let admission = Endpoint::service(catalog, DEFAULT_NAMESPACE).admission(catalog);
    [Ok(provider)]
        .into_iter()
        .chain(each_crd(catalog))
        .chain(admission.into_iter().map(Ok))
}
