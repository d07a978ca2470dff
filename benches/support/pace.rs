//! How fast a controller works, as flags that Go upjet's takes too.

use std::time::Duration;

/// Reconciles that run at once.
pub(crate) const WORKERS: usize = 10;

#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub poll: Duration,
    pub reconciles_per_second: usize,
}

impl Pace {
    /// No polls and no rate limit, so that only the controller and the API server set the speed.
    pub(crate) const FLAT_OUT: Self = Self {
        poll: Duration::from_secs(7200),
        reconciles_per_second: 1_000_000,
    };

    /// Polls `size` objects at a steady rate.
    pub(crate) fn even(size: usize, polls_per_second: usize) -> Self {
        Self {
            poll: Duration::from_secs_f64(size as f64 / polls_per_second as f64),
            // We spread a restart's reads at half the rate limit, so this limit makes them even.
            reconciles_per_second: 2 * polls_per_second,
        }
    }

    pub(crate) fn flags(self) -> [String; 3] {
        [
            format!("--poll={}ms", self.poll.as_millis()),
            format!("--max-reconcile-rate={}", self.reconciles_per_second),
            format!("--max-concurrent-reconciles={WORKERS}"),
        ]
    }
}
