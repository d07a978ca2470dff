//! Runs the AWS provider for the kinds in a `provider.yaml`.

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
use upjet::{Definition, Options, SetupError, program};

/// Serves the CRDs of the Go AWS provider.
#[derive(Parser)]
struct Arguments {
    /// The kinds to serve, as `upjet init --from-crds` prints them
    #[arg(long, value_name = "FILE", default_value = "provider.yaml")]
    config: PathBuf,
    /// Do not tag resources with their kind, name and provider config
    #[arg(long, env = "SKIP_DEFAULT_TAGS")]
    skip_default_tags: bool,
    #[command(flatten)]
    options: Options,
}

#[tokio::main]
async fn main() -> ExitCode {
    program::exit_code(serve(Arguments::parse()).await)
}

async fn serve(Arguments { config, skip_default_tags, mut options }: Arguments) -> Result<(), SetupError> {
    options.plugin_env.extend(provider_aws::IDENTITY_VARIABLES.map(String::from));
    let definition = provider_aws::with_configs(Definition::from_file(config)?);
    let definition = if skip_default_tags { definition } else { provider_aws::with_default_tags(definition) };
    definition.serve(&options).await
}
