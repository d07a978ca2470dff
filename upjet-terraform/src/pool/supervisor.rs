//! The task that runs one member of the pool: it waits for a place, then starts, watches and stops
//! the process.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use upjet_core::{Credentials, Digest, Error};

use super::{Pool, member::Member, policy::Seen};
use crate::{connection::Connection, procfs, session::PluginSession, watchdog};

/// How often the first waiting member rebalances the pool. This is polled, because no event marks
/// the end of a turn or of a backoff.
const QUEUE_INTERVAL: Duration = Duration::from_millis(50);
/// How often a process's memory and idle time are looked at.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How long a shutdown waits for interrupted Applies to return.
const INTERRUPT_GRACE: Duration = Duration::from_secs(10);

/// Gives up the member's place when dropped, however the task ends.
struct Supervisor {
    pool: Arc<Pool>,
    id: u64,
    key: Digest,
}

pub(super) async fn run(
    pool: Arc<Pool>,
    id: u64,
    credentials: Arc<Credentials>,
    admitted: oneshot::Receiver<()>,
) {
    let supervisor = Supervisor {
        pool,
        id,
        key: credentials.digest(),
    };
    let released = CancellationToken::new();
    let starting = async {
        supervisor.queue(admitted).await?;
        supervisor.start(credentials, &released).await
    };
    if let Some(Some(connection)) = supervisor.pool.closing.run_until_cancelled(starting).await {
        supervisor.serve(&connection, &released).await;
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
            if since.elapsed() >= limit {
                // The member keeps its place in the queue for the callers' next attempt.
                let error = format!(
                    "no plugin process became free within {limit:?}: \
                     other provider configs use them all"
                );
                self.with_member(|member| member.answer(&Err(Error::new(error))));
                since = Instant::now();
            }
            let mut state = self.pool.state.lock();
            let first_waiting = state.members.iter().find(|member| member.is_waiting());
            if first_waiting.is_some_and(|first| first.id == self.id) {
                state.balance();
            }
        }
    }

    async fn start(
        &self,
        credentials: Arc<Credentials>,
        released: &CancellationToken,
    ) -> Option<Arc<Connection>> {
        self.pool.state.lock().totals.starts += 1;
        match self.pool.launcher.launch(&credentials).await {
            Ok((connection, profile)) => {
                tracing::debug!(pid = connection.pid(), "plugin started");
                let connection = Arc::new(connection);
                let _release = released.clone().drop_guard();
                let session = Arc::new(PluginSession {
                    connection: connection.clone(),
                    profile,
                    _release,
                });
                self.with_member(|member| member.serve(session, Instant::now()));
                Some(connection)
            }
            Err(error) => {
                {
                    let mut state = self.pool.state.lock();
                    state.totals.failed_starts += 1;
                    state
                        .backoff
                        .failed_start(self.key, error.clone(), Instant::now());
                }
                self.with_member(|member| member.answer(&Err(error)));
                None
            }
        }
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
                () = self.pool.closing.cancelled() => break,
                () = &mut hung => return self.on_crash(connection, "plugin hung").await,
                () = sleep(UPKEEP_INTERVAL) => self.upkeep(connection, baseline),
            }
        }
        self.with_member(|member| member.stop(Instant::now()));
        interrupt_applies(connection).await;
        connection.close().await;
        tracing::debug!(pid = connection.pid(), "plugin stopped");
    }

    /// Retires the process if it has been idle too long, or its memory has outgrown `baseline` by
    /// more than the limit.
    fn upkeep(&self, connection: &Connection, baseline: Option<u64>) {
        let options = &self.pool.launcher.options;
        let now = Instant::now();
        let memory = connection.pid().and_then(procfs::private_memory);
        let growth = memory
            .zip(baseline)
            .map_or(0, |(memory, baseline)| memory.saturating_sub(baseline));
        let over_memory_limit = options.memory_limit > 0 && growth > options.memory_limit;
        let state = &mut *self.pool.state.lock();
        let Some(member) = state.members.iter_mut().find(|member| member.id == self.id) else {
            return;
        };
        match member.observe(&state.backoff, now) {
            Seen::Idle { unused } if unused >= options.idle_timeout => member.retire(now),
            Seen::Idle { .. }
            | Seen::Busy { .. }
            | Seen::Draining {
                resumable: Some(_), ..
            } if over_memory_limit => {
                tracing::info!(
                    pid = connection.pid(),
                    growth_bytes = growth,
                    "recycling a plugin process"
                );
                state.totals.recycled += 1;
                member.retire(now);
            }
            _ => {}
        }
    }

    /// Records a crash, and kills the process if it still runs.
    async fn on_crash(&self, connection: &Connection, event: &str) {
        {
            let mut state = self.pool.state.lock();
            state.totals.crashes += 1;
            state.backoff.crashed(self.key, Instant::now());
        }
        self.with_member(|member| member.stop(Instant::now()));
        let ending = connection.abort().await;
        tracing::warn!(pid = connection.pid(), ending, "{event}");
    }

    fn with_member(&self, change: impl FnOnce(&mut Member)) {
        let mut state = self.pool.state.lock();
        if let Some(member) = state.members.iter_mut().find(|member| member.id == self.id) {
            change(member);
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.members.retain(|member| member.id != self.id);
        state.balance();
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
