//! The flags that name a provider.

use std::path::PathBuf;

use upjet::{Definition, Options, Resolved, Result};

/// `--config` and `--plugin-dir`.
#[derive(clap::Args)]
pub(crate) struct Config {
    /// The provider's definition
    #[arg(long, value_name = "FILE", default_value = "provider.yaml")]
    pub(crate) config: PathBuf,
    #[command(flatten)]
    pub(crate) plugins: Plugins,
}

/// `--plugin-dir`.
#[derive(clap::Args)]
pub(crate) struct Plugins {
    /// Where Terraform plugins are, laid out as a filesystem mirror
    #[arg(long, env = "UPJET_PLUGIN_DIR", value_name = "DIR")]
    plugin_dir: Option<PathBuf>,
}

impl Config {
    /// The provider with its schemas. The caller shuts it down.
    pub(crate) async fn resolve(&self) -> Result<Resolved> {
        let definition = Definition::from_file(&self.config)?;
        Ok(definition.resolve(&self.plugins.options()).await?)
    }
}

impl Plugins {
    /// The default options, with this plugin directory.
    pub(crate) fn options(&self) -> Options {
        let mut options = Options::default();
        options.plugin_dir.clone_from(&self.plugin_dir);
        options
    }
}
