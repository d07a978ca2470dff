//! The real API server.

use std::time::Duration;

use async_trait::async_trait;
use kube::{
    Resource,
    api::{
        DeleteParams, DynamicObject, GetParams, Patch, PatchParams, PostParams, ValidationDirective,
    },
    core::request,
};

use super::{Api, ApiError, Request, Verb};

const DEADLINE: Duration = Duration::from_secs(30);

pub(crate) struct ClusterApi(pub kube::Client);

#[async_trait]
impl Api for ClusterApi {
    async fn send(&self, request: Request<'_>) -> Result<String, ApiError> {
        // Names come from specs, and one like `../other` must not leave its namespace.
        for name in request.namespace.into_iter().chain([request.name]) {
            if !is_path_segment(name) {
                return Err(ApiError::NotSent(format!("{name:?} is not a valid name")));
            }
        }
        let request = build(request).map_err(|error| ApiError::NotSent(error.to_string()))?;
        match tokio::time::timeout(DEADLINE, self.0.request_text(request)).await {
            // A proxy on the way can say 404 too, and that is no word on the object.
            Ok(Err(kube::Error::Api(status)))
                if status.code == 404 && status.reason != "NotFound" =>
            {
                let message = format!("404 from no API server: {}", status.message);
                Err(ApiError::status(502, message))
            }
            Ok(reply) => Ok(reply?),
            Err(_) => Err(ApiError::NoReply(
                "the API server did not answer within 30s".into(),
            )),
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::status(status.code, status.message),
            other => Self::NoReply(upjet_core::Error::from(other).to_string()),
        }
    }
}

fn is_path_segment(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
    !matches!(name, "" | "." | "..") && name.bytes().all(is_allowed)
}

fn build(request: Request<'_>) -> Result<http::Request<Vec<u8>>, request::Error> {
    let name = request.name;
    let url =
        kube::core::Request::new(DynamicObject::url_path(request.resource, request.namespace));
    let field_manager = Some(request.manager.to_owned());
    let params = PatchParams {
        field_manager,
        // Nobody reads the warnings, and finding them takes the API server a second parse.
        field_validation: Some(ValidationDirective::Ignore),
        ..PatchParams::default()
    };
    match request.verb {
        Verb::Get => url.get(name, &GetParams::default()),
        Verb::Create(body) => {
            let params = PostParams {
                dry_run: false,
                field_manager: params.field_manager,
            };
            url.create(&params, body.to_string().into())
        }
        Verb::DryRunCreate(body) => {
            let params = PostParams {
                dry_run: true,
                field_manager: params.field_manager,
            };
            url.create(&params, body.to_string().into())
        }
        Verb::Merge(body) => url.patch(name, &params, &Patch::Merge(body)),
        Verb::Patch(patch) => url.patch(name, &params, &Patch::Json::<()>(patch)),
        Verb::PatchStatus(patch) => {
            url.patch_subresource("status", name, &params, &Patch::Json::<()>(patch))
        }
        Verb::Apply(body) => url.patch(name, &params.force(), &Patch::Apply(body)),
        Verb::Delete => url.delete(name, &DeleteParams::default()),
    }
}
