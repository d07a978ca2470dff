//! `upjet init --from-crds`: the settings that serve the CRDs of a Go upjet provider as they are installed.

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
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    path::Path,
    sync::Arc,
};

use upjet::{
    Error, Result, Settings,
    model::{Hooks, Kind, Mode, Schema, settings::Namespaced},
    program,
};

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
        let (targets, count) = (
            matched.iter().map(Matched::as_target).collect(),
            matched.len(),
        );
        let mut kinds = BTreeMap::new();
        for kind in &matched {
            match kind.describe(&targets) {
                Ok(described) => drop(kinds.insert(kind.schema.name().to_owned(), described)),
                Err(error) => left_out.push(format!("{}: {error}", kind.family.first.crd.name())),
            }
        }
        if kinds.len() == count {
            return Ok(Inferred {
                root,
                kinds,
                left_out,
            });
        }
        // References to the kinds that failed have lost their target.
        matched.retain(|kind| kinds.contains_key(kind.schema.name()));
    }
}

/// Gives each type to the kind that fits it best.
fn match_types<'a>(
    families: &'a [Family],
    schemas: &'a Schemas,
    left_out: &mut Vec<String>,
) -> Vec<Matched<'a>> {
    let (index, mut ranked) = (Index::new(schemas), Vec::new());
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
    let (mut owners, mut matched) = (BTreeMap::new(), Vec::new());
    for (family, best) in ranked {
        let (crd, type_name) = (family.first.crd, best.schema.name());
        let owner = owners.entry(type_name).or_insert_with(|| crd.name());
        if *owner != crd.name() {
            left_out.push(format!(
                "{}: it resembles {type_name}, which fits {owner} better",
                crd.name()
            ));
            continue;
        }
        let mut notes = Vec::from_iter(
            best.doubt
                .map(|doubt| format!("the type {type_name} may be wrong: {doubt}")),
        );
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
        let (family, named_by) = (self.family, self.settings.external_name.argument.as_deref());
        (
            (family.group, family.kind()),
            Target {
                family,
                schema: self.schema,
                named_by,
            },
        )
    }

    fn describe(&self, targets: &Targets) -> Result<InferredKind> {
        let (usual, mut notes) = (self.kind(&self.settings)?, self.notes.clone());
        let mut settings = self
            .in_one_scope(self.family.first, &usual, targets, &mut notes)?
            .evaluate_expressions();
        if let Some(second) = self.family.second {
            let other = self.in_one_scope(second, &usual, targets, &mut notes)?;
            settings.crd_only.extend(other.crd_only.iter().cloned());
            settings.namespaced = overrides(&settings, other);
        }
        settings.refuse_parked = self
            .family
            .members()
            .any(|member| member.crd.versions.len() > 1);
        self.kind(&settings)?;
        let mut seen = BTreeSet::new();
        notes.retain(|note| seen.insert(note.clone()));
        Ok(InferredKind {
            crd: self.family.first.crd.name(),
            settings,
            notes,
        })
    }

    fn in_one_scope(
        &self,
        of: Member,
        usual: &Kind,
        targets: &Targets,
        notes: &mut Vec<String>,
    ) -> Result<Settings> {
        let found = fields::compare(&usual.layout, of.hub.sections(), targets, self.family.group);
        let mut settings = self.settings.clone().version(&of.hub.name);
        (settings.fields, settings.references, settings.crd_only) =
            (found.fields, found.references, found.crd_only);
        notes.extend(found.notes);
        if of.crd.versions.len() > 1 {
            settings.versions = versions::compare(of.crd, &self.kind(&settings)?.layout, notes);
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

/// What turns the settings of the `cluster` scope into those of the `namespaced` one.
fn overrides(cluster: &Settings, namespaced: Settings) -> Option<Namespaced> {
    let mut overrides = Namespaced::default();
    overrides.version = namespaced
        .version
        .filter(|it| cluster.version.as_ref() != Some(it));
    overrides.fields = Some(namespaced.fields).filter(|it| *it != cluster.fields);
    overrides.references = Some(namespaced.references).filter(|it| *it != cluster.references);
    let differs = overrides != Namespaced::default() || namespaced.versions != cluster.versions;
    overrides.versions = namespaced.versions;
    differs.then_some(overrides)
}
