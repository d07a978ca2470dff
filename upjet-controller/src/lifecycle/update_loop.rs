//! The loop guard, which notices that updates do not help and slows them down.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::Instant;
use upjet_core::{Change, Desired, Digest, Path};

use super::facts::Pace;

const FIRST_DELAY: Duration = Duration::from_secs(5);
/// How often in a row a field may still differ after its own update before updates are slowed.
/// Once can be a backend that is slow to show the update.
const SAME_FIELD_LIMIT: u32 = 2;
/// How many updates in a row may leave any difference at all. Some resources need a few steps.
const ANY_FIELD_LIMIT: u32 = 5;

/// An object's updates since it last matched its spec.
#[derive(Debug)]
pub(crate) struct UpdateLoopDetector {
    /// The configuration that the updates were made for.
    inputs: Inputs,
    /// Every path that they tried to change. Keeping all catches two fields that undo each other.
    tried: BTreeSet<Path>,
    /// Updates in a row after which one of `tried` still differed.
    same_field_left: u32,
    /// Updates in a row after which anything differed.
    any_field_left: u32,
    retry_at: Instant,
}

/// Changes when the resolved configuration or the list of ignored fields does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Inputs(Digest);

/// One successful update.
pub(crate) struct Update<'a> {
    pub inputs_before: Inputs,
    /// The update itself can change the inputs, by giving the resource a new name.
    pub inputs_after: Inputs,
    pub attempted: &'a [Change],
    pub remaining: &'a [Change],
}

impl Inputs {
    pub(crate) fn of(desired: &Desired) -> Self {
        Self(Digest::of((
            &desired.for_provider,
            &desired.init_provider,
            &desired.ignored,
            &desired.external_name,
            desired.credentials.digest(),
        )))
    }
}

impl UpdateLoopDetector {
    /// The history `earlier`, with one more update in it.
    pub(crate) fn after(
        earlier: Option<Self>,
        update: &Update,
        now: Instant,
        poll: Duration,
    ) -> Self {
        let mut detector = match earlier {
            Some(earlier) if earlier.inputs == update.inputs_before => earlier,
            _ => Self {
                inputs: update.inputs_before,
                tried: BTreeSet::new(),
                same_field_left: 0,
                any_field_left: 0,
                retry_at: now,
            },
        };
        detector.inputs = update.inputs_after;
        // Past this limit every difference is slowed, and the set would only grow.
        if detector.any_field_left < ANY_FIELD_LIMIT {
            detector
                .tried
                .extend(update.attempted.iter().map(|change| change.path.clone()));
        }
        let count = |so_far: u32, again: bool| if again { so_far.saturating_add(1) } else { 0 };
        let same_field = update
            .remaining
            .iter()
            .any(|change| detector.tried.contains(&change.path));
        detector.same_field_left = count(detector.same_field_left, same_field);
        detector.any_field_left = count(detector.any_field_left, !update.remaining.is_empty());
        detector.retry_at = match detector.excess() {
            Some(doublings) => now + (FIRST_DELAY * (1 << doublings.min(24))).min(poll),
            None => now,
        };
        detector
    }

    pub(crate) fn has_tripped(&self) -> bool {
        self.excess().is_some()
    }

    /// How soon `changes` may be applied. A new configuration is always acted on at once.
    pub(crate) fn pace(&self, inputs: Inputs, changes: &[Change], now: Instant) -> Pace {
        let all_were_tried = changes
            .iter()
            .all(|change| self.tried.contains(&change.path));
        let is_loop = self.any_field_left >= ANY_FIELD_LIMIT
            || (self.same_field_left >= SAME_FIELD_LIMIT && all_were_tried);
        if is_loop && self.inputs == inputs {
            Pace::Slowed(self.retry_at.saturating_duration_since(now))
        } else {
            Pace::AtOnce
        }
    }

    /// How many updates have run since a limit was reached; `None` if none has been.
    fn excess(&self) -> Option<u32> {
        let same_field = self.same_field_left.checked_sub(SAME_FIELD_LIMIT);
        same_field.max(self.any_field_left.checked_sub(ANY_FIELD_LIMIT))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(names: &[&str]) -> Vec<Change> {
        let change = |name: &&str| Change::new(Path::attribute(*name), "observed", "wanted");
        names.iter().map(change).collect()
    }

    fn inputs(number: u8) -> Inputs {
        Inputs(Digest::of(number))
    }

    /// The detector after updates that each changed one field and left another different.
    fn after(updates: &[(&str, &str)], now: Instant) -> UpdateLoopDetector {
        let mut detector = None;
        for (attempted, remaining) in updates {
            let update = Update {
                inputs_before: inputs(1),
                inputs_after: inputs(1),
                attempted: &changes(&[attempted]),
                remaining: &changes(&[remaining]),
            };
            detector = Some(UpdateLoopDetector::after(
                detector,
                &update,
                now,
                Duration::from_secs(30),
            ));
        }
        detector.expect("at least one update")
    }

    fn slowed(seconds: u64) -> Pace {
        Pace::Slowed(Duration::from_secs(seconds))
    }

    #[test]
    fn the_second_useless_update_trips_it_and_delays_double_up_to_the_poll() {
        let now = Instant::now();
        let pace =
            |count| after(&vec![("a", "a"); count], now).pace(inputs(1), &changes(&["a"]), now);
        assert_eq!(
            [1, 2, 3, 4, 5, 6].map(pace),
            [
                Pace::AtOnce,
                slowed(5),
                slowed(10),
                slowed(20),
                slowed(30),
                slowed(30)
            ]
        );
    }

    #[test]
    fn anything_new_is_acted_on_at_once() {
        let now = Instant::now();
        let detector = after(&[("a", "a"); 2], now);
        assert_eq!(
            detector.pace(inputs(1), &changes(&["a", "b"]), now),
            Pace::AtOnce,
            "another path"
        );
        assert_eq!(
            detector.pace(inputs(2), &changes(&["a"]), now),
            Pace::AtOnce,
            "another spec"
        );
    }

    #[test]
    fn two_fields_that_undo_each_other_trip_it() {
        let now = Instant::now();
        let detector = after(&[("a", "b"), ("b", "a"), ("a", "b")], now);
        assert_eq!(detector.pace(inputs(1), &changes(&["b"]), now), slowed(5));
    }

    #[test]
    fn a_difference_that_moves_to_a_new_path_each_time_trips_it() {
        let now = Instant::now();
        let updates = [
            ("a", "b"),
            ("b", "c"),
            ("c", "d"),
            ("d", "e"),
            ("e", "f"),
            ("f", "g"),
        ];
        let pace = |count| after(&updates[..count], now).pace(inputs(1), &changes(&["z"]), now);
        assert_eq!([4, 5, 6].map(pace), [Pace::AtOnce, slowed(5), slowed(10)]);
        assert_eq!(after(&updates, now).tried.len(), 5, "its memory is bounded");
    }
}
