//! The watches that keep the engine up to date.

use std::{borrow::Cow, collections::HashSet, fmt, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    api::core::v1::Secret,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Resource, ResourceExt,
    api::{ApiResource, ObjectMeta, PartialObjectMeta},
    core::DynamicResourceScope,
};
use kube_runtime::watcher::{self, Event};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use upjet_core::{Managed, Scope};

use crate::{
    api::{ApiError, Collection},
    configs::{Config, ConfigKind, Usage},
    engine::{Engine, Source},
    schedule::Priority,
    store::{TableId, Uid},
};

/// Large enough to list quickly, and small enough that a page of large objects is no spike in memory.
const PAGE_SIZE: u32 = 200;
/// The first and the longest wait before a failed watch is tried again.
const RETRY: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(4);

/// The API server gives up on a list after a minute, so a longer silence is a dead connection.
const PAGE_TIMEOUT: Duration = Duration::from_secs(90);

/// Dropped once a watch has listed its objects, or knows that it cannot yet.
pub(crate) type Listed = Option<tokio_util::task::task_tracker::TaskTrackerToken>;

/// Our CRDs that are installed; `None` until that is known.
pub(crate) type Installed = watch::Receiver<Option<HashSet<String>>>;

/// An object as JSON text. One that we cannot decode then fails alone, and not the list of its whole kind.
#[derive(Clone)]
struct Raw {
    metadata: ObjectMeta,
    json: Box<RawValue>,
}

#[derive(Clone)]
pub(crate) struct Watches {
    pub engine: Arc<Engine>,
    pub client: kube::Client,
    pub installed: Installed,
}

impl Watches {
    pub(crate) async fn objects(self, table: TableId, listed: Listed) {
        let engine = &*self.engine;
        let (mut unlisted, mut settled) = (HashSet::<Uid>::new(), Vec::new());
        let handle = |event: Event<Managed>| match event {
            Event::Init => {
                unlisted = engine
                    .store
                    .lock()
                    .entries()
                    .filter(|(_, it)| it.table == table)
                    .map(|(uid, _)| uid.clone())
                    .collect()
            }
            Event::InitApply(object) => {
                let at_rest = !unlisted.remove(object.metadata.uid.as_str()) && is_settled(&object);
                match engine.remember(table, Arc::new(object), Source::List) {
                    Some(uid) if at_rest => settled.push(uid),
                    Some(uid) => engine
                        .queue
                        .edit(|schedule| schedule.wake(&uid, Priority::Urgent)),
                    None => {}
                }
            }
            Event::InitDone => {
                std::mem::take(&mut unlisted)
                    .into_iter()
                    .for_each(|uid| engine.object_gone(&uid));
                engine.spread(std::mem::take(&mut settled));
            }
            Event::Apply(object) => engine.object_seen(table, object),
            Event::Delete(object) => engine.object_gone(&object.metadata.uid),
        };
        self.custom(&engine.table(table).collection, listed, handle)
            .await;
    }

    pub(crate) async fn configs(self, kind: ConfigKind, listed: Listed) {
        let engine = &*self.engine;
        let mut unlisted = HashSet::new();
        let handle = |event: Event<Config>| match event {
            Event::Init => {
                unlisted = engine
                    .configs
                    .keys()
                    .into_iter()
                    .filter(|key| key.kind == kind)
                    .collect()
            }
            Event::InitApply(config) | Event::Apply(config) => {
                unlisted.remove(&config.key(kind));
                engine.config_seen(kind, config);
            }
            Event::InitDone => unlisted.drain().for_each(|key| engine.config_gone(&key)),
            Event::Delete(config) => engine.config_gone(&config.key(kind)),
        };
        self.custom(engine.configs.collection(kind), listed, handle)
            .await;
    }

