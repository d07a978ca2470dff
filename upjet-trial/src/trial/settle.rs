//! Reconciles objects until each has come to rest, or never will.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use upjet_controller::{Driven, Next, Turn};
use upjet_core::Managed;

use super::{Halt, diagnosis, subject::Subject};
use crate::{Failure, Step, example::Id, runner::Run};

/// The longest pause between two attempts, whatever the controller's backoff says.
const MAX_PAUSE: Duration = Duration::from_secs(4);
/// The shortest, but for work that can go on at once.
const MIN_PAUSE: Duration = Duration::from_millis(50);

/// One wait for some objects of an example.
pub(super) struct Settling<'a> {
    pub run: &'a Run,
    pub controller: &'a Arc<Driven>,
    pub subjects: &'a mut [Subject],
    pub step: Step,
    pub limit: Duration,
    pub deadline: Instant,
    pub cancel: &'a CancellationToken,
}

/// How a wait has ended. An object that is in neither list is at rest, or gone.
#[derive(Default)]
pub(super) struct Settled {
    pub failed: Vec<(usize, Failure)>,
    /// They need one that has failed, and were not tried.
    pub blocked: Vec<usize>,
}

/// How a reconcile has left an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Standing {
    Done,
    /// It waits for the backend, or has more to do.
    Working(Duration),
    /// It has an error that may pass.
    Failing(Duration),
    Failed,
}

/// The error of an object, since anything last moved.
#[derive(Clone, Copy)]
struct Streak {
    since: Instant,
    attempts: usize,
}

