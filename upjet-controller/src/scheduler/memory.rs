//! What one reconcile of an object leaves for the next.

use std::sync::Arc;

use tokio::time::Instant;
use upjet_core::{Credentials, Digest};
use upjet_state::Envelope;

use crate::{
    admin::timeline::Timeline,
    keys::Topic,
    lifecycle::{
        conditions::Stage, create::CreationGrace, deletion::Stall, late_init::LateInitRun,
        record::UnsavedResult, recreation::Recreations, update_loop::UpdateLoopDetector,
        warnings::Warned,
    },
};

/// It is lost when the process ends or the object moves to another replica. That costs only time,
/// except that an unsaved result may hold the only copy of a connection key.
#[derive(Default)]
pub(crate) struct Memory {
    /// What the object depends on.
    pub topics: Box<[Topic]>,
    /// How many reconciles in a row have backed off.
    pub backoffs: u32,
    pub progress: Progress,
    pub reported: Reported,
    /// For a deletion, when the provider config or its Secret was deleted first.
    pub last_credentials: Option<Arc<Credentials>>,
    pub timeline: Timeline,
}

/// What operations and observations have shown, beyond what the object stores.
#[derive(Default)]
pub(crate) struct Progress {
    pub update_loop: Option<Box<UpdateLoopDetector>>,
    pub creation_grace: CreationGrace,
    pub late_init: LateInitRun,
    /// Set when we may have written the create-pending annotation but never called the provider,
    /// so that it is safe to withdraw. It holds that create's token.
    pub unsent_create: Option<Box<Envelope>>,
    pub unsaved: Option<Box<UnsavedResult>>,
    pub recreations: Option<Box<Recreations>>,
    /// Set while the object is being deleted.
    pub deletion_stall: Option<Box<Stall>>,
    /// Since when the object has waited for a witness of these credentials.
    pub witness_wait: Option<Box<(Digest, Instant)>>,
}

/// What the user has been told already, so that it is not repeated.
#[derive(Default)]
pub(crate) struct Reported {
    /// The status that was last written, together with how the API server stored it.
    pub status: Digest,
    pub notices: Box<[Digest]>,
    pub warnings: Warned,
    /// The stage at which the last reconcile failed, if it did.
    pub failed_stage: Option<Stage>,
}