    pub(crate) async fn usages(self, scope: Scope, listed: Listed) {
        let configs = &self.engine.configs;
        let mut unlisted = HashSet::new();
        let handle = |event: Event<Usage>| match event {
            Event::Init => unlisted = configs.users_in(scope).into_iter().collect(),
            Event::InitApply(usage) | Event::Apply(usage) => {
                unlisted.remove(usage.user());
                configs.set_usage(usage.user(), usage.key());
            }
            Event::InitDone => std::mem::take(&mut unlisted)
                .into_iter()
                .for_each(|user| configs.set_usage(&user, None)),
            Event::Delete(usage) => configs.set_usage(usage.user(), None),
        };
        self.custom(configs.usage_collection(scope), listed, handle)
            .await;
    }

    pub(crate) async fn secrets(self, mut listed: Listed) {
        let secrets = &self.engine.secrets;
        let api = kube::Api::<PartialObjectMeta<Secret>>::all(self.client.clone());
        follow(api, "secrets", |event| match event {
            Ok(Event::Init) => secrets.list_began(),
            Ok(Event::InitApply(secret) | Event::Apply(secret) | Event::Delete(secret)) => {
                let (namespace, version) = (
                    secret.namespace().unwrap_or_default(),
                    secret.resource_version().unwrap_or_default(),
                );
                secrets.announce(&namespace, &secret.name_any(), &version);
            }
            Ok(Event::InitDone) => {
                secrets.list_ended();
                listed = None;
            }
            Err(error) if error.is_forbidden() => listed = None,
            Err(_) => {}
        })
        .await;
    }

    /// Watches a custom resource from the time that its CRD is installed.
    async fn custom<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        mut listed: Listed,
        mut handle: impl FnMut(Event<T>),
    ) {
        let (crd, mut installed) = (collection.crd_name(), self.installed.clone());
        let is_installed = |names: &Option<HashSet<String>>| {
            names.as_ref().is_some_and(|names| names.contains(&crd))
        };
        if !installed
            .wait_for(Option::is_some)
            .await
            .is_ok_and(|names| is_installed(&names))
        {
            listed = None;
            _ = installed.wait_for(is_installed).await;
        }
        let Collection {
            group,
            version,
            kind,
            plural,
        } = collection.clone();
        let resource = ApiResource {
            api_version: collection.api_version(),
            group,
            version,
            kind,
            plural,
        };
        follow(
            kube::Api::<Raw>::all_with(self.client.clone(), &resource),
            &crd,
            |event| match event {
                Ok(event) => {
                    let done = matches!(event, Event::InitDone);
                    decode(event, &crd).into_iter().for_each(&mut handle);
                    listed.take_if(|_| done);
                }
                Err(error) if error.is_permanent() => listed = None,
                Err(_) => {}
            },
        )
        .await;
    }
}

/// Publishes which of `wanted` are installed. Without the right to look, all count as installed, as in Go upjet.
pub(crate) async fn crds(
    client: kube::Client,
    wanted: HashSet<String>,
    installed: watch::Sender<Option<HashSet<String>>>,
) {
    let mut found = HashSet::new();
    let watching = async {
        let (refused, mut on_refusal) = watch::channel(false);
        let following = follow(
            kube::Api::<PartialObjectMeta<CustomResourceDefinition>>::all(client),
            "CRDs",
            |event| match event {
                Ok(Event::InitApply(crd)) => found.extend(wanted.get(&crd.name_any()).cloned()),
                Ok(Event::Apply(crd))
                    if wanted.contains(&crd.name_any()) && found.insert(crd.name_any()) =>
                {
                    _ = installed.send(Some(found.clone()))
                }
                Ok(Event::InitDone) => {
                    if found.len() < wanted.len() {
                        tracing::info!(
                            installed = found.len(),
                            of = wanted.len(),
                            "some CRDs are not installed; their kinds start when they are"
                        );
                    }
                    _ = installed.send(Some(found.clone()));
                }
                Err(error) if error.is_forbidden() => _ = refused.send(true),
                _ => {}
            },
        );
        tokio::select! {
            () = following => {}
            _ = on_refusal.changed() => {}
        }
    };
    watching.await;
    installed.send_replace(Some(wanted));
}

