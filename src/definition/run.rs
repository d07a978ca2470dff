//! Running a definition, against a cluster or in memory.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};

use super::{Definition, Resolved};
use crate::{CancellationToken, Error, InMemory, Json, Options, SetupError};

const CRD_MANAGER: &str = "upjet.rs/crds";
const INSTALLS_AT_ONCE: usize = 4;
const INSTALL_TIMEOUT: Duration = Duration::from_secs(120);

impl Definition {
    /// Runs the controller until `shutdown` is cancelled and running operations have finished.
    ///
    /// It touches neither the process's logger nor its signals, so a test can spawn it.
    pub async fn run(self, options: &Options, shutdown: CancellationToken) -> Result<(), SetupError> {
        let Some(resolved) = shutdown.run_until_cancelled(self.resolve(options)).await.transpose()? else {
            return Ok(());
        };
        match shutdown.run_until_cancelled(resolved.prepare_cluster(options)).await {
            Some(Ok(client)) => Ok(upjet_controller::run(resolved.served(), options, client, shutdown).await?),
            stopped => {
                resolved.shutdown().await;
                stopped.transpose().map(drop)
            }
        }
    }

    /// The real reconciler over an API server in memory, with default options. It needs no cluster.
    pub async fn in_memory(self) -> Result<InMemory, SetupError> {
        Ok(InMemory::new(self.resolve(&Options::default()).await?.served()))
    }
}

impl Resolved {
    /// Creates or updates every CRD by server-side apply. It does not wait for them to be established.
    pub async fn install_crds(&self, client: Client) -> Result<(), SetupError> {
        let api = Api::all(client);
        let installs = stream::iter(self.crds()?).map(|crd| install(api.clone(), crd));
        installs.buffer_unordered(INSTALLS_AT_ONCE).try_collect().await
    }

    async fn prepare_cluster(&self, options: &Options) -> Result<Client, SetupError> {
        let client = upjet_controller::connect(options.kubeconfig.as_deref()).await?;
        if options.install_crds {
            self.install_crds(client.clone()).await?;
            tracing::info!(kinds = self.catalog().kinds.len(), "installed the CRDs");
        }
        Ok(client)
    }
}

async fn install(api: Api<CustomResourceDefinition>, crd: Json) -> Result<(), SetupError> {
    let name = crd["metadata"]["name"].as_str().unwrap_or_default();
    let (params, patch) = (PatchParams::apply(CRD_MANAGER).force(), Patch::Apply(&crd));
    let problem = match tokio::time::timeout(INSTALL_TIMEOUT, api.patch_metadata(name, &params, &patch)).await {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(kube::Error::Api(status))) => status.message,
        Ok(Err(error)) => Error::from(error).to_string(),
        Err(_) => format!("no answer in {INSTALL_TIMEOUT:?}"),
    };
    Err(SetupError::Install { name: name.into(), problem })
}