impl Settling<'_> {
    pub(super) async fn settle(mut self, wanted: &[usize]) -> Result<Settled, Halt> {
        let mut pending = BTreeSet::from_iter(wanted.iter().copied());
        let mut streaks = BTreeMap::<usize, Streak>::new();
        let mut tried = BTreeSet::<usize>::new();
        let mut settled = Settled::default();
        let mut round = 0;
        loop {
            let mut due = self.startable(&pending, &settled);
            if due.is_empty() {
                settled.blocked.extend(pending);
                return Ok(settled);
            }
            // A failing call can be slow, so it is not repeated while others have yet to try.
            if due.iter().any(|it| !tried.contains(it)) {
                due.retain(|it| !tried.contains(it));
            }
            tried.extend(&due);
            let began = Instant::now();
            let (mut pause, mut has_moved) = (MAX_PAUSE, false);
            let mut turns = FuturesUnordered::from_iter(due.iter().map(|it| self.reconcile(*it)));
            let mut running = BTreeSet::from_iter(due);
            while !running.is_empty() {
                let (index, turn) = tokio::select! {
                    biased;
                    () = self.cancel.cancelled() => return Err(Halt::Interrupted),
                    () = sleep_until(self.deadline) => return Ok(self.timed_out(&running, &pending, settled)),
                    Some(ended) = turns.next() => ended,
                };
                running.remove(&index);
                let standing = self.standing(index, turn).await;
                let subject = &mut self.subjects[index];
                let exists = standing == Standing::Done || subject.notes.lock().is_ours;
                if self.step == Step::Create && exists {
                    subject.round.get_or_insert(round);
                }
                match standing {
                    Standing::Done => {
                        pending.remove(&index);
                        has_moved = true;
                    }
                    Standing::Working(wait) => {
                        streaks.remove(&index);
                        pause = pause.min(wait);
                    }
                    Standing::Failing(wait) if !self.is_held_up(index, wanted) => {
                        let first = Streak {
                            since: began,
                            attempts: 0,
                        };
                        streaks.entry(index).or_insert(first).attempts += 1;
                        pause = pause.min(wait);
                    }
                    Standing::Failing(_) | Standing::Failed => {
                        pending.remove(&index);
                        settled.failed.push((index, self.diagnose(index)));
                    }
                }
            }
            if has_moved {
                // What they lack may be there now.
                streaks.clear();
                round += 1;
                continue;
            }
            let stuck = self.startable(&pending, &settled);
            let patience = self.run.suite.patience;
            if stuck
                .iter()
                .all(|it| streaks.get(it).is_some_and(|it| it.exhausts(patience)))
            {
                for index in stuck {
                    pending.remove(&index);
                    settled.failed.push((index, self.diagnose(index)));
                }
            } else {
                self.cancel
                    .run_until_cancelled(sleep(pause.min(patience / 2).max(MIN_PAUSE)))
                    .await;
            }
        }
    }

    /// Those of `pending` that wait for no other. In a cycle that is all of them, and the
    /// controller says why.
    fn startable(&self, pending: &BTreeSet<usize>, settled: &Settled) -> Vec<usize> {
        if !matches!(self.step, Step::Create | Step::Import) {
            return pending.iter().copied().collect();
        }
        let needs = |index: usize| self.subjects[index].member.needs.iter();
        let mut blocked = BTreeSet::from_iter(settled.failed.iter().map(|(index, _)| *index));
        let mut open = pending.clone();
        while let Some(&index) = open
            .iter()
            .find(|it| needs(**it).any(|it| blocked.contains(it)))
        {
            open.remove(&index);
            blocked.insert(index);
        }
        let is_free = |index: &usize| !needs(*index).any(|it| open.contains(it));
        let free: Vec<_> = open.iter().copied().filter(is_free).collect();
        if free.is_empty() {
            open.into_iter().collect()
        } else {
            free
        }
    }

    /// Whether an object that needs this one would not go in an earlier wait. Patience is then in
    /// vain.
    fn is_held_up(&self, index: usize, wanted: &[usize]) -> bool {
        let mut subjects = self.subjects.iter().enumerate();
        subjects.any(|(other, subject)| {
            subject.member.needs.contains(&index)
                && !wanted.contains(&other)
                && (subject.known(self.controller)).is_some_and(|it| it.is_deleting())
        })
    }

    /// Starts a reconcile, which goes on even if the future is dropped.
    fn reconcile(&self, index: usize) -> impl Future<Output = (usize, Option<Turn>)> + use<> {
        let subject = &self.subjects[index];
        let (turn, belongings) = (subject.turn.clone(), subject.belongings.clone());
        let (controller, uid) = (self.controller.clone(), subject.uid.clone());
        let task = self.run.reconciles.spawn(async move {
            let _one_at_a_time = turn.lock().await;
            let turn = controller.reconcile(&uid.unwrap_or_default()).await;
            let made = turn
                .writes
                .iter()
                .filter(|it| it.is_create && it.resource.kind != "Event");
            belongings.lock().extend(made.map(|write| Id {
                resource: write.resource.clone(),
                namespace: write.namespace.clone(),
                name: write.name.clone(),
            }));
            turn
        });
        async move { (index, task.await.ok()) }
    }

    async fn standing(&mut self, index: usize, turn: Option<Turn>) -> Standing {
        let subject = &mut self.subjects[index];
        let Some(turn) = turn else {
            return Standing::Failed;
        };
        let writes = turn.writes.iter();
        subject
            .writes
            .extend(writes.map(|it| format!("{} {}", it.resource.kind, it.name)));
        if self.step == Step::Delete {
            // If this fails, the object counts as still there, and is tried again.
            let _tried_again = subject.refresh(&self.run.cluster, self.controller).await;
        }
        match subject.known(self.controller) {
            None if self.step == Step::Delete => Standing::Done,
            Some(object) if subject.notes.lock().refusal.is_none() => standing(
                &object,
                turn.next,
                &subject.member.object.directions.conditions,
            ),
            _ => Standing::Failed,
        }
    }

    fn diagnose(&self, index: usize) -> Failure {
        let subject = &self.subjects[index];
        match subject.known(self.controller) {
            Some(object) => {
                diagnosis::unsettled(self.step, subject.kind(), &object, &subject.notes.lock())
            }
            None => Failure::new("someone else has deleted it", "check the example's hooks"),
        }
    }

    fn timed_out(
        &self,
        running: &BTreeSet<usize>,
        pending: &BTreeSet<usize>,
        mut settled: Settled,
    ) -> Settled {
        let tried = self.startable(pending, &settled);
        for &index in pending {
            let subject = &self.subjects[index];
            let status = subject
                .known(self.controller)
                .map(|it| it.status())
                .unwrap_or_default();
            if tried.contains(&index)
                && status.condition("Synced").is_some()
                && !status.holds("Synced")
            {
                settled.failed.push((index, self.diagnose(index)));
            } else if running.contains(&index) {
                settled
                    .failed
                    .push((index, diagnosis::timed_out(subject.kind(), self.limit)));
            } else {
                settled.blocked.push(index);
            }
        }
        settled
    }
}

impl Streak {
    /// A busy machine gets a second attempt, and a call that the provider has retried for long does
    /// not.
    fn exhausts(self, patience: Duration) -> bool {
        let factor = if self.attempts > 1 { 1 } else { 4 };
        self.since.elapsed() >= patience * factor
    }
}

/// `conditions` must hold besides `Ready` and `Synced`.
fn standing(object: &Managed, next: Next, conditions: &[String]) -> Standing {
    let status = object.status();
    let is_failing = status.condition("Synced").is_some_and(|synced| {
        !status.holds("Synced") && synced.observed_generation == Some(object.metadata.generation)
    });
    let is_ready = status.holds("Ready")
        && status.holds("Synced")
        && conditions.iter().all(|it| status.holds(it));
    match next {
        Next::AtRest if is_ready && !object.is_deleting() => Standing::Done,
        Next::AtRest => Standing::Failed,
        Next::After(wait) if is_failing => Standing::Failing(wait),
        Next::After(wait) => Standing::Working(wait),
    }
}
