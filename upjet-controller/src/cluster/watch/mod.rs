//! Lists and watches, retried for as long as they are wanted.

use std::{collections::HashSet, fmt, ops::ControlFlow, pin::pin, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Client, Resource, ResourceExt,
    api::{ApiResource, PartialObjectMeta},
};
use kube_runtime::watcher::{self, Event};
use serde::de::DeserializeOwned;
use tokio::{sync::watch, time::timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    api::ApiError,
    indexes::{Index, Indexer, SecretIndex},
    raw::{self, Raw},
    secrets::Secrets,
};
use crate::kinds::crd_name;

/// Large enough to list quickly, and small enough that a page of large objects is no spike in
/// memory.
const PAGE_SIZE: u32 = 200;
/// The API server gives up on a list after a minute, so a longer silence is a dead connection.
const PAGE_TIMEOUT: Duration = Duration::from_secs(90);
/// The waits between attempts. Jitter makes each up to twice as long.
const RETRY: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(3))
    .with_jitter()
    .without_max_times();

/// The names of our CRDs that are installed; `None` until that is known.
pub(crate) type InstalledCrds = Option<HashSet<String>>;

/// What a watch does after an error.
#[derive(Clone, Copy, PartialEq)]
enum AfterError {
    /// It goes on from the last version that it saw, and nothing tells when it works again.
    Resume,
    ListAgain,
}

/// Keeps `index` current from the time that the CRD of `resource` is installed. `listing` is
/// dropped once the objects are listed, or it is clear that they cannot be yet.
pub(crate) async fn custom_resources(
    client: Client,
    resource: &ApiResource,
    index: impl Index,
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
    let mut indexer = Indexer::new(index);
    follow(
        kube::Api::all_with(client, resource),
        &crd,
        AfterError::Resume,
        |event| {
            if feed(&mut indexer, event, &crd).is_break() {
                listing.take();
            }
            ControlFlow::<()>::Continue(())
        },
    )
    .await;
}

/// Lists `resource` into `index`, once. It retries until the API server answers or refuses.
pub(crate) async fn list(
    client: Client,
    resource: &ApiResource,
    index: impl Index,
) -> Result<(), ApiError> {
    let crd = crd_name(resource);
    let mut indexer = Indexer::new(index);
    let api = kube::Api::all_with(client, resource);
    follow(api, &crd, AfterError::Resume, |event| {
        feed(&mut indexer, event, &crd)
    })
    .await
}

/// Tells `secrets` of every change to any Secret. `listing` is as for [`custom_resources`].
pub(crate) async fn secrets(client: Client, secrets: &Secrets, listing: TaskTrackerToken) {
    let mut listing = Some(listing);
    let mut indexer = Indexer::new(SecretIndex(secrets));
    follow(
        kube::Api::all(client),
        "secrets",
        AfterError::ListAgain,
        |event| {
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
        },
    )
    .await;
}

/// Publishes which of `wanted` are installed, for ever. Without the right to look, all count as
/// installed, as in Go upjet.
pub(crate) async fn crds(
    client: Client,
    wanted: HashSet<String>,
    installed: watch::Sender<InstalledCrds>,
) {
    let mut found = HashSet::new();
    let api = kube::Api::<PartialObjectMeta<CustomResourceDefinition>>::all(client);
    follow(api, "CRDs", AfterError::Resume, |event| {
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

/// Hands every event of a watch to `handle` until that breaks, retrying with backoff.
async fn follow<K, T>(
    api: kube::Api<K>,
    what: &str,
    after_error: AfterError,
    mut handle: impl FnMut(Result<Event<K>, ApiError>) -> ControlFlow<T>,
) -> T
where
    K: Resource + Clone + DeserializeOwned + fmt::Debug + Send + 'static,
{
    let start =
        || kube_runtime::watcher(api.clone(), watcher::Config::default().page_size(PAGE_SIZE));
    let mut events = pin!(start());
    let mut is_listing = false;
    let mut last_error = String::new();
    // kube's own backoff starts over at each `Init`, which precedes every failing list.
    let retry = match after_error {
        AfterError::Resume => RETRY,
        // Each attempt lists everything, and the cache does without the watch meanwhile.
        AfterError::ListAgain => RETRY.with_max_delay(Duration::from_secs(30)),
    };
    let mut delays = retry.build();
    loop {
        let limit = if is_listing {
            PAGE_TIMEOUT
        } else {
            Duration::MAX
        };
        let next = timeout(limit, events.next()).await;
        let is_stream_dead = !matches!(next, Ok(Some(_)));
        let event = match next {
            Ok(Some(event)) => event.map_err(cause),
            Ok(None) => Err(ApiError::NoReply("the watch ended".into())),
            Err(_) => Err(ApiError::NoReply(
                "the API server did not answer a list within 90s".into(),
            )),
        };
        is_listing = matches!(event, Ok(Event::Init | Event::InitApply(_)));
        let error = event.as_ref().err().cloned();
        let has_worked = matches!(event, Ok(Event::Apply(_) | Event::Delete(_)))
            || (after_error == AfterError::Resume && matches!(event, Ok(Event::InitDone)));
        if let ControlFlow::Break(result) = handle(event) {
            return result;
        }
        if has_worked {
            last_error.clear();
            delays = retry.build();
        }
        let Some(error) = error else { continue };
        // An expired watch, and a CRD that is not served yet, are routine.
        if !matches!(error.code(), Some(404 | 410)) && error.to_string() != last_error {
            tracing::warn!(%error, "cannot watch {what}");
            last_error = error.to_string();
        }
        if is_stream_dead || after_error == AfterError::ListAgain {
            events.set(start());
        }
        tokio::time::sleep(delays.next().unwrap_or_default()).await;
    }
}

fn cause(error: watcher::Error) -> ApiError {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error.into(),
        watcher::Error::WatchError(status) => ApiError::status(status.code, status.message),
        other => ApiError::NoReply(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use k8s_openapi::api::core::v1::Secret;
    use kube::client::Body;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_list_that_gets_no_answer_is_made_again_and_a_quiet_watch_is_not() {
        let mut requests = 0;
        let server = tower::service_fn(move |request: http::Request<Body>| {
            requests += 1;
            let answers = requests > 1 && !request.uri().to_string().contains("watch=true");
            async move {
                if !answers {
                    std::future::pending::<()>().await;
                }
                let list = br#"{"metadata": {"resourceVersion": "1"}, "items": []}"#;
                Ok::<_, Infallible>(http::Response::new(Body::from(list.to_vec())))
            }
        });
        let api = kube::Api::<Secret>::all(kube::Client::new(server, "default"));
        let mut events = Vec::new();
        let following = follow(api, "secrets", AfterError::Resume, |event| {
            events.push(event.map_or_else(|error| error.to_string(), |event| format!("{event:?}")));
            ControlFlow::<()>::Continue(())
        });
        _ = tokio::time::timeout(Duration::from_secs(3600), following).await;
        assert_eq!(
            events,
            [
                "Init",
                "the API server did not answer a list within 90s",
                "Init",
                "InitDone"
            ]
        );
    }
}
