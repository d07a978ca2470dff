//! Installs the CRDs that examples need, when they first need them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value as Json;
use tokio::{sync::OnceCell, time::Instant};
use upjet_core::{Catalog, Scope};
use upjet_crd::Endpoint;

use super::Cluster;
use crate::{
    Failure,
    example::{Id, ManagedKind},
};

/// That of `--install-crds`, so that an install for real takes the label off.
const MANAGER: &str = "upjet.rs/crds";
/// Marks the CRDs that a test installed. Only those are brought up to date by a later one.
const LABEL: &str = "upjet.rs/installed-by-test";
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);
/// Time for the API server to switch to a changed CRD, of which it gives no sign.
const SCHEMA_SWITCH: Duration = Duration::from_secs(2);

pub(crate) struct Crds {
    cluster: Cluster,
    endpoint: Endpoint,
    installed: Mutex<HashMap<Id, Arc<OnceCell<()>>>>,
}

impl Crds {
    pub(crate) fn new(cluster: Cluster, endpoint: Endpoint) -> Self {
        Self {
            cluster,
            endpoint,
            installed: Mutex::default(),
        }
    }

    pub(crate) async fn ensure_configs(&self, catalog: &Catalog) -> Result<(), Failure> {
        for crd in upjet_crd::config_crds(catalog) {
            let name = crd["metadata"]["name"]
                .as_str()
                .unwrap_or_default()
                .to_owned();
            self.ensure(&name, || Ok(crd)).await?;
        }
        Ok(())
    }

    pub(crate) async fn ensure_kind(
        &self,
        catalog: &Catalog,
        managed: &ManagedKind,
    ) -> Result<(), Failure> {
        let ManagedKind { kind, scope, .. } = managed;
        let name = format!("{}.{}", kind.plural, catalog.group(kind, *scope));
        if kind.plural == "namespaces" && *scope == Scope::Cluster {
            let message = "Kubernetes serves no cluster-scoped kind whose plural is `namespaces`";
            let advice = format!("set another `plural` for {}", kind.type_name());
            return Err(Failure::new(message, advice).at(["kind"]));
        }
        let build = || match upjet_crd::managed_crd(catalog, kind, *scope) {
            Ok(crd) => Ok(self.endpoint.connect(crd)),
            Err(error) => Err(Failure::new(
                error,
                format!("change the settings of {}", kind.type_name()),
            )),
        };
        self.ensure(&name, build).await
    }

    async fn ensure(
        &self,
        name: &str,
        build: impl FnOnce() -> Result<Json, Failure>,
    ) -> Result<(), Failure> {
        let id = crd_id(name);
        let installed = self.installed.lock().entry(id.clone()).or_default().clone();
        let install = async || {
            let former = self
                .cluster
                .find(&id)
                .await?
                .map(|mut it| it["metadata"].take());
            if former.as_ref().is_none_or(is_of_a_test) {
                let mut crd = build()?;
                crd["metadata"]["labels"][LABEL] = "true".into();
                let applied = self.cluster.apply_as(MANAGER, &id, &crd).await?;
                if former.is_some_and(|it| it["generation"] != applied["metadata"]["generation"]) {
                    tokio::time::sleep(SCHEMA_SWITCH).await;
                }
            }
            established(&self.cluster, &id).await
        };
        installed.get_or_try_init(install).await.copied()
    }
}

/// Whether a test has installed the CRD with this `metadata`, and nobody has changed it since.
fn is_of_a_test(metadata: &Json) -> bool {
    let mut owners = metadata["managedFields"].as_array().into_iter().flatten();
    metadata["labels"][LABEL].is_string()
        && owners.all(|it| it["manager"] == MANAGER || it["subresource"] == "status")
}

async fn established(cluster: &Cluster, id: &Id) -> Result<(), Failure> {
    let deadline = Instant::now() + ESTABLISH_TIMEOUT;
    loop {
        let crd = cluster.get(id).await?;
        let condition = |name: &str, status: &str| {
            let mut all = crd["status"]["conditions"].as_array()?.iter();
            all.find(|it| it["type"] == name && it["status"] == status)
        };
        if condition("Established", "True").is_some() {
            return Ok(());
        }
        if let Some(refusal) = condition("NamesAccepted", "False") {
            let cause = refusal["message"].as_str().unwrap_or_default();
            let message = format!("another CRD has taken one of its names: {cause}");
            return Err(Failure::new(message, "set another `kind` or `plural` for it").of(id));
        }
        if Instant::now() > deadline {
            let advice = "check the cluster, and the CRD's conditions";
            return Err(Failure::new("the API server does not serve it", advice).of(id));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn crd_id(name: &str) -> Id {
    Id::new(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        None,
        name,
    )
}
