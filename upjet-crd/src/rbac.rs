//! What a controller is allowed to do.

use std::collections::BTreeMap;

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value as Json;
use upjet_core::{Catalog, Scope};

use crate::{
    config::{config_names, usage_names},
    definition::Names,
    managed, strings, to_json,
};

const CRDS: (&str, &str) = ("apiextensions.k8s.io", "customresourcedefinitions");
const SECRETS: (&str, &str) = ("", "secrets");
const CONFIG_MAPS: (&str, &str) = ("", "configmaps");
const EVENTS: (&str, &str) = ("", "events");
const LEASES: (&str, &str) = ("coordination.k8s.io", "leases");

/// The least that the controller needs in the whole cluster.
pub(crate) fn cluster_rules(catalog: &Catalog) -> Vec<PolicyRule> {
    let reconciled = by_group(reconciled_names(catalog));
    let usages = by_group(usage_names(catalog));
    let mut rules = common_rules();
    rules.extend(group_rules(
        &reconciled,
        &[""],
        &["get", "list", "watch", "patch"],
    ));
    rules.extend(group_rules(&reconciled, &["/status"], &["patch"]));
    // Some clusters require this in order to set an owner reference that blocks deletion.
    rules.extend(group_rules(&reconciled, &["/finalizers"], &["update"]));
    rules.extend(group_rules(
        &usages,
        &[""],
        &["list", "watch", "create", "patch", "delete"],
    ));
    rules
}

/// What a packaged provider needs to finish its work once Crossplane has taken its role away. The
/// rules name no kinds, so that they also hold for those of the next version.
pub(crate) fn lasting_rules(catalog: &Catalog) -> Vec<PolicyRule> {
    let groups = by_group(reconciled_names(catalog)).into_keys().collect();
    let mut rules = common_rules();
    rules.push(PolicyRule {
        api_groups: Some(groups),
        resources: Some(strings(&["*"])),
        verbs: strings(&["get", "list", "watch", "create", "update", "patch"]),
        ..Default::default()
    });
    rules
}

fn common_rules() -> Vec<PolicyRule> {
    vec![
        rule(CRDS, &["list", "watch"]),
        rule(
            SECRETS,
            &["get", "list", "watch", "create", "patch", "delete"],
        ),
        rule(EVENTS, &["get", "create", "patch"]),
    ]
}

/// The least that it needs in its own namespace.
pub(crate) fn namespace_rules() -> Vec<PolicyRule> {
    vec![rule(
        LEASES,
        &[
            "get", "list", "watch", "create", "update", "patch", "delete",
        ],
    )]
}

/// The rules of the ClusterRole that Crossplane gives this provider's package, for trying a
/// provider under them.
pub fn crossplane_rules(catalog: &Catalog) -> Vec<Json> {
    let own = by_group(reconciled_names(catalog).chain(usage_names(catalog)));
    let verbs = ["get", "list", "watch", "update", "patch", "create"];
    let mut rules = group_rules(&own, &["", "/status"], &verbs);
    rules.push(PolicyRule {
        api_groups: Some(own.into_keys().collect()),
        resources: Some(strings(&["*/finalizers"])),
        verbs: strings(&["update"]),
        ..Default::default()
    });
    rules.push(rule(CRDS, &["get", "list", "watch"]));
    for resource in [SECRETS, CONFIG_MAPS, EVENTS, LEASES] {
        rules.push(rule(resource, &["*"]));
    }
    rules.into_iter().map(to_json).collect()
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
    for names in kinds {
        groups.entry(names.group).or_default().push(names.plural);
    }
    groups
}

/// One rule for each group, over these subresources of its kinds.
fn group_rules(groups: &Plurals, suffixes: &[&str], verbs: &[&str]) -> Vec<PolicyRule> {
    let mut rules = Vec::new();
    for (group, plurals) in groups {
        let mut resources = Vec::new();
        for plural in plurals {
            for suffix in suffixes {
                resources.push(format!("{plural}{suffix}"));
            }
        }
        rules.push(PolicyRule {
            api_groups: Some(vec![group.clone()]),
            resources: Some(resources),
            verbs: strings(verbs),
            ..Default::default()
        });
    }
    rules
}

fn rule((group, resource): (&str, &str), verbs: &[&str]) -> PolicyRule {
    PolicyRule {
        api_groups: Some(strings(&[group])),
        resources: Some(strings(&[resource])),
        verbs: strings(verbs),
        ..Default::default()
    }
}
