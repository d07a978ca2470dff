//! The task that runs one member of the pool: it waits for a place, then starts, watches and stops
//! the process.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use upjet_core::{Credentials, Error, Warning};

use super::{
    Pool, Role,
    key::Key,
    member::{Member, Stage},
    policy::{self, Seen},
};
use crate::{
    connection::Connection,
    launcher::{Launch, Launched},
    process::Process,
    procfs,
    session::PluginSession,
    stderr::Panic,
    watchdog,
};

/// How often the first waiting member rebalances the pool. This is polled, because no event marks
/// the end of a turn or of a backoff.
const QUEUE_INTERVAL: Duration = Duration::from_millis(50);
/// How often a process's age, memory and idle time are looked at.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps a deadline within what the clock can hold.
const LONGEST_AGE: Duration = Duration::from_hours(366 * 24);
/// How long a shutdown waits for interrupted Applies to return.
const INTERRUPT_GRACE: Duration = Duration::from_secs(10);

/// Gives up the member's place when dropped, however the task ends.
struct Supervisor {
    pool: Arc<Pool>,
    id: u64,
    key: Key,
    eviction: CancellationToken,
}

pub(super) fn run(
    pool: Arc<Pool>,
    member: &Member,
    credentials: Arc<Credentials>,
    admitted: oneshot::Receiver<()>,
) -> impl Future<Output = ()> + use<> {
    let (id, key, eviction) = (member.id, member.key, member.eviction.clone());
    async move {
        let supervisor = Supervisor {
            pool,
            id,
            key,
            eviction,
        };
        let released = CancellationToken::new();
        let starting = async {
            supervisor.queue(admitted).await?;
            supervisor.start(&credentials, &released).await
        };
        let closing = &supervisor.pool.closing;
        if let Some(Some(connection)) = closing.run_until_cancelled(starting).await {
            supervisor.serve(&connection, &released).await;
        }
    }
}

impl Supervisor {
    /// Waits for a place. Returns `None` if the member is removed from the pool first.
    async fn queue(&self, mut admitted: oneshot::Receiver<()>) -> Option<()> {
        let limit = self.pool.launcher.options.start_timeout;
        let mut since = Instant::now();
        loop {
            if let Ok(admission) = timeout(QUEUE_INTERVAL, &mut admitted).await {
                return admission.ok();
            }
            let members = &mut self.pool.state.lock().members;
            if since.elapsed() >= limit {
                let cause = match &members.budget {
                    Some(budget) if members.is_short_of_memory => format!(
                        "the memory limit of {} MiB has no room for another",
                        budget.total >> 20
                    ),
                    _ => "other provider configs use them all".to_owned(),
                };
                let error = format!("no plugin process became free within {limit:?}: {cause}");
                // The member keeps its place in the queue, so its callers should be back at once.
                let error = Error::new(error).retry_after(Duration::ZERO);
                members.get(self.id)?.answer(&Err(error));
                since = Instant::now();
            }
            let first_waiting = members.all.iter().find(|member| member.is_waiting());
            if first_waiting.is_some_and(|first| first.id == self.id) {
                members.balance();
            }
        }
    }

    async fn start(
        &self,
        credentials: &Credentials,
        released: &CancellationToken,
    ) -> Option<Arc<Connection>> {
        let (is_validated, is_brief) = {
            let mut state = self.pool.state.lock();
            state.totals.starts += 1;
            let is_in_demand = state.members.get(self.id)?.is_in_demand;
            let is_brief =
                self.key.role.is_alone() || (state.configs.are_several() && !is_in_demand);
            let config = state.configs.get(self.key.config);
            (config.is_some_and(|config| config.is_validated), is_brief)
        };
        let on_login = |warnings| self.on_login(warnings);
        let launch = self.pool.launcher.launch(Launch {
            credentials,
            needs_lasting_login: self.key.role.needs_lasting_login(),
            needs_validation: !is_validated && !credentials.was_accepted(),
            is_brief,
            on_login: &on_login,
        });
        let launched = self.eviction.run_until_cancelled(launch).await;
        let error = match launched.filter(|_| !self.eviction.is_cancelled()) {
            Some(Ok(launched)) => return Some(self.on_start(launched, released)),
            Some(Err(error)) => error,
            None => Error::new(
                "provider config: the plugin was still logging in when other provider configs \
                 needed its place",
            ),
        };
        let mut state = self.pool.state.lock();
        state.totals.failed_starts += 1;
        let members = &mut state.members;
        members
            .backoff
            .failed_start(self.key, error.clone(), Instant::now());
        members.get(self.id)?.answer(&Err(error));
        None
    }

    fn on_login(&self, warnings: Vec<Warning>) {
        let mut state = self.pool.state.lock();
        if let Some(config) = state.configs.get(self.key.config) {
            config.is_validated = true;
            config.warn(warnings);
        }
        if let Some(member) = state.members.get(self.id)
            && let Stage::Starting { login } = &mut member.stage
        {
            *login = Some(Instant::now());
        }
    }