/// Hands every event of a watch to `handle`, for ever, retrying with backoff.
async fn follow<K>(
    api: kube::Api<K>,
    what: &str,
    mut handle: impl FnMut(Result<Event<K>, ApiError>),
) where
    K: Resource + Clone + DeserializeOwned + fmt::Debug + Send + 'static,
{
    let start =
        || kube_runtime::watcher(api.clone(), watcher::Config::default().page_size(PAGE_SIZE));
    let (mut events, mut listing) = (pin!(start()), false);
    // kube's own backoff starts over at each `Init`, which precedes every failing list.
    let (mut last_error, mut delay) = (String::new(), *RETRY.start());
    loop {
        let event = match timeout(
            if listing { PAGE_TIMEOUT } else { Duration::MAX },
            events.next(),
        )
        .await
        {
            Ok(Some(event)) => event.map_err(cause),
            Ok(None) => return,
            Err(_) => {
                events.set(start());
                Err(ApiError::lost(
                    "the API server did not answer a list within 90s",
                ))
            }
        };
        listing = matches!(event, Ok(Event::Init | Event::InitApply(_)));
        match &event {
            // An expired watch and a CRD that is not served yet are routine.
            Err(error) if !matches!(error.code, Some(404 | 410)) && error.message != last_error => {
                tracing::warn!(%error, "cannot watch {what}");
                last_error.clone_from(&error.message);
            }
            Err(_) | Ok(Event::Init) => {}
            Ok(_) => (last_error, delay) = (String::new(), *RETRY.start()),
        }
        let failed = event.is_err();
        handle(event);
        if failed {
            tokio::time::sleep(delay.mul_f64(0.5 + fastrand::f64())).await;
            delay = (delay * 2).min(*RETRY.end());
        }
    }
}

fn cause(error: watcher::Error) -> ApiError {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error.into(),
        watcher::Error::WatchError(status) => ApiError::status(status.code, status.message),
        other => ApiError::lost(other.to_string()),
    }
}

fn decode<T: DeserializeOwned>(event: Event<Raw>, what: &str) -> Option<Event<T>> {
    let decode = |raw: Raw| {
        serde_json::from_str(raw.json.get())
            .inspect_err(|error| tracing::warn!(%error, "cannot decode one of {what}"))
            .ok()
    };
    Some(match event {
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
        Event::InitApply(raw) => Event::InitApply(decode(raw)?),
        Event::Apply(raw) => Event::Apply(decode(raw)?),
        Event::Delete(raw) => Event::Delete(decode(raw)?),
    })
}

/// Whether the last reconcile of `object` left nothing to do.
pub(crate) fn is_settled(object: &Managed) -> bool {
    let status = object.status();
    let current = status
        .condition("Synced")
        .is_some_and(|synced| synced.observed_generation == Some(object.metadata.generation));
    let requested = object.annotation(upjet_core::managed::annotation::RECONCILE_REQUESTED_AT);
    current
        && status.holds("Synced")
        && status.holds("Ready")
        && (requested.is_none() || requested == status.last_handled_reconcile_at.as_deref())
}

impl Engine {
    /// Queues objects that are at rest as polls, at half the rate limit, so that a restart is no storm of reads.
    pub(crate) fn spread(&self, uids: Vec<Uid>) {
        let now = Instant::now();
        self.queue.edit(|schedule| {
            uids.iter()
                .for_each(|uid| schedule.spread(uid, now, self.options.poll))
        });
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Versioned,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Versioned {
            resource_version: Option<String>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Object { metadata } =
            serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
        Ok(Self {
            metadata: ObjectMeta {
                resource_version: metadata.resource_version,
                ..ObjectMeta::default()
            },
            json,
        })
    }
}

impl fmt::Debug for Raw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Raw").finish_non_exhaustive()
    }
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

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
        let (api, mut events) = (
            kube::Api::<Secret>::all(kube::Client::new(server, "default")),
            Vec::new(),
        );
        let following = follow(api, "secrets", |event| {
            events.push(event.map_or_else(|error| error.message, |event| format!("{event:?}")));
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
