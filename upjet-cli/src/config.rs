//! The flags that name a provider.

use std::path::PathBuf;

use upjet::{Definition, Options, Resolved, Result, controller::Previewer};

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

/// The flags of a command that looks at resources as the controller would.
#[derive(clap::Args)]
pub(crate) struct Live {
    #[command(flatten)]
    config: Config,
    /// The cluster's kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's own]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The controller's namespace, which holds the state of cluster-scoped objects [default: the kubeconfig's]
    #[arg(long)]
    namespace: Option<String>,
    /// Accept any namespaced ProviderConfig. Its author can then use this machine's files and identity
    #[arg(long)]
    trust_namespaced_configs: bool,
    /// An environment variable to pass on to the plugin; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    plugin_env: Vec<String>,
}

impl Live {
    /// Runs `ask` with the provider and the cluster, and stops the plugin afterwards.
    pub(crate) async fn preview<T>(
        self,
        ask: impl AsyncFnOnce(Previewer) -> Result<T>,
    ) -> Result<T> {
        let mut options = self.config.plugins.options();
        (options.namespace, options.plugin_env) = (self.namespace, self.plugin_env);
        options.trust_namespaced_configs = self.trust_namespaced_configs;
        upjet::program::init_logging(&options);
        let definition = Definition::from_file(&self.config.config)?;
        let client = upjet::controller::connect(self.kubeconfig.as_deref()).await?;
        let resolved = definition.resolve(&options).await?;
        let answer = ask(Previewer::new(resolved.served(), &options, client)).await;
        resolved.shutdown().await;
        answer
    }
}

impl Config {
    /// The provider with its schemas. The caller shuts it down.
    pub(crate) async fn resolve(&self) -> Result<Resolved> {
        Ok(Definition::from_file(&self.config)?
            .resolve(&self.plugins.options())
            .await?)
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
