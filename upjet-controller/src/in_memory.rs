//! The real reconciler over an API server in memory, for examples and quick tests.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use upjet_core::{Error, Result, Scope};

use crate::{
    Options, Served,
    api::{
        Collection, Verb,
        memory::{Change, MemoryApi},
    },
    configs::{Config, ConfigKind, Usage},
    engine::Engine,
    schedule::{Next, Priority},
};

/// A controller that needs no cluster. Nothing validates manifests against CRDs, and nothing happens on a timer:
/// [`settle`](Self::settle) stands for a poll.
///
/// It starts with provider configs named `default` that have no credentials.
pub struct InMemory {
    engine: Engine,
    api: Arc<MemoryApi>,
}

impl InMemory {
    /// A controller for `served`, and an empty cluster.
    #[doc(hidden)]
    pub fn new(served: Served) -> Self {
        let api = Arc::new(MemoryApi::new(Arc::new(jiff::Timestamp::now)));
        let options = Options {
            max_reconcile_rate: 1_000_000,
            ..Options::default()
        };
        let engine = Engine::new(served, options, "default".into(), api.clone());
        for kind in [ConfigKind::Legacy, ConfigKind::Shared] {
            let config = json!({"metadata": {"name": "default"}, "spec": {"credentials": {"source": "None"}}});
            api.serve(engine.configs.collection(kind).request(
                Verb::Create(config),
                None,
                "default",
            ))
            .expect("the cluster is empty");
        }
        Self { engine, api }
    }

    /// Creates a managed resource, provider config or Secret, or replaces its spec and merges the rest.
    pub fn apply(&self, mut manifest: Json) -> Result<()> {
        let is_its = |collection: &&Collection| {
            manifest["kind"] == collection.kind
                && manifest["apiVersion"] == collection.api_version()
        };
        let collection = self.collections().find(is_its);
        let collection = collection.ok_or_else(|| {
            Error::new(format!(
                "{} of {} is not served",
                manifest["kind"], manifest["apiVersion"]
            ))
        })?;
        let metadata = manifest["metadata"].clone();
        let name = metadata["name"]
            .as_str()
            .ok_or_else(|| Error::new("metadata.name is missing"))?;
        let send = |verb| {
            self.api
                .serve(collection.request(verb, metadata["namespace"].as_str(), name))
        };
        manifest = crate::secrets::fold_string_data(manifest);
        if send(Verb::Create(manifest.clone())).is_err() {
            let spec = manifest
                .as_object_mut()
                .and_then(|members| members.remove("spec"));
            send(Verb::Merge(manifest))?;
            spec.map(|spec| {
                send(Verb::Patch(crate::api::json_patch(
                    json!([{"op": "add", "path": "/spec", "value": spec}]),
                )))
            })
            .transpose()?;
        }
        Ok(())
    }

    /// Reconciles every object, and goes on until nothing more is due at once.
    pub async fn settle(&self) {
        let known: Vec<_> = self
            .engine
            .store
            .lock()
            .entries()
            .map(|(uid, _)| uid.clone())
            .collect();
        self.engine.queue.edit(|schedule| {
            known
                .iter()
                .for_each(|uid| schedule.wake(uid, Priority::Poll))
        });
        loop {
            std::iter::from_fn(|| self.api.next_change())
                .for_each(|change| self.engine.deliver(&change));
            let Next::Run(uid) = self.engine.queue.try_next() else {
                return;
            };
            self.engine.reconcile(uid).await;
        }
    }

    /// The object of this kind and name, in any namespace.
    pub fn get(&self, kind: &str, name: &str) -> Option<Json> {
        self.find(kind, name).map(|(_, object)| object)
    }

    /// Asks for the deletion of the object of this kind and name, if there is one.
    pub fn delete(&self, kind: &str, name: &str) {
        if let Some((collection, object)) = self.find(kind, name) {
            _ = self.api.serve(collection.request(
                Verb::Delete,
                object["metadata"]["namespace"].as_str(),
                name,
            ));
        }
    }

    /// Every event so far as `Reason: message`, oldest first.
    pub fn events(&self) -> Vec<String> {
        let mut events = self
            .api
            .list(|collection| *collection == self.engine.events);
        events.sort_by_key(|(_, event)| {
            event["metadata"]["resourceVersion"]
                .as_str()
                .map(crate::api::revision)
        });
        let text = |json: &Json| json.as_str().unwrap_or_default().to_owned();
        events
            .iter()
            .map(|(_, event)| format!("{}: {}", text(&event["reason"]), text(&event["message"])))
            .collect()
    }

    fn find(&self, kind: &str, name: &str) -> Option<(Collection, Json)> {
        self.api
            .list(|collection| collection.kind == kind)
            .into_iter()
            .find(|(_, object)| object["metadata"]["name"] == name)
    }

    fn collections(&self) -> impl Iterator<Item = &Collection> {
        let configs = ConfigKind::ALL.map(|kind| self.engine.configs.collection(kind));
        self.engine
            .tables
            .iter()
            .map(|table| &table.collection)
            .chain(configs)
            .chain([&self.engine.secrets.collection])
    }
}

impl Engine {
    /// Takes in a change of the in-memory API server, as a watch would.
    pub(crate) fn deliver(
        &self,
        Change {
            collection,
            object,
            deleted,
        }: &Change,
    ) {
        fn decode<T: DeserializeOwned>(object: &Json) -> Option<T> {
            serde_json::from_str(&object.to_string()).ok()
        }
        let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default();
        if let Some(table) = self
            .tables
            .iter()
            .find(|table| table.collection == *collection)
        {
            match decode(object) {
                Some(object) if !deleted => self.object_seen(table.id, object),
                _ => self.object_gone(field("uid")),
            }
        } else if *collection == self.secrets.collection {
            self.secrets
                .announce(field("namespace"), field("name"), field("resourceVersion"));
        } else if let Some(kind) = ConfigKind::ALL
            .into_iter()
            .find(|kind| self.configs.collection(*kind) == collection)
        {
            match decode::<Config>(object) {
                Some(config) if *deleted => self.config_gone(&config.key(kind)),
                Some(config) => self.config_seen(kind, config),
                None => {}
            }
        } else if Scope::ALL
            .into_iter()
            .any(|scope| self.configs.usage_collection(scope) == collection)
        {
            self.configs.set_usage(
                field("name"),
                decode::<Usage>(object)
                    .filter(|_| !deleted)
                    .and_then(|usage| usage.key()),
            );
        }
    }
}
