//! A bounded set of processes, one for each configuration in use.
//!
//! Each has a [`Member`] here and a task in [`supervisor`]. When more configurations are in use
//! than the limit allows, [`policy`] has them take turns.

mod backoff;
mod member;
mod policy;
mod supervisor;

use std::sync::Arc;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use upjet_core::{Credentials, Digest, Error};

use self::{
    backoff::Backoff,
    member::{Answer, Member},
    policy::{Limits, Move},
};
use crate::{
    PluginStats,
    connection::Connection,
    launcher::{Launcher, Origin},
    procfs,
};

pub(crate) struct Pool {
    pub(crate) launcher: Launcher,
    state: Mutex<State>,
    closing: CancellationToken,
    supervisors: TaskTracker,
}

struct State {
    limits: Limits,
    /// In order of arrival.
    members: Vec<Member>,
    last_id: u64,
    backoff: Backoff,
    /// Only the running totals are kept up to date.
    totals: PluginStats,
}

impl Pool {
    pub(crate) fn new(launcher: Launcher) -> Self {
        let max_processes = launcher.options.max_processes;
        let patience = launcher.options.drain_patience;
        let limits = match launcher.origin {
            Origin::Binary(_) => Limits {
                places: max_processes,
                spare: max_processes,
                patience,
            },
            // An attached process serves one configuration at a time, because configuring it
            // affects all of its connections.
            Origin::Address(_) | Origin::AddressFile { .. } => Limits {
                places: 1,
                spare: 0,
                patience,
            },
        };
        let state = State {
            limits,
            members: Vec::new(),
            last_id: 0,
            backoff: Backoff::default(),
            totals: PluginStats::default(),
        };
        Self {
            launcher,
            state: Mutex::new(state),
            closing: CancellationToken::new(),
            supervisors: TaskTracker::new(),
        }
    }

    /// The session for `credentials`: at once if its process is up, or else when that has started.
    pub(crate) async fn session(self: &Arc<Self>, credentials: &Arc<Credentials>) -> Answer {
        let key = credentials.digest();
        let now = Instant::now();
        let answer = {
            let mut state = self.state.lock();
            for member in &mut state.members {
                if member.key == key
                    && let Some(session) = member.lend(now)
                {
                    return Ok(session);
                }
            }
            if self.closing.is_cancelled() {
                return Err(closed());
            }
            if let Some(error) = state.backoff.refusal(key, now) {
                return Err(error);
            }
            self.enqueue(&mut state, credentials)
        };
        answer.await.unwrap_or_else(|_| Err(closed()))
    }

    /// Lets the processes of the `chosen` configurations end with their last session.
    pub(crate) fn retire(&self, chosen: impl Fn(Digest) -> bool) {
        let mut state = self.state.lock();
        for member in &mut state.members {
            if chosen(member.key) {
                member.retire(Instant::now());
            }
        }
        state.members.retain(|member| !member.is_unwanted());
    }

    pub(crate) async fn interrupt(&self) {
        // Some plugins refuse all work after a Stop.
        self.retire(|_| true);
        let connections = self.connections();
        join_all(connections.iter().map(|connection| connection.interrupt())).await;
    }

    pub(crate) async fn shutdown(&self) {
        self.closing.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
    }

    pub(crate) fn stats(&self) -> PluginStats {
        let pids: Vec<_> = self
            .connections()
            .iter()
            .filter_map(|connection| connection.pid())
            .collect();
        let resident_bytes = pids
            .iter()
            .copied()
            .filter_map(procfs::private_memory)
            .sum();
        let state = self.state.lock();
        let waiting = state
            .members
            .iter()
            .filter(|member| member.is_waiting())
            .count() as u64;
        PluginStats {
            processes: state.members.len() as u64 - waiting,
            waiting,
            pids,
            resident_bytes,
            ..state.totals
        }
    }

    /// Joins the callers who wait for these credentials' process, asking for one if nobody has.
    fn enqueue(
        self: &Arc<Self>,
        state: &mut State,
        credentials: &Arc<Credentials>,
    ) -> oneshot::Receiver<Answer> {
        let key = credentials.digest();
        if let Some(member) = state
            .members
            .iter_mut()
            .find(|member| member.key == key && member.is_pending())
        {
            return member.add_caller();
        }
        state.last_id += 1;
        let (admit, admitted) = oneshot::channel();
        let mut member = Member::new(state.last_id, key, admit);
        let answer = member.add_caller();
        let task = supervisor::run(self.clone(), member.id, credentials.clone(), admitted);
        self.supervisors.spawn(task);
        state.members.push(member);
        state.balance();
        answer
    }

    fn connections(&self) -> Vec<Arc<Connection>> {
        self.state
            .lock()
            .members
            .iter()
            .filter_map(|member| member.connection.clone())
            .collect()
    }
}

impl State {
    /// Makes every move that the policy allows now.
    fn balance(&mut self) {
        let now = Instant::now();
        loop {
            let seen: Vec<_> = self
                .members
                .iter_mut()
                .map(|member| member.observe(&self.backoff, now))
                .collect();
            match policy::next_move(&seen, self.limits) {
                Some(Move::Start(waiter)) => self.members[waiter].admit(),
                Some(Move::Drain(process)) => self.members[process].drain(now),
                Some(Move::Resume { waiter, process }) => {
                    let [waiting, draining] = self
                        .members
                        .get_disjoint_mut([waiter, process])
                        .expect("they are in different stages");
                    if draining.resume(waiting, now) {
                        self.members.remove(waiter);
                    }
                }
                None => return,
            }
        }
    }
}

fn closed() -> Error {
    Error::new("the plugin has been shut down")
}
