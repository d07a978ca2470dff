//! The kinds in the provider's API groups that have objects, and that it would not serve.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams},
};
use tokio::time::timeout;
use upjet_core::{Error, Result, Scope};

use super::{Action, Preview};
use crate::{
    cluster::api::ApiError,
    kinds::{Kinds, api_resource, crd_name},
};

const REQUESTS_AT_ONCE: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(120);

/// A preview to review for each.
pub(super) async fn previews(client: &Client, kinds: &Kinds) -> Result<Vec<Preview>> {
    let unserved = installed(client, kinds)
        .await?
        .into_values()
        .filter(|resource| {
            let mut served = kinds.iter().map(|kind| &kind.resource);
            !served.any(|it| it.group == resource.group && it.kind == resource.kind)
        });
    let previews = stream::iter(unserved).map(|resource| async move {
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        let listed = ask(
            &crd_name(&resource),
            api.list_metadata(&ListParams::default().limit(1)),
        )
        .await;
        let note = match listed {
            Ok(list) if list.items.is_empty() => return None,
            Ok(_) => "this kind has objects, and the provider would not serve it".into(),
            Err(error) => format!("the provider would not serve this kind; {error}"),
        };
        Some(Preview {
            object: format!("{}.{}", resource.kind, resource.group),
            action: Action::Review,
            fields: Vec::new(),
            notes: vec![note],
        })
    });
    let previews: Vec<_> = previews.buffered(REQUESTS_AT_ONCE).collect().await;
    Ok(previews.into_iter().flatten().collect())
}

/// The kinds below the provider's root groups, by the name of their CRD.
async fn installed(client: &Client, kinds: &Kinds) -> Result<BTreeMap<String, ApiResource>> {
    let endings = Scope::ALL.map(|scope| format!(".{}", kinds.catalog().root(scope)));
    let mut versions = Vec::new();
    for group in ask("the API groups", client.list_api_groups())
        .await?
        .groups
    {
        if endings.iter().any(|ending| group.name.ends_with(ending)) {
            versions.extend(
                group
                    .versions
                    .into_iter()
                    .map(|it| (group.name.clone(), it)),
            );
        }
    }
    let lists = stream::iter(versions).map(|(group, version)| async move {
        let name = &version.group_version;
        let listed = ask(name, client.list_api_group_resources(name))
            .await?
            .resources;
        let listed = listed.iter().filter(|it| !it.name.contains('/'));
        let listed = listed.map(|it| api_resource(&group, &version.version, &it.kind, &it.name));
        Result::<Vec<_>>::Ok(listed.collect())
    });
    let resources: Vec<_> = lists.buffered(REQUESTS_AT_ONCE).try_concat().await?;
    Ok(resources
        .into_iter()
        .map(|it| (crd_name(&it), it))
        .collect())
}

async fn ask<T>(what: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let problem = match timeout(TIMEOUT, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) => ApiError::from(error).to_string(),
        Err(_) => "no answer within 2 minutes".into(),
    };
    Err(Error::new(format!("cannot list {what}: {problem}")))
}
