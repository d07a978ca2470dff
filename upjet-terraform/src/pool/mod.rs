//! A bounded set of processes, for the configurations that have work.
//!
//! Each has a [`Member`] here and a task in [`supervisor`]. When more are needed than the limits
//! allow, [`policy`] has them take turns. [`renewals`] and [`suspects`] say what follows a failure
//! and a crash.

mod backoff;
mod configs;
mod key;
mod member;
mod members;
mod memory;
mod policy;
mod renewals;
mod supervisor;
mod suspects;

use std::{
    sync::{Arc, atomic::Ordering},
    thread,
    time::Duration,
};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedMutexGuard, oneshot},
    time::{Instant, sleep, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use upjet_core::{Caller, Credentials, Digest, Error, Result, Schema, Warning};

use self::{
    configs::Configs,
    key::Key,
    member::{Answer, Member},
    members::{ApplyPlace, Members},
    memory::Budget,
    policy::Limits,
    renewals::{Failing, Failure},
    suspects::Suspects,
};
pub(crate) use self::{key::Role, renewals::Symptom, suspects::Conduct};
use crate::{
    PluginStats, container,
    launcher::{Launcher, Origin},
    process::Process,
    procfs,
    session::PluginSession,
    stderr::CallKind,
    vault,
};

/// How often an Apply looks whether those of its type in a replaced process have ended.
const APPLY_WAIT: Duration = Duration::from_millis(20);

pub(crate) struct Pool {
    pub(crate) launcher: Launcher,
    state: Mutex<State>,
    closing: CancellationToken,
    supervisors: TaskTracker,
}

struct State {
    members: Members,
    configs: Configs,
    suspects: Suspects,
    failing: Failing,
    last_id: u64,
    interrupts: u64,
    /// Only the running totals are kept up to date.
    totals: PluginStats,
}

/// A running Apply. Others of its type and configuration go to the same process meanwhile.
pub(crate) struct Applying<'a> {
    pool: &'a Pool,
    session: Arc<PluginSession>,
    type_name: &'a str,
}

