//! What the deletion of a resource waits for.

use std::time::Duration;

use tokio::time::Instant;
use upjet_core::{
    Digest, Managed,
    managed::{Action, annotation},
};

use super::conflict;

/// How long a deletion waits for the objects that refer to it while none of them goes.
const ORDER_TIMEOUT: Duration = Duration::from_secs(300);

/// Why a resource is not deleted yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeletionWait {
    /// Another controller's finalizer is on the object. It may still need the resource.
    Finalizer,
    /// An object that refers to this one is being deleted too, and goes first.
    Referrer,
    /// An object refers to this one, and the request to delete it may be just behind.
    Settling(Duration),
}

/// The objects that refer to one that is being deleted.
#[derive(Default)]
pub(crate) struct Referrers {
    /// Some are not being deleted.
    pub any_live: bool,
    /// Those that go first, as `Kind name`.
    pub deleting: Vec<String>,
}

/// Since when the same objects have held up a deletion.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stall {
    blockers: Digest,
    since: Instant,
}

impl Stall {
    /// The stall `earlier`, or a new one if there has been progress.
    pub(crate) fn at(earlier: Option<Self>, referrers: &Referrers, now: Instant) -> Self {
        let blockers = Digest::of(&referrers.deleting);
        earlier
            .filter(|earlier| earlier.blockers == blockers)
            .unwrap_or(Self {
                blockers,
                since: now,
            })
    }
}

/// Objects that are deleted together come one request at a time. `settling` is how long to wait for
/// the rest.
pub(crate) fn wait(
    object: &Managed,
    referrers: &Referrers,
    stall: Stall,
    settling: Duration,
    now: Instant,
) -> Option<DeletionWait> {
    let waited = now.saturating_duration_since(stall.since);
    if !object.metadata.other_finalizers.is_empty() {
        Some(DeletionWait::Finalizer)
    } else if !referrers.deleting.is_empty() {
        (waited < ORDER_TIMEOUT).then_some(DeletionWait::Referrer)
    } else if referrers.any_live && waited < settling {
        Some(DeletionWait::Settling(settling - waited))
    } else {
        None
    }
}

/// Whether we are about to delete the resource of `object`.
pub(crate) fn will_delete_resource(object: &Managed) -> bool {
    object.is_deleting()
        && object.metadata.finalizer_index.is_some()
        && !object.is_marked(annotation::PAUSED)
        && conflict::policies(object).is_some_and(|policies| policies.allow(Action::Delete))
}
