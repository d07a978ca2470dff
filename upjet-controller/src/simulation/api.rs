//! The API server as a process sees it: through a network that fails.

use async_trait::async_trait;
use serde_json::Value as Json;
use upjet_core::managed::annotation;

use super::{
    faults::{Call, Fault, Io, Side},
    kinds::KIND,
};
use crate::cluster::api::{Api, ApiError, Request, Verb};

/// Takes away something that the controller relies on, to show that the simulation notices.
#[derive(Clone, Copy, Debug)]
pub(super) enum Sabotage {
    IgnoreResourceVersion,
    DropPendingAnnotation,
    DropStateSecret,
}

#[async_trait]
impl Api for Io {
    async fn send(&self, request: Request<'_>) -> Result<String, ApiError> {
        let call = classify(&request);
        match self.step(call, Side::Before).await {
            Some(Fault::Error) => return Err(ApiError::status(503, "unavailable")),
            Some(_) => return Err(ApiError::NoReply("no route".into())),
            None => {}
        }
        let again = self.world.state().resends.then(|| request.clone());
        let reply = self.serve(call, request);
        match self.step(call, Side::After).await {
            Some(Fault::Error) if let Some(request) = again => self.serve(call, request),
            Some(Fault::Error) => Err(ApiError::status(504, "the request may still be processed")),
            Some(_) => Err(ApiError::NoReply("connection reset".into())),
            None => reply,
        }
    }
}

impl Io {
    fn serve(&self, call: Call, mut request: Request<'_>) -> Result<String, ApiError> {
        let mut state = self.world.state();
        if call != Call::Get {
            state.writes.push(call);
        }
        state.note(format_args!(
            "replica {}: {call:?} {} {}",
            self.replica,
            request.name,
            Body(&request.verb)
        ));
        (state.refusal)(call, &request.verb).map_or(Ok(()), Err)?;
        if let ("Event", Verb::Create(event)) = (request.resource.kind.as_str(), &request.verb) {
            state.check_event(event);
            return Ok(String::new());
        }
        if let (Some(sabotage), Verb::Merge(body) | Verb::Create(body)) =
            (state.sabotage, &mut request.verb)
        {
            sabotage.apply(body);
        }
        let object = self
            .world
            .api
            .serve(request)
            .inspect_err(|error| state.note(format_args!("  refused: {error}")))?;
        let text = serde_json::to_string(&object).expect("plain JSON");
        state.check_write(call, &object, &text);
        if call == Call::WriteObject {
            let name = &object["metadata"]["annotations"][annotation::EXTERNAL_NAME];
            let owns = state.owner == Some(self.replica);
            state.cloud.note_recorded(self.replica, name.as_str(), owns);
        }
        Ok(text)
    }
}

impl Sabotage {
    fn apply(self, body: &mut Json) {
        let (parent, member) = match self {
            Self::IgnoreResourceVersion => ("/metadata", "resourceVersion"),
            Self::DropPendingAnnotation => ("/metadata/annotations", annotation::CREATE_PENDING),
            Self::DropStateSecret => ("/data", upjet_state::SECRET_KEY),
        };
        if let Some(Json::Object(members)) = body.pointer_mut(parent) {
            members.remove(member);
        }
    }
}

fn classify(request: &Request<'_>) -> Call {
    match (request.resource.kind.as_str(), &request.verb) {
        (_, Verb::Get | Verb::DryRunCreate(_)) => Call::Get,
        ("Secret", _) => Call::WriteSecret,
        (KIND, Verb::Merge(_)) => Call::WriteObject,
        (KIND, Verb::PatchStatus(_)) => Call::WriteStatus,
        (KIND, _) => Call::WriteFinalizer,
        _ => Call::WriteOther,
    }
}

/// What a trace shows of a request.
struct Body<'a>(&'a Verb);

impl std::fmt::Display for Body<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            Verb::Create(body) if body["reason"].is_string() => {
                write!(f, "{} {}", body["reason"], body["message"])
            }
            Verb::Create(body) | Verb::Merge(body) | Verb::Apply(body) => {
                write!(f, "{}", body["metadata"])
            }
            Verb::Patch(patch) | Verb::PatchStatus(patch) => write!(f, "{patch}"),
            verb => write!(f, "{verb:?}"),
        }
    }
}
