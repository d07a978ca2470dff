//! Custom resource definitions, RBAC and the other manifests of an upjet provider. Nothing here
//! does I/O.
//!
//! Objects are [`serde_json::Value`]s, and the same catalog always gives the same objects.
//!
//! [`crds`] makes the CRDs of a catalog, [`Installation`] the manifests that run a provider without
//! Crossplane, and [`package_objects`] the content of a Crossplane package. [`incompatibilities`]
//! compares two versions of a CRD. A provider reaches all this through `upjet::Resolved`.

mod common;
mod compare;
mod config;
mod definition;
mod deployment;
mod fields;
mod managed;
mod openapi;
mod package;
mod pod;
mod rbac;
mod webhooks;

use serde_json::Value as Json;
use upjet_core::Catalog;

pub use self::{
    compare::{Incompatibility, incompatibilities},
    config::crds as config_crds,
    deployment::Installation,
    managed::{CrdError, managed_crd},
    package::package_objects,
    pod::IMAGE_ENVIRONMENT,
    rbac::crossplane_rules,
    webhooks::{DEFAULT_NAMESPACE, Endpoint},
};

/// Every CRD of a provider: its configs and their usages, then each kind in both scopes.
pub fn crds(catalog: &Catalog) -> Result<Vec<Json>, CrdError> {
    each_crd(catalog).collect()
}

/// The same as [`crds`], made one at a time. A kind that is refused does not end the sequence.
pub fn each_crd(catalog: &Catalog) -> impl Iterator<Item = Result<Json, CrdError>> {
    let managed = catalog.scoped_kinds();
    config::crds(catalog)
        .into_iter()
        .map(Ok)
        .chain(managed.map(|(kind, scope)| managed_crd(catalog, kind, scope)))
}

/// A k8s-openapi value as JSON.
fn to_json(value: impl k8s_openapi::serde::Serialize) -> Json {
    serde_json::to_value(value).expect("a Kubernetes object has only string keys")
}

/// `items` as the list of strings that k8s-openapi takes.
fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.to_owned()).collect()
}
