//! Writes to the object itself, its finalizer and its usage.
//!
//! All but the finalizer's carry the resource version, so a decision made on a stale object is never stored.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use upjet_core::{
    Error, Managed,
    managed::{FINALIZER, FINALIZER_MANAGER},
};

use super::{Again, Halt, Pass, Stage, Work};
use crate::{
    api::{ApiError, MANAGER, Verb, json_patch, revision},
    configs::ConfigKind,
    engine::Source,
    store::trigger,
};

impl Pass<'_> {
    /// Whether someone else changed the object since this reconcile read it.
    pub(super) fn is_superseded(&self) -> bool {
        trigger(&self.object) != self.handled
    }

    /// Applies a merge patch, unless someone else has changed the object.
    pub(super) async fn patch(&mut self, patch: Json) -> Result<(), ApiError> {
        self.patch_as(MANAGER, patch).await
    }

    pub(super) async fn patch_as(
        &mut self,
        manager: &'static str,
        patch: Json,
    ) -> Result<(), ApiError> {
        self.follow_store();
        if self.is_superseded() {
            return Err(ApiError::status(409, "the object has been modified"));
        }
        self.patch_latest(manager, patch).await
    }

    /// Applies a merge patch to the version last seen, whoever wrote that.
    pub(super) async fn patch_latest(
        &mut self,
        manager: &'static str,
        mut patch: Json,
    ) -> Result<(), ApiError> {
        let in_step = !self.is_superseded();
        patch["metadata"]["resourceVersion"] =
            self.object.metadata.resource_version.as_str().into();
        self.send(Verb::Merge(patch), manager).await?;
        if in_step {
            (self.handled, self.generation) =
                (trigger(&self.object), self.object.metadata.generation);
        }
        Ok(())
    }

    /// Takes a later version of the object from the watch, if it has one.
    pub(super) fn follow_store(&mut self) {
        let version = |object: &Managed| revision(&object.metadata.resource_version);
        if let Some(entry) = self
            .engine
            .store
            .lock()
            .get(&self.uid)
            .filter(|entry| version(&entry.object) > version(&self.object))
        {
            self.object = entry.object.clone();
        }
    }

    /// Reads the object from the API server.
    pub(super) async fn refresh(&mut self) -> Result<(), ApiError> {
        self.send(Verb::Get, MANAGER).await
    }

    pub(super) async fn send(&mut self, verb: Verb, manager: &'static str) -> Result<(), ApiError> {
        let metadata = &self.object.metadata;
        let request = self
            .table
            .collection
            .request(verb, metadata.namespace.as_deref(), &metadata.name)
            .managed_by(manager);
        let reply: Managed = self.engine.api.call(request).await?;
        if reply.metadata.uid != *self.uid {
            return Err(ApiError::status(
                404,
                "the object was deleted and made again",
            ));
        }
        self.object = Arc::new(reply);
        self.engine
            .remember(self.table.id, self.object.clone(), Source::Reply);
        Ok(())
    }

    pub(super) fn is_claimed(&self, work: &Work) -> bool {
        self.object.metadata.finalizer_index.is_some()
            && self
                .engine
                .configs
                .usage(&self.uid)
                .is_some_and(|key| *key == work.config)
    }

    pub(super) async fn claim(&mut self, work: &Work) -> Result<(), Halt> {
        if self.object.metadata.finalizer_index.is_none() {
            self.apply_finalizers(&[FINALIZER])
                .await
                .map_err(Halt::from_write)?;
        }
        if self.is_superseded() || self.object.metadata.finalizer_index.is_none() {
            return Err(Halt::Superseded);
        }
        let tracked = self.track_usage(work).await;
        tracked.map_err(|error| {
            Stage::Connect.failed()(Error::new(format!(
                "cannot track ProviderConfig usage: {error}"
            )))
        })
    }

    /// Lets the object go. The stored state goes too, unless the resource is being orphaned.
    pub(super) async fn release(&mut self, drop_state: bool) -> Result<Again, Halt> {
        // What was decided on a stale object must not be final: the user may have paused it or changed its policies.
        self.follow_store();
        // The create may have been recorded since, and the finalizer's write would not notice.
        if self.object.origin() == upjet_core::Origin::Interrupted {
            self.refresh().await.map_err(|error| {
                if error.is_not_found() {
                    Halt::Gone
                } else {
                    Halt::from_write(error)
                }
            })?;
        }
        if self.is_superseded() {
            return Err(Halt::Superseded);
        }
        if drop_state {
            self.delete_stored().await.map_err(Halt::from_write)?;
        }
        match self.remove_finalizer().await {
            Ok(())
                if self.object.metadata.finalizer_index.is_some()
                    && !self.object.metadata.finalizer_applied =>
            {
                Ok(Again::Backoff)
            }
            Err(error) if !error.is_not_found() => Err(Halt::from_write(error)),
            _ => {
                self.drop_usage().await;
                tracing::info!("released the object");
                Err(Halt::Gone)
            }
        }
    }

    /// The object as the target of an owner reference or an event.
    pub(super) fn reference(&self) -> Json {
        let collection = &self.table.collection;
        json!({"apiVersion": collection.api_version(), "kind": collection.kind, "name": self.object.metadata.name, "uid": self.uid})
    }

    pub(super) fn as_controller(&self) -> Json {
        let mut owner = self.reference();
        json_patch::merge(
            &mut owner,
            &json!({"controller": true, "blockOwnerDeletion": true}),
        );
        owner
    }

    async fn apply_finalizers(&mut self, finalizers: &[&str]) -> Result<(), ApiError> {
        let (collection, metadata) = (&self.table.collection, &self.object.metadata);
        // The UID keeps the apply from making the object anew, or from touching its successor.
        let mut applied = json!({
            "apiVersion": collection.api_version(), "kind": collection.kind,
            "metadata": {"name": metadata.name, "uid": metadata.uid, "finalizers": finalizers},
        });
        if let Some(namespace) = &metadata.namespace {
            applied["metadata"]["namespace"] = namespace.as_str().into();
        }
        self.send(Verb::Apply(applied), FINALIZER_MANAGER).await
    }

    async fn remove_finalizer(&mut self) -> Result<(), ApiError> {
        let before = self.object.clone();
        let removed = match before.metadata.finalizer_index {
            _ if before.metadata.finalizer_applied => self.apply_finalizers(&[]).await,
            // An apply removes only what its manager alone owns.
            Some(index) => self.remove_finalizer_at(index).await,
            None => Ok(()),
        };
        // A failed test in a patch has the same code as an admission policy's refusal.
        if removed.as_ref().is_err_and(|error| error.code == Some(422)) {
            self.refresh().await?;
            if self.object.metadata.resource_version != before.metadata.resource_version {
                return Err(ApiError::status(409, "the object has been modified"));
            }
        }
        removed
    }

    async fn remove_finalizer_at(&mut self, index: usize) -> Result<(), ApiError> {
        let path = format!("/metadata/finalizers/{index}");
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": self.uid},
            {"op": "test", "path": path, "value": FINALIZER},
            {"op": "remove", "path": path},
        ]);
        self.send(Verb::Patch(json_patch(patch)), MANAGER).await
    }

    async fn track_usage(&mut self, work: &Work) -> Result<(), ApiError> {
        let (configs, config) = (&self.engine.configs, &work.config);
        let tracked = configs.usage(&self.uid);
        if tracked.as_deref() == Some(config) {
            return Ok(());
        }
        let (collection, namespace) = (
            configs.usage_collection(self.table.scope),
            self.object.metadata.namespace.as_deref(),
        );
        let mut resource = self.reference();
        resource
            .as_object_mut()
            .map(|reference| reference.remove("uid"));
        let mut usage = json!({
            "apiVersion": collection.api_version(), "kind": collection.kind,
            "metadata": {
                "name": self.uid, "namespace": namespace, "ownerReferences": [self.as_controller()],
                "labels": {"crossplane.io/provider-config": label_value(&config.name)},
            },
            "providerConfigRef": {"name": config.name},
            "resourceRef": resource,
        });
        if config.kind != ConfigKind::Legacy {
            usage["providerConfigRef"]["kind"] = config.kind.name().into();
            usage["metadata"]["labels"]["crossplane.io/provider-config-kind"] =
                config.kind.name().into();
        }
        let send = |verb| {
            self.engine
                .api
                .send(collection.request(verb, namespace, &self.uid))
        };
        match send(Verb::Create(usage.clone())).await {
            Err(error) if error.is_conflict() => send(Verb::Merge(usage)).await?,
            reply => reply?,
        };
        configs.set_usage(&self.uid, Some(config.clone()));
        Ok(())
    }

    /// Garbage collection does this too, and is all there is under Crossplane's RBAC, which allows us no delete.
    async fn drop_usage(&self) {
        if self.engine.configs.usage(&self.uid).is_some() {
            let collection = self.engine.configs.usage_collection(self.table.scope);
            let _ = self
                .engine
                .api
                .send(collection.request(
                    Verb::Delete,
                    self.object.metadata.namespace.as_deref(),
                    &self.uid,
                ))
                .await;
        }
    }
}

/// A name can be longer than a label's value.
fn label_value(name: &str) -> &str {
    name[..name.floor_char_boundary(63)].trim_end_matches(['-', '.'])
}
