//! The loop guard for creates: a resource that is gone again, or due for renewal again, each time
//! that it is looked at.

use std::time::Duration;

use tokio::time::Instant;

use super::facts::Pace;

const FIRST_DELAY: Duration = Duration::from_secs(5);
/// This many in a row are made at once.
const LIMIT: u32 = 2;

/// The creates that have replaced a resource since a later reconcile last found one in order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recreations {
    /// The generation of the spec that they were made for.
    generation: i64,
    count: u32,
    last: Instant,
}

impl Recreations {
    /// `earlier`, with one more create in it.
    pub(crate) fn after(earlier: Option<Self>, generation: i64, now: Instant) -> Self {
        let same_spec = earlier.filter(|earlier| earlier.generation == generation);
        let count = same_spec
            .map_or(0, |earlier| earlier.count)
            .saturating_add(1);
        Self {
            generation,
            count,
            last: now,
        }
    }

    /// How soon the next may be made. An edit of the spec is acted on at once.
    pub(crate) fn pace(self, generation: i64, poll: Duration, now: Instant) -> Pace {
        match self.count.checked_sub(LIMIT) {
            Some(doublings) if generation == self.generation => {
                let delay = (FIRST_DELAY * (1 << doublings.min(24))).min(poll);
                Pace::Slowed((self.last + delay).saturating_duration_since(now))
            }
            _ => Pace::AtOnce,
        }
    }
}
