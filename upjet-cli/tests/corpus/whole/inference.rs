//! The types and references that `init` serves, against those of the Go provider.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use upjet::{Definition, Options, PluginSource, Provider, model::Selection, yaml};

use super::{
    Checkout,
    generated::{self, GoKind, normalize},
    plugin_dir,
};
use crate::Result;

/// Hand-written Go gives these their ID as the external name, so a reference may take either.
const NAMED_BY_ID: [&str; 3] = [
    "aws_bedrockagentcore_memory",
    "aws_route53profiles_profile",
    "keycloak_role",
];

#[derive(Debug, Default)]
struct Tally {
    served: usize,
    right_references: usize,
    /// An object that needs one of these gets an error.
    unconfirmed_references: usize,
    references_to_unserved_kinds: usize,
    references_without_a_field: Vec<String>,
    wrong: Vec<String>,
}

/// The `resources` of a `provider.yaml`, which must be one that a provider can start with.
async fn resources(definition: &str, options: &Options) -> Result<Json> {
    let resolved = Definition::from_yaml(definition)?.resolve(options).await?;
    resolved.shutdown().await;
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, definition)?;
    Ok(yaml::read::<Json>(file.path(), 4)?[0]["resources"].take())
}

/// `exact` are the resources from the source, which tell whose external name is its ID.
fn tally(kinds: &[GoKind], resources: &Json, exact: &Json) -> Tally {
    let mut tally = Tally::default();
    for kind in kinds {
        let mut served = resources.as_object().into_iter().flatten();
        let found = served.find(|(_, it)| it["group"] == kind.group && it["kind"] == kind.name);
        let Some((type_name, settings)) = found else {
            continue;
        };
        if *type_name != kind.type_name {
            tally.wrong.push(format!("{} is {type_name}", kind.name));
            continue;
        }
        tally.served += 1;
        let ours = settings["references"].as_object().into_iter().flatten();
        let mut ours: BTreeMap<_, _> = ours.map(|(path, it)| (normalize(path), it)).collect();
        for (path, theirs) in &kind.references {
            let place = format!("{type_name}.{path}");
            let Some(ours) = ours.remove(path) else {
                tally.references_without_a_field.push(place);
                continue;
            };
            let Some(target) = ours["type"].as_str().filter(|it| resources[it].is_object()) else {
                tally.references_to_unserved_kinds += 1;
                continue;
            };
            let attribute = ours["attribute"].as_str().map(normalize);
            let both = [&attribute, &theirs.attribute].map(|it| it.as_deref().unwrap_or("id"));
            let name_is_id =
                exact[target]["externalName"].is_null() || NAMED_BY_ID.contains(&target);
            let is_same = attribute == theirs.attribute || (both == ["id"; 2] && name_is_id);
            if ours["unconfirmed"] == true {
                tally.unconfirmed_references += 1;
            } else if is_same && resources[target]["kind"] == theirs.kind {
                tally.right_references += 1;
            } else {
                let expected = &theirs.attribute;
                let wrong = format!("{place} is {ours}, not {} {expected:?}", theirs.kind);
                tally.wrong.push(wrong);
            }
        }
    }
    tally
}

#[tokio::test]
#[ignore = "needs checkouts in UPJET_UPSTREAMS, and their plugins in UPJET_PLUGIN_DIR"]
async fn no_type_and_no_reference_is_wrong() -> Result {
    let mut options = Options::default();
    options.plugin_dir = Some(plugin_dir()?);
    let mut faults = Vec::new();
    for (repository, plugin) in [
        ("provider-vault", "vault"),
        ("provider-keycloak", "keycloak"),
        ("provider-upjet-gcp", "google"),
        ("provider-upjet-aws", "aws"),
    ] {
        let checkout = Checkout::find(repository, plugin)?;
        let kinds = generated::kinds(&checkout.path)?;
        let plugin = PluginSource::from(checkout.source.as_str()).open(&options)?;
        let types = plugin.schema(&Selection::everything()).await?.resources;
        plugin.shutdown().await;
        let possible = kinds.iter().filter(|it| types.contains_key(&it.type_name));
        let possible = possible.count();
        let total = kinds.len();
        println!("{repository}: the plugin has {possible} of its {total} kinds");

        let exact = resources(&checkout.init("--from-source", "")?, &options).await?;
        let certain = resources(&checkout.init("--from-crds", "package/crds")?, &options).await?;
        let from_source = tally(&kinds, &exact, &exact);
        let from_crds = tally(&kinds, &certain, &exact);
        println!("  from source: {from_source:?}\n  from CRDs: {from_crds:?}");
        if possible == 0 || from_source.served * 100 < possible * 99 {
            faults.push(format!("{repository}: too few kinds are served"));
        }
        faults.extend(from_source.wrong.into_iter().chain(from_crds.wrong));
    }
    assert_eq!(faults, [""; 0]);
    Ok(())
}
