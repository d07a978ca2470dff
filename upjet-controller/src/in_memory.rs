//! The real reconciler over an API server in memory, for examples and quick tests.

use std::{sync::Arc, time::Duration};

use json_patch::Patch;
use kube::core::ApiResource;
use kube_runtime::watcher::Event;
use serde_json::{Value as Json, json};
use upjet_core::{Error, Result, Scope};

use crate::{
    clock::Clock,
    cluster::{
        api::{
            Request, Verb,
            in_memory::{InMemoryApi, WatchEvent},
            revision, set_member,
        },
        indexes::{ConfigIndex, Index, Indexer, ObjectIndex, SecretIndex, UsageIndex},
        provider_configs::ConfigKind,
        secrets::fold_string_data,
    },
    controller::{Controller, Environment},
    options::Options,
    scheduler::{Next, Priority},
    served::Served,
};

/// How often [`InMemory::settle`] reconciles for each object, on average, before it gives up on
/// objects that keep waking each other.
const MAX_RECONCILES_PER_OBJECT: usize = 1000;

/// A controller that needs no cluster. Nothing validates manifests against CRDs, and nothing
/// happens on a timer: [`settle`](Self::settle) stands for a poll.
///
/// It starts with provider configs named `default` that have no credentials.
pub struct InMemory {
    controller: Controller,
    api: Arc<InMemoryApi>,
}

impl InMemory {
    /// A controller for `served`, and an empty cluster.
    pub fn new(served: Served) -> Self {
        let api = Arc::new(InMemoryApi::new(Clock::system()));
        let options = Options {
            max_reconcile_rate: 1_000_000,
            ..Options::default()
        };
        // Nothing here happens on a timer, and all deletions are known before `settle` begins.
        let environment = Environment {
            deletion_settling: Duration::ZERO,
            ..Environment::new(api.clone(), "default")
        };
        let controller = Controller::new(served, options, environment);
        for kind in [ConfigKind::Legacy, ConfigKind::Shared] {
            let config = json!({"metadata": {"name": "default"}, "spec": {"credentials": {"source": "None"}}});
            let resource = controller.cluster.configs.resource(kind);
            api.serve(Request::new(
                Verb::Create(config),
                resource,
                None,
                "default",
            ))
            .expect("the cluster is empty");
        }
        Self { controller, api }
    }

    /// Creates a managed resource, provider config or Secret, or replaces its spec and merges the
    /// rest.
    pub fn apply(&self, manifest: Json) -> Result<()> {
        let kind = &manifest["kind"];
        let api_version = &manifest["apiVersion"];
        let is_its = |resource: &&ApiResource| {
            *kind == resource.kind && *api_version == resource.api_version
        };
        let Some(resource) = self.resources().find(is_its) else {
            return Err(Error::new(format!("{kind} of {api_version} is not served")));
        };
        let metadata = manifest["metadata"].clone();
        let name = metadata["name"]
            .as_str()
            .ok_or_else(|| Error::new("metadata.name is missing"))?;
        let send = |verb| {
            self.api.serve(Request::new(
                verb,
                resource,
                metadata["namespace"].as_str(),
                name,
            ))
        };

        let mut manifest = fold_string_data(manifest);
        if send(Verb::Create(manifest.clone())).is_ok() {
            return Ok(());
        }
        let spec = manifest
            .as_object_mut()
            .and_then(|members| members.remove("spec"));
        send(Verb::Merge(manifest))?;
        if let Some(spec) = spec {
            send(Verb::Patch(Patch(vec![set_member("spec", spec)])))?;
        }
        Ok(())
    }

    /// Reconciles every object, and goes on until nothing more is due at once.
    pub async fn settle(&self) {
        let Controller {
            kinds,
            cluster,
            scheduler,
            reconciler,
            ..
        } = &self.controller;
        self.deliver_events();
        let uids: Vec<_> = kinds
            .iter()
            .flat_map(|kind| cluster.objects.uids_of(kind.id))
            .collect();
        scheduler.wake(&uids, Priority::Poll);
        for _ in 0..uids.len() * MAX_RECONCILES_PER_OBJECT {
            let Next::Run(uid) = scheduler.try_next() else {
                return;
            };
            reconciler.reconcile(uid).await;
            self.deliver_events();
        }
    }

    /// The object of this kind and name, in any namespace.
    pub fn get(&self, kind: &str, name: &str) -> Option<Json> {
        self.find(kind, name).map(|(_, object)| object)
    }

    /// Asks for the deletion of the object of this kind and name, if there is one.
    pub fn delete(&self, kind: &str, name: &str) {
        let Some((group, object)) = self.find(kind, name) else {
            return;
        };
        if let Some(resource) = self
            .resources()
            .find(|resource| resource.group == group && resource.kind == kind)
        {
            let namespace = object["metadata"]["namespace"].as_str();
            let _just_found = self
                .api
                .serve(Request::new(Verb::Delete, resource, namespace, name));
        }
    }

    /// Every event so far as `Reason: message`, oldest first.
    pub fn events(&self) -> Vec<String> {
        let mut events = self.api.list("Event");
        events.retain(|(group, _)| group.is_empty());
        events
            .sort_by_key(|(_, event)| event["metadata"]["resourceVersion"].as_str().map(revision));
        let line = |event: &Json| {
            let reason = event["reason"].as_str().unwrap_or_default();
            format!(
                "{reason}: {}",
                event["message"].as_str().unwrap_or_default()
            )
        };
        events.iter().map(|(_, event)| line(event)).collect()
    }

    fn find(&self, kind: &str, name: &str) -> Option<(String, Json)> {
        self.api
            .list(kind)
            .into_iter()
            .find(|(_, object)| object["metadata"]["name"] == name)
    }

    fn resources(&self) -> impl Iterator<Item = &ApiResource> {
        let Controller { kinds, cluster, .. } = &self.controller;
        let configs = ConfigKind::ALL.map(|kind| cluster.configs.resource(kind));
        let managed = kinds.iter().map(|kind| &kind.resource);
        managed.chain(configs).chain([cluster.secrets.resource()])
    }

    fn deliver_events(&self) {
        while let Some(event) = self.api.next_event() {
            deliver(&self.controller, &event);
        }
    }
}

/// Hands an event of the in-memory API server to the cache that a watch would hand it to.
pub(crate) fn deliver(controller: &Controller, event: &WatchEvent) {
    let Controller {
        kinds,
        cluster,
        scheduler,
        ..
    } = controller;
    let configs = &cluster.configs;
    let resource = &event.resource;
    if let Some(kind) = kinds.iter().find(|kind| kind.resource == *resource) {
        deliver_to(
            ObjectIndex::new(&cluster.objects, scheduler, kind.id),
            event,
        );
    } else if resource == cluster.secrets.resource() {
        deliver_to(SecretIndex(&cluster.secrets), event);
    } else if let Some(kind) = ConfigKind::ALL
        .into_iter()
        .find(|kind| configs.resource(*kind) == resource)
    {
        deliver_to(ConfigIndex(configs, kind), event);
    } else if let Some(scope) = Scope::ALL
        .into_iter()
        .find(|scope| configs.usage_resource(*scope) == resource)
    {
        deliver_to(UsageIndex(configs, scope), event);
    }
}

fn deliver_to(index: impl Index, event: &WatchEvent) {
    // An object keeps its spec and status as text, so it can be read only from text.
    if let Ok(item) = serde_json::from_str(&event.object.to_string()) {
        Indexer::new(index).handle(if event.deleted {
            Event::Delete(item)
        } else {
            Event::Apply(item)
        });
    }
}
