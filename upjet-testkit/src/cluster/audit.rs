//! What the controller under test has asked of the API server.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, access};
use crate::{Mark, Result, journal};

pub(super) const LOG: &str = "audit.log";

/// Records everyone but the test itself and the control plane.
pub(super) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [
            {"level": "None", "users": [access::TEST_USER, access::MANAGER_USER, "system:apiserver"]},
            {"level": "Metadata"},
        ],
    })
}

/// A finished request to the API server. A part that it does not have is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Request {
    /// The Kubernetes verb, such as `list` or `patch`.
    pub verb: String,
    /// The plural, such as `secrets`.
    pub resource: String,
    /// Such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// `controller`, or a ServiceAccount's user name.
    pub user: String,
    /// The HTTP status of the response.
    pub code: u16,
    /// The path and query.
    pub uri: String,
}

impl Request {
    /// Whether it asked for a change, granted or not.
    pub fn is_write(&self) -> bool {
        matches!(
            &*self.verb,
            "create" | "update" | "patch" | "delete" | "deletecollection"
        )
    }

    fn from_event(event: &Value) -> Self {
        let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
        let target = &event["objectRef"];
        Self {
            verb: text(&event["verb"]),
            resource: text(&target["resource"]),
            subresource: text(&target["subresource"]),
            namespace: text(&target["namespace"]),
            name: text(&target["name"]),
            user: text(&event["user"]["username"]),
            code: u16::deserialize(&event["responseStatus"]["code"]).unwrap_or_default(),
            uri: text(&event["requestURI"]),
        }
    }
}

impl Cluster {
    /// The present end of the audit log.
    pub fn mark(&self) -> Mark {
        journal::mark(&self.dir.path().join(LOG))
    }

    /// The controller's requests since `mark`, oldest first. A watch appears when it ends.
    pub fn requests_since(&self, mark: Mark) -> Result<Vec<Request>> {
        Ok(journal::since(&self.dir.path().join(LOG), mark)?
            .iter()
            .map(Request::from_event)
            .collect())
    }

    /// The controller's writes since `mark`, oldest first, including Events, Leases and refused
    /// ones.
    pub fn writes_since(&self, mark: Mark) -> Result<Vec<Request>> {
        Ok(self
            .requests_since(mark)?
            .into_iter()
            .filter(Request::is_write)
            .collect())
    }
}
