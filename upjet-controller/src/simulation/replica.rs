//! One process: the real engine, its running reconciles and its watch.

use std::{
    sync::{Arc, LazyLock},
    task::Context,
    time::Duration,
};

use futures::{FutureExt, future::LocalBoxFuture};
use tokio::time::Instant;
use upjet_core::Catalog;

use super::{faults::Io, kinds, user::NAMESPACE};
use crate::{Options, api::memory::Change, engine::Engine, schedule::Next};

pub(super) const POLL: Duration = Duration::from_secs(120);

pub(super) struct Replica {
    pub io: Io,
    pub engine: Arc<Engine>,
    pub reconciles: Vec<LocalBoxFuture<'static, ()>>,
    pub stalled_until: Instant,
    pub frozen_until: Instant,
    /// How many of the cluster's changes its watch has delivered.
    delivered: usize,
}

impl Replica {
    pub(super) fn new(catalog: &Catalog, io: Io) -> Self {
        static OPTIONS: LazyLock<Options> = LazyLock::new(|| Options {
            poll: POLL,
            ..Options::default()
        });
        let served = kinds::served(catalog, &io);
        let mut engine = Engine::new(
            served,
            OPTIONS.clone(),
            NAMESPACE.into(),
            Arc::new(io.clone()),
        );
        (engine.clock, engine.ownership) = (io.world.clock.clone(), Arc::new(io.clone()));
        engine.secrets.list_ended();
        let now = Instant::now();
        Self {
            io,
            engine: engine.into(),
            reconciles: Vec::new(),
            stalled_until: now,
            frozen_until: now,
            delivered: 0,
        }
    }

    /// Takes in the cluster as it was after `history`.
    pub(super) fn list(&mut self, history: &[Change]) {
        let mut listed = std::collections::BTreeSet::new();
        for change in history.iter().rev() {
            if listed.insert(change.object["metadata"]["uid"].as_str()) && !change.deleted {
                self.engine.deliver(change);
            }
        }
        self.delivered = history.len();
    }

    pub(super) fn is_behind(&self, history: &[Change]) -> bool {
        self.delivered < history.len()
            && self.stalled_until.max(self.frozen_until) <= Instant::now()
    }

    /// Does what it can do now. Returns when it has more to do, reconciles aside.
    pub(super) fn turn(
        &mut self,
        history: &[Change],
        context: &mut Context<'_>,
    ) -> Option<Instant> {
        let now = Instant::now();
        if now < self.frozen_until {
            return Some(self.frozen_until);
        }
        if self.is_behind(history) {
            history[self.delivered..]
                .iter()
                .for_each(|change| self.engine.deliver(change));
            self.delivered = history.len();
        }
        let due = loop {
            let engine = self.engine.clone();
            match engine.queue.try_next() {
                Next::Run(uid) => self
                    .reconciles
                    .push(async move { engine.reconcile(uid).await }.boxed_local()),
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
