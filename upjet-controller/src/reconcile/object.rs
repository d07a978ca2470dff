//! The one copy of the object that a reconcile works with, and every write to it.
//!
//! Every write but a bare removal of the finalizer carries the resource version, so a decision
//! that was made on a stale object is never stored.

use std::sync::{Arc, OnceLock};

use json_patch::{Patch, PatchOperation, RemoveOperation, TestOperation, jsonptr::PointerBuf};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value as Json, json};
use upjet_core::{
    Managed,
    managed::{FINALIZER, FINALIZER_MANAGER, Status},
};

use super::exit::WriteError;
use crate::{
    cluster::{
        Cluster,
        api::{Api, MANAGER, Request, Verb},
        objects::{Objects, Source},
    },
    keys::Trigger,
    kinds::ScopedKind,
    lifecycle::record::Annotations,
};

pub(crate) struct ObjectHandle<'a> {
    kind: &'a ScopedKind,
    api: &'a (dyn Api + 'static),
    cache: &'a Objects,
    /// The latest version that this reconcile knows.
    object: Arc<Managed>,
    /// The status of `object`, parsed when it is first needed.
    status: OnceLock<Status>,
    /// The trigger of `object`.
    trigger: Trigger,
    /// The trigger of the version that this reconcile acts on, with our own writes since. If
    /// `object` has another, someone else has changed it.
    handled: Trigger,
    /// The generation of that version.
    generation: i64,
}

impl<'a> ObjectHandle<'a> {
    pub(crate) fn new(kind: &'a ScopedKind, cluster: &'a Cluster, object: Arc<Managed>) -> Self {
        let trigger = Trigger::of(&object);
        Self {
            kind,
            api: &*cluster.api,
            cache: &cluster.objects,
            trigger,
            handled: trigger,
            generation: object.metadata.generation,
            status: OnceLock::new(),
            object,
        }
    }

