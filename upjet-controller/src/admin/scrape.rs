//! The figures that are worked out when they are asked for, and so cost nothing in between.

use std::collections::BTreeMap;

use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{
        counter::ConstCounter,
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use super::metrics::{Label, Labels, Metrics, Registrar};
use crate::lifecycle::conditions::Standing;

/// The controller at the moment of a scrape.
pub(crate) struct Snapshot<'a> {
    /// Only this replica's, so that the sum over all replicas is right.
    pub objects: Vec<(&'a Labels, Standing)>,
    pub queue_depth: usize,
    pub running_reconciles: usize,
    pub running_operations: usize,
    pub cache_entries: usize,
    pub cache_bytes: usize,
    pub is_active: bool,
    /// The figures of every provider. Those with the same name are added up.
    pub provider_gauges: Vec<(&'static str, u64)>,
}

impl Snapshot<'_> {
    /// These figures and `metrics`, in Prometheus's text format.
    pub(crate) fn encode_with(&self, metrics: &Metrics) -> String {
        let mut current = Registry::default();
        self.register_objects(metrics, &mut current);
        self.register_work(&mut current);
        self.register_providers(&mut current);
        let mut text = String::new();
        for registry in [metrics.registry(), &current] {
            encode(&mut text, registry).expect("a string takes any text");
        }
        text
    }

    fn register_objects(&self, metrics: &Metrics, registry: &mut Registry) {
        type PerKind = Family<[Label; 1], Gauge>;
        let mut registrar = Registrar(registry);
        let exists: PerKind = registrar.plain(
            "crossplane_managed_resource_exists",
            "Objects that this replica works on",
        );
        let ready: PerKind = registrar.plain(
            "crossplane_managed_resource_ready",
            "Those of them that are Ready",
        );
        let synced: PerKind = registrar.plain(
            "crossplane_managed_resource_synced",
            "Those of them that are Synced",
        );
        for (labels, standing) in &self.objects {
            exists.get_or_create(&labels.gvk).inc();
            ready
                .get_or_create(&labels.gvk)
                .inc_by(standing.is_ready.into());
            synced
                .get_or_create(&labels.gvk)
                .inc_by(standing.is_synced.into());
            metrics.create_loop_series(labels);
        }
    }

    fn register_work(&self, registry: &mut Registry) {
        let mut gauge = |name: &str, help: &str, value: usize| {
            registry.register(name, help, ConstGauge::new(value as i64))
        };
        gauge(
            "upjet_queue_depth",
            "Objects that are due and wait for their turn",
            self.queue_depth,
        );
        gauge(
            "upjet_running_reconciles",
            "Reconciles under way, with or without an operation",
            self.running_reconciles,
        );
        gauge(
            "upjet_running_operations",
            "Creates, updates and deletes under way",
            self.running_operations,
        );
        gauge(
            "upjet_state_cache_entries",
            "Resources whose state is in memory",
            self.cache_entries,
        );
        gauge(
            "upjet_state_cache_bytes",
            "The size of those states, before compression",
            self.cache_bytes,
        );
        gauge(
            "upjet_active",
            "1 if this replica may work, 0 if it lacks its Lease",
            self.is_active.into(),
        );
    }

    fn register_providers(&self, registry: &mut Registry) {
        let mut sums = BTreeMap::<_, u64>::new();
        for (name, value) in &self.provider_gauges {
            *sums.entry(name).or_default() += value;
        }
        let registry = registry.sub_registry_with_prefix("upjet");
        for (name, value) in sums {
            let help = format!("The provider's figure for {}", name.replace('_', " "));
            match name.strip_suffix("_total") {
                Some(name) => registry.register(name, help, ConstCounter::new(value)),
                None => registry.register(*name, help, ConstGauge::new(value as i64)),
            }
        }
    }
}
