//! `upjet generate runtime-config`.

use upjet::{Result, program, yaml};
use upjet_crd::{DEFAULT_NAMESPACE, Installation};

use crate::config::Config;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    config: Config,
    /// The namespace that Crossplane runs providers in
    #[arg(long, value_name = "NAME", default_value = DEFAULT_NAMESPACE)]
    namespace: String,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let provider = arguments.config.resolve().await?;
    provider.shutdown().await;
    let installation = Installation::new(provider.catalog()).namespace(&arguments.namespace);
    Ok(program::print(&yaml::to_string(
        &installation.runtime_config(),
    )?)?)
}