    pub(crate) fn kind(&self) -> &'a ScopedKind {
        self.kind
    }

    pub(crate) fn get(&self) -> &Arc<Managed> {
        &self.object
    }

    pub(crate) fn uid(&self) -> &str {
        &self.object.metadata.uid
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        self.object.metadata.namespace.as_deref()
    }

    /// The status as it is stored.
    pub(crate) fn status(&self) -> &Status {
        self.status.get_or_init(|| self.object.status())
    }

    pub(super) fn handled(&self) -> Trigger {
        self.handled
    }

    /// The generation that this reconcile acts on.
    pub(super) fn generation(&self) -> i64 {
        self.generation
    }

    /// The reference that makes this object the controller of another.
    pub(super) fn as_controller(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.kind.resource.api_version.clone(),
            kind: self.kind.resource.kind.clone(),
            name: self.object.metadata.name.clone(),
            uid: self.object.metadata.uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }

    /// Takes any later version from the watch, and fails if someone else has changed the object
    /// since this reconcile began.
    pub(super) fn ensure_current(&mut self) -> Result<(), WriteError> {
        self.follow_watch();
        if self.trigger == self.handled {
            Ok(())
        } else {
            Err(WriteError::Stale)
        }
    }

    /// Takes any later version from the watch.
    pub(super) fn follow_watch(&mut self) {
        if let Some(cached) = self.cache.later_than(&self.object) {
            self.replace(cached);
        }
    }

    /// Whether the watch has seen the object deleted.
    pub(super) fn is_gone(&self) -> bool {
        !self.cache.contains(self.uid())
    }

    /// Reads the object from the API server.
    pub(super) async fn refresh(&mut self) -> Result<(), WriteError> {
        self.send(Verb::Get, MANAGER).await
    }

    /// Writes annotations, unless someone else has changed the object. With none, it only proves
    /// that nobody has.
    pub(super) async fn annotate(&mut self, annotations: &Annotations) -> Result<(), WriteError> {
        self.patch(MANAGER, annotations_patch(annotations)).await
    }

    /// Writes annotations to the latest known version, whoever wrote that. This is for the result
    /// of an operation, which holds whatever the spec has become.
    pub(super) async fn annotate_latest(
        &mut self,
        annotations: &Annotations,
    ) -> Result<(), WriteError> {
        self.patch_latest(MANAGER, annotations_patch(annotations))
            .await
    }

    /// Applies a merge patch, unless someone else has changed the object.
    pub(super) async fn patch(
        &mut self,
        manager: &'static str,
        patch: Json,
    ) -> Result<(), WriteError> {
        self.ensure_current()?;
        self.patch_latest(manager, patch).await
    }

    /// Replaces the status of the latest known version.
    pub(super) async fn write_status(&mut self, status: &Status) -> Result<(), WriteError> {
        let version = &self.object.metadata.resource_version;
        self.send(Verb::replace_status(json!(status), Some(version)), MANAGER)
            .await
    }

    pub(super) fn has_finalizer(&self) -> bool {
        self.object.metadata.finalizer_index.is_some()
    }

    /// Adds the finalizer if it is missing, and fails if someone else has changed the object.
    pub(super) async fn add_finalizer(&mut self) -> Result<(), WriteError> {
        if !self.has_finalizer() {
            self.apply(&[FINALIZER], &Annotations::default()).await?;
        }
        self.ensure_current()?;
        if self.has_finalizer() {
            Ok(())
        } else {
            Err(WriteError::Stale)
        }
    }

    /// Writes annotations and adds the finalizer if it is missing, in one request where that can be
    /// done. It fails if someone else has changed the object.
    pub(super) async fn annotate_with_finalizer(
        &mut self,
        annotations: &Annotations,
    ) -> Result<(), WriteError> {
        self.ensure_current()?;
        // An apply cannot remove an annotation that is someone else's.
        if self.has_finalizer() || annotations.remove_any_of(&self.object) {
            self.add_finalizer().await?;
            return self.annotate(annotations).await;
        }
        self.apply(&[FINALIZER], annotations).await?;
        self.count_as_handled();
        Ok(())
    }

    pub(super) async fn remove_finalizer(&mut self) -> Result<(), WriteError> {
        let before = self.object.clone();
        let removed = match before.metadata.finalizer_index {
            None => Ok(()),
            Some(_) if before.metadata.finalizer_applied => {
                self.apply(&[], &Annotations::default()).await
            }
            // An apply removes only what its own manager alone owns.
            Some(index) => self.remove_finalizer_at(index).await,
        };
        // A failed test in a patch gets the same answer as a refusal by an admission policy.
        if let Err(WriteError::Refused(_)) = removed {
            self.refresh().await?;
            if self.object.metadata.resource_version != before.metadata.resource_version {
                return Err(WriteError::Stale);
            }
        }
        removed
    }

    async fn apply(&mut self, finalizers: &[&str], new: &Annotations) -> Result<(), WriteError> {
        let metadata = &self.object.metadata;
        // The UID keeps the apply from making the object anew, or from touching its successor.
        let mut applied = json!({
            "apiVersion": self.kind.resource.api_version,
            "kind": self.kind.resource.kind,
            "metadata": {"name": metadata.name, "uid": metadata.uid, "finalizers": finalizers},
        });
        if let Some(namespace) = self.namespace() {
            applied["metadata"]["namespace"] = namespace.into();
        }
        let annotations = new.to_apply(&self.object);
        if !annotations.is_empty() {
            applied["metadata"]["annotations"] = json!(annotations);
        }
        // A later version may have annotations of this manager, which the apply would remove.
        if !annotations.is_empty() || !finalizers.is_empty() {
            applied["metadata"]["resourceVersion"] = metadata.resource_version.as_str().into();
        }
        self.send(Verb::Apply(applied), FINALIZER_MANAGER).await
    }

    async fn remove_finalizer_at(&mut self, index: usize) -> Result<(), WriteError> {
        let path = PointerBuf::from_tokens(["metadata", "finalizers", &index.to_string()]);
        let patch = Patch(vec![
            PatchOperation::Test(TestOperation {
                path: PointerBuf::from_tokens(["metadata", "uid"]),
                value: self.uid().into(),
            }),
            PatchOperation::Test(TestOperation {
                path: path.clone(),
                value: FINALIZER.into(),
            }),
            PatchOperation::Remove(RemoveOperation { path }),
        ]);
        self.send(Verb::Patch(patch), MANAGER).await
    }

    async fn patch_latest(
        &mut self,
        manager: &'static str,
        mut patch: Json,
    ) -> Result<(), WriteError> {
        let was_current = self.trigger == self.handled;
        patch["metadata"]["resourceVersion"] =
            self.object.metadata.resource_version.as_str().into();
        self.send(Verb::Merge(patch), manager).await?;
        // Our own write is no reason for another reconcile, but someone else's before it still is.
        if was_current {
            self.count_as_handled();
        }
        Ok(())
    }

    fn count_as_handled(&mut self) {
        self.handled = self.trigger;
        self.generation = self.object.metadata.generation;
    }

    async fn send(&mut self, verb: Verb, manager: &'static str) -> Result<(), WriteError> {
        let request = Request::new(
            verb,
            &self.kind.resource,
            self.namespace(),
            &self.object.metadata.name,
        );
        let reply: Managed = self.api.call(Request { manager, ..request }).await?;
        if reply.metadata.uid != self.uid() {
            return Err(WriteError::Gone(
                "the object was deleted and made again".into(),
            ));
        }
        self.replace(Arc::new(reply));
        self.cache.put(self.kind.id, &self.object, Source::Reply);
        Ok(())
    }

    fn replace(&mut self, object: Arc<Managed>) {
        self.trigger = Trigger::of(&object);
        self.object = object;
        self.status = OnceLock::new();
    }
}

pub(super) fn annotations_patch(annotations: &Annotations) -> Json {
    json!({"metadata": {"annotations": annotations}})
}
