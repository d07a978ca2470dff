//! The real API server.

use std::time::Duration;

use async_trait::async_trait;
use kube::{
    api::{DeleteParams, GetParams, Patch, PatchParams, PostParams},
    core::request,
};

use super::{Api, ApiError, Request, Verb};

const DEADLINE: Duration = Duration::from_secs(30);
const TOO_LARGE: [&str; 2] = [
    "etcdserver: request is too large",
    "trying to send message larger than max",
];

pub(crate) struct ClusterApi(pub kube::Client);

#[async_trait]
impl Api for ClusterApi {
    async fn send(&self, request: Request<'_>) -> Result<String, ApiError> {
        // Names come from specs, and one like `../other` must not leave its namespace.
        let is_segment = |name: &str| {
            !matches!(name, "" | "." | "..")
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
        };
        if let Some(name) = request
            .namespace
            .into_iter()
            .chain([request.name])
            .find(|name| !is_segment(name))
        {
            return Err(ApiError::status(
                400,
                format!("{name:?} is not a valid name"),
            ));
        }
        let request = build(request).map_err(|error| ApiError::status(400, error.to_string()))?;
        let reply = tokio::time::timeout(DEADLINE, self.0.request_text(request)).await;
        Ok(reply.map_err(|_| ApiError::lost("the API server did not answer within 30s"))??)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            // The API server passes on etcd's refusal of a large object as an error of its own.
            kube::Error::Api(status)
                if TOO_LARGE.iter().any(|words| status.message.contains(words)) =>
            {
                Self::status(413, status.message)
            }
            kube::Error::Api(status) => Self::status(status.code, status.message),
            other => Self::lost(upjet_core::Error::from(other).to_string()),
        }
    }
}

fn build(
    Request {
        verb,
        collection,
        namespace,
        name,
        manager,
    }: Request<'_>,
) -> Result<http::Request<Vec<u8>>, request::Error> {
    let root = if collection.group.is_empty() {
        "api"
    } else {
        "apis"
    };
    let scope = namespace
        .map(|namespace| format!("namespaces/{namespace}/"))
        .unwrap_or_default();
    let url = kube::core::Request::new(format!(
        "/{root}/{}/{scope}{}",
        collection.api_version(),
        collection.plural
    ));
    let params = PatchParams {
        field_manager: Some(manager.into()),
        ..PatchParams::default()
    };
    match verb {
        Verb::Get => url.get(name, &GetParams::default()),
        Verb::Create(body) => url.create(
            &PostParams {
                dry_run: false,
                field_manager: params.field_manager,
            },
            body.to_string().into(),
        ),
        Verb::Merge(body) => url.patch(name, &params, &Patch::Merge(body)),
        Verb::Patch(patch) => url.patch(name, &params, &Patch::Json::<()>(patch)),
        Verb::PatchStatus(patch) => {
            url.patch_subresource("status", name, &params, &Patch::Json::<()>(patch))
        }
        Verb::Apply(body) => url.patch(name, &params.force(), &Patch::Apply(body)),
        Verb::Delete => url.delete(name, &DeleteParams::default()),
    }
}
