//! When a failure is worth a fresh process. This is pure.
//!
//! The first failure of an object in a session that has worked may be an expired login, and is. An
//! object that keeps failing is probably at fault itself, or its backend is down, so the processes
//! that it costs grow rarer.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;
use upjet_core::Digest;

/// A configuration earns one renewal in this time, and may save up [`BURST`].
const INTERVAL: Duration = Duration::from_secs(10);
const BURST: u32 = 3;
/// The least and the most that a session must have aged for an object that keeps failing.
const LEAST_AGE: Duration = Duration::from_secs(5);
const MOST_AGE: Duration = Duration::from_secs(120);
/// A failing object is retried every minute, so after this long it is gone.
const FORGET_AFTER: Duration = Duration::from_secs(180);

/// The objects whose last reconcile failed in the backend.
#[derive(Default)]
pub(super) struct Failing(HashMap<Digest, Streak>);

struct Streak {
    first: Instant,
    last: Instant,
}

/// The renewals that one configuration has had.
#[derive(Default)]
pub(super) struct Allowance {
    /// When they will all have been earned back.
    paid_until: Option<Instant>,
}

/// A failure, and the session that it happened in.
#[derive(Clone, Copy)]
pub(super) struct Failure {
    /// For how long the object has been failing, if it was before.
    pub(super) streak: Option<Duration>,
    pub(super) session_age: Duration,
    pub(super) session_has_worked: bool,
    pub(super) symptom: Symptom,
}

/// What makes a session look stale.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Symptom {
    Error,
    /// A resource that was there is reported as gone.
    Absence,
}

impl Failing {
    pub(super) fn streak(&self, object: Digest, now: Instant) -> Option<Duration> {
        let streak = self.0.get(&object)?;
        (now < streak.last + FORGET_AFTER).then(|| now - streak.first)
    }

    pub(super) fn add(&mut self, object: Digest, now: Instant) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, it| now < it.last + FORGET_AFTER);
        }
        let first = now - self.streak(object, now).unwrap_or_default();
        self.0.insert(object, Streak { first, last: now });
    }

    pub(super) fn remove(&mut self, object: Digest) {
        self.0.remove(&object);
    }
}

impl Allowance {
    /// Whether `failure` earns a renewal, which the caller must then [`spend`](Self::spend).
    pub(super) fn covers(&self, failure: Failure, now: Instant) -> bool {
        let owed = self.paid_until.map_or(Duration::ZERO, |until| until - now);
        match failure.streak {
            // Believing it would replace the resource, so only the session's age limits these.
            _ if failure.symptom == Symptom::Absence && failure.session_age >= LEAST_AGE => true,
            None => failure.session_has_worked && owed <= INTERVAL * (BURST - 1),
            // One renewal is always left for an object that has just begun to fail.
            Some(streak) => {
                let least_age = (streak / 2).clamp(LEAST_AGE, MOST_AGE);
                failure.session_age >= least_age && owed <= INTERVAL * (BURST - 2)
            }
        }
    }

    pub(super) fn spend(&mut self, now: Instant) {
        let from = self.paid_until.map_or(now, |until| until.max(now));
        // Absences can overdraw it, and must not leave a debt that grows.
        self.paid_until = Some((from + INTERVAL).min(now + INTERVAL * BURST));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which processes are renewed, if the object `failing_at` each second fails.
    fn renewals(failing_at: fn(u64) -> u64, fresh_sessions_work: bool, seconds: u64) -> Vec<u64> {
        let (mut failing, mut allowance) = (Failing::default(), Allowance::default());
        let start = Instant::now();
        let mut renewals = Vec::new();
        for second in 0..seconds {
            let now = start + Duration::from_secs(second);
            let object = Digest::of(failing_at(second));
            let failure = Failure {
                streak: failing.streak(object, now),
                session_age: Duration::from_secs(second - renewals.last().unwrap_or(&0)),
                session_has_worked: fresh_sessions_work || renewals.is_empty(),
                symptom: Symptom::Error,
            };
            if allowance.covers(failure, now) {
                allowance.spend(now);
                renewals.push(second);
            }
            failing.add(object, now);
        }
        renewals
    }

    #[test]
    fn an_absence_is_doubted_even_when_errors_have_used_up_the_allowance() {
        let now = Instant::now();
        let mut allowance = Allowance::default();
        (0..100).for_each(|_| allowance.spend(now));
        let covers = |symptom, session_age| {
            let failure = Failure {
                streak: None,
                session_age,
                session_has_worked: true,
                symptom,
            };
            allowance.covers(failure, now)
        };
        assert!(covers(Symptom::Absence, LEAST_AGE));
        assert!(!covers(Symptom::Absence, Duration::ZERO) && !covers(Symptom::Error, LEAST_AGE));
        assert_eq!(allowance.paid_until, Some(now + INTERVAL * BURST));
    }

    #[test]
    fn failures_that_no_fresh_process_cures_cost_few() {
        assert_eq!(
            renewals(|_| 0, true, 420),
            [0, 5, 10, 20, 40, 80, 160, 280, 400],
            "one object is broken"
        );
        assert_eq!(
            renewals(|second| second, false, 420),
            [0],
            "the backend is down"
        );
        assert_eq!(
            renewals(|second| second, true, 40),
            [0, 1, 2, 10, 20, 30],
            "ever more objects are broken"
        );
    }
}
