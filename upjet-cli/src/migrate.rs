//! `upjet migrate`.

use std::path::PathBuf;

use upjet::Result;

use crate::config::Config;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    config: Config,
    /// The cluster's kubeconfig [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let provider = arguments.config.resolve().await?;
    provider.shutdown().await;
    let client = upjet_controller::connect(arguments.kubeconfig.as_deref()).await?;
    Ok(provider.migrate(client).await?)
}
