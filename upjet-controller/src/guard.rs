//! The loop guard, which notices that updates do not help and slows them down.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;
use upjet_core::{Change, Digest, Path};

const FIRST_DELAY: Duration = Duration::from_secs(5);
/// One survival can be a backend that is slow to show the update.
const TRIPS_AT: u32 = 2;

/// The history of an object's updates since it was last seen clean.
#[derive(Debug)]
pub(crate) struct Guard {
    /// The configuration that the updates were made for.
    inputs: Digest,
    /// Every path that they tried to change. Keeping all catches two fields that undo each other.
    tried: BTreeSet<Path>,
    survivals: u32,
    retry_at: Instant,
}

impl Guard {
    /// The history after a successful update of `updated`, which left `remaining`.
    pub(crate) fn after_update(
        history: Option<Self>,
        inputs: Digest,
        (updated, remaining): (&[Change], &[Change]),
        now: Instant,
        poll: Duration,
    ) -> Self {
        let fresh = Self {
            inputs,
            tried: BTreeSet::new(),
            survivals: 0,
            retry_at: now,
        };
        let mut guard = history
            .filter(|history| history.inputs == inputs)
            .unwrap_or(fresh);
        guard
            .tried
            .extend(updated.iter().map(|change| change.path.clone()));
        let survived = remaining
            .iter()
            .any(|change| guard.tried.contains(&change.path));
        guard.survivals = if survived { guard.survivals + 1 } else { 0 };
        let doublings = guard.survivals.checked_sub(TRIPS_AT);
        guard.retry_at = now
            + doublings.map_or(Duration::ZERO, |times| {
                (FIRST_DELAY * (1 << times.min(24))).min(poll)
            });
        guard
    }

    /// The same history, under the digest that its configuration has now.
    pub(crate) fn carried_over_to(self, inputs: Digest) -> Self {
        Self { inputs, ..self }
    }

    /// Whether these changes, for this configuration, are ones that updates have failed to make.
    pub(crate) fn is_tripped(&self, inputs: Digest, changes: &[Change]) -> bool {
        self.has_tripped()
            && self.inputs == inputs
            && changes
                .iter()
                .all(|change| self.tried.contains(&change.path))
    }

    pub(crate) fn has_tripped(&self) -> bool {
        self.survivals >= TRIPS_AT
    }

    /// How long until the next try.
    pub(crate) fn delay(&self, now: Instant) -> Duration {
        self.retry_at.saturating_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(names: &[&str]) -> Vec<Change> {
        names
            .iter()
            .map(|name| Change::new(Path::attribute(*name), "observed", "wanted"))
            .collect()
    }

    fn after(updates: &[(&str, &str)], now: Instant) -> Guard {
        let step = |history, (updated, left): &(&str, &str)| {
            Some(Guard::after_update(
                history,
                Digest::of(1),
                (&changes(&[updated]), &changes(&[left])),
                now,
                Duration::from_secs(30),
            ))
        };
        updates
            .iter()
            .fold(None, step)
            .expect("at least one update")
    }

    #[test]
    fn the_second_survival_trips_and_delays_double_up_to_the_poll() {
        let now = Instant::now();
        let delays = (1..=6).map(|count| after(&vec![("a", "a"); count], now).delay(now).as_secs());
        assert_eq!(delays.collect::<Vec<_>>(), [0, 5, 10, 20, 30, 30]);
    }

    #[test]
    fn anything_new_is_acted_on_at_once() {
        let guard = after(&[("a", "a"); 2], Instant::now());
        assert!(guard.is_tripped(Digest::of(1), &changes(&["a"])));
        assert!(
            !guard.is_tripped(Digest::of(1), &changes(&["a", "b"])),
            "another path differs"
        );
        assert!(
            !guard.is_tripped(Digest::of(2), &changes(&["a"])),
            "the configuration changed"
        );
    }

    #[test]
    fn two_fields_that_undo_each_other_trip_it_too() {
        assert!(
            after(&[("a", "b"), ("b", "a"), ("a", "b")], Instant::now())
                .is_tripped(Digest::of(1), &changes(&["b"]))
        );
    }
}
