//! Turns the beginning and the end of each reconcile into metrics.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use upjet_core::{Managed, managed::Status};

use super::metrics::{KindMetrics, Looping};
use crate::lifecycle::{
    conditions::{ConditionType, Reason},
    facts::Done,
};

/// What the metrics need to remember of an object. It goes when the object does.
#[derive(Default)]
pub(crate) struct Timeline {
    /// This process saw the object's first reconcile, and it has not been ready since.
    is_new: bool,
    up_to_date_at: Option<Instant>,
    looping: Option<Looping>,
}

/// How an object stood before its reconcile.
#[derive(Clone, Copy)]
pub(crate) struct Before {
    was_ready: bool,
    had_finalizer: bool,
}

/// How a reconcile ended.
#[derive(Clone, Copy)]
pub(crate) struct Ended {
    pub done: Done,
    /// There is no object left to look after.
    pub is_released: bool,
    pub has_failed: bool,
    /// The loop guard is slowing the object's updates.
    pub is_looping: bool,
}

impl Timeline {
    pub(crate) fn reconcile_began(
        &mut self,
        metrics: KindMetrics,
        object: &Managed,
        status: &Status,
        poll: Duration,
        now: Timestamp,
    ) -> Before {
        let KindMetrics { all, labels } = metrics;
        if ConditionType::Synced.of(status).is_none() && !self.is_new {
            self.is_new = true;
            let age = seconds_between(object.metadata.created, now);
            all.first_reconcile.get_or_create(&labels.gvk).observe(age);
        }
        if let Some(last_check) = self.up_to_date_at
            && is_up_to_date(status)
        {
            let lateness = last_check.elapsed().saturating_sub(poll);
            all.delay
                .get_or_create(&labels.parts)
                .observe(lateness.as_secs_f64());
        }
        Before {
            was_ready: ConditionType::Ready.holds(status),
            had_finalizer: object.metadata.finalizer_index.is_some(),
        }
    }

    pub(crate) fn reconcile_ended(
        &mut self,
        metrics: KindMetrics,
        before: Before,
        ended: Ended,
        object: &Managed,
        status: &Status,
        now: Timestamp,
    ) {
        let KindMetrics { all, labels } = metrics;
        all.reconciles.get_or_create(&labels.gvk).inc();
        all.failures
            .get_or_create(&labels.gvk)
            .inc_by(ended.has_failed.into());

        if !before.was_ready && ConditionType::Ready.holds(status) {
            let age = seconds_between(object.metadata.created, now);
            all.readiness.get_or_create(&labels.parts).observe(age);
            if self.is_new {
                self.is_new = false;
                all.first_readiness.get_or_create(&labels.gvk).observe(age);
            }
        }
        if ended.done.updated
            && let Some(last_check) = self.up_to_date_at.take()
        {
            all.drift
                .get_or_create(&labels.gvk)
                .observe(last_check.elapsed().as_secs_f64());
        }
        if is_up_to_date(status) {
            self.up_to_date_at = Some(Instant::now());
        }
        if !ended.is_looping {
            self.looping = None;
        } else if self.looping.is_none() {
            self.looping = Some(all.loop_began(labels));
        }
        if ended.is_released
            && before.had_finalizer
            && let Some(requested) = object.metadata.deleted
        {
            let wait = seconds_between(requested, now);
            all.release.get_or_create(&labels.gvk).observe(wait);
            if ended.done.deleted || Reason::Deleting.is_in(status) {
                all.deletion.get_or_create(&labels.parts).observe(wait);
            }
        }
    }
}

fn is_up_to_date(status: &Status) -> bool {
    ConditionType::UpToDate.holds(status) && ConditionType::Synced.holds(status)
}

fn seconds_between(earlier: Timestamp, later: Timestamp) -> f64 {
    later.duration_since(earlier).as_secs_f64().max(0.0)
}
