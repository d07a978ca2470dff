//! The CRDs of provider configs and their usages.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use upjet_core::{Catalog, ConfigMapping, STANDARD_SOURCES, Scope, Shape, Type};

use crate::{
    common,
    definition::{Names, age_column, column, version},
    fields::{Fields, Section},
    openapi::{Build, int64, object, one_of, record, root, string, typed},
};

const VERSION: &str = "v1beta1";

pub(crate) fn config_names(catalog: &Catalog) -> [Names<'static>; 3] {
    let names = |root, kind, plural, scope| Names {
        group: catalog.root(root),
        kind,
        plural,
        scope,
    };
    [
        names(
            Scope::Cluster,
            "ProviderConfig",
            "providerconfigs",
            Scope::Cluster,
        ),
        names(
            Scope::Namespaced,
            "ProviderConfig",
            "providerconfigs",
            Scope::Namespaced,
        ),
        names(
            Scope::Namespaced,
            "ClusterProviderConfig",
            "clusterproviderconfigs",
            Scope::Cluster,
        ),
    ]
}

pub(crate) fn usage_names(catalog: &Catalog) -> [Names<'static>; 2] {
    Scope::ALL.map(|scope| Names {
        group: catalog.root(scope),
        kind: "ProviderConfigUsage",
        plural: "providerconfigusages",
        scope,
    })
}

/// The CRDs of the provider configs and their usages.
pub fn crds(catalog: &Catalog) -> Vec<Json> {
    let categories = ["provider", catalog.short_name()];
    let configs = config_names(catalog)
        .map(|names| names.crd(categories, vec![config(catalog, names.scope)]));
    let usages = usage_names(catalog).map(|names| names.crd(categories, vec![usage(names.scope)]));
    configs.into_iter().chain(usages).collect()
}

fn config(catalog: &Catalog, scope: Scope) -> Json {
    let status = object([
        ("conditions", common::conditions()),
        ("users", int64("How many objects use this config.")),
    ]);
    let schema = root([
        ("spec", config_spec(catalog, scope)),
        ("status", status.described("The config's state.")),
    ]);
    let columns = vec![
        column("READY", ".status.conditions[?(@.type=='Ready')].status"),
        age_column(),
        column("SECRET-NAME", ".spec.credentials.secretRef.name").with("priority", 1),
    ];
    version(
        VERSION,
        columns,
        schema
            .requiring(["spec"])
            .described(&format!("Configures {}.", catalog.name)),
    )
}

fn config_spec(catalog: &Catalog, scope: Scope) -> Json {
    let mut required = vec!["credentials"];
    let mut spec = match &catalog.config.custom {
        Some(custom) => {
            let needed = custom
                .layout
                .members
                .iter()
                .filter(|member| member.required);
            required.extend(
                needed
                    .map(|member| member.spec_name())
                    .filter(|name| *name != "credentials"),
            );
            Fields {
                scope,
                section: Section::ForProvider,
            }
            .object(&custom.layout)
        }
        None => {
            let free_form = typed("object").with("x-kubernetes-preserve-unknown-fields", true);
            let about =
                "Arguments of the provider block that are not secret, in Terraform's names.";
            object([("configuration", free_form.described(about))])
        }
    };
    if spec["properties"]["credentials"].is_null() {
        let mapping = &catalog.config.mapping;
        spec["properties"]["credentials"] = credentials(mapping);
        if catalog.config.custom.is_none() {
            add_mapped_fields(&mut spec, mapping, scope);
            required.retain(|_| mapping.credentials_secret_field.is_none());
        }
    }
    spec.requiring(required)
        .described("How the provider is configured.")
}

fn add_mapped_fields(spec: &mut Json, mapping: &ConfigMapping, scope: Scope) {
    if let Some(field) = &mapping.credentials_secret_field {
        let about = "Short for credentials with the source Secret.";
        spec["properties"][field] = common::secret_key(scope).described(about);
    }
    for (name, source) in &mapping.arguments {
        let Some((field, argument)) = source.spec_field().zip(mapping.argument(name)) else {
            continue;
        };
        let schema = match &argument.shape {
            _ if source.secret_field.is_some() => common::secret_key(scope),
            Shape::Value(Type::String) => typed("string"),
            Shape::Value(Type::Number) => typed("number"),
            Shape::Value(Type::Bool) => typed("boolean"),
            _ => json!({"x-kubernetes-preserve-unknown-fields": true}),
        };
        let place = field.split('.').fold(&mut *spec, |object, name| {
            object["type"] = "object".into();
            &mut object["properties"][name]
        });
        *place = schema.described(&format!("Sets the provider's {name}."));
    }
}

fn credentials(mapping: &ConfigMapping) -> Json {
    let own: BTreeSet<_> = mapping.own_sources().collect();
    let sources: Vec<_> = STANDARD_SOURCES.into_iter().chain(own).collect();
    object([
        (
            "source",
            one_of(&sources).described("Where the credentials come from."),
        ),
        (
            "secretRef",
            common::secret_key(Scope::Cluster).described("For the source Secret."),
        ),
        (
            "env",
            record([("name", string("A variable of the provider's pod."))])
                .described("For the source Environment."),
        ),
        (
            "fs",
            record([("path", string("A file in the provider's pod."))])
                .described("For the source Filesystem."),
        ),
    ])
    .requiring(["source"])
    .described("The provider's credentials.")
}

fn usage(scope: Scope) -> Json {
    let resource = object([
        ("apiVersion", string("Its group and version.")),
        ("kind", string("Its kind.")),
        ("name", string("Its name.")),
        ("uid", string("Its UID.")),
    ]);
    let schema = root([
        (
            "providerConfigRef",
            common::config_reference(scope).described("The config that is in use."),
        ),
        (
            "resourceRef",
            resource
                .requiring(["apiVersion", "kind", "name"])
                .described("The object that uses it."),
        ),
    ]);
    let columns = vec![
        age_column(),
        column("CONFIG-NAME", ".providerConfigRef.name"),
        column("RESOURCE-KIND", ".resourceRef.kind"),
        column("RESOURCE-NAME", ".resourceRef.name"),
    ];
    let about = "Records that an object uses a provider config.";
    version(
        VERSION,
        columns,
        schema
            .requiring(["providerConfigRef", "resourceRef"])
            .described(about),
    )
}
