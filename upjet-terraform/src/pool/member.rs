//! The pool's record of one process, from the first request for it to its end.

use std::{
    mem,
    sync::{Arc, Weak},
};

use tokio::{sync::oneshot, time::Instant};
use upjet_core::{Digest, Result};

use super::{backoff::Backoff, policy::Seen};
use crate::{connection::Connection, session::PluginSession};

pub(super) type Answer = Result<Arc<PluginSession>>;

pub(super) struct Member {
    pub(super) id: u64,
    pub(super) key: Digest,
    pub(super) stage: Stage,
    pub(super) connection: Option<Arc<Connection>>,
    /// It serves those who have already asked, and nobody after them.
    retired: bool,
    callers: Vec<oneshot::Sender<Answer>>,
}

/// A process ends when the last reference to its session is dropped. The pool therefore holds a
/// strong reference only in `Serving`.
pub(super) enum Stage {
    Waiting {
        admit: oneshot::Sender<()>,
    },
    Starting,
    Serving {
        session: Arc<PluginSession>,
        since: Instant,
        used: Instant,
    },
    Draining {
        session: Weak<PluginSession>,
        since: Instant,
    },
}

impl Member {
    pub(super) fn new(id: u64, key: Digest, admit: oneshot::Sender<()>) -> Self {
        Self {
            id,
            key,
            stage: Stage::Waiting { admit },
            connection: None,
            retired: false,
            callers: Vec::new(),
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Waiting { .. })
    }

    /// Whether it has yet to answer its callers.
    pub(super) fn is_pending(&self) -> bool {
        matches!(self.stage, Stage::Waiting { .. } | Stage::Starting)
    }

    /// Whether starting it would serve nobody, now or later.
    pub(super) fn is_unwanted(&self) -> bool {
        self.is_waiting() && self.retired && self.callers.iter().all(oneshot::Sender::is_closed)
    }

    /// The session, if the process is up and takes new callers.
    pub(super) fn lend(&mut self, now: Instant) -> Option<Arc<PluginSession>> {
        let Stage::Serving { session, used, .. } = &mut self.stage else {
            return None;
        };
        *used = now;
        session.connection.is_open().then(|| session.clone())
    }

    pub(super) fn add_caller(&mut self) -> oneshot::Receiver<Answer> {
        // Remove callers who gave up only when the list is full, which keeps the cost linear.
        if self.callers.len() == self.callers.capacity() {
            self.callers.retain(|caller| !caller.is_closed());
        }
        let (caller, answer) = oneshot::channel();
        self.callers.push(caller);
        answer
    }

    pub(super) fn answer(&mut self, answer: &Answer) {
        for caller in mem::take(&mut self.callers) {
            let _ = caller.send(answer.clone());
        }
    }

    pub(super) fn admit(&mut self) {
        if let Stage::Waiting { admit } = mem::replace(&mut self.stage, Stage::Starting) {
            let _ = admit.send(());
        }
    }

    pub(super) fn serve(&mut self, session: Arc<PluginSession>, now: Instant) {
        self.answer(&Ok(session.clone()));
        self.connection = Some(session.connection.clone());
        self.stage = Stage::Serving {
            session,
            since: now,
            used: now,
        };
        if self.retired {
            self.drain(now);
        }
    }

    /// Makes a draining process serve again, starting with the callers of `waiter`. Returns false
    /// if its last session has already ended.
    pub(super) fn resume(&mut self, waiter: &mut Self, now: Instant) -> bool {
        let Stage::Draining { session, .. } = &self.stage else {
            return false;
        };
        let Some(session) = session.upgrade() else {
            return false;
        };
        self.callers = mem::take(&mut waiter.callers);
        self.retired = waiter.retired;
        self.serve(session, now);
        true
    }

    pub(super) fn drain(&mut self, now: Instant) {
        if let Stage::Serving { session, .. } = &self.stage {
            self.stage = Stage::Draining {
                session: Arc::downgrade(session),
                since: now,
            };
        }
    }

    /// Drains it for good.
    pub(super) fn retire(&mut self, now: Instant) {
        self.retired = true;
        self.drain(now);
    }

    /// Notes that its process is ending, whoever still holds a session.
    pub(super) fn stop(&mut self, now: Instant) {
        self.stage = Stage::Draining {
            session: Weak::new(),
            since: now,
        };
    }

    pub(super) fn observe(&mut self, backoff: &Backoff, now: Instant) -> Seen {
        match &mut self.stage {
            Stage::Waiting { .. } if backoff.delays(self.key, now) => Seen::BackingOff,
            Stage::Waiting { .. } => Seen::Waiting(self.key),
            Stage::Starting => Seen::Starting,
            Stage::Serving { session, used, .. } if Arc::strong_count(session) == 1 => Seen::Idle {
                unused: now - *used,
            },
            Stage::Serving {
                session,
                since,
                used,
            } => {
                *used = now;
                Seen::Busy {
                    served: now - *since,
                    applying: session.connection.is_applying(),
                }
            }
            Stage::Draining { session, .. } if session.strong_count() == 0 => Seen::Stopping,
            Stage::Draining { since, .. } => Seen::Draining {
                drained: now - *since,
                resumable: (!self.retired).then_some(self.key),
            },
        }
    }
}
