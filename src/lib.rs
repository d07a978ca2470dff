//! No-fork Crossplane providers: Kubernetes controllers over a Terraform provider's own logic.
//!
//! A provider is a [`Definition`] and the kinds that it lists. A kind implements [`Terraformed`],
//! and is served by one of these:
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
//!     Definition::new("provider-random", "random.example.org")
//!         .plugin("hashicorp/random")
//!         .resource::<Pet>()
//!         .main()
//!         .await
//! }
//! ```
//!
//! # Stability
//!
//! Every name that this crate exports keeps working in later releases, and so does
//! `upjet-testkit`. The wording of a message can change.
//!
//! The crates behind this one, such as `upjet-core`, can change in any release. So can a method
//! here that takes or returns a type which only they export, such as [`Resolved::catalog`].
//!
//! [`kube`] and [`k8s_openapi`] appear in signatures, so take them from here to get the same
//! versions.

#[cfg(feature = "mimalloc")]
mod allocator;
pub mod api;
mod attribute;
mod definition;
pub mod diff;
pub mod error;
pub mod model;
mod native;
mod per_config;
pub mod program;
pub mod testing;
pub mod yaml;

pub use async_trait::async_trait;
pub use attribute::Attribute;
pub use definition::{Definition, Resolved};
#[cfg(feature = "plugin")]
pub use definition::{PluginLock, PluginSource};
#[doc(inline)]
pub use error::SetupError;
pub use k8s_openapi;
pub use kube;
pub use native::{Native, NoConfig};
pub use per_config::{FromConfig, PerConfig};
pub use serde;
pub use serde_json::{self, Value as Json, json};
pub use tokio_util::sync::CancellationToken;
#[cfg(feature = "apply")]
#[doc(inline)]
pub use upjet_apply as apply;
pub use upjet_controller::{InMemory, LogFormat, Options};
#[doc(inline)]
pub use upjet_core::{
    Block, Change, ConfigSpec, Connecter, ConnectionDetails, Desired, Error, ExternalClient, Field,
    Hook, Lookup, Managed, Observation, Outcome, Path, Provider, Result, Settings, Template,
    TenantKeys, Terraformed, Type, Value,
    settings::{ExternalName, LateInit, LookupQuery, Reference, Version},
};
pub use upjet_derive::{Attribute, Terraformed};
#[cfg(feature = "plugin")]
#[doc(inline)]
pub use upjet_terraform as terraform;

#[cfg(all(doctest, feature = "plugin"))]
#[doc = include_str!("../docs/authoring.md")]
mod authoring_guide {}

#[cfg(all(doctest, feature = "plugin"))]
#[doc = include_str!("../README.md")]
mod readme {}