impl Pool {
    pub(crate) fn new(launcher: Launcher) -> Self {
        let options = &launcher.options;
        let mut limits = Limits {
            places: options.max_processes,
            spare: options.max_processes,
            starts: thread::available_parallelism().map_or(2, |cores| cores.get().max(2)),
            patience: options.drain_patience,
        };
        let mut memory = options.total_memory.or_else(container::memory_limit);
        // An attached process serves one configuration at a time, because configuring it affects
        // all of its connections.
        if !matches!(launcher.origin, Origin::Binary(_)) {
            (limits.places, limits.spare, memory) = (1, 0, None);
        }
        let state = State {
            members: Members::new(limits, memory.map(Budget::new)),
            configs: Configs::default(),
            suspects: Suspects::default(),
            failing: Failing::default(),
            last_id: 0,
            interrupts: 0,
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
    pub(crate) async fn session(
        self: &Arc<Self>,
        credentials: &Arc<Credentials>,
        role: Role,
    ) -> Answer {
        let key = Key {
            config: credentials.digest(),
            role: if self.is_attached() {
                Role::Shared
            } else {
                role
            },
        };
        let now = Instant::now();
        let answer = {
            let state = &mut *self.state.lock();
            let mut rested = None;
            if let Some(config) = state.configs.get(key.config) {
                rested = Some(now - std::mem::replace(&mut config.used, now));
            }
            if let Some(session) = state.members.lend(key, now) {
                if now < session.deadline || !state.members.replace(session.member, now) {
                    return Ok(session);
                }
                state.totals.expired += 1;
            }
            if self.closing.is_cancelled() {
                return Err(closed());
            }
            if let Some(error) = state.members.backoff.refusal(key, now) {
                return Err(error);
            }
            self.enqueue(state, credentials, key, rested)
        };
        answer.await.unwrap_or_else(|_| Err(closed()))
    }

    /// Whether such calls of `caller` must run alone. Fails while it backs off.
    pub(crate) fn is_suspect(&self, caller: &Caller, call: CallKind) -> Result<bool> {
        let suspects = &self.state.lock().suspects;
        suspects.check((caller.object, call), caller.version, Instant::now())
    }

    /// Waits until no other suspect of this configuration makes a call of this kind.
    pub(crate) async fn turn_alone(
        &self,
        credentials: &Credentials,
        call: CallKind,
    ) -> Result<OwnedMutexGuard<()>> {
        let turns = {
            let configs = &mut self.state.lock().configs;
            configs
                .get_or_add(credentials.digest(), Instant::now())
                .turns_alone(call)
        };
        let turn = timeout(self.launcher.options.start_timeout, turns.lock_owned());
        turn.await.map_err(|_| {
            Error::new(
                "the plugin crashed during a call for this object, which now waits to try alone",
            )
        })
    }

    /// For an object that is no suspect.
    pub(crate) fn role_of_apply(&self, credentials: &Credentials, schema: &Schema) -> Role {
        let mut state = self.state.lock();
        let config = state.configs.get(credentials.digest());
        if vault::dies_with_login(schema) {
            Role::LastingLogin
        } else if config.is_some_and(|config| config.is_wary(Instant::now())) {
            Role::Applies
        } else {
            Role::Shared
        }
    }

    /// Finds the process for an Apply, which is usually `own`. `None` if that has ended.
    pub(crate) async fn begin_apply<'a>(
        &'a self,
        own: Arc<PluginSession>,
        type_name: &'a str,
    ) -> Option<Applying<'a>> {
        loop {
            let now = Instant::now();
            let place = self
                .state
                .lock()
                .members
                .begin_apply(own.member, type_name, now);
            match place {
                ApplyPlace::In(session) => {
                    return Some(Applying {
                        pool: self,
                        session,
                        type_name,
                    });
                }
                ApplyPlace::Wait => sleep(APPLY_WAIT).await,
                ApplyPlace::Gone => return None,
            }
            if own.is_replaced.load(Ordering::Relaxed) {
                return None;
            }
        }
    }

    /// Replaces the session in which a call has failed, if that is worth a start. Returns whether
    /// the next call goes to another process.
    pub(crate) fn renew(
        &self,
        session: &PluginSession,
        caller: Option<&Caller>,
        symptom: Symptom,
    ) -> bool {
        let now = Instant::now();
        let state = &mut *self.state.lock();
        if session.is_replaced.load(Ordering::Relaxed) {
            return true;
        }
        let member = state.members.get(session.member);
        let Some((config, caller)) = member
            .and_then(|member| state.configs.get(member.key.config))
            .zip(caller)
        else {
            return false;
        };
        let failure = Failure {
            streak: state.failing.streak(caller.object, now),
            session_age: now - session.began,
            session_has_worked: session.has_worked.load(Ordering::Relaxed),
            symptom,
        };
        if !config.renewals.covers(failure, now) || !state.members.replace(session.member, now) {
            return false;
        }
        config.renewals.spend(now);
        state.totals.renewed += 1;
        true
    }

    /// Makes `caller` a suspect if its `call` may have crashed `session`, and returns whether it
    /// did so. `error_alone` is the call's error, if it had the process to itself.
    pub(crate) fn charge(
        &self,
        session: &PluginSession,
        caller: &Caller,
        call: CallKind,
        error_alone: Option<&Error>,
    ) -> bool {
        let panic = session.connection.process().and_then(Process::panic);
        let may_be_cause = error_alone.is_some() || suspects::may_have_caused(call, panic.as_ref());
        if !may_be_cause || self.is_attached() {
            return false;
        }
        let suspects = &mut self.state.lock().suspects;
        suspects.charge(
            (caller.object, call),
            caller.version,
            error_alone,
            Instant::now(),
        );
        true
    }

    /// Takes note of how a reconcile of `caller` went.
    pub(crate) fn conclude(&self, caller: &Caller, conduct: Conduct) {
        let mut state = self.state.lock();
        state.suspects.conclude(caller.object, conduct);
        if conduct.failed_in_backend {
            state.failing.add(caller.object, Instant::now());
        } else if conduct.was_answered {
            state.failing.remove(caller.object);
        }
    }

