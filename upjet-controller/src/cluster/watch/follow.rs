//! One list and the watch that follows it, renewed for as long as they are wanted.
//!
//! A connection can fall silent without closing. So each watch asks the server to end it after a
//! short term, and one that does not end is known to be dead.

use std::{fmt, ops::ControlFlow, pin::pin, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
};
use kube_runtime::watcher::Event;
use serde::de::DeserializeOwned;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::{
    cluster::api::{ApiError, revision},
    faults::Faults,
};

/// Large enough to list quickly, and small enough that a page of large objects is no spike in
/// memory.
const PAGE_SIZE: u32 = 200;
/// The API server gives up on a list after a minute, so a longer silence is a dead connection.
const PAGE_TIMEOUT: Duration = Duration::from_secs(90);
/// The time for the server to begin a watch, and to end one whose term is over.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(8);
/// The term of a watch in seconds. Jitter takes up to a fifth off.
const TERM: u32 = 35;
const LONGEST_TERM: u32 = 290;
/// How many watches of kinds without objects are renewed in a second, if there are very many.
const IDLE_RENEWALS: u32 = 10;
/// The waits between attempts. Jitter makes each up to twice as long.
const RETRY: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(Duration::from_secs(3))
    .with_jitter()
    .without_max_times();

/// What the watches of one process share.
#[derive(Clone)]
pub(crate) struct Watches {
    pub(super) client: kube::Client,
    faults: Faults,
    /// Rings when a watch has fallen silent, as the others then probably have too.
    alarm: watch::Sender<()>,
    /// The term of a watch that has seen no object.
    idle_term: u32,
}

/// How much the controller needs a watch.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Required,
    /// Its cache does without it, but must then be told everything again.
    Optional,
}

/// One watch, and where it stands.
struct Follower<'a, K> {
    watches: &'a Watches,
    api: Api<K>,
    what: &'a str,
    /// The last version that was seen; `None` if a list is due.
    version: Option<String>,
    /// The watch was interrupted, so the cluster may have been restored meanwhile.
    is_in_doubt: bool,
    has_objects: bool,
}

/// Why a list or a watch did not run its course.
enum Stop<T> {
    /// The handler wants no more.
    Done(T),
    /// The version to go on from is still good, unless the server says otherwise.
    Silent(&'static str),
    Failed(ApiError),
}

/// What a watch can carry.
pub(super) trait Watchable:
    Resource + Clone + DeserializeOwned + fmt::Debug + Send + 'static
{
}

impl<K: Resource + Clone + DeserializeOwned + fmt::Debug + Send + 'static> Watchable for K {}

impl Watches {
    /// `count` is how many watches there can be.
    pub(crate) fn new(client: kube::Client, faults: Faults, count: usize) -> Self {
        let count = u32::try_from(count).unwrap_or(u32::MAX);
        Self {
            client,
            faults,
            alarm: watch::Sender::new(()),
            idle_term: (count / IDLE_RENEWALS).clamp(TERM, LONGEST_TERM),
        }
    }

    /// Hands every event and error of a watch to `handle` until that breaks, retrying with backoff.
    pub(super) async fn follow<K: Watchable, T>(
        &self,
        api: Api<K>,
        what: &str,
        need: Need,
        mut handle: impl FnMut(Result<Event<K>, ApiError>) -> ControlFlow<T>,
    ) -> T {
        let mut follower = Follower {
            watches: self,
            api,
            what,
            version: None,
            is_in_doubt: false,
            has_objects: false,
        };
        let retry = match need {
            Need::Required => RETRY,
            Need::Optional => RETRY.with_max_delay(Duration::from_secs(30)),
        };
        let mut delays = retry.build();
        let mut last_error = String::new();
        self.faults.set(what, format!("listing {what}"));
        let result = loop {
            let began = Instant::now();
            let mut pass_on = |event| match handle(Ok(event)) {
                ControlFlow::Break(result) => Err(Stop::Done(result)),
                ControlFlow::Continue(()) => Ok(()),
            };
            let error = match follower.run_for_a_term(&mut pass_on).await {
                Ok(()) if began.elapsed() > Duration::from_secs(1) => {
                    delays = retry.build();
                    last_error.clear();
                    continue;
                }
                // A server that ends each watch at once must not make us spin.
                Ok(()) => {
                    sleep(delays.next().unwrap_or_default()).await;
                    continue;
                }
                Err(Stop::Done(result)) => break result,
                Err(Stop::Silent(why)) => ApiError::NoReply(why.into()),
                Err(Stop::Failed(error)) => {
                    // A server that was away may be back with other data under the same versions.
                    if matches!(error.code(), None | Some(404 | 410)) {
                        follower.version = None;
                    }
                    error
                }
            };
            follower.is_in_doubt = true;
            if need == Need::Optional {
                follower.version = None;
            }
            if let ControlFlow::Break(result) = handle(Err(error.clone())) {
                break result;
            }
            // An expired watch, and a CRD that is not served, are routine.
            let is_routine = matches!(error.code(), Some(404 | 410));
            if !is_routine && error.to_string() != last_error {
                tracing::warn!(%error, "cannot watch {what}");
                last_error = error.to_string();
            }
            if is_routine || (need == Need::Optional && error.is_forbidden()) {
                self.faults.clear(what);
            } else {
                self.faults
                    .set(what, format!("cannot watch {what}: {error}"));
            }
            sleep(delays.next().unwrap_or_default()).await;
        };
        self.faults.clear(what);
        result
    }
}

impl<K: Watchable> Follower<'_, K> {
    async fn run_for_a_term<T>(
        &mut self,
        pass_on: &mut impl FnMut(Event<K>) -> Result<(), Stop<T>>,
    ) -> Result<(), Stop<T>> {
        if self.is_in_doubt && self.is_ahead_of_the_cluster().await? {
            tracing::warn!("the cluster has gone back in time; listing {}", self.what);
            self.version = None;
        }
        self.is_in_doubt = false;
        let version = match self.version.clone() {
            Some(version) => version,
            None => self.list(pass_on).await?,
        };
        self.version = Some(version.clone());
        self.watch(&version, pass_on).await
    }

