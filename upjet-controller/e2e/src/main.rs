//! The provider that the end-to-end tests run: any `provider.yaml`, compiled with no additions.

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
use upjet::{
    Definition, SetupError,
    program::{self, Invocation},
};

#[derive(Parser)]
struct Arguments {
    /// The provider's definition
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
    let definition = Definition::from_file(&arguments.config)?;
    definition.execute(arguments.invocation).await
}
