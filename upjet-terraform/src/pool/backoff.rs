//! The recent failures of each configuration.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;
use upjet_core::{Digest, Error};

/// The first and the longest delay after a failed start. Callers get its error meanwhile.
const AFTER_FAILED_START: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// The same after a crash. Callers wait, so it is shorter.
const AFTER_CRASH: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(10));
/// How long after its delay a failure still lengthens the next.
const MEMORY: Duration = Duration::from_secs(180);

#[derive(Default)]
pub(super) struct Backoff(HashMap<Digest, Failure>);

struct Failure {
    earlier: u32,
    until: Instant,
    error: Option<Error>,
}

impl Backoff {
    pub(super) fn failed_start(&mut self, key: Digest, error: Error, now: Instant) {
        self.record(key, Some(error), AFTER_FAILED_START, now);
    }

    pub(super) fn crashed(&mut self, key: Digest, now: Instant) {
        self.record(key, None, AFTER_CRASH, now);
    }

    /// Whether it is too soon for another process.
    pub(super) fn delays(&self, key: Digest, now: Instant) -> bool {
        self.0.get(&key).is_some_and(|failure| now < failure.until)
    }

    /// The error of the last start, while it is too soon for another.
    pub(super) fn refusal(&self, key: Digest, now: Instant) -> Option<Error> {
        self.0
            .get(&key)
            .filter(|failure| now < failure.until)?
            .error
            .clone()
    }

    fn record(
        &mut self,
        key: Digest,
        error: Option<Error>,
        (first, longest): (Duration, Duration),
        now: Instant,
    ) {
        self.0.retain(|_, failure| now < failure.until + MEMORY);
        let earlier = self
            .0
            .get(&key)
            .map_or(0, |failure| failure.earlier.saturating_add(1));
        let delay = first
            .saturating_mul(2u32.saturating_pow(earlier))
            .min(longest);
        self.0.insert(
            key,
            Failure {
                earlier,
                until: now + delay,
                error,
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_a_limit_and_are_forgotten_after_a_quiet_spell() {
        let (mut backoff, key, mut now) = (Backoff::default(), Digest::of(1), Instant::now());
        for (quiet, delay) in [
            (0, 1),
            (0, 2),
            (0, 4),
            (0, 8),
            (0, 16),
            (0, 30),
            (0, 30),
            (200, 1),
        ] {
            now += Duration::from_secs(quiet);
            backoff.failed_start(key, Error::new("no"), now);
            now += Duration::from_secs(delay);
            assert!(
                backoff
                    .refusal(key, now - Duration::from_millis(1))
                    .is_some()
                    && !backoff.delays(key, now)
            );
        }
        backoff.crashed(key, now);
        assert!(
            backoff.delays(key, now) && backoff.refusal(key, now).is_none(),
            "after a crash callers wait"
        );
        assert!(!backoff.delays(Digest::of(2), now));
    }
}
