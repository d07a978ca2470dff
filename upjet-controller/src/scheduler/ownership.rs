//! Which objects this replica works on.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

/// Divides objects among replicas.
pub(crate) trait Ownership: Send + Sync {
    /// Whether the object with this UID is this replica's now.
    fn owns(&self, uid: &str) -> bool;

    /// Whether this replica may work at all.
    fn is_active(&self) -> bool {
        true
    }
}

/// A lone replica.
pub(crate) struct OwnsAll;

/// This process's right to work: its share of the objects, until it is told to shut down.
#[derive(Clone)]
pub(crate) struct Replica {
    ownership: Arc<dyn Ownership>,
    shutdown: CancellationToken,
}

impl Ownership for OwnsAll {
    fn owns(&self, _uid: &str) -> bool {
        true
    }
}

impl Replica {
    pub(crate) fn new(ownership: Arc<dyn Ownership>, shutdown: CancellationToken) -> Self {
        Self {
            ownership,
            shutdown,
        }
    }

    /// A replica that owns every object and is never shut down.
    pub(crate) fn alone() -> Self {
        Self::new(Arc::new(OwnsAll), CancellationToken::new())
    }

    /// Whether no other replica may be working on the object. This stays true during a shutdown,
    /// so that work which has begun can finish.
    pub(crate) fn owns(&self, uid: &str) -> bool {
        self.ownership.owns(uid)
    }

    /// Whether new work on the object may begin.
    pub(crate) fn may_start(&self, uid: &str) -> bool {
        !self.shutdown.is_cancelled() && self.owns(uid)
    }

    pub(crate) fn is_active(&self) -> bool {
        self.ownership.is_active()
    }

    pub(crate) fn shutdown(&self) -> &CancellationToken {
        &self.shutdown
    }
}
