//! `upjet generate deployment`.

use std::{fs, path::PathBuf};

use upjet::{Error, Result, program, yaml};
use upjet_core::Catalog;
use upjet_crd::{DEFAULT_NAMESPACE, Installation};

use crate::config::Config;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    config: Config,
    /// The image to run, such as one that `upjet package` made
    #[arg(long)]
    image: String,
    /// How many replicas to run; they elect a leader
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    replicas: u16,
    #[command(flatten)]
    placement: Placement,
}

/// Where the provider runs. CRDs need this too, because they point to its conversion webhook.
#[derive(clap::Args)]
pub(super) struct Placement {
    /// The namespace that the provider runs in
    #[arg(long, value_name = "NAME", default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    /// The CA of your own webhook certificate, as PEM [default: cert-manager issues one]
    #[arg(long, value_name = "FILE")]
    ca_bundle: Option<PathBuf>,
}

impl Placement {
    pub(super) fn installation<'a>(&self, catalog: &'a Catalog) -> Result<Installation<'a>> {
        let installation = Installation::new(catalog).namespace(&self.namespace);
        let Some(path) = &self.ca_bundle else {
            return Ok(installation);
        };
        let fail =
            |problem: &dyn std::fmt::Display| Error::new(format!("{}: {problem}", path.display()));
        let pem = fs::read_to_string(path).map_err(|error| fail(&error))?;
        // The bundle is published in objects that everyone in the cluster can read.
        if !pem.contains("-----BEGIN CERTIFICATE-----") || pem.contains("PRIVATE KEY-----") {
            return Err(fail(&"it must hold PEM certificates and no key"));
        }
        Ok(installation.ca_bundle(pem.trim_start_matches('\u{feff}').as_bytes()))
    }
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let provider = arguments.config.resolve().await?;
    provider.shutdown().await;
    let installation = arguments
        .placement
        .installation(provider.catalog())?
        .replicas(arguments.replicas);
    let manifests = installation.manifests(&arguments.image);
    Ok(program::print(&yaml::to_string(&manifests)?)?)
}
