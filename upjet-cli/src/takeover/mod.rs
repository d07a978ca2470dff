//! `upjet init --from-source` and `--from-crds`: the settings that serve the kinds of a Go upjet
//! provider as they are installed.

mod crd;
mod crds;
mod family;
mod fields;
mod node;
mod parallel;
mod provider_config;
mod render;
mod report;
mod source;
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
    Error, Reference, Result, Settings,
    model::{ProviderSchema, Schema, settings::Namespaced},
    program,
};
use upjet_core::{ConfigMapping, Hooks, Kind, Mode, layout::Layout};

pub(crate) use self::{crds::FILE_LIMIT_MIB, source::pinned_version};
use self::{
    family::{Family, Member},
    fields::Referrer,
    node::Link,
    report::{Note, Topic},
};

/// Where the facts about a Go provider are.
pub(crate) enum Origin<'a> {
    Source(&'a Path),
    /// With the cluster whose objects can confirm them.
    Crds(&'a Path, Option<kube::Client>),
}

/// The Terraform provider.
pub(crate) struct Plugin {
    pub source: String,
    pub version: Option<String>,
    pub schemas: ProviderSchema,
}

#[derive(Default)]
struct Inferred {
    root: String,
    config: ConfigMapping,
    /// By Terraform type.
    kinds: BTreeMap<String, InferredKind>,
    /// The kinds whose type is a guess.
    doubtful: BTreeMap<String, InferredKind>,
    /// Each file or CRD that is not served, and why.
    left_out: Vec<Note>,
}

struct InferredKind {
    /// Such as `Role.iam`.
    name: String,
    settings: Settings,
    /// What could not be inferred.
    notes: Vec<Note>,
}

/// A kind whose type and external name are known.
struct Matched<'a> {
    family: &'a Family<'a>,
    schema: &'a Arc<Schema>,
    settings: Settings,
    notes: Vec<Note>,
    /// Why the type may be wrong.
    doubt: Option<String>,
}

/// The kinds that have a type, by group and kind.
type Targets<'a> = BTreeMap<(&'a str, &'a str), Target<'a>>;

/// A kind that references can point to.
struct Target<'a> {
    family: &'a Family<'a>,
    schema: &'a Schema,
    layout: Layout,
    /// The argument that its external name fills.
    named_by: Option<&'a str>,
    /// It is served only once the user has confirmed its type.
    is_doubtful: bool,
}

/// Says in a reference what it takes from its target, and returns whether that is certain.
type Describer<'a> = dyn Fn(&mut Reference, &Link, &Target, &Referrer) -> bool + 'a;

/// Prints the `provider.yaml`, and on stderr what the user should check.
pub(crate) async fn print(origin: Origin<'_>, plugin: &Plugin, root: Option<String>) -> Result<()> {
    let (name, schemas) = (plugin.name(), &plugin.schemas);
    let (folder, inferred) = match origin {
        Origin::Source(folder) => (folder, source::infer(folder, &name, root, schemas)?),
        Origin::Crds(folder, cluster) => (
            folder,
            crds::infer(folder, &name, root, schemas, cluster.as_ref()).await?,
        ),
    };
    let _nowhere_to_report = io::stderr().write_all(inferred.report().as_bytes());
    if inferred.kinds.is_empty() && inferred.doubtful.is_empty() {
        return Err(Error::new(format!(
            "{}: no CRD there is a managed resource of {}",
            folder.display(),
            plugin.source
        )));
    }
    Ok(program::print(&inferred.to_yaml(plugin)?)?)
}

impl Plugin {
    fn name(&self) -> String {
        self.source
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_lowercase()
    }
}

impl Inferred {
    /// `unreadable` says what is wrong with each file that could not be read.
    fn new(root: Option<String>, unreadable: Vec<String>) -> Self {
        let notes = unreadable.into_iter();
        Self {
            root: root.unwrap_or_default(),
            left_out: notes.map(|it| Note::new(Topic::Unreadable, it)).collect(),
            ..Self::default()
        }
    }

    /// Fills in the settings of each kind, or why it is left out.
    fn describe(&mut self, mut matched: Vec<Matched>, describer: &Describer) {
        loop {
            let targets = matched.iter().filter_map(Matched::as_target).collect();
            let mut kinds = BTreeMap::new();
            let mut failed = Vec::new();
            for kind in &matched {
                let crd = kind.family.first.crd.name();
                let type_name = kind.schema.name();
                let problem = match kind.describe(&targets, describer) {
                    Ok(_) if kinds.contains_key(type_name) => {
                        format!("another kind has {type_name}")
                    }
                    Ok(described) => {
                        kinds.insert(type_name.to_owned(), described);
                        continue;
                    }
                    Err(error) => error.to_string(),
                };
                self.left_out
                    .push(Note::new(Topic::LeftOut, format!("{crd}: {problem}")));
                failed.push(crd);
            }
            if failed.is_empty() {
                self.kinds = kinds;
                break;
            }
            // Describe the rest again, because their references may point to a kind that failed.
            matched.retain(|kind| !failed.contains(&kind.family.first.crd.name()));
        }
        for kind in &matched {
            if let Some(doubt) = &kind.doubt {
                let (crd, type_name) = (kind.family.first.crd.name(), kind.schema.name());
                let text = format!("{crd}: it may be {type_name}, but {doubt}");
                self.left_out.push(Note::new(Topic::DoubtfulType, text));
                self.doubtful.extend(self.kinds.remove_entry(type_name));
            }
        }
    }
}

impl<'a> Matched<'a> {
    fn new(
        family: &'a Family<'a>,
        schema: &'a Arc<Schema>,
        settings: Settings,
        notes: Vec<Note>,
    ) -> Self {
        let plural = &family.first.crd.names.plural;
        Self {
            settings: settings
                .group(family.group)
                .kind(family.kind())
                .plural(plural),
            family,
            schema,
            notes,
            doubt: None,
        }
    }

    fn as_target(&self) -> Option<((&str, &str), Target<'_>)> {
        let target = Target {
            family: self.family,
            schema: self.schema,
            layout: self.kind(&self.settings).ok()?.layout.glance().into_owned(),
            named_by: self.settings.external_name.argument.as_deref(),
            is_doubtful: self.doubt.is_some(),
        };
        Some(((self.family.group, self.family.kind()), target))
    }

    fn describe(&self, targets: &Targets, describer: &Describer) -> Result<InferredKind> {
        let layout = self.kind(&self.settings)?.layout;
        let mut notes = self.notes.clone();
        let mut in_scope = |member: Member| {
            let kind = (self.family.group, self.family.kind());
            let found = fields::compare(&layout, member.hub.sections(), kind, targets, describer);
            self.in_one_scope(member, found, &mut notes)
        };
        let mut settings = in_scope(self.family.first)?.evaluate_expressions();
        if let Some(second) = self.family.second {
            let other = in_scope(second)?;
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
            name: format!("{}.{}", self.family.kind(), self.family.group),
            settings,
            notes: without_repeats(notes),
        })
    }

    /// The settings that serve one of the kind's two CRDs.
    fn in_one_scope(
        &self,
        member: Member,
        found: fields::Differences,
        notes: &mut Vec<Note>,
    ) -> Result<Settings> {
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

/// Only the letters and digits, in lower case, so that `role_arn` and `roleARN` are equal.
fn normalize(name: &str) -> String {
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

/// Keeps the first of each set of equal notes.
fn without_repeats(notes: Vec<Note>) -> Vec<Note> {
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
