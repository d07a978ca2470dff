//! The answers to conversion and admission reviews. Nothing here does I/O.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::{Value as Json, json, value::RawValue};
use upjet_core::{Catalog, Error, Kind, Result};

const CONVERSION: (&str, &str) = ("apiextensions.k8s.io/v1", "ConversionReview");
const ADMISSION: (&str, &str) = ("admission.k8s.io/v1", "AdmissionReview");

/// What a request asks for.
#[derive(Clone, Copy)]
pub(crate) enum Task {
    Convert,
    Mutate,
    Validate,
}

/// The kinds that need a webhook, by group and name.
pub(crate) struct Reviewer(HashMap<(String, String), Arc<Kind>>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<R> {
    api_version: String,
    kind: String,
    request: R,
}

#[derive(Deserialize)]
struct ConversionRequest<'a> {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired: String,
    /// A list comes as one review, and only one of its objects is parsed at a time.
    #[serde(borrow)]
    objects: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionRequest {
    uid: String,
    object: Json,
    old_object: Option<Json>,
}

impl Reviewer {
    /// `None` if no kind needs one.
    pub(crate) fn new(catalog: &Catalog) -> Option<Self> {
        let mut kinds = HashMap::new();
        for (kind, scope) in catalog.scoped_kinds() {
            if kind.needs_webhook() {
                let key = (catalog.group(kind, scope), kind.name.clone());
                kinds.insert(key, kind.clone());
            }
        }
        (!kinds.is_empty()).then_some(Self(kinds))
    }

    /// The review that answers `body`. It is an error if `body` is not a review. An object that is
    /// refused or does not convert is reported inside the answer.
    pub(crate) fn answer(&self, task: Task, body: &[u8]) -> Result<String> {
        let ((api_version, kind), response) = match task {
            Task::Convert => (CONVERSION, self.convert_all(request(CONVERSION, body)?)),
            Task::Mutate => (ADMISSION, self.admit(request(ADMISSION, body)?, mutate)),
            Task::Validate => (ADMISSION, self.admit(request(ADMISSION, body)?, validate)),
        };
        Ok(format!(
            r#"{{"apiVersion":"{api_version}","kind":"{kind}","response":{response}}}"#
        ))
    }

    fn convert_all(&self, request: ConversionRequest) -> String {
        let converted: Result<Vec<String>> = request
            .objects
            .iter()
            .map(|object| self.convert(object, &request.desired))
            .collect();
        let uid = Json::from(request.uid);
        match converted {
            Ok(objects) => {
                // The objects are JSON text already, so they are joined and not parsed again.
                let objects = objects.join(",");
                let result = json!({"status": "Success"});
                format!(r#"{{"uid":{uid},"result":{result},"convertedObjects":[{objects}]}}"#)
            }
            Err(error) => {
                let result = json!({"status": "Failure", "message": error.to_string()});
                json!({"uid": uid, "result": result}).to_string()
            }
        }
    }

    fn convert(&self, object: &RawValue, desired: &str) -> Result<String> {
        let object: Json = serde_json::from_str(object.get())?;
        let (kind, group) = self.kind_of(&object)?;
        let subject = format!("{} {}", kind.name, object["metadata"]["name"]);
        let version = desired
            .strip_prefix(&format!("{group}/"))
            .ok_or_else(|| Error::new("that is another group"));
        let converted = version.and_then(|version| catch_panic(|| kind.convert(object, version)));
        converted
            .map(|it| it.to_string())
            .map_err(|error| Error::new(format!("cannot convert {subject} to {desired}: {error}")))
    }

    fn admit(
        &self,
        request: AdmissionRequest,
        rules: fn(&Kind, &AdmissionRequest) -> Result<Json>,
    ) -> String {
        let verdict = self.kind_of(&request.object).and_then(|(kind, group)| {
            if request.object["apiVersion"] != format!("{group}/{}", kind.version) {
                return Err(Error::new(format!(
                    "the rules of {} are for version {}",
                    kind.name, kind.version
                )));
            }
            catch_panic(|| rules(kind, &request))
        });
        let mut response = verdict.unwrap_or_else(|error| {
            let status = json!({"code": 422, "message": error.to_string()});
            json!({"allowed": false, "status": status})
        });
        response["uid"] = request.uid.into();
        response.to_string()
    }

    /// The object's kind and group.
    fn kind_of(&self, object: &Json) -> Result<(&Kind, &str)> {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let name = object["kind"].as_str().unwrap_or_default();
        let group = api_version.split('/').next().unwrap_or_default();
        let found = self.0.get_key_value(&(group.into(), name.into()));
        let unknown = || {
            Error::new(format!(
                "this provider has no webhook for the kind {name:?} in the group {group:?}"
            ))
        };
        found
            .map(|((group, _), kind)| (&**kind, group.as_str()))
            .ok_or_else(unknown)
    }
}

fn request<'a, R: Deserialize<'a>>((api_version, kind): (&str, &str), body: &'a [u8]) -> Result<R> {
    let malformed =
        |cause: String| Error::new(format!("the body is no {kind} of {api_version}: {cause}"));
    let review: Review<R> =
        serde_json::from_slice(body).map_err(|error| malformed(error.to_string()))?;
    if review.api_version != api_version || review.kind != kind {
        return Err(malformed(format!(
            "it is a {:?} of {:?}",
            review.kind, review.api_version
        )));
    }
    Ok(review.request)
}

fn mutate(kind: &Kind, request: &AdmissionRequest) -> Result<Json> {
    let mut object = request.object.clone();
    kind.settings.admission.apply_defaults(&mut object)?;
    let patch = serde_json::to_vec(&json_patch::diff(&request.object, &object))?;
    Ok(json!({"allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(patch)}))
}

fn validate(kind: &Kind, request: &AdmissionRequest) -> Result<Json> {
    kind.settings
        .admission
        .validate(&request.object, request.old_object.as_ref())?;
    Ok(json!({"allowed": true}))
}

/// A panic in an author's code fails one review.
fn catch_panic<T>(code: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(code))
        .unwrap_or_else(|_| Err(Error::new("the provider's code panicked; see its log")))
}
