//! The recent failures of each configuration.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;
use upjet_core::Error;

use super::key::Key;

/// While this delay runs, callers get the error of the failed start.
const AFTER_FAILED_START: Delays = Delays {
    first: Duration::from_secs(1),
    longest: Duration::from_secs(30),
};
/// Shorter, because callers wait while it runs.
const AFTER_CRASH: Delays = Delays {
    first: Duration::from_millis(100),
    longest: Duration::from_secs(10),
};
/// Shorter still, because the calls that were running have been taken elsewhere or back off.
const AFTER_CRASH_IN_CALL: Delays = Delays {
    first: Duration::from_millis(50),
    longest: Duration::from_secs(1),
};
/// Each other configuration that fails adds this to the longest delay after a failed start, so that
/// together they try about once in this time.
const PER_FAILING_CONFIG: Duration = Duration::from_secs(1);
/// How long after the end of a delay a new failure still doubles it.
const FORGET_AFTER: Duration = Duration::from_secs(180);

/// A delay that doubles with each failure.
struct Delays {
    first: Duration,
    longest: Duration,
}

#[derive(Default)]
pub(super) struct Backoff(HashMap<Key, Failure>);

struct Failure {
    /// How many failures came before this one.
    earlier: u32,
    until: Instant,
    error: Option<Error>,
}

impl Backoff {
    pub(super) fn failed_start(&mut self, key: Key, error: Error, now: Instant) {
        let others = self.0.keys().filter(|other| **other != key).count();
        let mut delays = AFTER_FAILED_START;
        delays.longest += PER_FAILING_CONFIG * others as u32;
        self.record(key, Some(error), delays, now);
    }

    pub(super) fn crashed(&mut self, key: Key, was_in_use: bool, now: Instant) {
        let delays = if was_in_use {
            AFTER_CRASH_IN_CALL
        } else {
            AFTER_CRASH
        };
        self.record(key, None, delays, now);
    }

    /// Whether its last start failed, not long ago.
    pub(super) fn is_doubtful(&self, key: Key, now: Instant) -> bool {
        let failure = self.0.get(&key);
        failure.is_some_and(|it| it.error.is_some() && now < it.until + FORGET_AFTER)
    }

    pub(super) fn started(&mut self, key: Key) {
        if self.0.get(&key).is_some_and(|it| it.error.is_some()) {
            self.0.remove(&key);
        }
    }

    /// Whether it is too soon for another process.
    pub(super) fn delays(&self, key: Key, now: Instant) -> bool {
        self.0.get(&key).is_some_and(|failure| now < failure.until)
    }

    /// The error of the last start, while it is too soon for another.
    pub(super) fn refusal(&self, key: Key, now: Instant) -> Option<Error> {
        self.0
            .get(&key)
            .filter(|failure| now < failure.until)?
            .error
            .clone()
    }

    fn record(&mut self, key: Key, error: Option<Error>, delays: Delays, now: Instant) {
        self.0
            .retain(|_, failure| now < failure.until + FORGET_AFTER);
        let earlier = self
            .0
            .get(&key)
            .map_or(0, |failure| failure.earlier.saturating_add(1));
        let factor = 2u32.saturating_pow(earlier);
        let delay = delays.first.saturating_mul(factor).min(delays.longest);
        let failure = Failure {
            earlier,
            until: now + delay,
            error,
        };
        self.0.insert(key, failure);
    }
}

#[cfg(test)]
mod tests {
    use upjet_core::Digest;

    use super::{super::key::Role, *};

    fn key_of(number: u8) -> Key {
        Key {
            config: Digest::of(number),
            role: Role::Shared,
        }
    }

    #[test]
    fn delays_double_up_to_a_limit_and_are_forgotten_after_a_quiet_spell() {
        let mut backoff = Backoff::default();
        let key = key_of(1);
        let mut now = Instant::now();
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
        backoff.crashed(key, false, now);
        assert!(
            backoff.delays(key, now) && backoff.refusal(key, now).is_none(),
            "after a crash callers wait"
        );
        assert!(!backoff.delays(key_of(2), now));
    }
}
