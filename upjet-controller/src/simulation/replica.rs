//! One process: the real controller, its running reconciles and its watch.

use std::{
    sync::{Arc, LazyLock},
    task::Context,
    time::Duration,
};

use futures::{FutureExt, future::LocalBoxFuture};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{faults::Io, user::NAMESPACE};
use crate::{
    Options, Served,
    cluster::api::in_memory::WatchEvent,
    controller::{Controller, Environment},
    in_memory::deliver,
    scheduler::{self, Next},
};

pub(super) const POLL: Duration = Duration::from_secs(120);

pub(super) struct Replica {
    pub io: Io,
    pub controller: Arc<Controller>,
    pub shutdown: CancellationToken,
    pub reconciles: Vec<LocalBoxFuture<'static, ()>>,
    pub stalled_until: Instant,
    pub frozen_until: Instant,
    /// How many of the cluster's changes its watch has delivered.
    delivered: usize,
}

impl Replica {
    pub(super) fn serving(served: Served, io: Io) -> Self {
        static OPTIONS: LazyLock<Options> = LazyLock::new(|| Options {
            poll: POLL,
            ..Options::default()
        });
        let shutdown = CancellationToken::new();
        let environment = Environment {
            api: Arc::new(io.clone()),
            namespace: NAMESPACE.into(),
            replica: scheduler::Replica::new(Arc::new(io.clone()), shutdown.clone()),
            clock: io.world.clock.clone(),
            deletion_settling: Duration::from_secs(1),
        };
        let controller = Arc::new(Controller::new(served, OPTIONS.clone(), environment));
        controller.cluster.secrets.set_watching(true);
        let now = Instant::now();
        Self {
            io,
            controller,
            shutdown,
            reconciles: Vec::new(),
            stalled_until: now,
            frozen_until: now,
            delivered: 0,
        }
    }

    /// Takes in the cluster as it was after `history`.
    pub(super) fn list(&mut self, history: &[WatchEvent]) {
        let mut listed = std::collections::BTreeSet::new();
        for change in history.iter().rev() {
            if listed.insert(change.object["metadata"]["uid"].as_str()) && !change.deleted {
                deliver(&self.controller, change);
            }
        }
        self.delivered = history.len();
    }

    pub(super) fn is_behind(&self, history: &[WatchEvent]) -> bool {
        self.delivered < history.len()
            && self.stalled_until.max(self.frozen_until) <= Instant::now()
    }

    /// Does what it can do now. Returns when it has more to do, reconciles aside.
    pub(super) fn turn(
        &mut self,
        history: &[WatchEvent],
        context: &mut Context<'_>,
    ) -> Option<Instant> {
        let now = Instant::now();
        if now < self.frozen_until {
            return Some(self.frozen_until);
        }
        if self.is_behind(history) {
            for event in &history[self.delivered..] {
                deliver(&self.controller, event);
            }
            self.delivered = history.len();
        }
        let due = loop {
            let controller = self.controller.clone();
            match controller.scheduler.try_next() {
                Next::Run(uid) => self.reconciles.push(
                    async move {
                        controller.reconciler.reconcile(uid).await;
                    }
                    .boxed_local(),
                ),
                Next::Sleep(until) => break until,
            }
        };
        let running = self.reconciles.len();
        self.reconciles
            .retain_mut(|reconcile| reconcile.poll_unpin(context).is_pending());
        let finished = (self.reconciles.len() < running).then_some(now);
        [
            due,
            finished,
            (now < self.stalled_until).then_some(self.stalled_until),
        ]
        .into_iter()
        .flatten()
        .min()
    }
}
