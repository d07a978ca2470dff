//! A replica's share, for as long as its Lease vouches for it.

use parking_lot::RwLock;
use tokio::time::Instant;

use super::share::Share;
use crate::engine::Ownership;

/// The deadline is checked on every use, so it holds even if the task that renews the Lease never gets to run.
#[derive(Default)]
pub(crate) struct Tenure(RwLock<Option<Grant>>);

#[derive(Clone)]
pub(super) struct Grant {
    pub share: Share,
    pub until: Instant,
}

/// The difference between two grants.
pub(super) struct Movement {
    before: Option<Share>,
    after: Option<Share>,
    /// The earlier one ran out, so another replica may have had any object in between.
    lapsed: bool,
}

impl Ownership for Tenure {
    fn owns(&self, uid: &str) -> bool {
        self.0
            .read()
            .as_ref()
            .is_some_and(|grant| Instant::now() < grant.until && grant.share.holds(uid))
    }

    fn is_active(&self) -> bool {
        self.0
            .read()
            .as_ref()
            .is_some_and(|grant| Instant::now() < grant.until)
    }
}

impl Tenure {
    pub(super) fn grant(&self) -> Option<Grant> {
        self.0.read().clone()
    }

    /// Puts `grant` in force. Returns what moved, if anything can have.
    pub(super) fn replace(&self, grant: Option<Grant>) -> Option<Movement> {
        let mut current = self.0.write();
        let now = Instant::now();
        let old = std::mem::replace(&mut *current, grant.filter(|grant| now < grant.until));
        let lapsed = old.as_ref().is_some_and(|old| old.until <= now);
        let (before, after) = (
            old.map(|old| old.share),
            current.as_ref().map(|new| new.share.clone()),
        );
        (lapsed || before != after).then_some(Movement {
            before,
            after,
            lapsed,
        })
    }
}

impl Movement {
    pub(super) fn concerns(&self, uid: &str) -> bool {
        let [was, is] = [&self.before, &self.after]
            .map(|share| share.as_ref().is_some_and(|share| share.holds(uid)));
        was != is || (was && self.lapsed)
    }

    pub(super) fn ends_tenure(&self) -> bool {
        self.before.is_some() && (self.lapsed || self.after.is_none())
    }

    pub(super) fn begins_tenure(&self) -> bool {
        self.after.is_some() && (self.lapsed || self.before.is_none())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_grant_ends_by_itself_and_a_late_renewal_counts_as_a_move() {
        let tenure = Tenure::default();
        let renew = || {
            let grant = Grant {
                share: Share::everything(),
                until: Instant::now() + Duration::from_secs(50),
            };
            tenure
                .replace(Some(grant))
                .is_some_and(|movement| movement.concerns("uid"))
        };
        assert!(!tenure.owns("uid") && renew());
        tokio::time::advance(Duration::from_secs(49)).await;
        assert!(tenure.owns("uid") && !renew());
        tokio::time::advance(Duration::from_secs(50)).await;
        assert!(!tenure.owns("uid") && renew());
    }
}
