//! The vocabulary that all of upjet's crates share. Nothing here does I/O.
//!
//! | Subject | Holds |
//! |---|---|
//! | the traits | [`Terraformed`] and [`ConfigSpec`] for authors; [`Connecter`] and [`Provider`] for backends |
//! | Terraform | [`Value`], [`Type`], [`Schema`], and their codecs in [`json`] and [`msgpack`] |
//! | the model | what a provider serves: a [`Catalog`] of [`Kind`]s, with their [`settings`] and [`layout`] |
//! | the API | objects as they are in a cluster: [`managed`] resources, and what Secrets hold |
//!
//! A provider takes these names from `upjet`, which re-exports those that stay the same from one
//! release to the next.

mod api;
mod config;
mod config_mapping;
mod deferred;
mod digest;
mod error;
mod external;
mod hooks;
mod model;
mod provider;
mod terraform;
mod terraformed;

pub use self::{
    api::{
        credentials::{ConnectionDetails, Credentials, SecretData},
        managed::{self, Managed},
        redactor::Redactor,
    },
    config::{ConfigRules, ConfigSpec, CustomConfig, TenantKeys},
    deferred::Deferred,
    digest::Digest,
    error::{Diagnostic, Error, Result, Retry, Warning},
    external::{
        Checkpoint, Connecter, Desired, ExternalClient, Observation, Origin, Outcome, Purpose,
        Replacement, Search, Stored,
    },
    hooks::{Hook, Hooks},
    model::{
        catalog::{Catalog, Scope},
        kind::{DefinitionError, Kind, Mode},
        layout::{self, Pattern},
        names,
        naming::Naming,
        settings::{self, Settings},
        template::{Template, TemplateError},
        versions,
    },
    provider::{
        Applied, Caller, Identity, Instance, Listed, Plan, Provider, ProviderSchema, Selection,
        Session,
    },
    terraform::{
        change::Change,
        json, msgpack,
        number::{Number, ParseNumberError},
        path::{Path, Step},
        schema::{Block, Field, Nested, Nesting, Schema, Shape},
        types::Type,
        value::{Map, Set, Value},
    },
    terraformed::{Lookup, Terraformed},
};
pub use config_mapping::{ArgumentSource, ConfigMapping, STANDARD_SOURCES};
