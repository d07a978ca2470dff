//! A fresh cluster with the peer's CRDs, and a fresh backend.

use std::time::Duration;

use upjet::json;
use upjet_testkit::{Cluster, Mark, Request, object};

use crate::{
    support::{Result, cloud::Cloud, fleet::Fleet},
    workload::{Backend, Workload},
};

pub(crate) struct Site {
    pub cluster: Cluster,
    pub fleet: Fleet,
    _backend: Backend,
    pub cloud: Cloud,
}

impl Site {
    /// It is ready for `size` networks, and has none yet.
    pub(crate) async fn start(workload: Workload, size: usize) -> Result<Self> {
        let cluster = Cluster::start().await?;
        let cloud = Cloud::new()?;
        let backend = workload.start_backend(&cloud).await?;
        for crd in std::fs::read_dir(workload.built("crds"))? {
            cluster
                .apply(&std::fs::read_to_string(crd?.path())?)
                .await?;
        }
        let mut secret = object("v1", "Secret", "default", "credentials");
        secret["stringData"] = json!({"block": backend.provider_block.to_string()});
        let mut config = object("peer.example.org/v1beta1", "ProviderConfig", "", "default");
        let reference = json!({"namespace": "default", "name": "credentials", "key": "block"});
        config["spec"] = json!({"credentials": {"source": "Secret", "secretRef": reference}});
        cluster.apply_value(&secret).await?;
        cluster.apply_value(&config).await?;
        // The API server delays creates for the first five seconds of a CRD's life.
        tokio::time::sleep(Duration::from_secs(5)).await;
        let kind = ("cloud.peer.example.org", "Network");
        Ok(Self {
            fleet: Fleet::new(&cluster, kind, size, workload.parameters()),
            cluster,
            _backend: backend,
            cloud,
        })
    }

    /// The controller's writes since `mark`, once they have stopped.
    pub(crate) async fn settled_writes(&self, mark: Mark) -> Result<Vec<Request>> {
        loop {
            let recent = self.cluster.mark();
            tokio::time::sleep(Duration::from_secs(3)).await;
            if self.cluster.writes_since(recent)?.is_empty() {
                return Ok(self.cluster.writes_since(mark)?);
            }
        }
    }

    /// Waits until the backend has seen a read of every network since its calls were last taken.
    pub(crate) async fn first_pass(&mut self) -> Result {
        let size = self.fleet.size;
        self.cloud
            .wait_for("the first pass", |calls| calls.seen.len() == size)
            .await
    }
}
