//! `upjet init --from-crds`.
//!
//! Infers the settings that serve the CRDs of a Go upjet provider as they are installed.

mod family;
mod fields;
mod matching;
mod naming;
mod node;
mod read;
mod references;
mod render;
#[cfg(test)]
mod tests;
mod versions;

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use upjet::{
    Error, Result, Settings,
    model::{Schema, settings::Namespaced},
    program,
};
use upjet_core::{Hooks, Kind, Mode};

pub(crate) use self::read::FILE_LIMIT_MIB;
use self::{
    family::{Family, Member},
    matching::Index,
    references::{Target, Targets},
};

type Schemas = BTreeMap<String, Arc<Schema>>;

struct Inferred {
    root: String,
    /// By Terraform type.
    kinds: BTreeMap<String, InferredKind>,
    /// Each file or CRD that is not served, and why.
    left_out: Vec<String>,
}

struct InferredKind {
    /// The name of its CRD.
    crd: String,
    settings: Settings,
    /// What could not be inferred.
    notes: Vec<String>,
}

/// A kind whose type and external name are known.
struct Matched<'a> {
    family: &'a Family<'a>,
    schema: &'a Arc<Schema>,
    settings: Settings,
    notes: Vec<String>,
}

/// Prints the `provider.yaml` for the CRDs in `folder`, and on stderr what the user should check.
pub(crate) fn print(
    folder: &Path,
    source: &str,
    root: Option<String>,
    schemas: &Schemas,
) -> Result<()> {
    let inferred = infer(folder, source, root, schemas)?;
    let _nowhere_to_report = io::stderr().write_all(inferred.report().as_bytes());
    if inferred.kinds.is_empty() {
        return Err(Error::new(format!(
            "{}: no CRD there is a managed resource of {source}",
            folder.display()
        )));
    }
    Ok(program::print(&inferred.to_yaml(source)?)?)
}

fn plugin_name(source: &str) -> String {
    source.rsplit('/').next().unwrap_or_default().to_lowercase()
}

fn infer(folder: &Path, source: &str, root: Option<String>, schemas: &Schemas) -> Result<Inferred> {
    let (crds, mut left_out) = read::folder(folder)?;
    let root = root
        .or_else(|| family::root_group(&crds, &plugin_name(source)))
        .unwrap_or_default();
    let families = family::gather(&crds, &root, &mut left_out);
    let mut matched = match_types(&families, schemas, &mut left_out);
    loop {
        let targets = matched.iter().map(Matched::as_target).collect();
        let mut kinds = BTreeMap::new();
        for kind in &matched {
            match kind.describe(&targets) {
                Ok(described) => {
                    kinds.insert(kind.schema.name().to_owned(), described);
                }
                Err(error) => left_out.push(format!("{}: {error}", kind.family.first.crd.name())),
            }
        }
        if kinds.len() == matched.len() {
            return Ok(Inferred {
                root,
                kinds,
                left_out,
            });
        }
        // Describe the rest again, because their references may point to a kind that failed.
        matched.retain(|kind| kinds.contains_key(kind.schema.name()));
    }
}

/// Gives each type to the kind that fits it best.
fn match_types<'a>(
    families: &'a [Family],
    schemas: &'a Schemas,
    left_out: &mut Vec<String>,
) -> Vec<Matched<'a>> {
    let index = Index::new(schemas);
    let mut ranked = Vec::new();
    for family in families {
        match index.best(family) {
            Some(best) => ranked.push((family, best)),
            None => left_out.push(format!(
                "{}: no resource type of the plugin has its fields",
                family.first.crd.name()
            )),
        }
    }
    ranked.sort_by(|(_, left), (_, right)| right.score.total_cmp(&left.score));
    let mut owners = BTreeMap::new();
    let mut matched = Vec::new();
    for (family, best) in ranked {
        let crd = family.first.crd;
        let type_name = best.schema.name();
        let owner = owners.entry(type_name).or_insert_with(|| crd.name());
        if *owner != crd.name() {
            left_out.push(format!(
                "{}: it resembles {type_name}, which fits {owner} better",
                crd.name()
            ));
            continue;
        }
        let mut notes = Vec::new();
        if let Some(doubt) = best.doubt {
            notes.push(format!("the type {type_name} may be wrong: {doubt}"));
        }
        let name = naming::infer(best.schema.block(), family.first.hub.sections(), &mut notes);
        let settings = Settings::new()
            .group(family.group)
            .kind(family.kind())
            .plural(&crd.names.plural);
        matched.push(Matched {
            family,
            schema: best.schema,
            settings: settings.external_name(name),
            notes,
        });
    }
    matched
}

impl Matched<'_> {
    fn as_target(&self) -> ((&str, &str), Target<'_>) {
        let target = Target {
            family: self.family,
            schema: self.schema,
            named_by: self.settings.external_name.argument.as_deref(),
        };
        ((self.family.group, self.family.kind()), target)
    }

    fn describe(&self, targets: &Targets) -> Result<InferredKind> {
        let default_kind = self.kind(&self.settings)?;
        let mut notes = self.notes.clone();
        let mut settings = self
            .in_one_scope(self.family.first, &default_kind, targets, &mut notes)?
            .evaluate_expressions();
        if let Some(second) = self.family.second {
            let other = self.in_one_scope(second, &default_kind, targets, &mut notes)?;
            settings.crd_only.extend(other.crd_only.iter().cloned());
            settings.namespaced = overrides(&settings, other);
        }
        settings.refuse_parked = self
            .family
            .members()
            .any(|member| member.crd.versions.len() > 1);
        // Fail here if the settings do not make a valid kind.
        self.kind(&settings)?;
        Ok(InferredKind {
            crd: self.family.first.crd.name(),
            settings,
            notes: without_repeats(notes),
        })
    }

    /// The settings that serve one of the kind's two CRDs.
    fn in_one_scope(
        &self,
        member: Member,
        default_kind: &Kind,
        targets: &Targets,
        notes: &mut Vec<String>,
    ) -> Result<Settings> {
        let sections = member.hub.sections();
        let found = fields::compare(&default_kind.layout, sections, targets, self.family.group);
        let mut settings = self.settings.clone().version(&member.hub.name);
        settings.fields = found.fields;
        settings.references = found.references;
        settings.crd_only = found.crd_only;
        notes.extend(found.notes);
        if member.crd.versions.len() > 1 {
            settings.versions = versions::compare(member.crd, &self.kind(&settings)?.layout, notes);
        }
        Ok(settings)
    }

    fn kind(&self, settings: &Settings) -> Result<Kind> {
        Ok(Kind::new(
            Mode::Resource,
            self.schema.clone(),
            settings.clone(),
            Hooks::default(),
        )?)
    }
}

/// Keeps the first of each set of equal notes.
fn without_repeats(notes: Vec<String>) -> Vec<String> {
    let mut distinct = Vec::new();
    for note in notes {
        if !distinct.contains(&note) {
            distinct.push(note);
        }
    }
    distinct
}

/// What turns the settings of the `cluster` scope into those of the `namespaced` one.
fn overrides(cluster: &Settings, namespaced: Settings) -> Option<Namespaced> {
    let mut overrides = Namespaced::default();
    if namespaced.version != cluster.version {
        overrides.version = namespaced.version;
    }
    if namespaced.fields != cluster.fields {
        overrides.fields = Some(namespaced.fields);
    }
    if namespaced.references != cluster.references {
        overrides.references = Some(namespaced.references);
    }
    let differs = overrides != Namespaced::default() || namespaced.versions != cluster.versions;
    overrides.versions = namespaced.versions;
    differs.then_some(overrides)
}
