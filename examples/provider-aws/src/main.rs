//! Runs the AWS provider for the kinds in a `provider.yaml`.

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
use upjet::{
    SetupError,
    program::{self, Invocation},
};

/// Serves the CRDs of the Go AWS provider.
#[derive(Parser)]
#[command(mut_arg("skip_default_tags", |flag| {
    flag.hide(false).global(true).help("Do not tag resources with their object's name")
}))]
// The plugin is opened before a command runs, so it needs what follows the command too.
#[command(
    mut_arg("plugin_dir", |flag| flag.global(true)),
    mut_arg("plugin_env", |flag| flag.global(true)),
    mut_arg("plugin_log", |flag| flag.global(true))
)]
struct Arguments {
    /// The kinds to serve, as `upjet init` prints them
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
    let mut definition = provider_aws::from_file(&arguments.config, options)?;
    if !options.take_skip_default_tags() {
        definition = provider_aws::with_default_tags(definition);
    }
    definition.execute(invocation).await
}
