//! Values, schemas, managed resources and the traits that backends implement.
//!
//! The names that most providers need are also at the root of the crate.

#[doc(inline)]
pub use upjet_core::{
    Applied, Block, Caller, Change, Checkpoint, ConfigSpec, Connecter, ConnectionDetails,
    Credentials, DefinitionError, Desired, Diagnostic, Error, ExternalClient, Field, Hook,
    Identity, Instance, Listed, Lookup, Managed, Map, Nested, Nesting, Number, Observation, Origin,
    Outcome, ParseNumberError, Path, Pattern, Plan, Provider, ProviderSchema, Purpose, Replacement,
    Result, Retry, Schema, Search, SecretData, Selection, Session, Set, Settings, Shape, Step,
    Stored, Template, TemplateError, TenantKeys, Terraformed, Type, Value, Warning,
};

/// Converts between [`Value`]s and JSON.
pub mod json {
    #[doc(inline)]
    pub use upjet_core::json::{from_block, from_plain, from_state, to_plain, to_state};
}

/// Objects as Crossplane defines them.
pub mod managed {
    #[doc(inline)]
    pub use upjet_core::managed::{
        Action, Condition, ConditionStatus, ConfigRef, Managed, Metadata, Pairs, Policies,
        SecretRef, Spec, Status, annotation,
    };
}

/// The names in manifests that follow from Terraform's names.
pub mod names {
    #[doc(inline)]
    pub use upjet_core::names::{field, group_and_kind, plural};
}

/// What an author says about one kind.
///
/// Fields are named by their Terraform names, joined by dots and without indices: `rule.port`.
pub mod settings {
    #[doc(inline)]
    pub use upjet_core::settings::{
        Appears, ExternalName, FieldSettings, Held, LateInit, LookupQuery, Namespaced, Reference,
        Settings, Timeouts, Version,
    };
}
