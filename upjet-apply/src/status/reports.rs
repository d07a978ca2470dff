//! Whether a kind has a controller that must be heard before an object counts as done.

use serde_json::Value;

use super::{Check, Verdict, require};
use crate::ObjectId;

/// The groups of Kubernetes's own kinds that have a status and a dot. The API server fills in their
/// status from the start.
const BUILT_IN: [&str; 10] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "certificates.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "resource.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];
/// Crossplane's categories of the kinds that always come to have a `Ready` condition.
const WITH_READY: [&str; 3] = ["claim", "composite", "managed"];

/// What the controller of a kind says about each object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reports {
    /// Perhaps nothing.
    Nothing,
    Status,
    Ready,
}

impl Reports {
    /// For the kind of `id`, from what its CRD or API discovery says.
    pub(crate) fn of<'a>(
        id: &ObjectId,
        has_status_subresource: bool,
        mut categories: impl Iterator<Item = &'a str>,
    ) -> Self {
        let is_custom = id.group.contains('.') && !BUILT_IN.contains(&id.group.as_str());
        if !(is_custom && has_status_subresource) {
            Self::Nothing
        } else if categories.any(|category| WITH_READY.contains(&category)) {
            Self::Ready
        } else {
            Self::Status
        }
    }

    /// Checks that the controller has said it about `object`.
    pub(super) fn check(self, object: &Value) -> Check {
        match self {
            Self::Nothing => Ok(()),
            _ if !has_written_status(object) => Err(Verdict::unseen()),
            Self::Status => Ok(()),
            Self::Ready => require(object, "Ready"),
        }
    }
}

/// A status that only the CRD's defaults made has no field manager. Nor has an empty one, which is
/// all that Go providers write to a provider config that nothing uses.
fn has_written_status(object: &Value) -> bool {
    let Some(status) = object["status"].as_object() else {
        return false;
    };
    let managers = object["metadata"]["managedFields"].as_array();
    let is_config = object["kind"]
        .as_str()
        .is_some_and(|kind| kind.ends_with("ProviderConfig"));
    (status.is_empty() && is_config)
        || managers.is_none_or(|all| all.iter().any(|one| one["subresource"] == "status"))
}
