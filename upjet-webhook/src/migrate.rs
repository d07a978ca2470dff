//! Rewriting stored objects in their CRD's storage version, so that older versions can be removed.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
};
use serde_json::{Value as Json, json};

const PAGE_SIZE: u32 = 200;
const CONCURRENT_WRITES: usize = 8;
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// Kubernetes gives no sign of when every API server has seen a CRD's new storage version.
const PROPAGATION_DELAY: Duration = Duration::from_secs(2);

/// What [`migrate`] did to one kind.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Migration {
    /// The old versions in which objects may have been stored. If there were none, nothing was
    /// written.
    pub retired: Vec<String>,
    /// How many objects were written back.
    pub objects: usize,
}

/// A step of a migration failed. Nothing is lost, and it can be run again.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}")]
pub struct MigrateError {
    action: String,
    source: Box<dyn std::error::Error + Send + Sync>,
}

/// Writes each object of the CRD `name` back unchanged, then leaves only `version` in its
/// `status.storedVersions`.
///
/// The conversion webhook must be running. Returns `None` if there is no such CRD.
pub async fn migrate(
    client: &Client,
    name: &str,
    version: &str,
) -> Result<Option<Migration>, MigrateError> {
    let crd_kind = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
    let crds = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&crd_kind));
    let Some(crd) = call(format!("read the CRD {name}"), crds.get_opt(name)).await? else {
        return Ok(None);
    };
    let resource = stored_resource(&crd.data["spec"]);
    if resource.version != version {
        let problem = format!(
            "it stores {}; install the CRD that stores {version} first",
            resource.version
        );
        return Err(MigrateError {
            action: format!("migrate {name}"),
            source: problem.into(),
        });
    }
    let stored = items(&crd.data["status"]["storedVersions"]).map(text);
    let retired: Vec<String> = stored
        .filter(|stored| *stored != version)
        .map(Into::into)
        .collect();
    let mut objects = 0;
    if !retired.is_empty() {
        tokio::time::sleep(PROPAGATION_DELAY).await;
        objects = rewrite_all(client, &resource).await?;
        // With the resource version, the patch fails if the storage version has changed meanwhile.
        let metadata = json!({"resourceVersion": crd.resource_version()});
        let patch =
            Patch::Merge(json!({"metadata": metadata, "status": {"storedVersions": [version]}}));
        call(
            format!("record the stored version of {name}"),
            crds.patch_status(name, &PatchParams::default(), &patch),
        )
        .await?;
    }
    Ok(Some(Migration { retired, objects }))
}

fn stored_resource(spec: &Json) -> ApiResource {
    let storage = items(&spec["versions"])
        .find(|version| version["storage"] == true)
        .unwrap_or(&Json::Null);
    let kind = GroupVersionKind::gvk(
        text(&spec["group"]),
        text(&storage["name"]),
        text(&spec["names"]["kind"]),
    );
    ApiResource::from_gvk_with_plural(&kind, text(&spec["names"]["plural"]))
}

async fn rewrite_all(client: &Client, resource: &ApiResource) -> Result<usize, MigrateError> {
    let all = Api::<DynamicObject>::all_with(client.clone(), resource);
    let mut params = ListParams::default().limit(PAGE_SIZE);
    let mut count = 0;
    loop {
        let page = call(
            format!("list {}.{}", resource.plural, resource.group),
            all.list_metadata(&params),
        )
        .await?;
        count += page.items.len();
        let rewrite = |object| rewrite(client, resource, object);
        stream::iter(page.items)
            .map(rewrite)
            .buffer_unordered(CONCURRENT_WRITES)
            .try_collect::<()>()
            .await?;
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(count);
        }
    }
}

/// An empty patch cannot conflict with anyone, and the API server stores its result in the current
/// version.
async fn rewrite(
    client: &Client,
    resource: &ApiResource,
    object: impl ResourceExt,
) -> Result<(), MigrateError> {
    let name = object.name_any();
    let namespace = object.namespace();
    let api: Api<DynamicObject> = match &namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    };
    let shown = match &namespace {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.clone(),
    };
    let write = async {
        match api
            .patch_metadata(&name, &PatchParams::default(), &Patch::Merge(json!({})))
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            outcome => outcome.map(drop),
        }
    };
    call(format!("rewrite {} {shown}", resource.kind), write).await
}

async fn call<T>(
    action: String,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, MigrateError> {
    let source = match tokio::time::timeout(CALL_TIMEOUT, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => status.message.into(),
        Ok(Err(error)) => error.into(),
        Err(elapsed) => elapsed.into(),
    };
    Err(MigrateError { action, source })
}

fn items(json: &Json) -> impl Iterator<Item = &Json> {
    json.as_array().into_iter().flatten()
}

fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}
