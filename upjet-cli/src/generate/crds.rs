//! `upjet generate crds`.

use upjet::{Result, program};

use crate::config::Config;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    config: Config,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let provider = arguments.config.resolve().await?;
    provider.shutdown().await;
    Ok(program::print(&provider.crds_yaml()?)?)
}
