//! The supported names that `upjet` takes from other crates. cargo-semver-checks does not follow those, so they are
//! listed here, where removing one stops the tests from compiling.

#![expect(unused_imports, reason = "importing them is the check")]

#[cfg(feature = "apply")]
use upjet::apply;
#[cfg(feature = "plugin")]
use upjet::terraform;
use upjet::{
    Attribute, Block, CancellationToken, Change, ConfigSpec, Connecter, ConnectionDetails, Desired,
    Error, ExternalClient, ExternalName, Field, InMemory, Json, LateInit, LogFormat, Lookup,
    LookupQuery, Managed, Observation, Options, Outcome, Path, Provider, Reference, Result,
    Settings, Template, TenantKeys, Terraformed, Type, Value, Version,
    api::{Cluster, Namespaced, Number},
    async_trait, diff,
    error::{CrdError, DefinitionError, MigrateError, RunError, WebhookError},
    json, k8s_openapi, kube, model, serde, serde_json,
};
