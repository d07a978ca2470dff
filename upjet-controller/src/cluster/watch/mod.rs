//! Lists and watches, retried for as long as they are wanted.

mod follow;

use std::{collections::HashSet, ops::ControlFlow, time::Duration};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Client, ResourceExt,
    api::{ApiResource, PartialObjectMeta},
};
use kube_runtime::watcher::Event;
use tokio::sync::watch;
use tokio_util::task::task_tracker::TaskTrackerToken;
use upjet_core::Error;

use self::follow::Need;
pub(crate) use self::follow::Watches;
use super::{
    api::ApiError,
    first_lists::{FirstLists, Watched},
    indexes::{Index, Indexer, SecretIndex},
    raw::{self, Raw},
    secrets::Secrets,
};
use crate::{faults::Faults, kinds::crd_name};

const LIST_TIMEOUT: Duration = Duration::from_secs(120);

/// The names of our CRDs that are installed; `None` until that is known.
pub(crate) type InstalledCrds = Option<HashSet<String>>;

/// Keeps `index` current from the time that the CRD of `resource` is installed. `listing` is
/// dropped once the objects are listed, or it is clear that they cannot be yet.
pub(crate) async fn custom_resources(
    watches: Watches,
    resource: &ApiResource,
    index: impl Index,
    (first_lists, watched): (&FirstLists, Watched),
    mut installed: watch::Receiver<InstalledCrds>,
    listing: TaskTrackerToken,
) {
    let mut listing = Some(listing);
    let crd = crd_name(resource);
    let has_crd = |names: &InstalledCrds| names.as_ref().is_some_and(|names| names.contains(&crd));
    let is_installed = installed
        .wait_for(Option::is_some)
        .await
        .is_ok_and(|names| has_crd(&names));
    if !is_installed {
        listing.take();
        if installed.wait_for(has_crd).await.is_err() {
            return;
        }
    }
    first_lists.note_under_way(watched);
    let mut indexer = Indexer::new(index);
    let api = kube::Api::all_with(watches.client.clone(), resource);
    watches
        .follow(api, &crd, Need::Required, |event| {
            match &event {
                Ok(Event::InitApply(_)) => first_lists.note_under_way(watched),
                Ok(Event::InitDone) => first_lists.note_end(watched),
                Ok(_) => {}
                Err(error) => first_lists.note_failure(watched, &crd, error),
            }
            if feed(&mut indexer, event, &crd).is_break() {
                listing.take();
            }
            ControlFlow::<()>::Continue(())
        })
        .await;
}

/// Lists `resource` into `index`, once, and returns whether the cluster serves it. An answer that
/// rests on a list which we could not make would be wrong, so any other failure is an error.
pub(crate) async fn list_if_served(
    client: &Client,
    resource: &ApiResource,
    index: impl Index,
) -> upjet_core::Result<bool> {
    let crd = crd_name(resource);
    let mut indexer = Indexer::new(index);
    let api = kube::Api::all_with(client.clone(), resource);
    let watches = Watches::new(client.clone(), Faults::default(), 1);
    let listing = watches.follow(api, &crd, Need::Required, |event| {
        feed(&mut indexer, event, &crd)
    });
    let problem = match tokio::time::timeout(LIST_TIMEOUT, listing).await {
        Ok(Ok(())) => return Ok(true),
        Ok(Err(error)) if error.is_not_found() => return Ok(false),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "no answer within 2 minutes".into(),
    };
    Err(Error::new(format!("cannot list {crd}: {problem}")))
}

/// Tells `secrets` of every change to any Secret. `listing` is as for [`custom_resources`].
pub(crate) async fn secrets(watches: Watches, secrets: &Secrets, listing: TaskTrackerToken) {
    let mut listing = Some(listing);
    let mut indexer = Indexer::new(SecretIndex(secrets));
    let api = kube::Api::all(watches.client.clone());
    watches
        .follow(api, "secrets", Need::Optional, |event| {
            let has_ended = match event {
                Ok(event) => {
                    let is_last = matches!(event, Event::InitDone);
                    indexer.handle(event);
                    is_last
                }
                Err(error) => {
                    secrets.set_watching(false);
                    error.is_forbidden()
                }
            };
            if has_ended {
                listing.take();
            }
            ControlFlow::<()>::Continue(())
        })
        .await;
}

/// Publishes which of `wanted` are installed, for ever. Without the right to look, all count as
/// installed, as in Go upjet.
pub(crate) async fn crds(
    watches: Watches,
    wanted: HashSet<String>,
    installed: watch::Sender<InstalledCrds>,
) {
    let mut found = HashSet::new();
    let api = kube::Api::<PartialObjectMeta<CustomResourceDefinition>>::all(watches.client.clone());
    watches
        .follow(api, "CRDs", Need::Required, |event| {
            match event {
                Ok(Event::InitApply(crd)) => found.extend(wanted.get(&crd.name_any()).cloned()),
                Ok(Event::Apply(crd)) => {
                    let name = crd.name_any();
                    if wanted.contains(&name) && !found.contains(&name) {
                        found.insert(name);
                        installed.send_replace(Some(found.clone()));
                    }
                }
                Ok(Event::InitDone) => {
                    if found.len() < wanted.len() {
                        tracing::info!(
                            installed = found.len(),
                            of = wanted.len(),
                            "some CRDs are not installed; their kinds start when they are"
                        );
                    }
                    installed.send_replace(Some(found.clone()));
                }
                Err(error) if error.is_forbidden() => return ControlFlow::Break(()),
                _ => {}
            }
            ControlFlow::Continue(())
        })
        .await;
    installed.send_replace(Some(wanted));
    std::future::pending().await
}

/// Hands one event to `indexer`. Breaks when a list has ended or is refused.
fn feed<I: Index>(
    indexer: &mut Indexer<I>,
    event: Result<Event<Raw>, ApiError>,
    what: &str,
) -> ControlFlow<Result<(), ApiError>> {
    match event.map(raw::decode) {
        Ok(Ok(Event::InitDone)) => {
            indexer.handle(Event::InitDone);
            return ControlFlow::Break(Ok(()));
        }
        Ok(Ok(event)) => indexer.handle(event),
        Ok(Err(error)) => tracing::warn!(%error, "cannot decode one of {what}"),
        Err(error) if error.is_permanent() => return ControlFlow::Break(Err(error)),
        Err(_) => {}
    }
    ControlFlow::Continue(())
}
