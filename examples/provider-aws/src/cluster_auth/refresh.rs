//! Decides when a token is replaced.

use std::time::Duration;

use upjet::{Error, Managed, Path, Result, model::managed::annotation};

/// EKS accepts a token for 15 minutes, which leaves five in which to retry a failed refresh.
const LONGEST_PERIOD: Duration = Duration::from_mins(10);
const SHORTEST_PERIOD: Duration = Duration::from_secs(5);
/// With polls further apart, a token can expire between two.
const LONGEST_POLL: Duration = Duration::from_mins(13);

/// How often an object wants a new token, and how often it is looked at.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    period: Duration,
    poll: Duration,
}

impl Schedule {
    pub(super) fn new(period: &str, poll: Duration) -> Result<Self> {
        let period = humantime::parse_duration(period).map_err(|_| {
            let path = Path::attribute("refresh_period");
            Error::at(path, "must be a duration, such as 10m0s").do_not_retry()
        })?;
        Ok(Self {
            period: period.clamp(SHORTEST_PERIOD, LONGEST_PERIOD),
            poll,
        })
    }

    /// Whether a token of this age would outlast its period before the next poll.
    pub(super) fn is_due(self, age: Duration) -> bool {
        // With rare polls every token is due at once, but one reconcile may observe twice.
        let is_new = age < self.period.min(self.poll) / 10;
        !is_new && age.saturating_add(self.poll) >= self.period
    }

    pub(super) fn lets_tokens_expire(self) -> bool {
        self.poll > LONGEST_POLL
    }
}

/// The object's own poll interval, or else the provider's.
pub(super) fn poll_interval(object: &Managed, default: Duration) -> Duration {
    let own = object.annotation(annotation::POLL_INTERVAL);
    let own = own.and_then(|text| humantime::parse_duration(text).ok());
    own.filter(|own| !own.is_zero()).unwrap_or(default)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_replaced_at_the_last_poll_of_its_period() {
        for (why, period, poll, age, expected) in [
            ("there is time", "10m0s", 60, 500, false),
            ("the next poll is too late", "10m0s", 60, 550, true),
            ("polls are as rare as refreshes", "10m0s", 600, 570, true),
            ("it has just been made", "10m0s", 600, 5, false),
            ("it would expire in a longer period", "1h", 60, 550, true),
            ("no period makes a loop", "0s", 60, 0, false),
        ] {
            let schedule = Schedule::new(period, Duration::from_secs(poll)).unwrap();
            assert_eq!(schedule.is_due(Duration::from_secs(age)), expected, "{why}");
        }
    }
}
