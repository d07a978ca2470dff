//! The CRDs of provider configs and their usages.

use serde_json::Value as Json;
use upjet_core::{Catalog, Scope};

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

pub(crate) fn crds(catalog: &Catalog) -> Vec<Json> {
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
        spec["properties"]["credentials"] = credentials();
    }
    spec.requiring(required)
        .described("How the provider is configured.")
}

fn credentials() -> Json {
    let sources = [
        "None",
        "Secret",
        "InjectedIdentity",
        "Environment",
        "Filesystem",
    ];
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
