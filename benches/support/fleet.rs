//! Many numbered objects of one cluster-scoped kind.

use std::{collections::BTreeMap, pin::pin};

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{
    Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams, ResourceExt,
};
use kube_runtime::{WatchStreamExt, watcher};
use upjet::{Json, json};
use upjet_testkit::{Cluster, condition, object};

use super::{Result, WAIT_LIMIT, pace::WORKERS};

pub(crate) struct Fleet {
    pub size: usize,
    kind: ApiResource,
    api: Api<DynamicObject>,
    parameters: fn(usize) -> Json,
}

impl Fleet {
    /// Creates nothing yet. `parameters` gives the `forProvider` for an object's number.
    pub(crate) fn new(
        cluster: &Cluster,
        (group, kind): (&str, &str),
        size: usize,
        parameters: fn(usize) -> Json,
    ) -> Self {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1alpha1", kind));
        Self {
            size,
            api: Api::all_with(cluster.client(), &kind),
            kind,
            parameters,
        }
    }

    pub(crate) fn name(&self, number: usize) -> String {
        format!("{}-{number}", self.kind.kind.to_lowercase())
    }

    pub(crate) fn manifest(&self, number: usize) -> Json {
        let name = self.name(number);
        let mut manifest = object(&self.kind.api_version, &self.kind.kind, "", &name);
        manifest["spec"] = json!({"forProvider": (self.parameters)(number)});
        manifest
    }

    pub(crate) async fn create(&self, number: usize) -> Result {
        let object = serde_json::from_value(self.manifest(number))?;
        self.api.create(&PostParams::default(), &object).await?;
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
            .patch(&self.name(number), &PatchParams::default(), &patch)
            .await?;
        Ok(())
    }

    /// Waits until every object is Ready and Synced. Returns their IDs by object name.
    pub(crate) async fn ready(&self) -> Result<BTreeMap<String, String>> {
        let mut ids = BTreeMap::new();
        let mut changes =
            pin!(watcher(self.api.clone(), watcher::Config::default()).applied_objects());
        while ids.len() < self.size {
            // An error is an expired watch, which the next turn starts again.
            let Some(Ok(object)) = tokio::time::timeout(WAIT_LIMIT, changes.next()).await? else {
                continue;
            };
            if ["Ready", "Synced"]
                .iter()
                .all(|name| condition(&object.data, name)["status"] == "True")
            {
                let id = object
                    .annotations()
                    .get("crossplane.io/external-name")
                    .ok_or("an object has no ID")?;
                ids.insert(object.name_any(), id.clone());
            }
        }
        Ok(ids)
    }
}
