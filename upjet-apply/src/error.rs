//! What stops a whole run. One object's trouble goes into the report instead.

use crate::manifest::{self, Origin};

/// Why a run could not start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There are no manifests. This is refused so that a broken pipeline cannot prune a whole set.
    #[error("the input holds no objects")]
    Empty,
    /// Two manifests name one object once the default namespace is filled in.
    #[error(transparent)]
    Manifest(#[from] manifest::Error),
    /// Neither the cluster nor a CRD in the input defines a manifest's kind.
    #[error(
        "{origin}: the cluster does not serve {kind} in {api_version}; \
         check the spelling, or install its CRD"
    )]
    #[non_exhaustive]
    UnknownKind {
        /// Where the manifest starts.
        origin: Origin,
        /// Its `apiVersion`.
        api_version: String,
        /// Its `kind`.
        kind: String,
    },
    /// The name of a set or of the default namespace is not a DNS label.
    #[error(
        "{name:?} cannot name a {what}: use 1 to 63 lower-case letters, digits and inner hyphens"
    )]
    #[non_exhaustive]
    InvalidName {
        /// `set` or `namespace`.
        what: &'static str,
        /// The name given.
        name: String,
    },
    /// A set's stored inventory is damaged, or was written by a later release.
    #[error("cannot use the inventory in ConfigMap {config_map}: {problem}")]
    #[non_exhaustive]
    Inventory {
        /// Its namespace and name.
        config_map: String,
        /// What is wrong with it.
        problem: String,
    },
    /// Another run changed the set's inventory during this one.
    #[error("another run changed the set {set}; apply again when it has finished")]
    #[non_exhaustive]
    SetChanged {
        /// The set's namespace and name.
        set: String,
    },
    /// The API server was out of reach, or refused a request that the whole run depends on.
    #[error("cannot {action}")]
    #[non_exhaustive]
    Cluster {
        /// What was being tried.
        action: String,
        /// The cause.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

impl Error {
    pub(crate) fn cluster(action: impl Into<String>, cause: &kube::Error) -> Self {
        Self::Cluster {
            action: action.into(),
            source: describe(cause).into(),
        }
    }
}

/// The server's own message, or the innermost cause, without the wrappers' debugging text.
pub(crate) fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    let mut cause: &dyn std::error::Error = error;
    while let Some(inner) = cause.source() {
        cause = inner;
    }
    format!("no answer from the API server: {cause}")
}

/// The HTTP status, if the server answered.
pub(crate) fn code(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error {
        Some(status.code)
    } else {
        None
    }
}
