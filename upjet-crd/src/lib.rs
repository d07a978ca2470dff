//! Custom resource definitions, RBAC and the other manifests of an upjet provider. Nothing here does I/O.
//!
//! Objects are [`serde_json::Value`]s, and the same catalog always gives the same objects.

mod common;
mod compare;
mod config;
mod definition;
mod deployment;
mod fields;
mod managed;
mod openapi;
mod package;
mod rbac;
mod webhooks;

pub use compare::{Incompatibility, incompatibilities};
pub use deployment::Installation;
pub use managed::{CrdError, managed_crd};
pub use package::package_objects;
pub use rbac::crossplane_rules;
use serde_json::Value as Json;
use upjet_core::Catalog;
pub use webhooks::{DEFAULT_NAMESPACE, Endpoint};

/// Every CRD of a provider: its configs and their usages, then each kind in both scopes.
pub fn crds(catalog: &Catalog) -> Result<Vec<Json>, CrdError> {
    each_crd(catalog).collect()
}

/// The same as [`crds`], made one at a time. A kind that is refused does not end the sequence.
pub fn each_crd(catalog: &Catalog) -> impl Iterator<Item = Result<Json, CrdError>> {
    let managed = catalog.scoped_kinds();
    config::crds(catalog).into_iter().map(Ok).chain(managed.map(|(kind, scope)| managed_crd(catalog, kind, scope)))
}
