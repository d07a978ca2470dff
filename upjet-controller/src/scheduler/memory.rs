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

/// A [`Memory`] between two reconciles. Most objects are at rest, and need less than half of one.
pub(super) enum Kept {
    AtRest(Box<AtRest>),
    Whole(Box<Memory>),
}

pub(super) struct AtRest {
    topics: Box<[Topic]>,
    status: Digest,
    last_credentials: Option<Arc<Credentials>>,
    timeline: Timeline,
    creation_grace: CreationGrace,
    late_init: LateInitRun,
}

impl Kept {
    pub(super) fn new(memory: Memory) -> Self {
        // The pattern names every field, so that a new one cannot be dropped unnoticed.
        match memory {
            Memory {
                topics,
                backoffs: 0,
                progress:
                    Progress {
                        update_loop: None,
                        creation_grace,
                        late_init,
                        unsent_create: None,
                        unsaved: None,
                        recreations: None,
                        deletion_stall: None,
                        witness_wait: None,
                    },
                reported:
                    Reported {
                        status,
                        notices,
                        warnings,
                        failed_stage: None,
                    },
                last_credentials,
                timeline,
            } if notices.is_empty() && warnings.is_empty() => Self::AtRest(Box::new(AtRest {
                topics,
                status,
                last_credentials,
                timeline,
                creation_grace,
                late_init,
            })),
            whole => Self::Whole(Box::new(whole)),
        }
    }

    pub(super) fn into_memory(self) -> Box<Memory> {
        let at_rest = match self {
            Self::AtRest(at_rest) => *at_rest,
            Self::Whole(memory) => return memory,
        };
        Box::new(Memory {
            topics: at_rest.topics,
            backoffs: 0,
            progress: Progress {
                creation_grace: at_rest.creation_grace,
                late_init: at_rest.late_init,
                ..Progress::default()
            },
            reported: Reported {
                status: at_rest.status,
                ..Reported::default()
            },
            last_credentials: at_rest.last_credentials,
            timeline: at_rest.timeline,
        })
    }

    pub(super) fn take_unsaved(&mut self) -> Option<Box<UnsavedResult>> {
        match self {
            Self::AtRest(_) => None,
            Self::Whole(memory) => memory.progress.unsaved.take(),
        }
    }
}
