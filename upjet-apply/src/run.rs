//! The steps of an apply, a delete and a wait. A run may be dropped at any await.

use std::collections::HashSet;

use futures::{StreamExt, stream};
use kube::Client;

use crate::{
    Action, Error, Manifest, ObjectId, Set, Status,
    kinds::Discovery,
    ledger::Ledger,
    order::{Stage, stage},
    prune::{self, Claim},
    request::{Answer, Writer},
    set::Store,
    status::{Goal, Verdict},
    target::{self, Doomed, Target},
    wait::{Next, wait},
};

const CONCURRENT_WRITES: usize = 16;

pub(crate) struct Run<'a> {
    pub client: &'a Client,
    pub namespace: &'a str,
    pub dry_run: bool,
    pub ledger: Ledger<'a>,
}

impl<'a> Run<'a> {
    pub(crate) async fn wait(&mut self, manifests: &[Manifest]) -> Result<(), Error> {
        let targets =
            target::to_apply(Discovery::new(self.client), manifests, self.namespace).await?;
        self.ledger
            .enroll(Action::Wait, targets.iter().map(|target| &target.id));
        targets
            .iter()
            .for_each(|target| self.ledger.started(&target.id));
        let group: Vec<_> = targets
            .iter()
            .map(|one| (&one.id, Next::Watch(one.kind.clone(), Goal::Ready)))
            .collect();
        wait(self.client, &mut self.ledger, &group).await;
        Ok(())
    }

    pub(crate) async fn delete(&mut self, manifests: &[Manifest]) -> Result<(), Error> {
        let doomed =
            target::to_delete(Discovery::new(self.client), manifests, self.namespace).await?;
        self.ledger
            .enroll(Action::Delete, doomed.iter().map(|one| &one.id));
        self.remove(&doomed, None, &HashSet::new()).await;
        Ok(())
    }

    pub(crate) async fn apply(
        &mut self,
        manifests: &[Manifest],
        set: Option<&Set>,
    ) -> Result<(), Error> {
        let targets =
            target::to_apply(Discovery::new(self.client), manifests, self.namespace).await?;
        let Some(set) = set else {
            self.ledger
                .enroll(Action::Apply, targets.iter().map(|target| &target.id));
            return self.apply_all(&targets, None).await;
        };
        let mut store = Store::load(self.client, self.namespace, set).await?;
        let leavers = if set.prune {
            prune::leavers(&store.members, &targets)
        } else {
            Vec::new()
        };
        self.ledger
            .enroll(Action::Apply, targets.iter().map(|target| &target.id));
        self.ledger.enroll(Action::Prune, &leavers);
        self.announce(&targets, &mut store).await?;
        self.apply_all(&targets, Some(&mut store)).await?;
        if leavers.is_empty() {
            Ok(())
        } else {
            self.prune(leavers, &targets, &mut store).await
        }
    }

    /// Lists new members before they exist, so that an interrupted run leaves nothing that pruning cannot find.
    async fn announce(&self, targets: &[Target<'_>], store: &mut Store) -> Result<(), Error> {
        for target in targets {
            store.members.entry(target.id.clone()).or_default();
        }
        let home = ObjectId::of_namespace(&store.namespace);
        // If this run creates the inventory's own Namespace, the first write follows that.
        let home_is_to_come = !store.exists() && self.ledger.status(&home).is_some();
        if home_is_to_come {
            Ok(())
        } else {
            self.save(store).await
        }
    }

    async fn apply_all(
        &mut self,
        targets: &[Target<'_>],
        mut store: Option<&mut Store>,
    ) -> Result<(), Error> {
        let owner = store.as_ref().map(|store| store.owner.clone());
        // Only Namespaces and CRDs are awaited on their own. Other objects may need later ones to become ready.
        let (foundation, rest) =
            targets.split_at(targets.partition_point(|one| stage(&one.id) == Stage::Foundation));
        for targets in [foundation, rest]
            .into_iter()
            .filter(|targets| !targets.is_empty())
        {
            let mut answers = Vec::new();
            for batch in stages(targets, |target| &target.id) {
                answers.extend(self.apply_batch(batch, owner.as_deref()).await);
            }
            if let Some(store) = &mut store {
                let applied = answers.iter().filter(|(_, answer)| answer.uid.is_some());
                store
                    .members
                    .extend(applied.map(|(id, answer)| ((*id).clone(), answer.uid.clone())));
                self.save(store).await?;
            }
            self.settle(answers).await;
        }
        Ok(())
    }

    async fn apply_batch<'t>(
        &mut self,
        batch: &'t [Target<'_>],
        owner: Option<&str>,
    ) -> Vec<(&'t ObjectId, Answer)> {
        let writer = self.writer();
        let mut writes = Vec::new();
        for target in batch {
            let in_input: Vec<_> = target
                .foundations()
                .filter(|id| self.ledger.status(id).is_some())
                .collect();
            let broken = in_input
                .iter()
                .find(|id| self.ledger.status(id) == Some(Status::Failed));
            let write = match broken {
                Some(id) => Err(Verdict::new(
                    Status::Skipped,
                    format!("it needs {id}, which failed"),
                )),
                None => Ok(writer.apply(target, owner, !in_input.is_empty())),
            };
            writes.push((&target.id, write));
        }
        self.perform(writes).await
    }

