//! `upjet generate crds`.

use std::path::PathBuf;

use upjet::{Result, program};

use super::{compare, deployment::Placement};
use crate::config::Config;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    config: Config,
    /// Print instead what would break for users of the CRDs in this file or directory, and
    /// fail if anything would
    #[arg(long, value_name = "OLD")]
    compare: Option<PathBuf>,
    #[command(flatten)]
    placement: Placement,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let provider = arguments.config.resolve().await?;
    provider.shutdown().await;
    if let Some(earlier) = &arguments.compare {
        return compare::run(provider.catalog(), earlier);
    }
    let endpoint = arguments
        .placement
        .installation(provider.catalog())?
        .endpoint();
    Ok(program::print(&provider.crds_yaml(&endpoint)?)?)
}
