//! Values, schemas, the managed-resource model and the traits of upjet. Nothing here does I/O.
//!
//! Provider authors depend on the `upjet` crate, which re-exports what they need.

mod catalog;
mod change;
mod credentials;
mod digest;
mod error;
mod external;
pub mod json;
mod kind;
pub mod layout;
pub mod managed;
pub mod msgpack;
pub mod names;
mod number;
mod path;
mod provider;
mod schema;
pub mod settings;
mod template;
mod terraformed;
mod types;
mod value;
pub mod versions;

pub use catalog::{Catalog, ConfigRules, ConfigSpec, CustomConfig, Scope, TenantKeys};
pub use change::Change;
pub use credentials::{ConnectionDetails, Credentials, Redactor, SecretData};
pub use digest::Digest;
pub use error::{Diagnostic, Error, Result};
pub use external::{
    Checkpoint, Connecter, Desired, ExternalClient, Observation, Origin, Outcome, Purpose, Replacement, Stored,
};
pub use kind::{DefinitionError, Kind, Mode};
pub use managed::Managed;
pub use number::{Number, ParseNumberError};
pub use path::{Path, Step};
pub use provider::{Applied, Identity, Instance, Plan, Provider, ProviderSchema, Selection, Session};
pub use schema::{Block, Field, Nested, Nesting, Schema, Shape};
pub use settings::Settings;
pub use template::{Template, TemplateError};
pub use terraformed::{Hooks, Lookup, Terraformed};
pub use types::Type;
pub use value::{Map, Set, Value};
