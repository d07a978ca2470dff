//! When the polls of a small provider config come due together.
//!
//! Its plugin process then runs once in each interval, and not all the time. The rounds of
//! different configs are spread over the interval, so few processes run at once.

use std::time::Duration;

/// Rounds that would all be due at once come this far apart: after a restart, and after failures.
const GAP: Duration = Duration::from_secs(2);
/// So many configs can keep their processes, so extra rounds of theirs cost little.
pub(super) const FEW_CONFIGS: usize = 16;
/// The golden ratio's fractional part, in 2⁻³² units. Its multiples spread evenly over a circle,
/// however many there are.
const GOLDEN_STEP: u32 = 0x9E37_79B9;

/// The time from the scheduler's epoch to the first round after `elapsed`, for the config with this
/// `number`.
pub(super) fn next(number: u32, poll: Duration, elapsed: Duration) -> Duration {
    let poll = poll.as_nanos().max(1);
    let phase = (poll * u128::from(number.wrapping_mul(GOLDEN_STEP))) >> 32;
    let since_last = (elapsed.as_nanos() + poll - phase) % poll;
    elapsed + Duration::from_nanos_u128(poll - since_last)
}

/// How long after a restart or a hand-over the config with this `number` has an extra round, if
/// there are few. Many would crowd the regular rounds, and have none.
pub(super) fn first(number: u32, poll: Duration) -> Duration {
    let wait = GAP.as_nanos() * u128::from(number);
    Duration::from_nanos_u128(wait % poll.as_nanos().max(1))
}

/// The least time between a config's retries while `failing` configs wait for theirs. Each retry
/// costs a start, and a backend that is down makes them all fail.
pub(super) fn retry_gap(failing: usize) -> Duration {
    GAP * failing.saturating_sub(FEW_CONFIGS) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_are_an_interval_apart_and_no_two_configs_come_close() {
        let poll = Duration::from_secs(600);
        let elapsed = Duration::from_secs(1234);
        let mut times: Vec<_> = (0..200).map(|it| next(it, poll, elapsed)).collect();
        for (number, time) in (0..).zip(&times) {
            assert!(elapsed < *time && *time <= elapsed + poll);
            assert_eq!(next(number, poll, *time), *time + poll);
        }
        times.sort();
        let closest = times.windows(2).map(|pair| pair[1] - pair[0]).min();
        assert!(closest >= Some(poll / 200 / 3), "{closest:?}");
    }
}
