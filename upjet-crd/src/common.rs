//! The schemas that Crossplane shares among all kinds.

use serde_json::{Value as Json, json};
use upjet_core::Scope;

use crate::openapi::{Build, array, int64, map, object, one_of, record, string, typed};

pub(crate) fn reference(scope: Scope) -> Json {
    let properties = [
        ("name", string("The name of the target.")),
        ("policy", policy()),
    ];
    object(properties.into_iter().chain(target_namespace(scope))).requiring(["name"])
}

pub(crate) fn selector(scope: Scope) -> Json {
    let properties = [
        (
            "matchControllerRef",
            typed("boolean").described("Select only what has the same controller as this object."),
        ),
        (
            "matchLabels",
            map(typed("string")).described("Select only what has these labels."),
        ),
        ("policy", policy()),
    ];
    object(properties.into_iter().chain(target_namespace(scope)))
}

/// A whole Secret. A namespaced object can name only a Secret in its own namespace.
pub(crate) fn secret(scope: Scope) -> Json {
    record(secret_name(scope))
}

pub(crate) fn secret_key(scope: Scope) -> Json {
    record(secret_name(scope).chain([("key", string("The key in the Secret."))]))
}

pub(crate) fn config_reference(scope: Scope) -> Json {
    match scope {
        Scope::Cluster => reference(scope),
        Scope::Namespaced => record([
            ("kind", string("ProviderConfig or ClusterProviderConfig.")),
            ("name", string("The name of the provider config.")),
        ]),
    }
}

pub(crate) fn conditions() -> Json {
    let condition = object([
        (
            "lastTransitionTime",
            string("When the condition last changed.").with("format", "date-time"),
        ),
        ("message", string("The cause, for people.")),
        (
            "observedGeneration",
            int64("The generation that the condition describes."),
        ),
        ("reason", string("The cause, in one word.")),
        ("status", string("True, False or Unknown.")),
        ("type", string("What the condition is about.")),
    ]);
    array(condition.requiring(["lastTransitionTime", "reason", "status", "type"]))
        .described("The object's conditions, one of each type.")
        .with("x-kubernetes-list-type", "map")
        .with("x-kubernetes-list-map-keys", json!(["type"]))
}

fn policy() -> Json {
    let resolution = one_of(&["Required", "Optional"]).with("default", "Required");
    let resolve = one_of(&["Always", "IfNotPresent"]);
    object([
        (
            "resolution",
            resolution.described("Optional lets the object go ahead without a target."),
        ),
        (
            "resolve",
            resolve.described("Always looks the target up again although the field has a value."),
        ),
    ])
    .described("When and how strictly the target is looked up.")
}

fn target_namespace(scope: Scope) -> Option<(&'static str, Json)> {
    (scope == Scope::Namespaced).then(|| ("namespace", string("The namespace of the target.")))
}

fn secret_name(scope: Scope) -> impl Iterator<Item = (&'static str, Json)> {
    let namespace =
        (scope == Scope::Cluster).then(|| ("namespace", string("The namespace of the Secret.")));
    [("name", string("The name of the Secret."))]
        .into_iter()
        .chain(namespace)
}
