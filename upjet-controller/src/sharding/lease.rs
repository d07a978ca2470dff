//! What a Lease says, and when its holder counts as dead. This is pure: the caller brings the time.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::ResourceExt;
use tokio::time::Instant;

/// Follows from how long a Lease lasts.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub duration: Duration,
}

/// When each Lease expires. Clocks differ between machines, so that counts from when we first saw
/// its last renewal.
#[derive(Default)]
pub(super) struct Expiries(HashMap<String, (Option<String>, Instant)>);

impl Timing {
    /// How long after it began a renewal a replica may start work. The rest is the margin for
    /// clocks that run apart.
    pub(super) fn renew_deadline(self) -> Duration {
        self.duration * 5 / 6
    }

    pub(super) fn retry_period(self) -> Duration {
        (self.duration / 8).min(Duration::from_secs(2))
    }

    /// Leaves time for another try after a request that hangs.
    pub(super) fn patience(self) -> Duration {
        self.renew_deadline() / 2
    }
}

impl Expiries {
    /// Takes in the answer to a read, which came at `now`.
    pub(super) fn observe(&mut self, leases: &[Lease], now: Instant) {
        let sighting = |lease: &Lease| {
            let name = lease.name_any();
            let version = lease.resource_version();
            let seconds = lease
                .spec
                .as_ref()
                .and_then(|spec| spec.lease_duration_seconds)
                .unwrap_or(0);
            let unchanged = self.0.remove(&name).filter(|(known, _)| *known == version);
            (
                name,
                unchanged.unwrap_or((
                    version,
                    now + Duration::from_secs(seconds.try_into().unwrap_or(0)),
                )),
            )
        };
        self.0 = leases.iter().map(sighting).collect();
    }

    /// Whether `lease` had expired when the read that last showed it was sent.
    pub(super) fn has_expired(&self, lease: &Lease, asked: Instant) -> bool {
        self.0
            .get(&lease.name_any())
            .is_some_and(|(_, expiry)| *expiry <= asked)
    }

    /// The first expiry after `now`.
    pub(super) fn next(&self, now: Instant) -> Option<Instant> {
        self.0
            .values()
            .map(|(_, expiry)| *expiry)
            .filter(|expiry| *expiry > now)
            .min()
    }

    pub(super) fn may_take(&self, lease: &Lease, identity: &str, asked: Instant) -> bool {
        holder(lease).is_none_or(|holder| holder == identity) || self.has_expired(lease, asked)
    }
}

pub(super) fn holder(lease: &Lease) -> Option<&str> {
    lease
        .spec
        .as_ref()?
        .holder_identity
        .as_deref()
        .filter(|holder| !holder.is_empty())
}

/// `lease`, taken or renewed by `identity`. It keeps its resource version, so writing it is a
/// compare-and-swap.
pub(super) fn held_by(mut lease: Lease, identity: &str, timing: Timing, now: Timestamp) -> Lease {
    let taken = holder(&lease) != Some(identity);
    let spec = lease.spec.get_or_insert_default();
    if taken {
        spec.holder_identity = Some(identity.into());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(
            spec.lease_transitions
                .map_or(0, |count| count.saturating_add(1)),
        );
    }
    spec.renew_time = Some(MicroTime(now));
    spec.lease_duration_seconds = Some(timing.duration.as_secs_f64().ceil() as i32);
    lease
}

pub(super) fn released(mut lease: Lease) -> Lease {
    lease.spec.get_or_insert_default().holder_identity = None;
    lease
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(holder: &str, version: &str) -> Lease {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 60, "renewTime": "2001-01-01T00:00:00.000000Z"});
        serde_json::from_value(
            json!({"metadata": {"name": "lease", "resourceVersion": version}, "spec": spec}),
        )
        .unwrap()
    }

    #[test]
    fn a_lease_is_taken_only_when_free_or_seen_unchanged_for_its_whole_duration() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        for (why, holder, version, asked, answered, may_take) in [
            ("released", "", "2", 1, 1, true),
            ("our own", "us", "2", 1, 1, true),
            (
                "the holder's clock means nothing",
                "them",
                "1",
                59,
                59,
                false,
            ),
            ("silent for its duration", "them", "1", 60, 60, true),
            ("renewed meanwhile", "them", "2", 60, 60, false),
            (
                "we were suspended while reading it",
                "them",
                "1",
                59,
                600,
                false,
            ),
        ] {
            let mut expiries = Expiries::default();
            let latest = lease(holder, version);
            expiries.observe(&[lease("them", "1")], start);
            expiries.observe(std::slice::from_ref(&latest), at(answered));
            assert_eq!(
                expiries.may_take(&latest, "us", at(asked)),
                may_take,
                "{why}"
            );
        }
    }

    #[test]
    fn the_default_timing_is_that_of_go_providers() {
        let timing = Timing {
            duration: crate::Options::default().lease_duration,
        };
        assert_eq!(
            [
                timing.duration,
                timing.renew_deadline(),
                timing.retry_period()
            ]
            .map(|it| it.as_secs()),
            [60, 50, 2]
        );
    }
}
