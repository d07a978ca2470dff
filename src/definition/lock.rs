//! `provider.lock`: the version of the plugin that was installed, and the hashes of its bytes.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use upjet_terraform::mirror::{self, Constraint};

use crate::{SetupError, yaml};

const FORMAT_VERSION: u32 = 1;
const LIMIT_MIB: u64 = 1;

/// What `upjet plugin install` has recorded beside a `provider.yaml`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginLock {
    format_version: u32,
    /// The plugin's source address, as `provider.yaml` gives it.
    pub source: String,
    /// Its exact version.
    pub version: String,
    /// The hashes of its packages, in the `h1:` and `zh:` forms of Terraform's lock file.
    pub hashes: BTreeSet<String>,
}

impl PluginLock {
    /// A lock on this `version` of `source`.
    pub fn new(source: String, version: String, hashes: BTreeSet<String>) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            source,
            version,
            hashes,
        }
    }

    /// Where the lock of the `provider.yaml` at `config` is.
    pub fn path_beside(config: &Path) -> PathBuf {
        config.with_extension("lock")
    }

    /// The lock at `path`, if there is one.
    pub fn read(path: &Path) -> Result<Option<Self>, SetupError> {
        if !path.exists() {
            return Ok(None);
        }
        let problem = match <[Self; 1]>::try_from(yaml::read::<Self>(path, LIMIT_MIB)?) {
            Ok([lock]) if lock.format_version != FORMAT_VERSION => format!(
                "formatVersion is {}, and this upjet reads only {FORMAT_VERSION}",
                lock.format_version
            ),
            Ok([lock]) if mirror::is_version(&lock.version) && !lock.hashes.is_empty() => {
                return Ok(Some(lock));
            }
            _ => "it must hold one version with its hashes; restore it, or remove it and run \
                  `upjet plugin install`"
                .into(),
        };
        Err(SetupError::File {
            path: path.into(),
            problem,
        })
    }

    /// Whether it is a lock on this `source` and `version` constraint. Whoever edits those in
    /// `provider.yaml` wants another plugin.
    pub fn applies_to(&self, source: &str, version: Option<&str>) -> bool {
        let allows = |text: &str| {
            text.parse()
                .is_ok_and(|it: Constraint| it.allows(&self.version))
        };
        self.source.eq_ignore_ascii_case(source) && version.is_none_or(allows)
    }
}
