//! Which plugin a provider uses.

use std::{path::PathBuf, time::Duration};

use upjet_terraform::{FindError, Plugin, PluginOptions};

use crate::{Error, Options, SetupError};

const HOW_TO_INSTALL: &str = "`upjet plugin install` downloads it";
const LEAST_IDLE_TIMEOUT: Duration = Duration::from_mins(30);

/// Names a Terraform provider binary. A string such as `"hashicorp/aws"` converts to its newest
/// installed version.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PluginSource {
    /// One in `--plugin-dir`.
    #[non_exhaustive]
    Mirror {
        /// Its source address.
        source: String,
        /// Its version, or a constraint such as `~> 5.9`; the newest by default.
        version: Option<String>,
    },
    /// One that is not in a mirror.
    #[non_exhaustive]
    Path {
        /// Its binary.
        binary: PathBuf,
    },
    /// One that is running already, such as a sidecar.
    #[non_exhaustive]
    Attached {
        /// Its source address.
        source: String,
        /// The file that holds its handshake line.
        file: PathBuf,
    },
}

impl PluginSource {
    /// This version of `source` in `--plugin-dir`, or the newest there that fits a constraint.
    pub fn pinned(source: impl Into<String>, version: impl Into<String>) -> Self {
        Self::Mirror {
            source: source.into(),
            version: Some(version.into()),
        }
    }

    /// This binary.
    pub fn path(binary: impl Into<PathBuf>) -> Self {
        Self::Path {
            binary: binary.into(),
        }
    }

    /// A running `source`, whose handshake line or `TF_REATTACH_PROVIDERS` value is in `file`.
    pub fn attached(source: impl Into<String>, file: impl Into<PathBuf>) -> Self {
        Self::Attached {
            source: source.into(),
            file: file.into(),
        }
    }

    /// The path of the binary. One in a mirror is looked for in `options.plugin_dir`.
    pub fn locate(&self, options: &Options) -> Result<PathBuf, SetupError> {
        let found = match (self, &options.plugin_dir) {
            (Self::Path { binary }, _) => Ok(binary.clone()),
            (Self::Attached { source, .. }, _) => Err(Error::new(format!(
                "{source} is attached to, so it has no binary here"
            ))),
            (Self::Mirror { source, version }, Some(dir)) => {
                upjet_terraform::find(dir, source, version.as_deref()).map_err(with_advice)
            }
            (Self::Mirror { source, .. }, None) => Err(Error::new(format!(
                "pass --plugin-dir, the directory that holds the plugin {source}; {HOW_TO_INSTALL}"
            ))),
        };
        found.map_err(SetupError::Plugin)
    }

    /// The plugin, with the limits that `options` set. No process starts before it is used.
    pub fn open(&self, options: &Options) -> Result<Plugin, SetupError> {
        Ok(match self {
            Self::Attached { source, file } => {
                Plugin::attach_file(file.clone(), source, plugin_options(options))
            }
            _ => Plugin::new(self.locate(options)?, plugin_options(options)),
        })
    }
}

impl From<&str> for PluginSource {
    fn from(source: &str) -> Self {
        Self::Mirror {
            source: source.into(),
            version: None,
        }
    }
}

fn with_advice(error: FindError) -> Error {
    match error {
        FindError::Source { .. } | FindError::Ambiguous { .. } | FindError::Unpack { .. } => {
            error.into()
        }
        _ => Error::new(format!("{}; {HOW_TO_INSTALL}", Error::from(error))),
    }
}

fn plugin_options(options: &Options) -> PluginOptions {
    PluginOptions::default()
        .max_processes(options.max_plugins)
        .max_age(options.plugin_max_age)
        .log(options.plugin_log)
        .memory_limit(options.plugin_memory_limit_mib.saturating_mul(1 << 20))
        .pass_env(&options.plugin_env)
        // A process that stopped between two polls would be started again for each.
        .idle_timeout(options.poll.saturating_mul(3).max(LEAST_IDLE_TIMEOUT))
}
