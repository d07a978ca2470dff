//! The writes to one object.

use std::time::Duration;

use kube::{
    Client,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};

use crate::{
    ObjectId, Status,
    error::{code, describe},
    prune::Claim,
    set,
    status::{Goal, Verdict, generation_of, uid_of},
    target::{Deletion, Target},
    wait::Next,
};

pub(crate) const FIELD_MANAGER: &str = "upjet-apply";
const RETRY_PAUSES_MS: [u64; 5] = [50, 150, 400, 800, 1600];

/// The result of a write, and what is left to wait for.
pub(crate) struct WriteResult {
    pub verdict: Verdict,
    pub next: Next,
    /// The UID of an object that was applied.
    pub uid: Option<String>,
}

impl From<Verdict> for WriteResult {
    fn from(verdict: Verdict) -> Self {
        let next = if verdict.status == Status::Done {
            Next::Known(verdict.clone())
        } else {
            Next::Skip
        };
        Self {
            verdict,
            next,
            uid: None,
        }
    }
}

pub(crate) struct Writer<'a> {
    pub client: &'a Client,
    pub dry_run: bool,
}

impl Writer<'_> {
    /// `prerequisite_is_new` says that the same input creates the object's Namespace or CRD.
    pub(crate) async fn apply(
        &self,
        target: &Target<'_>,
        owner: Option<&str>,
        prerequisite_is_new: bool,
    ) -> WriteResult {
        let api = target.kind.api(self.client, &target.id);
        let mut params = PatchParams::apply(FIELD_MANAGER)
            .force()
            .validation_strict();
        params.dry_run = self.dry_run;
        let patch = Patch::Apply(body(target, owner));
        // The server takes a moment to serve a CRD's new version (404) or new fields (500).
        let crd_lags = |code| target.defined_here && !self.dry_run && matches!(code, 404 | 500);
        match retry(crd_lags, || api.patch(&target.id.name, &params, &patch)).await {
            Ok(_) if self.dry_run => Verdict::done("would be applied").into(),
            Ok(stored) => applied(target, &json!(stored)),
            Err(error) if self.dry_run && prerequisite_is_new && code(&error) == Some(404) => {
                Verdict::done(
                    "would be applied; it cannot be checked before its Namespace or CRD exists",
                )
                .into()
            }
            Err(error) => {
                let origin = target.manifest.origin();
                let reason = refusal(&target.id, &error);
                Verdict::failed(format!("{origin}: {reason}")).into()
            }
        }
    }

    /// Deletes an object. With a `claim`, it does so only if the set still owns the object, and a
    /// precondition on the resource version makes the check and the deletion atomic.
    pub(crate) async fn remove(
        &self,
        deletion: &Deletion,
        claim: Option<Claim<'_>>,
    ) -> WriteResult {
        let Some(kind) = &deletion.kind else {
            return Verdict::done("gone: the cluster has no such kind").into();
        };
        let api = kind.api(self.client, &deletion.id);
        let name = &deletion.id.name;
        let attempt = || async {
            let live = api.get_metadata(name).await?.metadata;
            if let Some(objection) = claim.and_then(|claim| claim.objection(&live)) {
                return Ok(Verdict::new(Status::Kept, objection).into());
            }
            let preconditions = Preconditions {
                uid: live.uid.clone(),
                resource_version: claim.and(live.resource_version),
            };
            let mut params = DeleteParams::background().preconditions(preconditions);
            params.dry_run = self.dry_run;
            api.delete(name, &params).await?;
            let verdict = Verdict::done(if self.dry_run {
                "would be deleted"
            } else {
                "deletion requested"
            });
            let goal = Goal::Gone {
                uid: live.uid.unwrap_or_default(),
            };
            Ok(WriteResult {
                verdict,
                next: Next::Watch(kind.clone(), goal),
                uid: None,
            })
        };
        retry(|code| code == 409, attempt)
            .await
            .unwrap_or_else(|error| match code(&error) {
                Some(404) => Verdict::done("already gone").into(),
                _ => Verdict::failed(describe(&error)).into(),
            })
    }
}

/// Repeats a request for about three seconds, while it gets no response or a transient status.
async fn retry<T, F>(is_transient: impl Fn(u16) -> bool, request: impl Fn() -> F) -> kube::Result<T>
where
    F: Future<Output = kube::Result<T>>,
{
    for pause in RETRY_PAUSES_MS {
        match request().await {
            Err(error) if code(&error).is_none_or(&is_transient) => {}
            outcome => return outcome,
        }
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
    request().await
}

fn body(target: &Target<'_>, owner: Option<&str>) -> Value {
    let mut body = target.manifest.object().clone();
    let metadata = &mut body["metadata"];
    metadata["namespace"] = json!(target.id.namespace);
    if let Some(annotations) = metadata
        .get_mut("annotations")
        .and_then(Value::as_object_mut)
    {
        // A copy of a set's object is not a member of that set.
        annotations.remove(set::ANNOTATION);
    }
    if let Some(owner) = owner {
        metadata["annotations"][set::ANNOTATION] = owner.into();
    }
    if let Some(metadata) = metadata.as_object_mut() {
        // An exported object has managedFields, which the server refuses in an apply.
        metadata.retain(|key, value| key != "managedFields" && !value.is_null());
    }
    body
}

fn applied(target: &Target<'_>, stored: &Value) -> WriteResult {
    let uid = uid_of(stored).to_owned();
    let goal = Goal::Applied {
        uid: uid.clone(),
        generation: generation_of(stored),
    };
    let verdict = goal.judge(&target.id, target.kind.reports, Some(stored));
    // An object with no spec and no status needs no watch. This spares the caller the right to list
    // Secrets.
    let plain_data =
        verdict.status == Status::Done && stored["status"].is_null() && stored["spec"].is_null();
    let next = if plain_data {
        Next::Known(verdict)
    } else {
        Next::Watch(target.kind.clone(), goal)
    };
    WriteResult {
        verdict: Verdict::done("applied"),
        next,
        uid: Some(uid),
    }
}

/// Why an apply was refused. The server's message can quote values, so for a Secret this gives only
/// the fields at fault.
fn refusal(id: &ObjectId, error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status)
            if id.is_secret() && !matches!(status.code, 401 | 403 | 404 | 409) =>
        {
            let causes = status.details.iter().flat_map(|details| &details.causes);
            let fields: String = causes
                .map(|cause| format!(", {} at {}", cause.reason, cause.field))
                .collect();
            format!(
                "refused with status {}{fields}; \
                 the server's message may quote the Secret, and is withheld",
                status.code
            )
        }
        _ => describe(error),
    }
}
