//! Puts the parts of a controller together.

use std::{sync::Arc, time::Duration};

use crate::{
    admin::scrape::Snapshot,
    clock::Clock,
    cluster::{Cluster, api::Api},
    kinds::Kinds,
    options::Options,
    reconcile::Reconciler,
    scheduler::{Limits, Replica, Scheduler},
    served::Served,
};

/// The parts, for the code that starts and drives them. No part knows this whole.
pub(crate) struct Controller {
    pub kinds: Arc<Kinds>,
    pub scheduler: Arc<Scheduler>,
    pub cluster: Arc<Cluster>,
    pub reconciler: Reconciler,
    pub options: Options,
    /// Holds the Leases, and the state of cluster-scoped objects.
    pub namespace: String,
    pub clock: Clock,
}

/// What a controller runs on.
pub(crate) struct Environment {
    pub api: Arc<dyn Api>,
    pub namespace: String,
    pub replica: Replica,
    pub clock: Clock,
    /// How long a deletion waits to see whether the objects that refer to it are deleted too.
    pub deletion_settling: Duration,
}

impl Environment {
    /// That of a lone replica on the system clock.
    pub(crate) fn new(api: Arc<dyn Api>, namespace: impl Into<String>) -> Self {
        Self {
            api,
            namespace: namespace.into(),
            replica: Replica::alone(),
            clock: Clock::system(),
            deletion_settling: Duration::from_secs(1),
        }
    }
}

impl Controller {
    pub(crate) fn new(served: Served, options: Options, environment: Environment) -> Self {
        let Environment {
            api,
            namespace,
            replica,
            clock,
            deletion_settling,
        } = environment;
        let kinds = Arc::new(Kinds::new(served));
        let limits = Limits {
            has_rounds: kinds.providers().iter().any(|it| it.has_costly_sessions()),
            rate: options.max_reconcile_rate.max(1),
            workers: options.max_concurrent_reconciles.max(1),
            operations: options.max_concurrent_operations.max(1),
        };
        let scheduler = Arc::new(Scheduler::new(limits, options.poll, replica));
        let trusts_tenants = options.trust_namespaced_configs;
        let cluster = Arc::new(Cluster::new(
            api,
            &kinds,
            &scheduler,
            &namespace,
            clock.clone(),
            trusts_tenants,
        ));
        let reconciler = Reconciler::new(
            kinds.clone(),
            cluster.clone(),
            scheduler.clone(),
            options.clone(),
            namespace.clone(),
            clock.clone(),
            deletion_settling,
        );
        Self {
            kinds,
            scheduler,
            cluster,
            reconciler,
            options,
            namespace,
            clock,
        }
    }

    /// Every metric, in Prometheus's text format.
    pub(crate) fn scrape(&self) -> String {
        let replica = self.scheduler.replica();
        let ours = self.cluster.objects.standings(|uid| replica.owns(uid));
        let providers = self.kinds.providers().iter();
        let snapshot = Snapshot {
            objects: (ours.into_iter())
                .map(|(kind, standing)| (&self.kinds.get(kind).labels, standing))
                .collect(),
            queue_depth: self.scheduler.queue_depth(),
            running_reconciles: self.scheduler.running().len(),
            running_operations: self.reconciler.unfinished_operations(),
            cache_entries: self.kinds.state_cache().len(),
            cache_bytes: self.kinds.state_cache().bytes(),
            is_active: replica.is_active(),
            provider_gauges: providers.flat_map(|provider| provider.gauges()).collect(),
        };
        snapshot.encode_with(self.reconciler.metrics())
    }
}
