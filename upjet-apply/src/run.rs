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
    request::{WriteResult, Writer},
    set::InventoryStore,
    status::{Goal, Verdict},
    target::{self, Deletion, Target},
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
            .register(Action::Wait, targets.iter().map(|target| &target.id));
        for target in &targets {
            self.ledger.started(&target.id);
        }
        let group: Vec<_> = targets
            .iter()
            .map(|one| (&one.id, Next::Watch(one.kind.clone(), Goal::Ready)))
            .collect();
        wait(self.client, &mut self.ledger, &group).await;
        Ok(())
    }

    pub(crate) async fn delete(&mut self, manifests: &[Manifest]) -> Result<(), Error> {
        let deletions =
            target::to_delete(Discovery::new(self.client), manifests, self.namespace).await?;
        self.ledger
            .register(Action::Delete, deletions.iter().map(|one| &one.id));
        self.remove(&deletions, None, &HashSet::new()).await;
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
                .register(Action::Apply, targets.iter().map(|target| &target.id));
            return self.apply_all(&targets, None).await;
        };
        let mut store = InventoryStore::load(self.client, self.namespace, set).await?;
        let to_prune = if set.prune {
            prune::to_prune(&store.members, &targets)
        } else {
            Vec::new()
        };
        self.ledger
            .register(Action::Apply, targets.iter().map(|target| &target.id));
        self.ledger.register(Action::Prune, &to_prune);
        self.record_members(&targets, &mut store).await?;
        self.apply_all(&targets, Some(&mut store)).await?;
        if to_prune.is_empty() {
            Ok(())
        } else {
            self.prune(to_prune, &targets, &mut store).await
        }
    }

    /// Adds new members to the inventory before they are applied, so that pruning can find all that
    /// an interrupted run created.
    async fn record_members(
        &self,
        targets: &[Target<'_>],
        store: &mut InventoryStore,
    ) -> Result<(), Error> {
        for target in targets {
            store.members.entry(target.id.clone()).or_default();
        }
        let namespace = ObjectId::of_namespace(&store.namespace);
        // If this run creates the inventory's own Namespace, the first save must wait for that.
        let awaits_namespace = !store.exists() && self.ledger.status(&namespace).is_some();
        if awaits_namespace {
            Ok(())
        } else {
            self.save(store).await
        }
    }

    async fn apply_all(
        &mut self,
        targets: &[Target<'_>],
        mut store: Option<&mut InventoryStore>,
    ) -> Result<(), Error> {
        let owner = store.as_ref().map(|store| store.owner.clone());
        // Namespaces and CRDs are awaited before the rest is applied. The rest is awaited as one
        // group, because an object may need a later one to become ready.
        let count = targets.partition_point(|target| stage(&target.id) == Stage::Prerequisites);
        let (prerequisites, rest) = targets.split_at(count);
        for targets in [prerequisites, rest]
            .into_iter()
            .filter(|targets| !targets.is_empty())
        {
            let mut results = Vec::new();
            for batch in stages(targets, |target| &target.id) {
                results.extend(self.apply_batch(batch, owner.as_deref()).await);
            }
            if let Some(store) = &mut store {
                for (id, result) in &results {
                    if result.uid.is_some() {
                        store.members.insert((*id).clone(), result.uid.clone());
                    }
                }
                self.save(store).await?;
            }
            self.wait_for(results).await;
        }
        Ok(())
    }

    async fn apply_batch<'t>(
        &mut self,
        batch: &'t [Target<'_>],
        owner: Option<&str>,
    ) -> Vec<(&'t ObjectId, WriteResult)> {
        let writer = self.writer();
        let mut writes = Vec::new();
        for target in batch {
            let in_input: Vec<_> = target
                .prerequisites()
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
        self.send_writes(writes).await
    }

    async fn prune(
        &mut self,
        to_prune: Vec<ObjectId>,
        targets: &[Target<'_>],
        store: &mut InventoryStore,
    ) -> Result<(), Error> {
        let is_done = |target: &Target<'_>| self.ledger.status(&target.id) == Some(Status::Done);
        if !targets.iter().all(is_done) {
            let why = Verdict::new(
                Status::Skipped,
                "nothing is pruned unless every applied object is done",
            );
            for id in &to_prune {
                self.ledger.acted(id, why.clone());
            }
            return Ok(());
        }
        store.confirm().await?;
        // The apply may have changed which versions are served.
        let mut discovery = Discovery::new(self.client);
        let mut deletions = Vec::new();
        for id in to_prune {
            deletions.push(Deletion {
                kind: discovery.in_any_version(&id).await?,
                id,
            });
        }
        let in_use = prune::in_use(targets, &store.namespace);
        self.remove(&deletions, Some(store), &in_use).await;
        for Deletion { id, .. } in &deletions {
            if matches!(self.ledger.status(id), Some(Status::Done | Status::Kept))
                && !in_use.contains(id)
            {
                store.members.remove(id);
            }
        }
        self.save(store).await
    }

    /// Deletes stage by stage. Each stage is gone before the next starts, so managed resources keep
    /// their credentials until they are deleted.
    async fn remove(
        &mut self,
        deletions: &[Deletion],
        store: Option<&InventoryStore>,
        in_use: &HashSet<ObjectId>,
    ) {
        let writer = self.writer();
        let mut first_failed = None;
        let mut needed_by_kept = HashSet::new();
        for batch in stages(deletions, |one| &one.id) {
            let mut writes = Vec::new();
            for one in batch {
                let claim = store.map(|store| Claim {
                    owner: &store.owner,
                    uid: store.members[&one.id].as_deref(),
                });
                let write = match first_failed {
                    Some(id) => Err(Verdict::new(
                        Status::Skipped,
                        format!("{id} must go first, and failed to"),
                    )),
                    None if in_use.contains(&one.id) => {
                        Err(Verdict::new(Status::Kept, "the set still needs it"))
                    }
                    None if needed_by_kept.contains(&one.id) => {
                        Err(Verdict::new(Status::Kept, "a kept object needs it"))
                    }
                    None => Ok(writer.remove(one, claim)),
                };
                writes.push((&one.id, write));
            }
            let results = self.send_writes(writes).await;
            self.wait_for(results).await;
            for Deletion { id, kind } in batch {
                match (self.ledger.status(id), kind) {
                    (Some(Status::Failed), _) if first_failed.is_none() => first_failed = Some(id),
                    (Some(Status::Kept), Some(kind)) => {
                        needed_by_kept.extend(kind.prerequisites(id))
                    }
                    _ => {}
                }
            }
        }
    }

    /// Sends writes concurrently, and reports them in the order given. An `Err` in place of a write
    /// is the reason not to send it.
    async fn send_writes<'t>(
        &mut self,
        writes: Vec<(
            &'t ObjectId,
            Result<impl Future<Output = WriteResult>, Verdict>,
        )>,
    ) -> Vec<(&'t ObjectId, WriteResult)> {
        let mut ids = Vec::new();
        let mut requests = Vec::new();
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
        let mut results = Vec::new();
        for id in ids {
            let result = responses.next().await.expect("each request has a response");
            self.ledger.acted(id, result.verdict.clone());
            results.push((id, result));
        }
        results
    }

    async fn wait_for(&mut self, results: Vec<(&ObjectId, WriteResult)>) {
        if !self.dry_run {
            let group: Vec<_> = results
                .into_iter()
                .map(|(id, result)| (id, result.next))
                .collect();
            wait(self.client, &mut self.ledger, &group).await;
        }
    }

    async fn save(&self, store: &mut InventoryStore) -> Result<(), Error> {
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
