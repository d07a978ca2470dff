//! The flags that name a provider.

use std::path::PathBuf;

use upjet::{Definition, Options, Resolved, Result};

/// `--config`, `--plugin-dir` and `--docs`.
#[derive(clap::Args)]
pub(crate) struct Config {
    /// The provider's definition
    #[arg(long, value_name = "FILE", default_value = "provider.yaml")]
    pub(crate) config: PathBuf,
    #[command(flatten)]
    pub(crate) plugins: Plugins,
    /// The Terraform provider's documentation, for the descriptions that its schema lacks
    #[arg(long, value_name = "DIR")]
    docs: Option<PathBuf>,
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
        let mut options = self.plugins.options();
        options.docs.clone_from(&self.docs);
        Ok(definition.resolve(&options).await?)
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
