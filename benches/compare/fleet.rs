//! A fresh cluster with the peer's CRDs, and the networks in it.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{
    Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams, ResourceExt,
};
use kube_runtime::{WatchStreamExt, watcher};
use upjet::{Json, json};
use upjet_testkit::{Cluster, Mark, Request, condition, object};

use crate::{
    WAIT_LIMIT,
    cloud::Cloud,
    side::{WORKERS, built},
    support::Result,
};

const GROUP: &str = "cloud.peer.example.org";

pub(crate) struct Fleet {
    pub cluster: Cluster,
    pub cloud: Cloud,
    pub size: usize,
    api: Api<DynamicObject>,
}

pub(crate) fn network(number: usize) -> Json {
    object(
        &format!("{GROUP}/v1alpha1"),
        "Network",
        "",
        &format!("network-{number}"),
    )
}

impl Fleet {
    /// A cluster that is ready for `size` networks, and has none yet.
    pub(crate) async fn start(size: usize) -> Result<Self> {
        let cluster = Cluster::start().await?;
        let cloud = Cloud::new()?;
        for crd in std::fs::read_dir(built("crds"))? {
            cluster
                .apply(&std::fs::read_to_string(crd?.path())?)
                .await?;
        }
        let mut secret = object("v1", "Secret", "default", "credentials");
        secret["stringData"] = json!({"block": json!({"directory": cloud.path()}).to_string()});
        let mut config = object("peer.example.org/v1beta1", "ProviderConfig", "", "default");
        let reference = json!({"namespace": "default", "name": "credentials", "key": "block"});
        config["spec"] = json!({"credentials": {"source": "Secret", "secretRef": reference}});
        cluster.apply_value(&secret).await?;
        cluster.apply_value(&config).await?;
        // The API server delays creates for the first five seconds of a CRD's life.
        tokio::time::sleep(Duration::from_secs(5)).await;
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1alpha1", "Network"));
        Ok(Self {
            api: Api::all_with(cluster.client(), &kind),
            cluster,
            cloud,
            size,
        })
    }

    pub(crate) async fn create(&self, number: usize) -> Result {
        let mut manifest = network(number);
        let tags = json!({"team": "platform", "stage": "production"});
        let cidr = format!("10.{}.{}.0/24", number / 256 % 256, number % 256);
        manifest["spec"] =
            json!({"forProvider": {"cidr": cidr, "description": "new", "mtu": 1500, "tags": tags}});
        self.api
            .create(&PostParams::default(), &serde_json::from_value(manifest)?)
            .await?;
        Ok(())
    }

    pub(crate) async fn create_all(&self) -> Result {
        stream::iter(0..self.size)
            .map(Ok)
            .try_for_each_concurrent(WORKERS, |number| self.create(number))
            .await
    }

    pub(crate) async fn describe(&self, number: usize, description: &str) -> Result {
        // `Cluster::patch` opens a connection each time, which would add 40 ms to the delay that we
        // measure.
        let patch = Patch::Merge(json!({"spec": {"forProvider": {"description": description}}}));
        self.api
            .patch(
                &format!("network-{number}"),
                &PatchParams::default(),
                &patch,
            )
            .await?;
        Ok(())
    }

    /// Waits until every network is Ready and Synced. Returns their IDs by object name.
    pub(crate) async fn ready(&self) -> Result<BTreeMap<String, String>> {
        let mut ids = BTreeMap::new();
        let mut changes =
            pin!(watcher(self.api.clone(), watcher::Config::default()).applied_objects());
        while ids.len() < self.size {
            // An error is an expired watch, which the next turn starts again.
            let Some(Ok(network)) = tokio::time::timeout(WAIT_LIMIT, changes.next()).await? else {
                continue;
            };
            if ["Ready", "Synced"]
                .iter()
                .all(|name| condition(&network.data, name)["status"] == "True")
            {
                let id = network
                    .annotations()
                    .get("crossplane.io/external-name")
                    .ok_or("a network has no ID")?;
                ids.insert(network.name_any(), id.clone());
            }
        }
        Ok(ids)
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
}
