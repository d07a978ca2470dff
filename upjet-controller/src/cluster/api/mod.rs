//! The one way in which the controller talks to the API server, so that tests can stand in for it.

pub(crate) mod in_memory;
mod real;

use async_trait::async_trait;
use json_patch::{AddOperation, Patch, PatchOperation, ReplaceOperation, jsonptr::PointerBuf};
use kube::core::ApiResource;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

pub(crate) use self::real::ClusterApi;

/// The field manager of every write that needs no other.
pub(crate) const MANAGER: &str = "upjet";
/// The API server passes on etcd's refusal of a large object as an internal error of its own.
const TOO_LARGE: [&str; 2] = [
    "etcdserver: request is too large",
    "trying to send message larger than max",
];

#[async_trait]
pub(crate) trait Api: Send + Sync {
    /// Sends one request and returns the reply's body. The wait is bounded.
    async fn send(&self, request: Request<'_>) -> Result<String, ApiError>;
}

/// A request about one object.
#[derive(Clone, Debug)]
pub(crate) struct Request<'a> {
    pub verb: Verb,
    pub resource: &'a ApiResource,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    pub manager: &'static str,
}

#[derive(Clone, Debug)]
pub(crate) enum Verb {
    Get,
    Create(Json),
    /// A create that is checked and not stored.
    DryRunCreate(Json),
    Merge(Json),
    Patch(Patch),
    PatchStatus(Patch),
    Apply(Json),
    Delete,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ApiError {
    /// The API server answered with this HTTP status.
    #[error("{message}")]
    Status { code: u16, message: String },
    /// No answer came, so a write may have landed.
    #[error("{0}")]
    NoReply(String),
    /// The request is one that we do not send.
    #[error("{0}")]
    NotSent(String),
}

impl dyn Api {
    /// Sends one request and parses the reply.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        request: Request<'_>,
    ) -> Result<T, ApiError> {
        let body = self.send(request).await?;
        // The parser's own message could quote a Secret.
        serde_json::from_str(&body)
            .map_err(|_| ApiError::NoReply("the API server's reply does not parse".into()))
    }
}

impl<'a> Request<'a> {
    pub(crate) fn new(
        verb: Verb,
        resource: &'a ApiResource,
        namespace: Option<&'a str>,
        name: &'a str,
    ) -> Self {
        Self {
            verb,
            resource,
            namespace,
            name,
            manager: MANAGER,
        }
    }
}

impl Verb {
    /// Replaces the whole status, and if a `resource_version` is given, only of that version.
    pub(crate) fn replace_status(status: Json, resource_version: Option<&str>) -> Self {
        let mut operations = Vec::new();
        if let Some(version) = resource_version {
            operations.push(PatchOperation::Replace(ReplaceOperation {
                path: PointerBuf::from_tokens(["metadata", "resourceVersion"]),
                value: version.into(),
            }));
        }
        operations.push(set_member("status", status));
        Self::PatchStatus(Patch(operations))
    }
}

/// The operation that sets a top-level member of an object, whether or not it has one.
pub(crate) fn set_member(name: &str, value: Json) -> PatchOperation {
    PatchOperation::Add(AddOperation {
        path: PointerBuf::from_tokens([name]),
        value,
    })
}

impl ApiError {
    pub(crate) fn status(code: u16, message: impl Into<String>) -> Self {
        Self::Status {
            code,
            message: message.into(),
        }
    }

    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            Self::NoReply(_) | Self::NotSent(_) => None,
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// Whether the same request would fail again.
    pub(crate) fn is_permanent(&self) -> bool {
        match self {
            Self::Status {
                code: 400 | 403 | 404 | 413 | 422,
                ..
            }
            | Self::NotSent(_) => true,
            Self::Status { message, .. } => TOO_LARGE.iter().any(|words| message.contains(words)),
            Self::NoReply(_) => false,
        }
    }
}

/// A resource version as a number that orders writes. One that is no number counts as the newest.
pub(crate) fn revision(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or(u64::MAX)
}