    fn on_start(&self, launched: Launched, released: &CancellationToken) -> Arc<Connection> {
        let connection = Arc::new(launched.connection);
        tracing::debug!(pid = connection.pid(), role = ?self.key.role, "plugin started");
        let now = Instant::now();
        let session = Arc::new(PluginSession {
            member: self.id,
            connection: connection.clone(),
            profile: launched.profile,
            began: now,
            deadline: now + launched.max_age.min(LONGEST_AGE),
            is_replaced: false.into(),
            has_worked: false.into(),
            _release: released.clone().drop_guard(),
        });
        let state = &mut *self.pool.state.lock();
        if let Some(config) = state.configs.get(self.key.config) {
            config.warn(launched.warnings);
        }
        let members = &mut state.members;
        if let Some(budget) = &mut members.budget {
            budget.note_start(connection.pid().and_then(procfs::private_memory));
        }
        members.backoff.started(self.key);
        if let Some(member) = members.get(self.id) {
            member.serve(session, now);
        }
        members.balance();
        connection
    }

    async fn serve(&self, connection: &Connection, released: &CancellationToken) {
        let baseline = connection.pid().and_then(procfs::private_memory);
        let hang_timeout = self.pool.launcher.options.hang_timeout;
        let mut hung = pin!(watchdog::hung(connection, hang_timeout));
        loop {
            tokio::select! {
                biased;
                () = connection.lost() => return self.on_crash(connection, "plugin died").await,
                () = released.cancelled() => break,
                () = self.eviction.cancelled() => break,
                () = self.pool.closing.cancelled() => break,
                () = &mut hung => return self.on_crash(connection, "plugin hung").await,
                () = sleep(UPKEEP_INTERVAL) => self.upkeep(connection, baseline),
            }
        }
        if let Some(member) = self.pool.state.lock().members.get(self.id) {
            member.stop(Instant::now());
        }
        interrupt_applies(connection).await;
        connection.dismiss();
        connection.close().await;
        tracing::debug!(pid = connection.pid(), "plugin stopped");
    }

    /// Retires the process if it is too old or has been idle too long, or if its memory has
    /// outgrown `baseline` by more than the limit.
    fn upkeep(&self, connection: &Connection, baseline: Option<u64>) {
        let options = &self.pool.launcher.options;
        let now = Instant::now();
        let memory = connection.pid().and_then(procfs::private_memory);
        let growth = memory
            .zip(baseline)
            .map_or(0, |(memory, baseline)| memory.saturating_sub(baseline));
        let state = &mut *self.pool.state.lock();
        let members = &mut state.members;
        let Some(position) = members.all.iter().position(|it| it.id == self.id) else {
            return;
        };
        let seen = members.observe(now);
        let member = &mut members.all[position];
        let is_one_of_several = state.configs.are_several() || self.key.role != Role::Shared;
        let has_lingered = is_one_of_several
            && policy::has_lingered(&seen, position, member.is_in_demand, options.linger);
        let has_idled =
            matches!(seen[position], Seen::Idle { unused } if unused >= options.idle_timeout);
        let is_old = member.session().is_some_and(|it| now >= it.deadline);
        let is_bloated = options.memory_limit > 0 && growth > options.memory_limit;
        if has_lingered || has_idled {
            member.retire(now);
        } else if is_old && members.replace(self.id, now) {
            state.totals.expired += 1;
        } else if is_bloated && members.replace(self.id, now) {
            tracing::info!(
                pid = connection.pid(),
                growth_bytes = growth,
                "recycling a plugin process"
            );
            state.totals.recycled += 1;
        }
    }

    /// Records a crash, and kills the process if it still runs.
    async fn on_crash(&self, connection: &Connection, event: &str) {
        {
            let now = Instant::now();
            let state = &mut *self.pool.state.lock();
            state.totals.crashes += 1;
            if let Some(member) = state.members.get(self.id) {
                let was_in_use = !member.is_idle();
                member.stop(now);
                state.members.backoff.crashed(self.key, was_in_use, now);
            }
        }
        let ending = connection.abort().await;
        let panic = connection.process().and_then(Process::panic);
        if panic.is_some()
            && let Some(config) = self.pool.state.lock().configs.get(self.key.config)
        {
            config.panicked = Some(Instant::now());
        }
        tracing::warn!(
            pid = connection.pid(),
            ending,
            panic = panic.as_ref().and_then(|panic| panic.message.as_deref()),
            frames = panic.as_ref().map(Panic::trace),
            "{event}"
        );
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let members = &mut self.pool.state.lock().members;
        members.all.retain(|member| member.id != self.id);
        members.balance();
    }
}

/// Asks running Applies to return their partial state, which ending the process would lose.
async fn interrupt_applies(connection: &Connection) {
    if connection.is_applying() {
        connection.interrupt().await;
        let returned = async {
            while connection.is_applying() {
                sleep(QUEUE_INTERVAL).await;
            }
        };
        let _ = timeout(INTERRUPT_GRACE, returned).await;
    }
}
