//! The pool's processes, and the moves between them that [`policy`] asks for.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    backoff::Backoff,
    key::Key,
    member::Member,
    memory::Budget,
    policy::{self, Limits, Move, Seen},
};
use crate::{connection::Connection, session::PluginSession};

/// How often the log says that starts wait for memory.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Members {
    /// In order of arrival.
    pub(super) all: Vec<Member>,
    pub(super) backoff: Backoff,
    pub(super) budget: Option<Budget>,
    /// A start is waiting, and there is no memory for it.
    pub(super) is_short_of_memory: bool,
    limits: Limits,
    complained: Option<Instant>,
}

/// Where an Apply goes.
pub(super) enum ApplyPlace {
    In(Arc<PluginSession>),
    /// Nowhere yet: a replaced process is about to finish its Applies of that type.
    Wait,
    /// The caller's session has ended.
    Gone,
}

impl Members {
    pub(super) fn new(limits: Limits, budget: Option<Budget>) -> Self {
        Self {
            all: Vec::new(),
            backoff: Backoff::default(),
            budget,
            is_short_of_memory: false,
            limits,
            complained: None,
        }
    }

    pub(super) fn get(&mut self, id: u64) -> Option<&mut Member> {
        self.all.iter_mut().find(|member| member.id == id)
    }

    pub(super) fn connections(&self) -> Vec<Arc<Connection>> {
        let members = self.all.iter();
        members.filter_map(|it| it.connection.clone()).collect()
    }

    pub(super) fn observe(&mut self, now: Instant) -> Vec<Seen> {
        let members = self.all.iter_mut();
        members.map(|it| it.observe(&self.backoff, now)).collect()
    }

    /// The session that takes new callers for `key`, if one is up.
    pub(super) fn lend(&mut self, key: Key, now: Instant) -> Option<Arc<PluginSession>> {
        let mut members = self.all.iter_mut().filter(|member| member.key == key);
        members.find_map(|member| member.lend(now))
    }

    /// Sends all new calls of a member to a successor. Returns false if it has one already, or may
    /// not have one yet.
    ///
    /// Providers guard shared data with locks inside their process, so only one process of a
    /// configuration may be left finishing Applies. With an attached plugin, or no memory for the
    /// successor, not even one may: all other calls would wait for it.
    pub(super) fn replace(&mut self, id: u64, now: Instant) -> bool {
        let Some(member) = self.all.iter().find(|it| it.id == id && !it.is_retired()) else {
            return false;
        };
        let is_finishing_applies = |other: &Member| {
            other.key == member.key && other.is_retired() && !other.applies.is_empty()
        };
        let must_wait = || {
            self.limits.spare == 0
                || !self.has_memory()
                || self.all.iter().any(is_finishing_applies)
        };
        if !member.applies.is_empty() && must_wait() {
            return false;
        }
        self.get(id).map(|member| member.replace(now)).is_some()
    }

    /// Counts an Apply of `type_name` as begun in the member `own`, or in the process of the same
    /// configuration that is running one already, for the sake of that process's locks.
    pub(super) fn begin_apply(&mut self, own: u64, type_name: &str, now: Instant) -> ApplyPlace {
        let Some(own) = self.all.iter().position(|member| member.id == own) else {
            return ApplyPlace::Gone;
        };
        let key = self.all[own].key;
        let is_running_one = |member: &Member| {
            member.key.config == key.config
                && !member.key.role.is_alone()
                && member.applies.iter().any(|name| **name == *type_name)
                && member.session().is_some()
        };
        let running = self.all.iter().position(is_running_one);
        let chosen = running.filter(|_| !key.role.is_alone()).unwrap_or(own);
        let member = &mut self.all[chosen];
        // Without a pause, a stream of short Applies would keep an old process alive for ever.
        let may_end_soon = member
            .draining_since()
            .is_some_and(|since| now < since + self.limits.patience);
        if chosen != own && member.is_retired() && may_end_soon {
            return ApplyPlace::Wait;
        }
        let Some(session) = member.session() else {
            return ApplyPlace::Gone;
        };
        member.applies.push(type_name.into());
        ApplyPlace::In(session)
    }

    pub(super) fn end_apply(&mut self, id: u64, type_name: &str) {
        if let Some(member) = self.get(id)
            && let Some(position) = member.applies.iter().position(|name| **name == *type_name)
        {
            member.applies.swap_remove(position);
        }
    }

    /// Makes every move that the policy allows now.
    pub(super) fn balance(&mut self) {
        let now = Instant::now();
        loop {
            let seen = self.observe(now);
            self.check_memory(now);
            match policy::next_move(&seen, self.limits, !self.is_short_of_memory) {
                Some(Move::Start(waiter)) => self.all[waiter].admit(),
                Some(Move::Drain(process)) => self.all[process].drain(now),
                Some(Move::Evict(process)) => self.all[process].evict(now),
                Some(Move::Resume { waiter, process }) => {
                    let [waiting, draining] = self
                        .all
                        .get_disjoint_mut([waiter, process])
                        .expect("they are in different stages");
                    if draining.resume(waiting, now) {
                        self.all.remove(waiter);
                    }
                }
                None => return,
            }
        }
    }

    fn running(&self) -> impl Iterator<Item = &Member> {
        self.all.iter().filter(|member| !member.is_waiting())
    }

    fn has_memory(&self) -> bool {
        let pids = self.running().map(|it| it.connection.as_ref()?.pid());
        self.budget
            .as_ref()
            .is_none_or(|budget| budget.has_room(pids))
    }

    fn check_memory(&mut self, now: Instant) {
        let Some(budget) = &self.budget else { return };
        let processes = self.running().count();
        self.is_short_of_memory = (1..self.all.len()).contains(&processes) && !self.has_memory();
        if self.is_short_of_memory
            && self
                .complained
                .is_none_or(|at| now >= at + COMPLAINT_INTERVAL)
        {
            self.complained = Some(now);
            tracing::warn!(
                processes,
                limit_mib = budget.total >> 20,
                "plugin starts wait for memory; raise the container's memory limit"
            );
        }
    }
}
