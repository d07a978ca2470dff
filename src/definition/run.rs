//! Running a definition, against a cluster or in memory.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use upjet_crd::incompatibilities;
use upjet_webhook::Server;

use super::{Definition, Resolved, webhooks::serve_beside};
use crate::{CancellationToken, Error, InMemory, Json, Options, SetupError};

const CRD_KIND: &str = "CustomResourceDefinition";
const CRD_MANAGER: &str = "upjet.rs/crds";
const INSTALLS_AT_ONCE: usize = 4;
const INSTALL_TIMEOUT: Duration = Duration::from_secs(120);
/// Time for the API server to switch to a changed CRD, of which it gives no sign. A watch that
/// began before would deliver objects without their new fields.
const SCHEMA_SWITCH: Duration = Duration::from_secs(2);

impl Definition {
    /// Runs the controller until `shutdown` is cancelled and running operations have finished.
    ///
    /// It touches neither the process's logger nor its signals, so a test can spawn it.
    pub async fn run(
        self,
        options: &Options,
        shutdown: CancellationToken,
    ) -> Result<(), SetupError> {
        let Some(resolved) = shutdown.run_until_cancelled(self.resolve(options)).await else {
            return Ok(());
        };
        let resolved = resolved?;
        let preparing = resolved.prepare_cluster(options);
        let (client, webhooks) = match shutdown.run_until_cancelled(preparing).await {
            Some(Ok(prepared)) => prepared,
            failed_or_cancelled => {
                resolved.shutdown().await;
                return failed_or_cancelled.transpose().map(drop);
            }
        };
        let stop = shutdown.child_token();
        let controller = upjet_controller::run(resolved.served(), options, client, stop.clone());
        match webhooks {
            Some(server) => serve_beside(|stop| server.serve(stop), controller, stop).await,
            None => Ok(controller.await?),
        }
    }

    /// The real reconciler over an API server in memory, with default options. It needs no cluster.
    pub async fn in_memory(self) -> Result<InMemory, SetupError> {
        let resolved = self.resolve(&Options::default()).await?;
        Ok(InMemory::new(resolved.served()))
    }
}

impl Resolved {
    /// Creates or updates every CRD and webhook configuration by server-side apply, pointing at the
    /// webhooks that `options` describe. It does not wait for the CRDs to be established.
    ///
    /// Each change that breaks what an installed CRD allowed is logged as a warning, and made.
    pub async fn install_crds(&self, client: Client, options: &Options) -> Result<(), SetupError> {
        let namespace = options.namespace.as_deref();
        let endpoint = self.endpoint(options, namespace.unwrap_or(client.default_namespace()))?;
        let mut objects = endpoint.admission(self.catalog());
        objects.extend(self.crds()?.into_iter().map(|crd| endpoint.connect(crd)));
        let installs = stream::iter(objects).map(|object| install(client.clone(), object));
        let generations: Vec<_> = installs
            .buffer_unordered(INSTALLS_AT_ONCE)
            .try_collect()
            .await?;
        if generations.iter().any(|generation| *generation > Some(1)) {
            tokio::time::sleep(SCHEMA_SWITCH).await;
        }
        Ok(())
    }

    async fn prepare_cluster(
        &self,
        options: &Options,
    ) -> Result<(Client, Option<Server>), SetupError> {
        let webhooks = self.bind_webhooks(options).await?;
        let client = upjet_controller::connect(options.kubeconfig.as_deref()).await?;
        if options.install_crds {
            self.install_crds(client.clone(), options).await?;
            tracing::info!(kinds = self.catalog().kinds.len(), "installed the CRDs");
        }
        Ok((client, webhooks))
    }
}

/// Returns the generation of what is installed.
async fn install(client: Client, object: Json) -> Result<Option<i64>, SetupError> {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let kind = object["kind"].as_str().unwrap_or_default();
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let api = Api::<DynamicObject>::all_with(client, &resource);
    if kind == CRD_KIND {
        warn_of_breaking_changes(&api, name, &object).await;
    }
    let params = PatchParams::apply(CRD_MANAGER).force();
    let patch = Patch::Apply(&object);
    let request = api.patch_metadata(name, &params, &patch);
    let problem = match tokio::time::timeout(INSTALL_TIMEOUT, request).await {
        Ok(Ok(installed)) => return Ok(installed.metadata.generation),
        Ok(Err(kube::Error::Api(status))) => status.message,
        Ok(Err(error)) => Error::from(error).to_string(),
        Err(_) => format!("no answer in {INSTALL_TIMEOUT:?}"),
    };
    let kind = if kind == CRD_KIND { "CRD" } else { kind };
    Err(SetupError::Install {
        name: format!("the {kind} {name}"),
        problem,
    })
}

/// A CRD that cannot be read is not compared, because installing needs no right to read.
async fn warn_of_breaking_changes(api: &Api<DynamicObject>, name: &str, new: &Json) {
    let Ok(Ok(installed)) = tokio::time::timeout(INSTALL_TIMEOUT, api.get(name)).await else {
        return;
    };
    let mut installed = installed.data;
    installed["metadata"]["name"] = name.into();
    for change in incompatibilities(&installed, Some(new)) {
        tracing::warn!("installing a CRD with a breaking change: {change}");
    }
}
