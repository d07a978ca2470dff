//! Runs the replicas on the paused clock, and carries out the faults that concern a whole process.

use std::{
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::Instant;
use upjet_core::Catalog;

use super::{
    faults::{Fault, Io},
    kinds,
    replica::Replica,
    user::User,
    world::World,
};
use crate::{Served, cluster::api::in_memory::WatchEvent, sharding::hand_over};

/// Gives a process its backends.
type Serve = Box<dyn Fn(&Catalog, &Io) -> Served>;

pub(super) struct Simulation {
    pub world: Arc<World>,
    /// What the next process to start serves.
    pub catalog: Catalog,
    serve: Serve,
    pub user: User,
    pub replicas: Vec<Replica>,
    started: usize,
    history: Vec<WatchEvent>,
    /// No list is older than this place in the history.
    horizon: usize,
    /// The replica that is giving the object up.
    leaving: Option<usize>,
}

impl Simulation {
    /// A cluster with one replica, a provider config and no object yet.
    pub(super) fn new(world: Arc<World>, catalog: Catalog) -> Self {
        Self::serving(world, catalog, Box::new(kinds::served))
    }

    pub(super) fn serving(world: Arc<World>, catalog: Catalog, serve: Serve) -> Self {
        let io = Io {
            world: world.clone(),
            replica: 0,
        };
        let first = Replica::serving(serve(&catalog, &io), io);
        world.state().owner = Some(0);
        let user = User::new(&world, &first.controller);
        let mut simulation = Self {
            world,
            catalog,
            serve,
            user,
            replicas: vec![first],
            started: 1,
            history: vec![],
            horizon: 0,
            leaving: None,
        };
        simulation.forget_history();
        simulation
    }

    pub(super) async fn run_for(&mut self, time: Duration) {
        let deadline = Instant::now() + time;
        let mut timer = pin!(tokio::time::sleep_until(deadline));
        std::future::poll_fn(|context| {
            while self.world.state().violation.is_none() {
                let due = self.turn(context);
                if due.is_some_and(|due| due <= Instant::now()) {
                    continue;
                }
                if Instant::now() >= deadline {
                    break;
                }
                let wake = due.map_or(deadline, |due| due.min(deadline));
                if timer.deadline() != wake {
                    timer.as_mut().reset(wake);
                }
                std::task::ready!(timer.as_mut().poll(context));
            }
            Poll::Ready(())
        })
        .await;
    }

    /// Whether no reconcile is running and no fault is still having its effect.
    pub(super) fn is_calm(&self) -> bool {
        let is_calm = |it: &Replica| {
            it.reconciles.is_empty() && it.stalled_until.max(it.frozen_until) <= Instant::now()
        };
        self.replicas.iter().all(is_calm) && self.user.late_secret.is_none()
    }

    /// Kills every process and starts one, with a fresh list.
    pub(super) fn restart(&mut self) {
        self.replicas = Vec::new();
        self.leaving = None;
        self.forget_history();
        self.elect(None);
    }

    fn turn(&mut self, context: &mut Context<'_>) -> Option<Instant> {
        let mut due = self.restore_late_secret();
        for position in 0..self.replicas.len() {
            self.follow_api();
            due = due
                .into_iter()
                .chain(self.replicas[position].turn(&self.history, context))
                .min();
            let raised = self.world.state().raised.take();
            if let Some(fault) = raised {
                self.strike(position, fault);
                return Some(Instant::now());
            }
        }
        self.follow_api();
        let busy = self.finish_leaving()
            || self
                .replicas
                .iter()
                .any(|replica| replica.is_behind(&self.history));
        if busy { Some(Instant::now()) } else { due }
    }

    fn strike(&mut self, position: usize, fault: Fault) {
        let until = Instant::now() + self.world.some_time();
        let replica = &mut self.replicas[position];
        let id = replica.io.replica;
        let in_charge = replica.io.is_owner() || self.leaving == Some(id);
        match fault {
            Fault::StallWatch => replica.stalled_until = until,
            Fault::Suspend => replica.frozen_until = until,
            Fault::Crash => drop(self.replicas.remove(position)),
            Fault::Shutdown => replica.shutdown.cancel(),
            Fault::UserActs => self.act(),
            Fault::Restore => self.restore(),
            Fault::HandOver | Fault::Error | Fault::NoReply | Fault::Slow => {}
        }
        match fault {
            _ if !in_charge => {}
            Fault::Crash | Fault::Suspend => self.elect(Some(id)),
            Fault::Shutdown => self.leaving = Some(id),
            Fault::HandOver => (self.leaving, self.world.state().owner) = (Some(id), None),
            _ => {}
        }
    }

    /// Passes the object on once the leaving replica has no reconcile running.
    fn finish_leaving(&mut self) -> bool {
        let is_done = |replica: &Replica| replica.controller.scheduler.running().is_empty();
        let done = self
            .replicas
            .iter()
            .any(|replica| self.leaving == Some(replica.io.replica) && is_done(replica));
        if done {
            self.elect(self.leaving);
        }
        done
    }

    /// Gives the object to a replica other than `former`, starting one if need be.
    fn elect(&mut self, former: Option<usize>) {
        let can_serve = |replica: &&Replica| {
            Some(replica.io.replica) != former
                && replica.frozen_until <= Instant::now()
                && !replica.shutdown.is_cancelled()
        };
        let standby = self
            .replicas
            .iter()
            .find(can_serve)
            .map(|replica| replica.io.replica);
        let owner = standby.unwrap_or_else(|| self.start());
        (self.leaving, self.world.state().owner) = (None, Some(owner));
        self.world
            .state()
            .note(format_args!("replica {owner} takes over"));
        for replica in &self.replicas {
            hand_over(&replica.controller, |_| true);
        }
    }

    fn start(&mut self) -> usize {
        self.follow_api();
        let id = self.started;
        let mut listed = self.history.len();
        let io = Io {
            world: self.world.clone(),
            replica: id,
        };
        let mut replica = Replica::serving((self.serve)(&self.catalog, &io), io);
        if self.horizon < listed && self.world.one_in(2) {
            listed = self.world.state().rng.usize(self.horizon..listed);
            self.world.state().note(format_args!(
                "replica {id} lists {} changes late",
                self.history.len() - listed
            ));
            replica.stalled_until += self.world.some_time();
        }
        replica.list(&self.history[..listed]);
        self.replicas.push(replica);
        self.started += 1;
        id
    }

    fn follow_api(&mut self) {
        self.history
            .extend(std::iter::from_fn(|| self.world.api.next_event()));
    }

    fn forget_history(&mut self) {
        self.follow_api();
        self.horizon = self.history.len();
    }
}
