//! What a controller is allowed to do.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use upjet_core::{Catalog, Scope};

use crate::{
    config::{config_names, usage_names},
    definition::Names,
    managed,
};

const CRDS: (&str, &str) = ("apiextensions.k8s.io", "customresourcedefinitions");
const LEASES: (&str, &str) = ("coordination.k8s.io", "leases");

/// The least that the controller needs in the whole cluster.
pub(crate) fn cluster_rules(catalog: &Catalog) -> Vec<Json> {
    let reconciled = || by_group(reconciled_names(catalog));
    let core = [
        rule(CRDS, &["list", "watch"]),
        rule(
            ("", "secrets"),
            &["get", "list", "watch", "create", "patch", "delete"],
        ),
        rule(("", "events"), &["create", "patch"]),
    ];
    core.into_iter()
        .chain(rules(
            reconciled(),
            &[""],
            &["get", "list", "watch", "patch"],
        ))
        .chain(rules(reconciled(), &["/status"], &["patch"]))
        // Some clusters ask for this of whoever sets an owner reference that blocks deletion.
        .chain(rules(reconciled(), &["/finalizers"], &["update"]))
        .chain(rules(
            by_group(usage_names(catalog)),
            &[""],
            &["list", "watch", "create", "patch", "delete"],
        ))
        .collect()
}

/// The least that it needs in its own namespace.
pub(crate) fn namespace_rules() -> Vec<Json> {
    vec![rule(
        LEASES,
        &[
            "get", "list", "watch", "create", "update", "patch", "delete",
        ],
    )]
}

/// The rules of the ClusterRole that Crossplane gives this provider's package, for trying a provider under them.
pub fn crossplane_rules(catalog: &Catalog) -> Vec<Json> {
    let own = by_group(reconciled_names(catalog).chain(usage_names(catalog)));
    let finalizers = json!({"apiGroups": own.keys().collect::<Vec<_>>(), "resources": ["*/finalizers"], "verbs": ["update"]});
    let shared = [("", "secrets"), ("", "configmaps"), ("", "events"), LEASES]
        .map(|resource| rule(resource, &["*"]));
    rules(
        own,
        &["", "/status"],
        &["get", "list", "watch", "update", "patch", "create"],
    )
    .chain([finalizers, rule(CRDS, &["get", "list", "watch"])])
    .chain(shared)
    .collect()
}

type Plurals<'a> = BTreeMap<String, Vec<&'a str>>;

fn reconciled_names(catalog: &Catalog) -> impl Iterator<Item = Names<'_>> {
    let kinds = catalog
        .kinds
        .iter()
        .flat_map(|kind| Scope::ALL.map(|scope| managed::names(catalog, kind, scope)));
    kinds.chain(config_names(catalog))
}

fn by_group<'a>(kinds: impl IntoIterator<Item = Names<'a>>) -> Plurals<'a> {
    let mut groups = Plurals::new();
    kinds
        .into_iter()
        .for_each(|names| groups.entry(names.group).or_default().push(names.plural));
    groups
}

/// One rule for each group, over these subresources of its kinds.
fn rules(groups: Plurals, suffixes: &[&str], verbs: &[&str]) -> impl Iterator<Item = Json> {
    groups.into_iter().map(move |(group, plurals)| {
        let resources = plurals.iter().flat_map(|plural| {
            suffixes
                .iter()
                .map(move |suffix| format!("{plural}{suffix}"))
        });
        json!({"apiGroups": [group], "resources": resources.collect::<Vec<_>>(), "verbs": verbs})
    })
}

fn rule((group, resource): (&str, &str), verbs: &[&str]) -> Json {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}
