//! Everything that reconciles share, and what happens to it when the cluster changes.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;
use upjet_core::{Catalog, Connecter, Credentials, Digest, Kind, Managed, Provider, Scope};
use upjet_state::{OperationTracker, StateCache};

use crate::{
    Options, Served,
    api::{Api, Collection},
    configs::{Config, ConfigKey, ConfigKind, Configs},
    metrics::{Labels, Metrics},
    pass::{Memory, Pass},
    queue::{Queue, Topic},
    schedule::{Limits, Priority},
    secrets::Secrets,
    store::{Store, TableId, Uid, trigger},
};

/// After a panic of our own, which is a bug that a quick retry will not cure.
const PANIC_RETRY: Duration = Duration::from_secs(60);

pub(crate) type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// Decides which objects this replica works on.
pub(crate) trait Ownership: Send + Sync {
    /// Whether this replica may start work on the object with this UID now.
    fn owns(&self, uid: &str) -> bool;

    /// Whether this replica may work at all.
    fn is_active(&self) -> bool {
        true
    }
}

/// A lone replica.
pub(crate) struct OwnsAll;

impl Ownership for OwnsAll {
    fn owns(&self, _uid: &str) -> bool {
        true
    }
}

/// One kind in one scope.
pub(crate) struct Table {
    pub id: TableId,
    pub kind: Arc<Kind>,
    pub scope: Scope,
    pub collection: Collection,
    pub labels: Labels,
    pub connecter: Arc<dyn Connecter>,
}

pub(crate) struct Engine {
    pub catalog: Catalog,
    pub options: Options,
    /// Holds the state of cluster-scoped objects.
    pub namespace: String,
    pub tables: Vec<Table>,
    pub providers: Vec<Arc<dyn Provider>>,
    pub api: Arc<dyn Api>,
    pub events: Collection,
    pub store: Mutex<Store>,
    pub queue: Arc<Queue>,
    pub secrets: Secrets,
    pub configs: Configs,
    pub cache: Arc<StateCache>,
    pub operations: OperationTracker,
    pub metrics: Metrics,
    pub ownership: Arc<dyn Ownership>,
    pub shutdown: CancellationToken,
    pub clock: Clock,
}

/// The topic of one object's readiness.
pub(crate) fn object_topic(table: TableId, namespace: Option<&str>, name: &str) -> Topic {
    Digest::of(("object", table, namespace, name))
}

/// The topic of the readiness of any object that a selector could match.
pub(crate) fn table_topic(table: TableId, namespace: Option<&str>) -> Topic {
    Digest::of(("table", table, namespace))
}

/// Changes when what a reference can read from `object` does; `None` until it is ready.
fn as_target(object: &Managed) -> Option<Digest> {
    let status = object.status();
    status
        .holds("Ready")
        .then(|| Digest::of((trigger(object), status.at_provider)))
}

