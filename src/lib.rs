//! No-fork Crossplane providers: Kubernetes controllers over a Terraform provider's own logic.
//!
//! A provider is a [`Definition`] and the kinds that it lists. A kind implements [`Terraformed`], and is served by one
//! of these:
//!
//! | Behind the kind | You write | List it with |
//! |---|---|---|
//! | a Terraform plugin | settings and hooks, if any | [`Definition::resource`] |
//! | your create, read, update and delete | [`Native`] | [`Definition::native`] |
//! | your own client | [`Connecter`] and [`ExternalClient`] | [`Definition::external`] |
//!
//! ```no_run
//! use upjet::{Definition, Terraformed};
//!
//! #[derive(Terraformed)]
//! #[upjet(type = "random_pet")]
//! struct Pet;
//!
//! #[tokio::main]
//! async fn main() -> std::process::ExitCode {
//!     Definition::new("provider-random", "random.example.org").plugin("hashicorp/random").resource::<Pet>().main().await
//! }
//! ```

pub mod api;
mod attribute;
mod definition;
mod error;
mod native;
pub mod program;
pub mod yaml;

pub use async_trait::async_trait;
pub use attribute::Attribute;
#[cfg(feature = "plugin")]
pub use definition::PluginSource;
pub use definition::{Definition, Resolved};
pub use error::SetupError;
pub use k8s_openapi;
pub use kube;
pub use native::{Native, NoConfig};
pub use serde;
pub use serde_json::{self, Value as Json, json};
pub use tokio_util::sync::CancellationToken;
pub use tracing;
#[cfg(feature = "apply")]
pub use upjet_apply as apply;
pub use upjet_controller::{self as controller, InMemory, Options};
pub use upjet_core::{
    self as model, Block, Change, ConfigSpec, Connecter, ConnectionDetails, Desired, Error, ExternalClient, Field,
    Lookup, Managed, Observation, Outcome, Path, Provider, Result, Settings, Template, TenantKeys, Terraformed, Type,
    Value,
    settings::{ExternalName, LateInit, LookupQuery, Reference},
    versions::Version,
};
pub use upjet_crd as crd;
pub use upjet_derive::{Attribute, Terraformed};
pub use upjet_diff as diff;
#[cfg(feature = "plugin")]
pub use upjet_terraform as terraform;

#[cfg(all(doctest, feature = "plugin"))]
#[doc = include_str!("../docs/authoring.md")]
mod authoring_guide {}

#[cfg(all(doctest, feature = "plugin"))]
#[doc = include_str!("../README.md")]
mod readme {}