    /// What the plugin has said about these credentials. Several provider configs may share them.
    pub(crate) fn warnings(&self, credentials: &Credentials) -> Vec<Warning> {
        let mut state = self.state.lock();
        let config = state.configs.get(credentials.digest());
        config.map(|it| it.warnings.clone()).unwrap_or_default()
    }

    /// Lets the processes of the `chosen` configurations end with their last session.
    pub(crate) fn retire(&self, chosen: impl Fn(Digest) -> bool) {
        let mut state = self.state.lock();
        state.configs.retain(|config, _| !chosen(config));
        for member in &mut state.members.all {
            if chosen(member.key.config) {
                member.retire(Instant::now());
            }
        }
        state.members.all.retain(|member| !member.is_unwanted());
    }

    /// How often the pool has been interrupted.
    pub(crate) fn interrupts(&self) -> u64 {
        self.state.lock().interrupts
    }

    pub(crate) async fn interrupt(&self) {
        self.state.lock().interrupts += 1;
        // Some plugins refuse all work after a Stop.
        self.retire(|_| true);
        let connections = self.state.lock().members.connections();
        join_all(connections.iter().map(|connection| connection.interrupt())).await;
    }

    pub(crate) async fn shutdown(&self) {
        self.closing.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
    }

    pub(crate) fn stats(&self) -> PluginStats {
        let connections = self.state.lock().members.connections();
        let pids: Vec<_> = connections.iter().filter_map(|it| it.pid()).collect();
        let resident_bytes = pids
            .iter()
            .copied()
            .filter_map(procfs::private_memory)
            .sum();
        let state = self.state.lock();
        let members = &state.members.all;
        let waiting = members.iter().filter(|it| it.is_waiting()).count() as u64;
        PluginStats {
            processes: members.len() as u64 - waiting,
            waiting,
            pids,
            resident_bytes,
            suspects: state.suspects.len() as u64,
            is_short_of_memory: state.members.is_short_of_memory,
            ..state.totals
        }
    }

    fn is_attached(&self) -> bool {
        !matches!(self.launcher.origin, Origin::Binary(_))
    }

    /// Joins the callers who wait for the process of `key`, asking for one if nobody has. `rested`
    /// is how long its configuration was unused, if it is known.
    fn enqueue(
        self: &Arc<Self>,
        state: &mut State,
        credentials: &Arc<Credentials>,
        key: Key,
        rested: Option<Duration>,
    ) -> oneshot::Receiver<Answer> {
        let mut members = state.members.all.iter_mut();
        if let Some(member) = members.find(|member| member.key == key && member.is_pending()) {
            return member.add_caller();
        }
        let options = &self.launcher.options;
        let now = Instant::now();
        state
            .configs
            .retain(|_, config| now - config.used < options.idle_timeout);
        let config = state.configs.get_or_add(key.config, now);
        let rested = rested.unwrap_or(Duration::MAX);
        config.quick_returns =
            policy::count_quick_returns(config.quick_returns, rested, options.linger);
        let is_in_demand = config.quick_returns >= policy::QUICK_RETURNS_IN_DEMAND;

        state.last_id += 1;
        let (admit, admitted) = oneshot::channel();
        let mut member = Member::new(state.last_id, key, admit);
        member.is_in_demand = is_in_demand;
        let answer = member.add_caller();
        let task = supervisor::run(self.clone(), &member, credentials.clone(), admitted);
        self.supervisors.spawn(task);
        state.members.all.push(member);
        state.members.balance();
        answer
    }
}

impl Applying<'_> {
    pub(crate) fn session(&self) -> &Arc<PluginSession> {
        &self.session
    }
}

impl Drop for Applying<'_> {
    fn drop(&mut self) {
        let members = &mut self.pool.state.lock().members;
        members.end_apply(self.session.member, self.type_name);
    }
}

fn closed() -> Error {
    Error::new("the plugin has been shut down")
}
