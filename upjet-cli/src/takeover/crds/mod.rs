//! `upjet init --from-crds`: what the CRDs of a Go provider make certain.

mod attributes;
mod live;
mod matching;
mod naming;
mod read;

use std::{collections::BTreeMap, path::Path};

use upjet::{Reference, Result, Settings, model::ProviderSchema};

pub(crate) use self::read::FILE_LIMIT_MIB;
use self::{live::LiveObjects, matching::Index};
pub(super) use self::{naming::infer as external_name, read::read};
use super::{
    Inferred, Matched, Note, Target,
    family::{self, Family},
    fields::Referrer,
    node::Link,
    provider_config,
    report::Topic,
};

/// With a `cluster`, its objects confirm what the CRDs leave open.
pub(super) async fn infer(
    folder: &Path,
    plugin: &str,
    root: Option<String>,
    schemas: &ProviderSchema,
    cluster: Option<&kube::Client>,
) -> Result<Inferred> {
    let (crds, unreadable) = read(folder)?;
    let root = root.or_else(|| family::root_group(&crds, plugin));
    let mut inferred = Inferred::new(root, unreadable);
    let families = family::gather(&crds, &inferred.root, &mut inferred.left_out);
    let live = match cluster {
        Some(client) => LiveObjects::list(client, &families).await?,
        None => LiveObjects::default(),
    };
    let matched = match_types(&families, schemas, &mut inferred.left_out);
    inferred.describe(matched, &|reference: &mut Reference,
                                 link: &Link,
                                 target: &Target,
                                 from: &Referrer| {
        let (guess, is_certain) = attributes::guess(target, from);
        let shown = live.attributes(from.kind, from.path, (from.ref_field, link), target);
        // Attributes with equal values in every object, such as an ID that is the name, do alike.
        let confirmed = shown.iter().find(|it| **it == guess).or(shown.first());
        reference.attribute = confirmed.cloned().unwrap_or(guess);
        is_certain || confirmed.is_some()
    });
    inferred.config = provider_config::by_names(&crds, &inferred.root, &schemas.provider);
    Ok(inferred)
}

/// Gives each type to the kind that fits it best.
fn match_types<'a>(
    families: &'a [Family],
    schemas: &'a ProviderSchema,
    left_out: &mut Vec<Note>,
) -> Vec<Matched<'a>> {
    let index = Index::new(&schemas.resources);
    let mut ranked = Vec::new();
    for family in families {
        match index.best(family) {
            Some(best) => ranked.push((family, best)),
            None => {
                let crd = family.first.crd.name();
                let text = format!("{crd}: no resource type of the plugin has its fields");
                left_out.push(Note::new(Topic::NotInPlugin, text));
            }
        }
    }
    ranked.sort_by(|(_, left), (_, right)| right.score.total_cmp(&left.score));
    let mut owners = BTreeMap::new();
    let mut matched = Vec::new();
    for (family, best) in ranked {
        let crd = family.first.crd.name();
        let type_name = best.schema.name();
        let owner = owners.entry(type_name).or_insert_with(|| crd.clone());
        if *owner != crd {
            let text = format!("{crd}: it resembles {type_name}, which fits {owner} better");
            left_out.push(Note::new(Topic::LeftOut, text));
            continue;
        }
        let mut notes = Vec::new();
        let name = external_name(best.schema.block(), family.first.hub.sections(), &mut notes);
        let mut kind = Matched::new(
            family,
            best.schema,
            Settings::new().external_name(name),
            notes,
        );
        kind.doubt = best.doubt;
        matched.push(kind);
    }
    matched
}
