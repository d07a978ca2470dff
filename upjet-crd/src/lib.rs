//! Custom resource definitions, RBAC and the other manifests of an upjet provider. Nothing here does I/O.
//!
//! Objects are [`serde_json::Value`]s, and the same catalog always gives the same objects.
//!
//! Use it through `upjet::Resolved`. All but [`CrdError`] is hidden from these pages, and can change in any release.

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

pub use managed::CrdError;
use serde_json::Value as Json;
use upjet_core::Catalog;

#[doc(hidden)]
pub use self::{
    compare::{Incompatibility, incompatibilities},
    deployment::Installation,
    managed::managed_crd,
    package::package_objects,
    rbac::crossplane_rules,
    webhooks::{DEFAULT_NAMESPACE, Endpoint},
};

/// Every CRD of a provider: its configs and their usages, then each kind in both scopes.
#[doc(hidden)]
pub fn crds(catalog: &Catalog) -> Result<Vec<Json>, CrdError> {
    each_crd(catalog).collect()
}

/// The same as [`crds`], made one at a time. A kind that is refused does not end the sequence.
#[doc(hidden)]
pub fn each_crd(catalog: &Catalog) -> impl Iterator<Item = Result<Json, CrdError>> {
    let managed = catalog.scoped_kinds();
    config::crds(catalog)
        .into_iter()
        .map(Ok)
        .chain(managed.map(|(kind, scope)| managed_crd(catalog, kind, scope)))
}
