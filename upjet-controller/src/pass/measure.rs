//! Turns what a reconcile did into metrics.

use jiff::Timestamp;
use tokio::time::Instant;
use upjet_core::managed::ConditionStatus;

use super::Pass;
use crate::metrics::{CallTimer, Looping};

/// What the metrics need to remember of an object. It goes when the object does.
#[derive(Default)]
pub(super) struct Timeline {
    /// This process saw its first reconcile, and it has not been ready since.
    new: bool,
    up_to_date_at: Option<Instant>,
    looping: Option<Looping>,
}

/// How an object stood before its reconcile.
pub(super) struct Baseline {
    ready: bool,
    held: bool,
}

impl<'a> Pass<'a> {
    /// Times a call to the provider.
    pub(super) fn time(&self, operation: &'static str) -> CallTimer<'a> {
        CallTimer {
            metrics: &self.engine.metrics,
            labels: &self.table.labels,
            operation,
            began: Instant::now(),
        }
    }

    pub(super) fn measure_start(&mut self) -> Baseline {
        let (metrics, labels) = (&self.engine.metrics, &self.table.labels);
        if self.status.condition("Synced").is_none()
            && !std::mem::replace(&mut self.memory.timeline.new, true)
        {
            metrics
                .first_reconcile
                .get_or_create(&labels.gvk)
                .observe(self.since(self.object.metadata.created));
        }
        if let Some(seen) = self
            .memory
            .timeline
            .up_to_date_at
            .filter(|_| self.is_in_order())
        {
            let late = seen.elapsed().saturating_sub(self.poll());
            metrics
                .delay
                .get_or_create(&labels.parts)
                .observe(late.as_secs_f64());
        }
        Baseline {
            ready: self.status.holds("Ready"),
            held: self.object.metadata.finalizer_index.is_some(),
        }
    }

    /// `released` if the reconcile ended with no object left to look after.
    pub(super) fn measure_end(&mut self, before: Baseline, released: bool) {
        let (metrics, labels) = (&self.engine.metrics, &self.table.labels);
        let synced = self.status.condition("Synced");
        let failed = synced
            .is_some_and(|it| it.status == ConditionStatus::False && it.reason == "ReconcileError");
        metrics.reconciles.get_or_create(&labels.gvk).inc();
        metrics
            .failures
            .get_or_create(&labels.gvk)
            .inc_by((failed && !released).into());
        self.measure_readiness(before.ready);
        self.measure_drift();
        if let Some(requested) = self
            .object
            .metadata
            .deleted
            .filter(|_| released && before.held)
        {
            metrics
                .release
                .get_or_create(&labels.gvk)
                .observe(self.since(requested));
            if self
                .status
                .condition("Ready")
                .is_some_and(|ready| ready.reason == "Deleting")
            {
                metrics
                    .deletion
                    .get_or_create(&labels.parts)
                    .observe(self.since(requested));
            }
        }
    }

    fn measure_readiness(&mut self, was_ready: bool) {
        let (metrics, labels) = (&self.engine.metrics, &self.table.labels);
        if !was_ready && self.status.holds("Ready") {
            let age = self.since(self.object.metadata.created);
            metrics.readiness.get_or_create(&labels.parts).observe(age);
            if std::mem::take(&mut self.memory.timeline.new) {
                metrics
                    .first_readiness
                    .get_or_create(&labels.gvk)
                    .observe(age);
            }
        }
    }

    fn measure_drift(&mut self) {
        let (metrics, labels, in_order) =
            (&self.engine.metrics, &self.table.labels, self.is_in_order());
        let timeline = &mut self.memory.timeline;
        if let Some(seen) = timeline.up_to_date_at.take_if(|_| self.done.updated) {
            metrics
                .drift
                .get_or_create(&labels.gvk)
                .observe(seen.elapsed().as_secs_f64());
        }
        if in_order {
            timeline.up_to_date_at = Some(Instant::now());
        }
        let tripped = self
            .memory
            .guard
            .as_ref()
            .is_some_and(|guard| guard.has_tripped());
        timeline.looping = tripped.then(|| {
            timeline
                .looping
                .take()
                .unwrap_or_else(|| metrics.loop_began(labels))
        });
    }

    fn is_in_order(&self) -> bool {
        self.status.holds("UpToDate") && self.status.holds("Synced")
    }

    fn since(&self, time: Timestamp) -> f64 {
        self.engine
            .now()
            .duration_since(time)
            .as_secs_f64()
            .max(0.0)
    }
}
