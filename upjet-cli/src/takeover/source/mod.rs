//! `upjet init --from-source`: what a checkout of a Go provider states.

mod configuration;
mod evaluate;
mod external_names;
mod extractors;
mod kinds;
mod packages;
mod setup;
mod syntax;
#[cfg(test)]
mod tests;
mod types;

use std::{fs, path::Path};

use upjet::{Error, Reference, Result, Settings, model::ProviderSchema};

use self::{
    configuration::{Configuration, Configurations},
    packages::{Module, Names},
};
use super::{
    Inferred, Matched, Note, Target, crds,
    family::{self, Family},
    fields::Referrer,
    node::Link,
    provider_config,
    report::Topic,
};

/// The version of the plugin that the checkout's Makefile names.
pub(crate) fn pinned_version(folder: &Path) -> Option<String> {
    let makefile = fs::read_to_string(folder.join("Makefile")).ok()?;
    makefile.lines().find_map(|line| {
        let (left, version) = line.split_once('=')?;
        let name = left
            .trim_end_matches([':', '?', ' '])
            .split_whitespace()
            .last()?;
        let version = version.split_whitespace().next()?.trim_start_matches('v');
        let is_version = version.starts_with(|c: char| c.is_ascii_digit());
        (name == "TERRAFORM_PROVIDER_VERSION" && is_version).then(|| version.into())
    })
}

pub(super) fn infer(
    folder: &Path,
    plugin: &str,
    root: Option<String>,
    schemas: &ProviderSchema,
) -> Result<Inferred> {
    if !folder.join("apis").is_dir() {
        let problem = "it is no checkout of a Go upjet provider, as it has no folder `apis`";
        return Err(Error::new(format!("{}: {problem}", folder.display())));
    }
    let mut unreadable = Vec::new();
    let module = Module::read(folder, &mut unreadable);
    let crds = kinds::read(folder, &module, &mut unreadable)?;
    if crds.iter().all(|crd| crd.terraform_type.is_none()) {
        let cause = unreadable.first().map_or("", String::as_str);
        return Err(Error::new(format!(
            "{}: it is no provider that upjet generated, as `apis` has no kind with a Terraform type {cause}",
            folder.display()
        )));
    }
    let names = Names::of(&module);
    let mut configurations = configuration::read(&names);
    let config_folder = folder.join("config");
    configurations.any_name_may_differ |= unreadable
        .iter()
        .any(|it| it.starts_with(&*config_folder.to_string_lossy()));

    let root = root.or_else(|| family::root_group(&crds, plugin));
    let mut inferred = Inferred::new(root, unreadable);
    inferred.left_out.append(&mut configurations.notes);
    let families = family::gather(&crds, &inferred.root, &mut inferred.left_out);
    let mut matched = Vec::new();
    for family in &families {
        match match_type(family, schemas, &configurations) {
            Ok(kind) => matched.push(kind),
            Err(note) => inferred.left_out.push(note),
        }
    }
    inferred.describe(matched, &|reference: &mut Reference,
                                 link: &Link,
                                 target: &Target,
                                 _: &Referrer| {
        let stated = link.stated.as_ref();
        let described =
            stated.and_then(|it| extractors::describe(reference, it, &target.layout, &names));
        described.is_some()
    });
    inferred.config = provider_config::by_names(&crds, &inferred.root, &schemas.provider);
    setup::read(&names, &mut inferred.config);
    Ok(inferred)
}

fn match_type<'a>(
    family: &'a Family<'a>,
    schemas: &'a ProviderSchema,
    configurations: &Configurations,
) -> Result<Matched<'a>, Note> {
    let crd = family.first.crd;
    let Some(type_name) = &crd.terraform_type else {
        let text = format!("{}: it has no Terraform type", crd.name());
        return Err(Note::new(Topic::OwnController, text));
    };
    let Some(schema) = schemas.resources.get(type_name) else {
        let text = format!("{}: the plugin has no {type_name}", crd.name());
        return Err(Note::new(Topic::NotInPlugin, text));
    };
    let unconfigured = Configuration::default();
    let configuration = configurations.types.get(type_name).unwrap_or(&unconfigured);
    let mut notes: Vec<_> = configuration
        .hand_written
        .iter()
        .map(|topic| Note::of(*topic))
        .collect();

    let sections = family.first.hub.sections();
    let constructor = configuration
        .external_name
        .as_ref()
        .or(configurations.default_name.as_ref())
        .filter(|_| !configurations.any_name_may_differ);
    let is_in_spec = |argument: &str| {
        sections
            .spec
            .is_some_and(|spec| spec.find_argument(argument).is_some())
    };
    let exact = constructor.and_then(|it| it.exactly(schema.block(), is_in_spec));
    let external_name = exact.unwrap_or_else(|| {
        notes.push(Note::of(Topic::ExternalName));
        let mut name = crds::external_name(schema.block(), sections, &mut notes);
        name.assigned_id = name.argument.is_some() && constructor.is_some_and(|it| it.has_arn_id());
        name
    });
    let mut settings = Settings::new().external_name(external_name);
    for (alias, original) in &configuration.aliases {
        if is_in_spec(alias) && schema.block().fields.contains_key(original) {
            settings.fields.entry(alias.clone()).or_default().alias_of = Some(original.clone());
        }
    }
    Ok(Matched::new(family, schema, settings, notes))
}
