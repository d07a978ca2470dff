//! The one way in which the controller talks to the API server, so that tests can stand in for it.

mod cluster;
pub(crate) mod memory;

use async_trait::async_trait;
pub(crate) use cluster::ClusterApi;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

/// The field manager of every write that needs no other.
pub(crate) const MANAGER: &str = "upjet";

#[async_trait]
pub(crate) trait Api: Send + Sync {
    /// Sends one request and returns the reply's body. The wait is bounded.
    async fn send(&self, request: Request<'_>) -> Result<String, ApiError>;
}

/// The objects of one kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Collection {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Request<'a> {
    pub verb: Verb,
    pub collection: &'a Collection,
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    pub manager: &'static str,
}

#[derive(Clone, Debug)]
pub(crate) enum Verb {
    Get,
    Create(Json),
    Merge(Json),
    Patch(json_patch::Patch),
    PatchStatus(json_patch::Patch),
    Apply(Json),
    Delete,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ApiError {
    /// The HTTP status; `None` if no reply came, in which case a write may have landed.
    pub code: Option<u16>,
    pub message: String,
}

impl dyn Api {
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        request: Request<'_>,
    ) -> Result<T, ApiError> {
        let body = self.send(request).await?;
        // The parser's own message could quote a Secret.
        serde_json::from_str(&body)
            .map_err(|_| ApiError::lost("the API server's reply does not parse"))
    }
}

impl Collection {
    pub(crate) fn new(group: &str, version: &str, kind: &str, plural: &str) -> Self {
        Self {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            plural: plural.into(),
        }
    }

    pub(crate) fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// The name of the collection's CRD.
    pub(crate) fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    pub(crate) fn request<'a>(
        &'a self,
        verb: Verb,
        namespace: Option<&'a str>,
        name: &'a str,
    ) -> Request<'a> {
        Request {
            verb,
            collection: self,
            namespace,
            name,
            manager: MANAGER,
        }
    }
}

impl Request<'_> {
    pub(crate) fn managed_by(self, manager: &'static str) -> Self {
        Self { manager, ..self }
    }
}

impl ApiError {
    pub(crate) fn status(code: u16, message: impl Into<String>) -> Self {
        Self {
            code: Some(code),
            message: message.into(),
        }
    }

    pub(crate) fn lost(message: impl Into<String>) -> Self {
        Self {
            code: None,
            message: message.into(),
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    pub(crate) fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    /// Whether the same request would be refused again.
    pub(crate) fn is_permanent(&self) -> bool {
        matches!(self.code, Some(400 | 403 | 404 | 413 | 422))
    }
}

/// A JSON patch from its JSON form.
pub(crate) fn json_patch(operations: Json) -> json_patch::Patch {
    serde_json::from_value(operations).expect("our patches are well formed")
}

/// A resource version as a number that orders writes. One that is no number counts as the newest.
pub(crate) fn revision(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or(u64::MAX)
}
