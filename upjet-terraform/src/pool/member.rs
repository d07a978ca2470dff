//! The pool's record of one process, from the first request for it to its end.

use std::{
    mem,
    sync::{Arc, Weak, atomic::Ordering},
};

use tokio::{sync::oneshot, time::Instant};
use tokio_util::sync::CancellationToken;
use upjet_core::Result;

use super::{backoff::Backoff, key::Key, policy::Seen};
use crate::{connection::Connection, session::PluginSession};

pub(super) type Answer = Result<Arc<PluginSession>>;

pub(super) struct Member {
    pub(super) id: u64,
    pub(super) key: Key,
    pub(super) stage: Stage,
    pub(super) connection: Option<Arc<Connection>>,
    /// Its configuration was in use just before it was asked for, and so will be again soon.
    pub(super) is_in_demand: bool,
    /// The type of each Apply that it runs.
    pub(super) applies: Vec<Box<str>>,
    /// Ends it while it starts or has calls running, because others need its place.
    pub(super) eviction: CancellationToken,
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
    Starting {
        /// Since when it has been logging in, which takes the network and hardly any CPU.
        login: Option<Instant>,
    },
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
    pub(super) fn new(id: u64, key: Key, admit: oneshot::Sender<()>) -> Self {
        Self {
            id,
            key,
            stage: Stage::Waiting { admit },
            connection: None,
            is_in_demand: false,
            applies: Vec::new(),
            eviction: CancellationToken::new(),
            retired: false,
            callers: Vec::new(),
        }
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Waiting { .. })
    }

    /// Whether it has yet to answer its callers.
    pub(super) fn is_pending(&self) -> bool {
        matches!(self.stage, Stage::Waiting { .. } | Stage::Starting { .. })
    }

    /// Whether it is up, and nobody holds its session.
    pub(super) fn is_idle(&self) -> bool {
        matches!(&self.stage, Stage::Serving { session, .. } if Arc::strong_count(session) == 1)
    }

    pub(super) fn is_retired(&self) -> bool {
        self.retired
    }

    /// Its session, while anyone holds that and the process is up.
    pub(super) fn session(&self) -> Option<Arc<PluginSession>> {
        let session = match &self.stage {
            Stage::Serving { session, .. } => session.clone(),
            Stage::Draining { session, .. } => session.upgrade()?,
            Stage::Waiting { .. } | Stage::Starting { .. } => return None,
        };
        session.connection.is_open().then_some(session)
    }

    /// Since when it has taken no new callers.
    pub(super) fn draining_since(&self) -> Option<Instant> {
        match self.stage {
            Stage::Draining { since, .. } => Some(since),
            _ => None,
        }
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
        if let Stage::Waiting { admit } =
            mem::replace(&mut self.stage, Stage::Starting { login: None })
        {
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

    /// Retires it, and has even those who hold its session go to its successor.
    pub(super) fn replace(&mut self, now: Instant) {
        if let Some(session) = self.session() {
            session.is_replaced.store(true, Ordering::Relaxed);
        }
        self.retire(now);
    }

    pub(super) fn evict(&mut self, now: Instant) {
        self.stop(now);
        self.eviction.cancel();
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
            Stage::Waiting { .. } => Seen::Waiting {
                key: self.key,
                is_doubtful: backoff.is_doubtful(self.key, now),
            },
            Stage::Starting { login } => Seen::Starting {
                login: login.map(|since| now - since).unwrap_or_default(),
            },
            Stage::Serving { session, used, .. } if Arc::strong_count(session) == 1 => Seen::Idle {
                unused: now - *used,
            },
            Stage::Serving { since, used, .. } => {
                *used = now;
                Seen::Busy {
                    served: now - *since,
                    applying: !self.applies.is_empty(),
                }
            }
            Stage::Draining { session, .. } if session.strong_count() == 0 => Seen::Stopping,
            Stage::Draining { since, .. } => Seen::Draining {
                drained: now - *since,
                applying: !self.applies.is_empty(),
                resumable: (!self.retired).then_some(self.key),
            },
        }
    }
}
