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
//!
//! # Stability
//!
//! What these pages show keeps working in later releases, and so does `upjet-testkit`. Items that are hidden from them
//! serve upjet's own crates and command, and can change in any release. So can the wording of a message.
//!
//! Take [`kube`] and [`k8s_openapi`] from here, for they appear in signatures.

pub mod api;
mod attribute;
mod definition;
pub mod error;
mod native;
mod per_config;
pub mod program;
pub mod yaml;

pub use async_trait::async_trait;
pub use attribute::Attribute;
#[cfg(feature = "plugin")]
pub use definition::PluginSource;
pub use definition::{Definition, Resolved};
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
#[doc(hidden)]
pub use upjet_controller as controller;
pub use upjet_controller::{InMemory, LogFormat, Options};
#[doc(inline)]
pub use upjet_core as model;
#[doc(inline)]
pub use upjet_core::{
    Block, Change, ConfigSpec, Connecter, ConnectionDetails, Desired, Error, ExternalClient, Field,
    Lookup, Managed, Observation, Outcome, Path, Provider, Result, Settings, Template, TenantKeys,
    Terraformed, Type, Value,
    settings::{ExternalName, LateInit, LookupQuery, Reference, Version},
};
#[doc(hidden)]
pub use upjet_crd as crd;
pub use upjet_derive::{Attribute, Terraformed};
#[doc(inline)]
pub use upjet_diff as diff;
#[cfg(feature = "plugin")]
#[doc(inline)]
pub use upjet_terraform as terraform;

#[cfg(all(doctest, feature = "plugin"))]
#[doc = include_str!("../docs/authoring.md")]
mod authoring_guide {}

#[cfg(all(doctest, feature = "plugin"))]
#[doc = include_str!("../README.md")]
mod readme {}
