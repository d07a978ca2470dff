//! Values, schemas, the managed-resource model and the traits of upjet. Nothing here does I/O.
//!
//! Use it as `upjet::model`; the names that most providers need are also at the root of `upjet`. Items that are hidden
//! from these pages serve upjet's other crates, and can change in any release.

mod catalog;
mod change;
mod config;
mod credentials;
mod digest;
mod error;
mod external;
pub mod json;
mod kind;
#[doc(hidden)]
pub mod layout;
pub mod managed;
#[doc(hidden)]
pub mod msgpack;
pub mod names;
mod number;
mod path;
mod provider;
mod redactor;
mod schema;
pub mod settings;
mod template;
mod terraformed;
mod types;
mod value;
#[doc(hidden)]
pub mod versions;

pub use change::Change;
pub use config::{ConfigSpec, TenantKeys};
pub use credentials::{ConnectionDetails, Credentials, SecretData};
pub use error::{Diagnostic, Error, Result};
pub use external::{
    Checkpoint, Connecter, Desired, ExternalClient, Observation, Origin, Outcome, Purpose,
    Replacement, Stored,
};
pub use kind::DefinitionError;
#[doc(inline)]
pub use layout::Pattern;
pub use managed::Managed;
pub use number::{Number, ParseNumberError};
pub use path::{Path, Step};
pub use provider::{
    Applied, Identity, Instance, Plan, Provider, ProviderSchema, Selection, Session,
};
pub use schema::{Block, Field, Nested, Nesting, Schema, Shape};
pub use settings::Settings;
pub use template::{Template, TemplateError};
pub use terraformed::{Lookup, Terraformed};
pub use types::Type;
pub use value::{Map, Set, Value};

#[doc(hidden)]
pub use self::{
    catalog::{Catalog, Scope},
    config::{ConfigRules, CustomConfig},
    digest::Digest,
    kind::{Kind, Mode},
    redactor::Redactor,
    terraformed::Hooks,
};
