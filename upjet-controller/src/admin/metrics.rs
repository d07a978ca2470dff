//! Prometheus metrics, under the names that Go providers use where they have one.
//!
//! Labels name kinds and operations, never objects or values. A series appears with its first
//! observation.

use kube::core::ApiResource;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry},
};
use tokio::time::Instant;

use crate::lifecycle::conditions::Operation;

/// Go providers' buckets, in seconds.
const BUCKETS: [f64; 11] = [
    1.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0,
];
/// Most calls would all fall into the first of those.
const FINE_BUCKETS: [f64; 3] = [0.001, 0.01, 0.1];

pub(super) type Label = (&'static str, String);
type Word = [(&'static str, &'static str); 1];
type Timings<Labels> = Family<Labels, Histogram>;

pub(crate) struct Metrics {
    registry: Registry,
    pub(super) first_reconcile: Timings<[Label; 1]>,
    pub(super) first_readiness: Timings<[Label; 1]>,
    pub(super) release: Timings<[Label; 1]>,
    pub(super) drift: Timings<[Label; 1]>,
    pub(super) readiness: Timings<[Label; 3]>,
    pub(super) deletion: Timings<[Label; 3]>,
    pub(super) delay: Timings<[Label; 3]>,
    pub(super) reconciles: Family<[Label; 1], Counter>,
    pub(super) failures: Family<[Label; 1], Counter>,
    loop_trips: Family<[Label; 1], Counter>,
    loops: Family<[Label; 1], Gauge>,
    call_times: Timings<Word>,
    calls: Family<([Label; 1], Word), Counter>,
}

/// The ways in which metrics name one kind in one scope.
pub(crate) struct Labels {
    pub(super) gvk: [Label; 1],
    pub(super) parts: [Label; 3],
    service: String,
}

/// The metrics, with the labels of one kind.
#[derive(Clone, Copy)]
pub(crate) struct KindMetrics<'a> {
    pub(super) all: &'a Metrics,
    pub(super) labels: &'a Labels,
}

/// A call to the provider.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Call {
    Connect,
    Read,
    Operation(Operation),
}

/// Records a call to the provider when it is dropped.
pub(crate) struct CallTimer<'a> {
    metrics: KindMetrics<'a>,
    call: Call,
    began: Instant,
}

/// Counts an object as held back by the loop guard, until it is dropped.
pub(crate) struct Looping(Gauge);

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::default();
        let mut register = Registrar(&mut registry);
        Self {
            first_reconcile: register.fine(
                "crossplane_managed_resource_first_time_to_reconcile_seconds",
                "An object's age at its first reconcile",
            ),
            first_readiness: register.coarse(
                "crossplane_managed_resource_first_time_to_readiness_seconds",
                "An object's age when it is first ready",
            ),
            release: register.coarse(
                "crossplane_managed_resource_deletion_seconds",
                "From the request to delete an object to the removal of its finalizer",
            ),
            drift: register.fine(
                "crossplane_managed_resource_drift_seconds",
                "At an update, the time since the resource was last seen up to date",
            ),
            readiness: register.coarse(
                "upjet_resource_ttr",
                "An object's age in seconds whenever it turns ready",
            ),
            deletion: register.coarse(
                "upjet_resource_deletion_seconds",
                "From the request to delete an object until its resource is gone",
            ),
            delay: register.coarse(
                "upjet_resource_reconcile_delay_seconds",
                "How late a check for drift begins",
            ),
            call_times: register.fine(
                "upjet_resource_ext_api_duration",
                "Seconds that a call to the provider takes",
            ),
            calls: register.plain(
                "upjet_resource_external_api_calls",
                "Reads, creates, updates and deletes",
            ),
            reconciles: register.plain("upjet_reconciles", "Reconciles"),
            failures: register.plain(
                "upjet_reconcile_errors",
                "Reconciles that left an object with Synced false",
            ),
            loop_trips: register.plain(
                "upjet_loop_guard_trips",
                "Times that the loop guard began to slow updates",
            ),
            loops: register.plain(
                "upjet_loop_guard_objects",
                "Objects whose updates the loop guard is slowing",
            ),
            registry,
        }
    }
}

impl Metrics {
    pub(crate) fn of_kind<'a>(&'a self, labels: &'a Labels) -> KindMetrics<'a> {
        KindMetrics { all: self, labels }
    }

    pub(crate) fn time<'a>(&'a self, labels: &'a Labels, call: Call) -> CallTimer<'a> {
        CallTimer {
            metrics: self.of_kind(labels),
            call,
            began: Instant::now(),
        }
    }

    pub(super) fn registry(&self) -> &Registry {
        &self.registry
    }

    pub(super) fn loop_began(&self, labels: &Labels) -> Looping {
        self.loop_trips.get_or_create(&labels.gvk).inc();
        let gauge = self.loops.get_or_create_owned(&labels.gvk);
        gauge.inc();
        Looping(gauge)
    }

    /// An alert can see the loop guard's first trip only if the series was there before it.
    pub(super) fn create_loop_series(&self, labels: &Labels) {
        self.loop_trips.get_or_create(&labels.gvk).inc_by(0);
        self.loops.get_or_create(&labels.gvk).inc_by(0);
    }
}

impl Labels {
    pub(crate) fn of(resource: &ApiResource) -> Self {
        let ApiResource {
            group,
            version,
            kind,
            ..
        } = resource;
        Self {
            gvk: [("gvk", format!("{group}/{version}, Kind={kind}"))],
            parts: [
                ("group", group.clone()),
                ("version", version.clone()),
                ("kind", kind.clone()),
            ],
            service: group.split('.').next().unwrap_or_default().into(),
        }
    }
}

impl Drop for CallTimer<'_> {
    fn drop(&mut self) {
        let KindMetrics { all, labels } = self.metrics;
        let name = match self.call {
            Call::Connect => "connect",
            Call::Read => "read",
            Call::Operation(operation) => operation.verb(),
        };
        let operation = [("operation", name)];
        all.call_times
            .get_or_create(&operation)
            .observe(self.began.elapsed().as_secs_f64());
        if self.call != Call::Connect {
            let service = [("service", labels.service.clone())];
            all.calls.get_or_create(&(service, operation)).inc();
        }
    }
}

impl Drop for Looping {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// Makes a metric and registers it in one step.
pub(super) struct Registrar<'a>(pub &'a mut Registry);

impl Registrar<'_> {
    fn add<M: Metric + Clone>(&mut self, name: &str, help: &str, metric: M) -> M {
        self.0.register(name, help, metric.clone());
        metric
    }

    pub(super) fn plain<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        self.add(name, help, M::default())
    }

    fn coarse<L: Clone + Eq + std::hash::Hash>(&mut self, name: &str, help: &str) -> Timings<L>
    where
        Timings<L>: Metric,
    {
        self.add(
            name,
            help,
            Timings::new_with_constructor(|| Histogram::new(BUCKETS)),
        )
    }

    fn fine<L: Clone + Eq + std::hash::Hash>(&mut self, name: &str, help: &str) -> Timings<L>
    where
        Timings<L>: Metric,
    {
        self.add(
            name,
            help,
            Timings::new_with_constructor(|| {
                Histogram::new(FINE_BUCKETS.into_iter().chain(BUCKETS))
            }),
        )
    }
}
