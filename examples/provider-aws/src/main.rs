//! Runs the AWS provider for the kinds in a `provider.yaml`.

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
use upjet::{
    Definition, SetupError,
    program::{self, Invocation},
};

/// Serves the CRDs of the Go AWS provider.
#[derive(Parser)]
#[command(mut_arg("skip_default_tags", |flag| {
    flag.hide(false).global(true).help("Do not tag resources with their object's name")
}))]
struct Arguments {
    /// The kinds to serve, as `upjet init --from-crds` prints them
    #[arg(
        long,
        value_name = "FILE",
        default_value = "provider.yaml",
        global = true
    )]
    config: PathBuf,
    #[command(flatten)]
    invocation: Invocation,
}

#[tokio::main]
async fn main() -> ExitCode {
    program::exit_code(run(program::parse()).await)
}

async fn run(arguments: Arguments) -> Result<(), SetupError> {
    let mut invocation = arguments.invocation;
    let options = &mut invocation.options;
    let identity = provider_aws::IDENTITY_VARIABLES.map(String::from);
    options.plugin_env.extend(identity);
    let mut definition = provider_aws::with_configs(Definition::from_file(arguments.config)?);
    if !options.take_skip_default_tags() {
        definition = provider_aws::with_default_tags(definition);
    }
    definition.execute(invocation).await
}