    async fn prune(
        &mut self,
        leavers: Vec<ObjectId>,
        targets: &[Target<'_>],
        store: &mut Store,
    ) -> Result<(), Error> {
        if !targets
            .iter()
            .all(|target| self.ledger.status(&target.id) == Some(Status::Done))
        {
            let why = Verdict::new(
                Status::Skipped,
                "nothing is pruned unless every applied object is done",
            );
            leavers
                .iter()
                .for_each(|id| self.ledger.acted(id, why.clone()));
            return Ok(());
        }
        store.confirm().await?;
        // The apply may have changed which versions are served.
        let mut discovery = Discovery::new(self.client);
        let mut doomed = Vec::new();
        for id in leavers {
            doomed.push(Doomed {
                kind: discovery.in_any_version(&id).await?,
                id,
            });
        }
        let in_use = prune::in_use(targets, &store.namespace);
        self.remove(&doomed, Some(store), &in_use).await;
        for Doomed { id, .. } in &doomed {
            if matches!(self.ledger.status(id), Some(Status::Done | Status::Kept))
                && !in_use.contains(id)
            {
                store.members.remove(id);
            }
        }
        self.save(store).await
    }

    /// Each stage is gone before the next starts, so managed resources keep their credentials to the end.
    async fn remove(
        &mut self,
        doomed: &[Doomed],
        store: Option<&Store>,
        in_use: &HashSet<ObjectId>,
    ) {
        let writer = self.writer();
        let (mut obstacle, mut shelters) = (None, HashSet::new());
        for batch in stages(doomed, |one| &one.id) {
            let mut writes = Vec::new();
            for one in batch {
                let claim = store.map(|store| Claim {
                    owner: &store.owner,
                    uid: store.members[&one.id].as_deref(),
                });
                let write = match obstacle {
                    Some(id) => Err(Verdict::new(
                        Status::Skipped,
                        format!("{id} must go first, and failed to"),
                    )),
                    None if in_use.contains(&one.id) => {
                        Err(Verdict::new(Status::Kept, "the set still needs it"))
                    }
                    None if shelters.contains(&one.id) => {
                        Err(Verdict::new(Status::Kept, "a kept object needs it"))
                    }
                    None => Ok(writer.remove(one, claim)),
                };
                writes.push((&one.id, write));
            }
            let answers = self.perform(writes).await;
            self.settle(answers).await;
            let failed = batch
                .iter()
                .find(|one| self.ledger.status(&one.id) == Some(Status::Failed));
            obstacle = obstacle.or(failed.map(|one| &one.id));
            for Doomed { id, kind } in batch
                .iter()
                .filter(|one| self.ledger.status(&one.id) == Some(Status::Kept))
            {
                shelters.extend(kind.iter().flat_map(|kind| kind.foundations(id)));
            }
        }
    }

    /// Sends writes side by side, and reports them in the order given. `Err` is the reason not to send one.
    async fn perform<'t>(
        &mut self,
        writes: Vec<(&'t ObjectId, Result<impl Future<Output = Answer>, Verdict>)>,
    ) -> Vec<(&'t ObjectId, Answer)> {
        let (mut ids, mut requests) = (Vec::new(), Vec::new());
        for (id, write) in writes {
            self.ledger.started(id);
            ids.push(id);
            requests.push(async {
                match write {
                    Ok(request) => request.await,
                    Err(verdict) => verdict.into(),
                }
            });
        }
        let mut responses = stream::iter(requests).buffered(CONCURRENT_WRITES);
        let mut answers = Vec::new();
        for id in ids {
            let answer = responses.next().await.expect("each request has a response");
            self.ledger.acted(id, answer.verdict.clone());
            answers.push((id, answer));
        }
        answers
    }

    async fn settle(&mut self, answers: Vec<(&ObjectId, Answer)>) {
        if !self.dry_run {
            let group: Vec<_> = answers
                .into_iter()
                .map(|(id, answer)| (id, answer.next))
                .collect();
            wait(self.client, &mut self.ledger, &group).await;
        }
    }

    async fn save(&self, store: &mut Store) -> Result<(), Error> {
        if self.dry_run {
            Ok(())
        } else {
            store.save().await
        }
    }

    fn writer(&self) -> Writer<'a> {
        Writer {
            client: self.client,
            dry_run: self.dry_run,
        }
    }
}

/// Splits sorted items by stage.
fn stages<T>(items: &[T], id: impl Fn(&T) -> &ObjectId) -> Vec<&[T]> {
    items
        .chunk_by(|a, b| stage(id(a)) == stage(id(b)))
        .collect()
}
