//! `upjet run`.

use std::path::PathBuf;

use upjet::{Definition, Options, Result};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The provider's definition
    #[arg(long, value_name = "FILE", default_value = "provider.yaml")]
    config: PathBuf,
    #[command(flatten)]
    options: Options,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let definition = Definition::from_file(&arguments.config)?;
    Ok(definition.serve(&arguments.options).await?)
}
