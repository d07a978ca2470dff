//! The `upjet` command. Results go to stdout, progress and errors to stderr.

mod apply;
mod check;
mod config;
mod from_crds;
mod generate;
mod import;
mod init;
mod migrate;
mod new;
mod package;
mod plan;
mod run;

use std::process::ExitCode;

use clap::Parser;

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
    Plan(plan::Arguments),
    /// Show what taking over the objects in a cluster would change, and write nothing
    Check(check::Arguments),
    /// Print a manifest for a resource that exists already
    Import(import::Arguments),
    /// Print what follows from a provider.yaml
    #[command(subcommand)]
    Generate(generate::Command),
    /// Print a provider.yaml with every type of a plugin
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
    upjet::program::exit_code(match parse() {
        Command::Plan(arguments) => match plan::run(arguments).await {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Command::Check(arguments) => match check::run(arguments).await {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Command::Import(arguments) => import::run(arguments).await,
        Command::Run(arguments) => run::run(*arguments).await,
        Command::Apply(arguments) => apply::apply(arguments).await,
        Command::Delete(arguments) => apply::delete(arguments).await,
        Command::Wait(arguments) => apply::wait(arguments).await,
        Command::Generate(command) => generate::run(command).await,
        Command::Init(arguments) => init::run(arguments).await,
        Command::New(arguments) => new::run(&arguments),
        Command::Package(arguments) => package::run(arguments).await,
        Command::Migrate(arguments) => migrate::run(arguments).await,
    })
}

fn parse() -> Command {
    Command::try_parse().unwrap_or_else(|error| {
        // The usual code for a wrong command line would read as "there are changes".
        if error.use_stderr()
            && std::env::args_os().any(|argument| argument == "--detailed-exitcode")
        {
            _ = error.print();
            std::process::exit(1);
        }
        error.exit()
    })
}
