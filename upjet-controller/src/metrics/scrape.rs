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
use serde::Deserialize;
use upjet_core::managed::{Condition, ConditionStatus};

use super::{Label, Registrar};
use crate::engine::Engine;

/// A status without `atProvider`, which is most of it.
#[derive(Default, Deserialize)]
struct Conditions {
    conditions: Vec<Condition>,
}

impl Engine {
    /// Every metric, in Prometheus's text format.
    pub(crate) fn scrape(&self) -> String {
        let mut current = Registry::default();
        self.count_objects(&mut current);
        self.measure_work(&mut current);
        self.ask_providers(&mut current);
        let mut text = String::new();
        for registry in [&self.metrics.registry, &current] {
            encode(&mut text, registry).expect("a string takes any text");
        }
        text
    }

    /// Each replica counts its own objects, so that the sum over all replicas is right.
    fn count_objects(&self, registry: &mut Registry) {
        let [exists, ready, synced]: [Family<[Label; 1], Gauge>; 3] = [
            (
                "crossplane_managed_resource_exists",
                "Objects that this replica works on",
            ),
            (
                "crossplane_managed_resource_ready",
                "Those of them that are Ready",
            ),
            (
                "crossplane_managed_resource_synced",
                "Those of them that are Synced",
            ),
        ]
        .map(|(name, help)| Registrar(registry).plain(name, help));
        let objects: Vec<_> = self
            .store
            .lock()
            .entries()
            .map(|(_, it)| (it.table, it.object.clone()))
            .collect();
        for (table, object) in objects
            .iter()
            .filter(|(_, object)| self.ownership.owns(&object.metadata.uid))
        {
            let Conditions { conditions } =
                serde_json::from_str(object.status_json()).unwrap_or_default();
            let holds = |wanted| {
                conditions
                    .iter()
                    .any(|it| it.r#type == wanted && it.status == ConditionStatus::True)
            };
            let gvk = &self.table(*table).labels.gvk;
            for (family, counts) in [
                (&exists, true),
                (&ready, holds("Ready")),
                (&synced, holds("Synced")),
            ] {
                family.get_or_create(gvk).inc_by(counts.into());
            }
            // An alert can only see the first trip if the series was there before it.
            self.metrics.loop_trips.get_or_create(gvk).inc_by(0);
            self.metrics.loops.get_or_create(gvk).inc_by(0);
        }
    }

    fn measure_work(&self, registry: &mut Registry) {
        let (queued, running) = self.queue.edit(|schedule| schedule.load());
        for (name, help, value) in [
            (
                "upjet_queue_depth",
                "Objects that are due and wait for their turn",
                queued,
            ),
            (
                "upjet_running_reconciles",
                "Reconciles under way, with or without an operation",
                running,
            ),
            (
                "upjet_running_operations",
                "Creates, updates and deletes under way",
                self.operations.count(),
            ),
            (
                "upjet_state_cache_entries",
                "Resources whose state is in memory",
                self.cache.len(),
            ),
            (
                "upjet_state_cache_bytes",
                "The size of those states",
                self.cache.bytes(),
            ),
            (
                "upjet_active",
                "1 if this replica may work, 0 if it lacks its Lease",
                self.ownership.is_active().into(),
            ),
        ] {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
    }

    fn ask_providers(&self, registry: &mut Registry) {
        let mut sums = BTreeMap::<_, u64>::new();
        for (name, value) in self.providers.iter().flat_map(|provider| provider.gauges()) {
            *sums.entry(name).or_default() += value;
        }
        let registry = registry.sub_registry_with_prefix("upjet");
        for (name, value) in sums {
            let help = format!("The provider's figure for {}", name.replace('_', " "));
            match name.strip_suffix("_total") {
                Some(name) => registry.register(name, help, ConstCounter::new(value)),
                None => registry.register(name, help, ConstGauge::new(value as i64)),
            }
        }
    }
}
