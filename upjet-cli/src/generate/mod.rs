//! `upjet generate`.

mod compare;
mod crds;
mod deployment;
mod docs;
mod examples;
mod files;
mod runtime_config;
mod types;

use upjet::{Result, program};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print all CRDs as YAML
    Crds(crds::Arguments),
    /// Print the ServiceAccount, RBAC and Deployment that run the provider
    Deployment(deployment::Arguments),
    /// Print the DeploymentRuntimeConfig and RBAC that make upgrades safe under Crossplane
    RuntimeConfig(runtime_config::Arguments),
    /// Print Rust types for every kind, to use with kube::Api or in a compiled provider
    Types(types::Arguments),
    /// Print a manifest for each kind, and a provider config
    Examples(files::Arguments),
    /// Print an API reference in Markdown
    Docs(files::Arguments),
    /// Print the JSON Schema of provider.yaml, for editors
    Schema,
}

pub(crate) async fn run(command: Command) -> Result<()> {
    match command {
        Command::Crds(arguments) => crds::run(arguments).await,
        Command::Deployment(arguments) => deployment::run(arguments).await,
        Command::RuntimeConfig(arguments) => runtime_config::run(arguments).await,
        Command::Types(arguments) => types::run(arguments).await,
        Command::Examples(arguments) => examples::run(arguments).await,
        Command::Docs(arguments) => docs::run(arguments).await,
        Command::Schema => Ok(program::print(include_str!("../../provider.schema.json"))?),
    }
}
