//! The test's own calls to the API server. Each is bounded.

pub(crate) mod crds;
pub(crate) mod fixtures;

use std::time::Duration;

use kube::{
    Api, Client,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams},
};
use serde_json::{Value as Json, json};

use crate::{Failure, example::Id};

const MANAGER: &str = "upjet.rs/test";
const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Cluster(pub Client);

impl Cluster {
    pub(crate) async fn find(&self, id: &Id) -> Result<Option<Json>, Failure> {
        let found = call("read", id, self.api(id).get_opt(&id.name)).await?;
        Ok(found.map(|object| json!(object)))
    }

    pub(crate) async fn get(&self, id: &Id) -> Result<Json, Failure> {
        Ok(json!(call("read", id, self.api(id).get(&id.name)).await?))
    }

    /// Applies by force, and refuses fields that the kind does not have.
    pub(crate) async fn apply(&self, id: &Id, manifest: &Json) -> Result<Json, Failure> {
        self.apply_as(MANAGER, id, manifest).await
    }

    async fn apply_as(&self, manager: &str, id: &Id, manifest: &Json) -> Result<Json, Failure> {
        let params = PatchParams::apply(manager).force().validation_strict();
        let (api, patch) = (self.api(id), Patch::Apply(manifest));
        Ok(json!(
            call("apply", id, api.patch(&id.name, &params, &patch)).await?
        ))
    }

    /// Creates a copy of `object` as a restore from a backup does: with a new UID and no status.
    pub(crate) async fn restore(&self, id: &Id, object: &Json) -> Result<Json, Failure> {
        let mut copy = DynamicObject::new(&id.name, &id.resource).data(object.clone());
        if let Some(members) = copy.data.as_object_mut() {
            members
                .retain(|name, _| !["apiVersion", "kind", "metadata", "status"].contains(&&**name));
        }
        let metadata = &object["metadata"];
        copy.metadata.labels = serde_json::from_value(metadata["labels"].clone()).ok();
        copy.metadata.annotations = serde_json::from_value(metadata["annotations"].clone()).ok();
        copy.metadata.finalizers = serde_json::from_value(metadata["finalizers"].clone()).ok();
        let params = PostParams {
            field_manager: Some(format!("{MANAGER}-restore")),
            ..PostParams::default()
        };
        Ok(json!(
            call("restore", id, self.api(id).create(&params, &copy)).await?
        ))
    }

    pub(crate) async fn merge(&self, id: &Id, patch: Json) -> Result<Json, Failure> {
        let params = PatchParams::default().validation_strict();
        let (api, patch) = (self.api(id), Patch::Merge(patch));
        Ok(json!(
            call("edit", id, api.patch(&id.name, &params, &patch)).await?
        ))
    }

    pub(crate) async fn set_status(&self, id: &Id, status: &Json) -> Result<Json, Failure> {
        let (api, params) = (self.api(id), PatchParams::default());
        let patch = Patch::Merge(json!({"status": status}));
        Ok(json!(
            call("edit", id, api.patch_status(&id.name, &params, &patch)).await?
        ))
    }

    /// Asks for the deletion of an object, if there is one.
    pub(crate) async fn delete(&self, id: &Id) -> Result<(), Failure> {
        let deleting = async {
            match self
                .api(id)
                .delete(&id.name, &DeleteParams::default())
                .await
            {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
                deleted => deleted.map(drop),
            }
        };
        call("delete", id, deleting).await
    }

    /// Removes an object at once, so that no controller acts on that.
    pub(crate) async fn remove(&self, id: &Id) -> Result<(), Failure> {
        self.merge(id, json!({"metadata": {"finalizers": null}}))
            .await?;
        self.delete(id).await
    }

    /// Makes a namespace unless it exists. It is never deleted, as all that is in it would go too.
    pub(crate) async fn ensure_namespace(&self, name: &str) -> Result<(), Failure> {
        let id = Id::new("v1", "Namespace", None, name);
        if self.find(&id).await?.is_none() {
            let manifest =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            self.apply(&id, &manifest).await?;
        }
        Ok(())
    }

    fn api(&self, id: &Id) -> Api<DynamicObject> {
        match &id.namespace {
            Some(namespace) => Api::namespaced_with(self.0.clone(), namespace, &id.resource),
            None => Api::all_with(self.0.clone(), &id.resource),
        }
    }
}

/// Sends `request`, unless a name in it would lead to another object than `id`.
async fn call<T>(
    verb: &str,
    id: &Id,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Failure> {
    let fail = |cause: &str, advice: &str| {
        Failure::new(format!("cannot {verb} it: {cause}"), advice).of(id)
    };
    let is_valid = |name: &String| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    };
    if !id.namespace.iter().chain([&id.name]).all(is_valid) {
        let advice = "use lower-case letters, digits, dashes and dots";
        return Err(fail("its name or namespace is not valid", advice).at(["metadata.name"]));
    }
    let of_cluster = "check the cluster, and the rights of --kubeconfig";
    Err(match tokio::time::timeout(DEADLINE, request).await {
        Ok(Ok(reply)) => return Ok(reply),
        Ok(Err(kube::Error::Api(status))) if [401, 403].contains(&status.code) => {
            fail(&status.message, of_cluster)
        }
        // The message may quote the Secret.
        Ok(Err(kube::Error::Api(status))) if id.is_secret() => fail(
            &format!("the API server answers {}", status.code),
            "correct the Secret; the values under `data` must be in base64",
        ),
        Ok(Err(kube::Error::Api(status))) => {
            let advice = "correct the example, or give the field its name or shape under `fields`";
            fail(&status.message, advice).at(crate::trial::diagnosis::fields_in(&status.message))
        }
        Ok(Err(error)) => fail(&upjet_core::Error::from(error).to_string(), of_cluster),
        Err(_) => fail("the API server does not answer", of_cluster),
    })
}
