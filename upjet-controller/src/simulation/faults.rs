//! What can go wrong, and the steps of I/O at which it does.

use std::{sync::Arc, task::Poll, time::Duration};

use super::world::World;
use crate::scheduler::Ownership;

/// One kind of request to the API server or the provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Call {
    Get,
    WriteObject,
    WriteFinalizer,
    WriteStatus,
    WriteSecret,
    /// An event or a usage.
    WriteOther,
    /// Configure, validate or upgrade state.
    Prepare,
    /// Read, import or look up.
    Read,
    Plan,
    Create,
    Update,
    Destroy,
}

/// Whether a call has taken effect yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    Before,
    After,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    /// The call returns an error. After an Apply took effect, the state comes with it.
    Error,
    /// No reply comes: the connection broke or the plugin died.
    NoReply,
    Slow,
    /// The watch falls behind.
    StallWatch,
    /// The process dies. A restart or another replica takes over, perhaps from a stale list.
    Crash,
    /// The process ends once its reconciles have.
    Shutdown,
    /// Another replica takes over once the running reconciles have ended.
    HandOver,
    /// The process freezes, loses the object to another replica, and later goes on.
    Suspend,
    /// The user's next action comes at this very moment.
    UserActs,
    /// The cluster is lost, and restored from a backup made at this moment.
    Restore,
}

impl Call {
    pub(super) const ALL: [Self; 12] = {
        use Call::*;
        [
            Get,
            WriteObject,
            WriteFinalizer,
            WriteStatus,
            WriteSecret,
            WriteOther,
            Prepare,
            Read,
            Plan,
            Create,
            Update,
            Destroy,
        ]
    };
}

impl Fault {
    pub(super) const ALL: [Self; 10] = [
        Self::Error,
        Self::NoReply,
        Self::Slow,
        Self::StallWatch,
        Self::Crash,
        Self::Shutdown,
        Self::HandOver,
        Self::Suspend,
        Self::UserActs,
        Self::Restore,
    ];
}

/// One process's way to the world.
#[derive(Clone)]
pub(super) struct Io {
    pub world: Arc<World>,
    pub replica: usize,
}

impl Io {
    /// A point at which a fault may strike. Returns one that the call itself must report.
    pub(super) async fn step(&self, call: Call, side: Side) -> Option<Fault> {
        let (fault, yields) = self.world.state().draw_fault(self.replica, call, side);
        match fault {
            Some(Fault::Error | Fault::NoReply) => return fault,
            Some(Fault::Slow) => tokio::time::sleep(self.world.some_time()).await,
            Some(fault) => {
                self.world.state().raised = Some(fault);
                yield_once().await;
            }
            None if yields => yield_once().await,
            None => {}
        }
        None
    }

    pub(super) fn is_owner(&self) -> bool {
        self.world.state().owner == Some(self.replica)
    }
}

impl Ownership for Io {
    fn owns(&self, _uid: &str) -> bool {
        self.is_owner()
    }
}

impl World {
    /// How long a fault lasts: sometimes less than the controller's own waits, and sometimes more.
    pub(super) fn some_time(&self) -> Duration {
        Duration::from_millis([100, 1500, 6000, 40_000][self.state().rng.usize(..4)])
    }
}

/// Gives the simulation a turn, without a trip through the runtime's timers.
async fn yield_once() {
    let mut yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
