//! An API server in memory, with the rules that the reconciler relies on: resource versions,
//! generations, the status subresource and finalizers.

use std::collections::{BTreeMap, VecDeque};

use async_trait::async_trait;
use kube::core::ApiResource;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::{Api, ApiError, Request, Verb};
use crate::clock::Clock;

pub(crate) struct InMemoryApi {
    state: Mutex<State>,
    clock: Clock,
}

#[derive(Default)]
struct State {
    objects: BTreeMap<Key, Json>,
    revision: u64,
    events: VecDeque<WatchEvent>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    group: String,
    kind: String,
    namespace: Option<String>,
    name: String,
}

/// What a watch would deliver.
#[derive(Clone)]
pub(crate) struct WatchEvent {
    pub resource: ApiResource,
    pub object: Json,
    pub deleted: bool,
}

impl InMemoryApi {
    pub(crate) fn new(clock: Clock) -> Self {
        Self {
            state: Mutex::default(),
            clock,
        }
    }

    /// The oldest event that has not been taken yet.
    pub(crate) fn next_event(&self) -> Option<WatchEvent> {
        self.state.lock().events.pop_front()
    }

    /// Every object of this kind, with its API group.
    pub(crate) fn list(&self, kind: &str) -> Vec<(String, Json)> {
        let state = self.state.lock();
        let objects = state.objects.iter().filter(|(key, _)| key.kind == kind);
        objects
            .map(|(key, object)| (key.group.clone(), object.clone()))
            .collect()
    }

    pub(crate) fn serve(&self, request: Request<'_>) -> Result<Json, ApiError> {
        let resource = request.resource;
        let key = Key {
            group: resource.group.clone(),
            kind: resource.kind.clone(),
            namespace: request.namespace.map(str::to_owned),
            name: request.name.to_owned(),
        };
        let mut state = self.state.lock();
        let now = || Json::from(self.clock.now().to_string());
        let new = match (state.objects.get(&key), request.verb) {
            (None, Verb::Create(mut object)) => {
                let metadata = &mut object["metadata"];
                metadata["uid"] = format!("uid-{}", state.revision).into();
                metadata["generation"] = 1.into();
                metadata["creationTimestamp"] = now();
                object
            }
            (None, Verb::DryRunCreate(object)) => return Ok(object),
            (None, _) => {
                return Err(ApiError::status(
                    404,
                    format!("{} {:?} not found", resource.plural, key.name),
                ));
            }
            (Some(old), Verb::Get) => return Ok(old.clone()),
            (Some(old), verb) => {
                let new = edit(old, verb, request.manager, now)?;
                if new == *old {
                    return Ok(new);
                }
                new
            }
        };
        Ok(state.commit(resource, key, new))
    }
}

#[async_trait]
impl Api for InMemoryApi {
    async fn send(&self, request: Request<'_>) -> Result<String, ApiError> {
        self.serve(request).map(|object| object.to_string())
    }
}

impl State {
    fn commit(&mut self, resource: &ApiResource, key: Key, mut object: Json) -> Json {
        self.revision += 1;
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = self.revision.to_string().into();
        let metadata = &*metadata;
        let deleted =
            metadata["deletionTimestamp"].is_string() && metadata["finalizers"][0].is_null();
        self.events.push_back(WatchEvent {
            resource: resource.clone(),
            object: object.clone(),
            deleted,
        });
        if deleted {
            self.objects.remove(&key);
        } else {
            self.objects.insert(key, object.clone());
        }
        object
    }
}

fn edit(old: &Json, verb: Verb, manager: &str, now: impl Fn() -> Json) -> Result<Json, ApiError> {
    let mut new = old.clone();
    let deleting = old["metadata"]["deletionTimestamp"].is_string();
    match verb {
        Verb::Get => {}
        Verb::Create(_) | Verb::DryRunCreate(_) => {
            return Err(ApiError::status(409, "already exists"));
        }
        Verb::Merge(patch) => {
            json_patch::merge(&mut new, &patch);
            disown_changed_annotations(&mut new, old);
        }
        Verb::Patch(patch) | Verb::PatchStatus(patch) => {
            json_patch::patch(&mut new, &patch)
                .map_err(|error| ApiError::status(422, error.to_string()))?;
        }
        Verb::Apply(applied) if applied["metadata"]["uid"] != old["metadata"]["uid"] => {
            return Err(ApiError::status(409, "uid mismatch"));
        }
        Verb::Apply(applied) => apply(&mut new["metadata"], &applied["metadata"], manager),
        Verb::Delete if deleting => {}
        Verb::Delete => new["metadata"]["deletionTimestamp"] = now(),
    }
    let finalizers = |object: &Json| {
        object["metadata"]["finalizers"]
            .as_array()
            .map_or(0, Vec::len)
    };
    if new["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"] {
        return Err(ApiError::status(409, "the object has been modified"));
    }
    if deleting && finalizers(&new) > finalizers(old) {
        return Err(ApiError::status(
            422,
            "no new finalizers can be added if the object is being deleted",
        ));
    }
    if new["spec"] != old["spec"]
        || new["metadata"]["deletionTimestamp"] != old["metadata"]["deletionTimestamp"]
    {
        new["metadata"]["generation"] =
            (old["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
    }
    Ok(new)
}

/// Server-side apply, for one manager and the metadata that the controller applies.
fn apply(metadata: &mut Json, applied: &Json, manager: &str) {
    if applied["resourceVersion"].is_string() {
        metadata["resourceVersion"] = applied["resourceVersion"].clone();
    }
    let earlier = metadata["managedFields"][0]["fieldsV1"]["f:metadata"]["f:annotations"].clone();
    if let Some(annotations) = metadata
        .get_mut("annotations")
        .and_then(Json::as_object_mut)
    {
        annotations.retain(|name, _| earlier.get(format!("f:{name}")).is_none());
    }
    let mut owned_annotations = json!({});
    for (name, value) in applied["annotations"].as_object().into_iter().flatten() {
        metadata["annotations"][name] = value.clone();
        owned_annotations[format!("f:{name}")] = json!({});
    }
    let items = |list: &Json| list.as_array().cloned().unwrap_or_default();
    let owned = &metadata["managedFields"][0]["fieldsV1"]["f:metadata"]["f:finalizers"];
    let applied = items(&applied["finalizers"]);
    let mut finalizers = items(&metadata["finalizers"]);
    finalizers.retain(|item| owned.get(format!("v:{item}")).is_none() && !applied.contains(item));
    let owned: Json = applied
        .iter()
        .map(|item| (format!("v:{item}"), json!({})))
        .collect();
    metadata["finalizers"] = finalizers.into_iter().chain(applied).collect();
    metadata["managedFields"] = json!([{
        "manager": manager,
        "operation": "Apply",
        "fieldsV1": {"f:metadata": {"f:finalizers": owned, "f:annotations": owned_annotations}},
    }]);
}

/// Whoever changes an applied annotation takes it from the manager that applied it.
fn disown_changed_annotations(new: &mut Json, old: &Json) {
    let now = new["metadata"]["annotations"].clone();
    let owned = new.pointer_mut("/metadata/managedFields/0/fieldsV1/f:metadata/f:annotations");
    if let Some(Json::Object(owned)) = owned {
        owned.retain(|field, _| {
            let name = field.trim_start_matches("f:");
            now[name] == old["metadata"]["annotations"][name]
        });
    }
}
