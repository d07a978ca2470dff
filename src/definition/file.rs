//! `provider.yaml`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use upjet_core::ConfigMapping;

use super::{Definition, PluginLock, PluginSource};
use crate::{Settings, SetupError, TenantKeys, yaml};

const FORMAT_VERSION: &str = "1";
const LIMIT_MIB: u64 = 4;

#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "keys such as name, rootGroup and terraform"
)]
struct File {
    #[serde(rename = "formatVersion")]
    _checked_in_header: Option<String>,
    name: String,
    root_group: String,
    terraform: Terraform,
    provider_config: Option<ConfigMapping>,
    tenant_config: Option<TenantKeys>,
    resources: Option<Kinds>,
    data_sources: Option<Kinds>,
}

type Kinds = BTreeMap<String, Option<Settings>>;

/// What every version of the format has in common.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    format_version: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Terraform {
    source: Option<String>,
    version: Option<String>,
    path: Option<PathBuf>,
    attach: Option<PathBuf>,
}

impl Definition {
    /// The provider that the `provider.yaml` at `path` describes, with the plugin's version from the
    /// [lock](PluginLock) beside it. More kinds and hooks can be added to it.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, SetupError> {
        let definition = Self::from_file_without_lock(&path)?;
        let Some(PluginSource::Mirror { source, version }) = definition.plugin_source() else {
            return Ok(definition);
        };
        Ok(
            match PluginLock::read(&PluginLock::path_beside(path.as_ref()))? {
                Some(lock) if lock.applies_to(source, version.as_deref()) => {
                    definition.plugin(PluginSource::pinned(lock.source, lock.version))
                }
                _ => definition,
            },
        )
    }

    /// [`from_file`](Self::from_file), with the plugin's version as the file gives it.
    pub fn from_file_without_lock(path: impl AsRef<Path>) -> Result<Self, SetupError> {
        Self::parse(path.as_ref(), &yaml::load(path.as_ref(), LIMIT_MIB)?)
    }

    /// [`from_file`](Self::from_file) for text, as from `include_str!`. A `terraform.path` in it is
    /// relative to the working directory.
    pub fn from_yaml(text: &str) -> Result<Self, SetupError> {
        Self::parse(Path::new("provider.yaml"), text)
    }

    fn parse(path: &Path, text: &str) -> Result<Self, SetupError> {
        let fail = |problem: String| SetupError::File {
            path: path.into(),
            problem,
        };
        // The version comes first, because a later format's keys would only look like mistakes.
        let mut versions = yaml::parse::<Header>(path, text)?
            .into_iter()
            .filter_map(|header| header.format_version);
        if let Some(version) = versions.find(|version| version != FORMAT_VERSION) {
            return Err(fail(format!(
                "formatVersion is {version}, and this upjet reads only {FORMAT_VERSION}"
            )));
        }
        let file = match <[File; 1]>::try_from(yaml::parse(path, text)?) {
            Ok([file]) => file,
            Err(files) if files.is_empty() => {
                return Err(fail("it is empty; `upjet init` prints a start".into()));
            }
            Err(files) => {
                return Err(fail(format!(
                    "it holds {} providers, and must hold one",
                    files.len()
                )));
            }
        };
        let plugin = file
            .terraform
            .into_source(path)
            .map_err(|problem| fail(format!("terraform: {problem}")))?;
        let mut definition = Self::new(file.name, file.root_group).plugin(plugin);
        definition.config.mapping = file.provider_config.unwrap_or_default();
        definition.config.tenants = file.tenant_config;
        for (type_name, settings) in file.resources.into_iter().flatten() {
            definition = definition.resource_named(&type_name, settings.unwrap_or_default());
        }
        for (type_name, settings) in file.data_sources.into_iter().flatten() {
            definition = definition.data_source_named(&type_name, settings.unwrap_or_default());
        }
        Ok(definition)
    }
}

impl Terraform {
    fn into_source(self, file: &Path) -> Result<PluginSource, &'static str> {
        // Starting from `.` keeps a bare name from being looked up on PATH.
        let beside_file = |name| {
            Path::new(".")
                .join(file.with_file_name(""))
                .join(name)
                .components()
                .collect()
        };
        match (self.attach, self.path, self.source) {
            (Some(file), None, Some(source)) => Ok(PluginSource::Attached {
                source,
                file: beside_file(file),
            }),
            (Some(_), ..) => Err("`attach` goes with `source`, and not with `path`"),
            (None, Some(binary), _) => Ok(PluginSource::path(beside_file(binary))),
            (None, None, Some(source)) => Ok(PluginSource::Mirror {
                source,
                version: self.version,
            }),
            (None, None, None) => Err("set `source` or `path`"),
        }
    }
}