impl Engine {
    /// An engine on the system clock that owns every object.
    pub(crate) fn new(
        served: Served,
        options: Options,
        namespace: String,
        api: Arc<dyn Api>,
    ) -> Self {
        let cache = Arc::new(StateCache::default());
        let mut tables = Vec::new();
        for (position, kind) in served.catalog.kinds.iter().enumerate() {
            for scope in Scope::ALL {
                let kind = kind.in_scope(scope);
                let collection = Collection::new(
                    &served.catalog.group(kind, scope),
                    &kind.version,
                    &kind.name,
                    &kind.plural,
                );
                tables.push(Table {
                    id: TableId(tables.len()),
                    kind: kind.clone(),
                    scope,
                    labels: Labels::of(&collection),
                    collection,
                    connecter: served.connecter(position, scope, &cache),
                });
            }
        }
        let queue = Arc::new(Queue::new(Limits {
            rate: options.max_reconcile_rate.max(1),
            workers: options.max_concurrent_reconciles.max(1),
            operations: options.max_concurrent_operations.max(1),
        }));
        Self {
            providers: served.providers(),
            configs: Configs::new(&served.catalog),
            catalog: served.catalog,
            options,
            namespace,
            tables,
            secrets: Secrets::new(api.clone(), queue.clone()),
            api,
            events: Collection::new("", "v1", "Event", "events"),
            store: Mutex::default(),
            queue,
            cache,
            operations: OperationTracker::default(),
            metrics: Metrics::default(),
            ownership: Arc::new(OwnsAll),
            shutdown: CancellationToken::new(),
            clock: Arc::new(Timestamp::now),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub(crate) fn table(&self, id: TableId) -> &Table {
        &self.tables[id.0]
    }

    /// Whether new work on this object may start.
    pub(crate) fn owns(&self, uid: &str) -> bool {
        !self.shutdown.is_cancelled() && self.ownership.owns(uid)
    }

    pub(crate) fn retire(&self, credentials: &Credentials) {
        self.providers
            .iter()
            .for_each(|provider| provider.retire(credentials));
    }

    /// How many objects hold our finalizer and name this config.
    pub(crate) fn holders_of(&self, key: &ConfigKey) -> usize {
        let lane = key.digest();
        self.store
            .lock()
            .entries()
            .filter(|(_, it)| it.lane == lane && it.object.metadata.finalizer_index.is_some())
            .count()
    }

    /// Takes in an object from the watch, and queues it if it changed in a way that matters.
    pub(crate) fn object_seen(&self, table: TableId, object: Managed) {
        if let Some(uid) = self.remember(table, Arc::new(object), Source::Watch) {
            self.queue
                .edit(|schedule| schedule.wake(&uid, Priority::Urgent));
        }
    }

    /// Stores an object. Returns its UID if it is ours, and new or changed while no reconcile was looking after it.
    pub(crate) fn remember(
        &self,
        table: TableId,
        object: Arc<Managed>,
        source: Source,
    ) -> Option<Uid> {
        let lane = ConfigKey::of(&object)
            .map(|key| key.digest())
            .unwrap_or_default();
        let mut store = self.store.lock();
        let accepted = match source {
            Source::List => true,
            Source::Watch => store.is_behind(&object),
            // A reply must not bring back an object that the watch saw deleted.
            Source::Reply => store.get(&object.metadata.uid).is_some() && store.is_behind(&object),
        };
        let (uid, old) = accepted.then(|| store.put(table, object.clone(), lane))?;
        let idle = store.get(&uid).is_some_and(|entry| entry.memory.is_some());
        self.queue.edit(|schedule| schedule.assign(&uid, lane));
        drop(store);
        let metadata = &object.metadata;
        let namespace = metadata.namespace.as_deref();
        let topics = [
            object_topic(table, namespace, &metadata.name),
            table_topic(table, namespace),
        ];
        if topics.iter().any(|topic| self.queue.has_dependants(*topic))
            && as_target(&object).is_some_and(|new| old.as_deref().and_then(as_target) != Some(new))
        {
            topics
                .into_iter()
                .for_each(|topic| self.queue.publish_except(topic, &uid));
        }
        (idle && self.owns(&uid) && old.is_none_or(|old| trigger(&old) != trigger(&object)))
            .then_some(uid)
    }

    pub(crate) fn object_gone(&self, uid: &str) {
        let Some((uid, entry)) = self.store.lock().remove(uid) else {
            return;
        };
        self.queue.edit(|schedule| schedule.remove(&uid));
        self.queue.publish(table_topic(
            entry.table,
            entry.object.metadata.namespace.as_deref(),
        ));
        // A running reconcile cleans up when it ends.
        if let Some(memory) = entry.memory {
            self.forget(entry.table, &uid, &memory);
        }
    }

    pub(crate) fn config_seen(&self, kind: ConfigKind, config: Config) {
        let key = config.key(kind);
        if self.configs.put(&key, config) {
            self.queue.publish(key.digest());
        }
    }

    pub(crate) fn config_gone(&self, key: &ConfigKey) {
        self.configs
            .remove(key)
            .into_iter()
            .for_each(|credentials| self.retire(&credentials));
        self.queue.publish(key.digest());
    }

    /// Reconciles an object that the queue handed out, and schedules its next turn.
    pub(crate) async fn reconcile(&self, uid: Uid) {
        let borrowed = self
            .store
            .lock()
            .get_mut(&uid)
            .and_then(|it| Some((it.table, it.object.clone(), it.memory.take()?)));
        let Some((table, object, mut memory)) = borrowed else {
            return self.queue.edit(|schedule| {
                schedule.finish(&uid);
                schedule.remove(&uid);
            });
        };
        let (mut delay, mut handled) = (None, trigger(&object));
        if self.owns(&uid) {
            let metadata = &object.metadata;
            let kind = &self.table(table).collection.kind;
            // In JSON logs, `name` is taken by the span itself.
            let span = tracing::info_span!("reconcile", %kind, namespace = metadata.namespace, object_name = metadata.name);
            let pass = Pass::new(self, self.table(table), uid.clone(), object, &mut memory);
            (delay, handled) = AssertUnwindSafe(pass.run())
                .catch_unwind()
                .instrument(span)
                .await
                .unwrap_or((Some(PANIC_RETRY), handled));
        } else {
            self.forget(table, &uid, &std::mem::take(&mut memory));
        }

        let mut store = self.store.lock();
        if store
            .get_mut(&uid)
            .is_some_and(|entry| std::mem::take(&mut entry.moved))
        {
            self.forget(table, &uid, &std::mem::take(&mut memory));
            delay = Some(Duration::ZERO);
        }
        self.queue.edit(|schedule| {
            schedule.finish(&uid);
            match (store.get(&uid), delay) {
                (None, _) => _ = schedule.remove(&uid),
                (Some(entry), _) if trigger(&entry.object) != handled => {
                    schedule.wake(&uid, Priority::Urgent)
                }
                (_, Some(Duration::ZERO)) => schedule.wake(&uid, Priority::Urgent),
                (_, Some(delay)) => schedule.wake_after(&uid, Instant::now(), delay),
                (_, None) => {}
            }
        });
        match store.get_mut(&uid) {
            Some(entry) => entry.memory = Some(memory),
            None => self.forget(table, &uid, &memory),
        }
    }

    /// Stops waking `uid` for `topic`, and drops a Secret that nobody else uses.
    pub(crate) fn unsubscribe(&self, topic: Topic, uid: &Uid) {
        if self.queue.unsubscribe(topic, uid) {
            self.secrets.evict(topic);
        }
    }

    pub(crate) fn forget(&self, table: TableId, uid: &Uid, memory: &Memory) {
        memory
            .topics
            .iter()
            .for_each(|topic| self.unsubscribe(*topic, uid));
        self.table(table).connecter.forget(uid);
    }
}

/// Where an object came from.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    List,
    Watch,
    /// The reply to a request of ours.
    Reply,
}