    /// After etcd is restored, a watch from a later version is accepted and shows nothing.
    async fn is_ahead_of_the_cluster<T>(&self) -> Result<bool, Stop<T>> {
        let Some(ours) = &self.version else {
            return Ok(false);
        };
        let params = ListParams::default().limit(1);
        let list = answered(ANSWER_TIMEOUT, self.api.list(&params)).await?;
        let latest = list.metadata.resource_version.unwrap_or_default();
        Ok(revision(&latest) < revision(ours))
    }

    /// Returns the version of the list.
    async fn list<T>(
        &mut self,
        pass_on: &mut impl FnMut(Event<K>) -> Result<(), Stop<T>>,
    ) -> Result<String, Stop<T>> {
        pass_on(Event::Init)?;
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let page = answered(PAGE_TIMEOUT, self.api.list(&params)).await?;
            for item in page.items {
                self.has_objects = true;
                pass_on(Event::InitApply(item))?;
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                pass_on(Event::InitDone)?;
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }

    async fn watch<T>(
        &mut self,
        version: &str,
        pass_on: &mut impl FnMut(Event<K>) -> Result<(), Stop<T>>,
    ) -> Result<(), Stop<T>> {
        let has_long_term = !self.has_objects && self.watches.idle_term > TERM;
        let term = if has_long_term {
            self.watches.idle_term
        } else {
            TERM
        };
        let term = term - fastrand::u32(..=term / 5);
        let mut alarm = self.watches.alarm.subscribe();
        let params = WatchParams::default().timeout(term);
        let events = answered(ANSWER_TIMEOUT, self.api.watch(&params, version)).await?;
        let mut events = pin!(events);
        self.watches.faults.clear(self.what);
        let end = Instant::now() + Duration::from_secs(term.into());
        let deadline = end + ANSWER_TIMEOUT;
        while !(has_long_term && self.has_objects) {
            let next = tokio::select! {
                next = timeout_at(deadline, events.next()) => next,
                _ = alarm.changed(), if has_long_term => {
                    self.is_in_doubt = true;
                    break;
                }
            };
            let Ok(next) = next else {
                self.watches.alarm.send_replace(());
                return Err(Stop::Silent("the watch has fallen silent"));
            };
            let Some(event) = next else {
                // A server that shuts down ends its watches early, and without an error.
                self.is_in_doubt = Instant::now() + Duration::from_secs(3) < end;
                break;
            };
            let (version, event) = match event.map_err(|error| Stop::Failed(error.into()))? {
                WatchEvent::Added(item) | WatchEvent::Modified(item) => {
                    (item.resource_version(), Event::Apply(item))
                }
                WatchEvent::Deleted(item) => (item.resource_version(), Event::Delete(item)),
                WatchEvent::Bookmark(bookmark) => {
                    self.version = Some(bookmark.metadata.resource_version);
                    continue;
                }
                WatchEvent::Error(status) => {
                    return Err(Stop::Failed(ApiError::status(status.code, status.message)));
                }
            };
            self.version = version;
            self.has_objects = true;
            pass_on(event)?;
        }
        Ok(())
    }
}

async fn answered<A, T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<A>>,
) -> Result<A, Stop<T>> {
    match timeout(limit, request).await {
        Ok(answer) => answer.map_err(|error| Stop::Failed(error.into())),
        Err(_) => Err(Stop::Silent("the API server did not answer in time")),
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use k8s_openapi::api::core::v1::Secret;
    use kube::client::Body;

    use super::*;

    /// The events of ten minutes with a server that answers lists with the `versions` in turn, or
    /// not at all for an empty one, and never answers a watch.
    async fn events(versions: &'static [&'static str]) -> Vec<String> {
        let mut versions = versions.iter().chain(versions.last().into_iter().cycle());
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let is_watch = request.uri().to_string().contains("watch=true");
            let version = if is_watch {
                ""
            } else {
                versions.next().unwrap()
            };
            async move {
                if version.is_empty() {
                    std::future::pending::<()>().await;
                }
                let list =
                    serde_json::json!({"metadata": {"resourceVersion": version}, "items": []});
                Ok::<_, Infallible>(http::Response::new(Body::from(
                    list.to_string().into_bytes(),
                )))
            }
        });
        let client = kube::Client::new(server, "default");
        let watches = Watches::new(client.clone(), Faults::default(), 1);
        let mut events = Vec::new();
        let api = Api::<Secret>::all(client);
        let following = watches.follow(api, "secrets", Need::Required, |event| {
            events.push(event.map_or_else(|_| "error".into(), |event| format!("{event:?}")));
            ControlFlow::<()>::Continue(())
        });
        _ = timeout(Duration::from_secs(600), following).await;
        assert!(watches.faults.summary().unwrap().contains("did not answer"));
        events.dedup();
        events
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_gets_no_answer_is_made_again_and_silence_alone_causes_none() {
        let expected = ["Init", "error", "Init", "InitDone", "error"];
        assert_eq!(events(&["", "5", "6"]).await, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn a_cluster_that_went_back_during_a_silence_is_listed_again() {
        let expected = ["Init", "InitDone", "error", "Init", "InitDone", "error"];
        assert_eq!(events(&["9", "9", "4"]).await, expected);
    }
}
