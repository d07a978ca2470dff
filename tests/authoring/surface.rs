//! The supported names that `upjet` takes from other crates. cargo-semver-checks does not follow
//! those, so they are listed here, where removing one stops the tests from compiling.

#![expect(unused_imports, reason = "importing them is the check")]

#[cfg(feature = "apply")]
use upjet::apply;
#[cfg(feature = "plugin")]
use upjet::terraform;
use upjet::{
    Attribute, Block, CancellationToken, Change, ConfigSpec, Connecter, ConnectionDetails, Desired,
    Error, ExternalClient, ExternalName, Field, Hook, InMemory, Json, LateInit, LogFormat, Lookup,
    LookupQuery, Managed, Observation, Options, Outcome, Path, Provider, Reference, Result,
    Settings, Template, TenantKeys, Terraformed, Type, Value, Version,
    api::{Cluster, Namespaced, Number},
    async_trait, diff,
    error::{CrdError, DefinitionError, MigrateError, RunError, WebhookError},
    json, k8s_openapi, kube, model, serde, serde_json,
    testing::{ExampleReport, Failure, ObjectReport, Report, Step, StepReport, Suite, Verdict},
};

mod of_model {
    use upjet::model::{
        Applied, Block, Change, Checkpoint, ConfigSpec, Connecter, ConnectionDetails, Credentials,
        DefinitionError, Desired, Diagnostic, Error, ExternalClient, Field, Identity, Instance,
        Lookup, Managed, Map, Nested, Nesting, Number, Observation, Origin, Outcome,
        ParseNumberError, Path, Pattern, Plan, Provider, ProviderSchema, Purpose, Replacement,
        Result, Retry, Schema, SecretData, Selection, Session, Set, Settings, Shape, Step, Stored,
        Template, TemplateError, TenantKeys, Terraformed, Type, Value,
        json::{from_block, from_plain, from_state, to_plain, to_state},
        managed::{
            Action, Condition, ConditionStatus, ConfigRef, Managed as _, Metadata, Pairs, Policies,
            SecretRef, Spec, Status, annotation,
        },
        names::{field, group_and_kind, plural},
        settings::{
            Appears, ExternalName, FieldSettings, Held, LateInit, LookupQuery, Namespaced,
            Reference, Settings as _, Timeouts, Version,
        },
    };
}

mod of_diff {
    use upjet::diff::{
        Merged, changes, filter,
        flat::{Change, Key, changes as _, filter as _},
        hold, merge,
    };
}
