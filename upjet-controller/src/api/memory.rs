//! An API server in memory, with the rules that the reconciler relies on: resource versions, generations,
//! the status subresource and finalizers.

use std::collections::{BTreeMap, VecDeque};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::{Api, ApiError, Collection, Request, Verb};
use crate::engine::Clock;

type Key = (Collection, Option<String>, String);

pub(crate) struct MemoryApi {
    state: Mutex<State>,
    clock: Clock,
}

#[derive(Default)]
struct State {
    objects: BTreeMap<Key, Json>,
    revision: u64,
    changes: VecDeque<Change>,
}

/// What a watch would deliver.
#[derive(Clone)]
pub(crate) struct Change {
    pub collection: Collection,
    pub object: Json,
    pub deleted: bool,
}

impl MemoryApi {
    pub(crate) fn new(clock: Clock) -> Self {
        Self {
            state: Mutex::default(),
            clock,
        }
    }

    /// The oldest change not yet taken.
    pub(crate) fn next_change(&self) -> Option<Change> {
        self.state.lock().changes.pop_front()
    }

    /// Every object that `wanted` accepts the collection of.
    pub(crate) fn list(&self, wanted: impl Fn(&Collection) -> bool) -> Vec<(Collection, Json)> {
        let state = self.state.lock();
        state
            .objects
            .iter()
            .filter(|(key, _)| wanted(&key.0))
            .map(|(key, object)| (key.0.clone(), object.clone()))
            .collect()
    }

    pub(crate) fn serve(&self, request: Request<'_>) -> Result<Json, ApiError> {
        let key = (
            request.collection.clone(),
            request.namespace.map(str::to_owned),
            request.name.to_owned(),
        );
        let mut state = self.state.lock();
        let now = || Json::from((self.clock)().to_string());
        let new = match (state.objects.get(&key), request.verb) {
            (None, Verb::Create(mut object)) => {
                let uid = format!("uid-{}", state.revision);
                json_patch::merge(
                    &mut object["metadata"],
                    &json!({"uid": uid, "generation": 1, "creationTimestamp": now()}),
                );
                object
            }
            (None, _) => {
                return Err(ApiError::status(
                    404,
                    format!("{} {:?} not found", key.0.plural, key.2),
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
        Ok(state.commit(key, new))
    }
}

#[async_trait]
impl Api for MemoryApi {
    async fn send(&self, request: Request<'_>) -> Result<String, ApiError> {
        self.serve(request).map(|object| object.to_string())
    }
}

impl State {
    fn commit(&mut self, key: Key, mut object: Json) -> Json {
        self.revision += 1;
        object["metadata"]["resourceVersion"] = self.revision.to_string().into();
        let deleted = object["metadata"]["deletionTimestamp"].is_string()
            && object["metadata"]["finalizers"][0].is_null();
        self.changes.push_back(Change {
            collection: key.0.clone(),
            object: object.clone(),
            deleted,
        });
        if deleted {
            self.objects.remove(&key)
        } else {
            self.objects.insert(key, object.clone())
        };
        object
    }
}

fn edit(old: &Json, verb: Verb, manager: &str, now: impl Fn() -> Json) -> Result<Json, ApiError> {
    let mut new = old.clone();
    let deleting = old["metadata"]["deletionTimestamp"].is_string();
    match verb {
        Verb::Get => {}
        Verb::Create(_) => return Err(ApiError::status(409, "already exists")),
        Verb::Merge(patch) => json_patch::merge(&mut new, &patch),
        Verb::Patch(patch) | Verb::PatchStatus(patch) => {
            json_patch::patch(&mut new, &patch)
                .map_err(|error| ApiError::status(422, error.to_string()))?;
        }
        Verb::Apply(applied) if applied["metadata"]["uid"] != old["metadata"]["uid"] => {
            return Err(ApiError::status(409, "uid mismatch"));
        }
        Verb::Apply(applied) => apply_finalizers(
            &mut new["metadata"],
            &applied["metadata"]["finalizers"],
            manager,
        ),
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

/// Server-side apply, for one manager and the one field that the controller applies.
fn apply_finalizers(metadata: &mut Json, applied: &Json, manager: &str) {
    let items = |list: &Json| list.as_array().cloned().unwrap_or_default();
    let owned = &metadata["managedFields"][0]["fieldsV1"]["f:metadata"]["f:finalizers"];
    let (mut finalizers, applied) = (items(&metadata["finalizers"]), items(applied));
    finalizers.retain(|item| owned.get(format!("v:{item}")).is_none() && !applied.contains(item));
    let owned: Json = applied
        .iter()
        .map(|item| (format!("v:{item}"), json!({})))
        .collect();
    metadata["finalizers"] = finalizers.into_iter().chain(applied).collect();
    metadata["managedFields"] = json!([{"manager": manager, "operation": "Apply", "fieldsV1": {"f:metadata": {"f:finalizers": owned}}}]);
}
