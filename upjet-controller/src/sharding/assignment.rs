//! A replica's share, for as long as its Lease vouches for it.

use parking_lot::RwLock;
use tokio::time::Instant;

use super::share::Share;
use crate::scheduler::Ownership;

/// The deadline is checked on every use, so it holds even if the task that renews the Lease never
/// gets to run.
#[derive(Default)]
pub(crate) struct Assignment(RwLock<Option<Grant>>);

/// A share of the objects, and until when this replica may start work on it.
#[derive(Clone)]
pub(super) struct Grant {
    pub share: Share,
    pub until: Instant,
}

/// The difference between two grants.
pub(super) struct Reassignment {
    before: Option<Share>,
    after: Option<Share>,
    /// The earlier one ran out, so another replica may have had any object in between.
    lapsed: bool,
}

impl Ownership for Assignment {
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

impl Assignment {
    pub(super) fn grant(&self) -> Option<Grant> {
        self.0.read().clone()
    }

    /// Puts `grant` in force. Returns what moved, if anything can have.
    pub(super) fn replace(&self, grant: Option<Grant>) -> Option<Reassignment> {
        let mut current = self.0.write();
        let now = Instant::now();
        let old = std::mem::replace(&mut *current, grant.filter(|grant| now < grant.until));
        let lapsed = old.as_ref().is_some_and(|old| old.until <= now);
        let before = old.map(|old| old.share);
        let after = current.as_ref().map(|new| new.share.clone());
        (lapsed || before != after).then_some(Reassignment {
            before,
            after,
            lapsed,
        })
    }
}

impl Reassignment {
    pub(super) fn concerns(&self, uid: &str) -> bool {
        let [was, is] = [&self.before, &self.after]
            .map(|share| share.as_ref().is_some_and(|share| share.holds(uid)));
        was != is || (was && self.lapsed)
    }

    pub(super) fn loses_lease(&self) -> bool {
        self.before.is_some() && (self.lapsed || self.after.is_none())
    }

    pub(super) fn gains_lease(&self) -> bool {
        self.after.is_some() && (self.lapsed || self.before.is_none())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_grant_ends_by_itself_and_a_late_renewal_counts_as_a_move() {
        let assignment = Assignment::default();
        let renew = || {
            let grant = Grant {
                share: Share::everything(),
                until: Instant::now() + Duration::from_secs(50),
            };
            assignment
                .replace(Some(grant))
                .is_some_and(|change| change.concerns("uid"))
        };
        assert!(!assignment.owns("uid") && renew());
        tokio::time::advance(Duration::from_secs(49)).await;
        assert!(assignment.owns("uid") && !renew());
        tokio::time::advance(Duration::from_secs(50)).await;
        assert!(!assignment.owns("uid") && renew());
    }
}
