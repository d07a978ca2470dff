//! Which calls a proxy interferes with, and how.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::sync::watch;

use super::Call;
use crate::{Result, eventually};

/// Selects the calls that a [`Rule`] applies to.
pub struct When {
    matches: Box<dyn Fn(&Call) -> bool + Send + Sync>,
    limit: usize,
}

impl When {
    /// Calls for which `matches` is true.
    pub fn call(matches: impl Fn(&Call) -> bool + Send + Sync + 'static) -> Self {
        Self {
            matches: Box::new(matches),
            limit: usize::MAX,
        }
    }

    /// Calls of one action, such as `CreateRole`.
    pub fn action(action: &str) -> Self {
        let action = action.to_owned();
        Self::call(move |call| call.action == action)
    }

    /// Only those with `text` in their path or body, as sent (so URL-encoded in a Query call).
    pub fn containing(self, text: &str) -> Self {
        let matches = self.matches;
        let text = text.to_owned();
        let matches = move |call: &Call| {
            matches(call) && (call.body.contains(&text) || call.path.contains(&text))
        };
        Self {
            matches: Box::new(matches),
            limit: self.limit,
        }
    }

    /// Only the first `limit` of them.
    pub fn times(self, limit: usize) -> Self {
        Self { limit, ..self }
    }
}

impl fmt::Debug for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("When")
            .field("limit", &self.limit)
            .finish_non_exhaustive()
    }
}

pub(super) enum Effect {
    Fail {
        status: u16,
        code: String,
        message: String,
    },
    Delay(Duration),
    HoldBefore,
    HoldAfter,
    Rewrite(Box<dyn Fn(&str) -> String + Send + Sync>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    InForce,
    Released,
    Discarded,
}

/// The part of a rule that the proxy shares with the test's handle.
pub(super) struct Interference {
    pub effect: Effect,
    when: When,
    hits: AtomicUsize,
    phase: watch::Sender<Phase>,
}

impl Interference {
    pub(super) fn new(when: When, effect: Effect) -> Self {
        Self {
            effect,
            when,
            hits: AtomicUsize::new(0),
            phase: watch::Sender::new(Phase::InForce),
        }
    }

    pub(super) fn in_force(&self) -> bool {
        *self.phase.borrow() == Phase::InForce
    }

    /// Whether the effect applies to `call`, which then counts as a hit.
    pub(super) fn catches(&self, call: &Call) -> bool {
        let count = |hits| (hits < self.when.limit).then_some(hits + 1);
        self.in_force()
            && (self.when.matches)(call)
            && self
                .hits
                .try_update(Ordering::SeqCst, Ordering::SeqCst, count)
                .is_ok()
    }

    /// Waits for the rule to end. `None` means that the held call goes no further.
    pub(super) async fn hold(&self) -> Option<()> {
        let phase = *self
            .phase
            .subscribe()
            .wait_for(|&phase| phase != Phase::InForce)
            .await
            .ok()?;
        (phase == Phase::Released).then_some(())
    }
}

/// A proxy's rule, in force until it is released or dropped.
#[must_use = "a rule ends when it is dropped"]
pub struct Rule(pub(super) Arc<Interference>);

impl Rule {
    /// How many calls it has caught.
    pub fn hits(&self) -> usize {
        self.0.hits.load(Ordering::SeqCst)
    }

    /// Waits until it has caught `count` calls. For a hold, they are then being held.
    pub async fn wait_hits(&self, count: usize) -> Result<()> {
        let probe = || async {
            Some(self.hits())
                .filter(|&hits| hits < count)
                .map_or(Ok(()), Err)
        };
        eventually(&format!("a proxy rule to catch {count} calls"), probe).await
    }

    /// Ends the rule. Held calls go on, even if their caller has died.
    pub fn release(self) {}

    /// Ends the rule and cuts the connections of held calls, as if the network had lost them.
    pub fn discard(self) {
        self.0.phase.send_replace(Phase::Discarded);
    }
}

impl Drop for Rule {
    fn drop(&mut self) {
        if self.0.in_force() {
            self.0.phase.send_replace(Phase::Released);
        }
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rule")
            .field("hits", &self.hits())
            .finish_non_exhaustive()
    }
}
