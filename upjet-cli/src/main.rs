//! The `upjet` command. Results go to stdout, progress and errors to stderr.

mod apply;
mod config;
mod generate;
mod http;
mod init;
mod migrate;
mod new;
mod package;
mod plugin;
mod preview;
mod run;
mod takeover;

use std::process::ExitCode;

use clap::Parser;
use upjet::{
    Result,
    program::{self, Check, Import, Plan, Test},
};

/// No-fork Crossplane providers from Terraform providers.
#[derive(Parser)]
#[command(name = "upjet", version)]
enum Command {
    /// Run the controller for a provider.yaml
    Run(Box<run::Arguments>),
    /// Apply manifests, and wait until they are ready
    Apply(apply::Apply),
    /// Delete the objects of manifests, and wait until they are gone
    Delete(apply::Change),
    /// Wait until the objects of manifests are ready
    Wait(apply::Common),
    /// Show what applying manifests would change, and write nothing
    Plan(preview::Arguments<Plan>),
    /// Show what taking over the objects in a cluster would change, and write nothing
    Check(preview::Arguments<Check>),
    /// Print manifests for resources that exist already
    Import(preview::Arguments<Import>),
    /// Take examples through their life: create, restart, restore, import, edit and delete
    Test(preview::Arguments<Test>),
    /// Print what follows from a provider.yaml
    #[command(subcommand)]
    Generate(generate::Command),
    /// Manage Terraform plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print a provider.yaml for the types of a plugin
    Init(init::Arguments),
    /// Create a crate for a provider written in Rust
    New(new::Arguments),
    /// Build a Crossplane package, which is also the controller's image
    Package(package::Arguments),
    /// Rewrite stored objects in each kind's current API version
    Migrate(migrate::Arguments),
}

#[tokio::main]
async fn main() -> ExitCode {
    match execute(program::parse()).await {
        Ok(code) => code,
        Err(error) => program::exit_code(Err(error)),
    }
}

async fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Plan(arguments) => return arguments.run(Plan::run).await,
        Command::Check(arguments) => return arguments.run(Check::run).await,
        Command::Import(arguments) => return arguments.run(Import::run).await,
        Command::Test(arguments) => return arguments.run(Test::run).await,
        Command::Run(arguments) => run::run(*arguments).await?,
        Command::Apply(arguments) => apply::apply(arguments).await?,
        Command::Delete(arguments) => apply::delete(arguments).await?,
        Command::Wait(arguments) => apply::wait(arguments).await?,
        Command::Generate(command) => generate::run(command).await?,
        Command::Plugin(command) => plugin::run(command)?,
        Command::Init(arguments) => init::run(arguments).await?,
        Command::New(arguments) => new::run(&arguments)?,
        Command::Package(arguments) => package::run(arguments).await?,
        Command::Migrate(arguments) => migrate::run(arguments).await?,
    }
    Ok(ExitCode::SUCCESS)
}
