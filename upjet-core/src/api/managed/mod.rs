//! The managed-resource model: objects as Crossplane defines them.

mod bytes;
mod condition;
mod metadata;
mod policy;

pub use condition::{Condition, ConditionStatus, Status};
pub use metadata::{Metadata, Pairs};
pub use policy::{Action, Policies};
use serde::{Deserialize, Deserializer};
use serde_json::{Value as Json, value::RawValue};

#[doc(inline)]
pub use crate::layout::SecretRef;
use crate::{Origin, Result};

/// The finalizer that holds an object until its resource is gone.
pub const FINALIZER: &str = "finalizer.managedresource.crossplane.io";
/// The field manager that applies [`FINALIZER`], and with it the annotations of a first create.
pub const FINALIZER_MANAGER: &str = "upjet.rs/finalizer";

/// The annotations that the controller reads or writes.
pub mod annotation {
    /// The resource's name outside the cluster.
    pub const EXTERNAL_NAME: &str = "crossplane.io/external-name";
    /// When the last create began.
    pub const CREATE_PENDING: &str = "crossplane.io/external-create-pending";
    /// When a create last succeeded.
    pub const CREATE_SUCCEEDED: &str = "crossplane.io/external-create-succeeded";
    /// When a create last failed.
    pub const CREATE_FAILED: &str = "crossplane.io/external-create-failed";
    /// `true` stops all work on the object.
    pub const PAUSED: &str = "crossplane.io/paused";
    /// The object's own poll interval.
    pub const POLL_INTERVAL: &str = "crossplane.io/poll-interval";
    /// A new value asks for a reconcile, and is echoed in the status.
    pub const RECONCILE_REQUESTED_AT: &str = "crossplane.io/reconcile-requested-at";
    /// `true` turns on the `Test` condition.
    pub const TEST: &str = "upjet.upbound.io/test";
    /// Comma-separated manifest paths that apply at creation only.
    pub const IGNORE_CHANGES: &str = "upjet.rs/ignore-changes";
    /// `true` lets a change of the spec replace the resource.
    pub const ALLOW_REPLACEMENT: &str = "upjet.rs/allow-replacement";
    /// `true` says that another object with the same external name stands for a different resource.
    pub const DISTINCT: &str = "upjet.rs/distinct-resource";
    /// Says that a resource which cannot be found is gone. Each value counts once.
    pub const ALLOW_CREATE: &str = "upjet.rs/allow-create";
    /// When the running replacement began.
    pub const REPLACING: &str = "upjet.rs/replacing";
    /// Present once late initialization has run.
    pub const LATE_INITIALIZED: &str = "upjet.rs/late-initialized";
    /// The late-initialized values that another owner of the spec could take out of it.
    pub const ADOPTED: &str = "upjet.rs/adopted";
    /// What the references in the spec have resolved to.
    pub const RESOLVED: &str = "upjet.rs/resolved";
    /// The Secret, as `namespace/name`, that holds the state from Terraform to start with.
    pub const IMPORTED_STATE: &str = "upjet.rs/imported-state";
    /// The address that the resource had in Terraform. It is there for people.
    pub const TERRAFORM_ADDRESS: &str = "upjet.rs/terraform-address";
    /// The stored state, or the token of the Secret that holds it.
    pub const STATE: &str = "upjet.rs/state";
}

/// A managed resource as the controller keeps it: metadata without its bulk, and spec and status as
/// JSON text.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Managed {
    /// The object's metadata.
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "json_text")]
    spec: Option<Box<str>>,
    #[serde(default, deserialize_with = "json_text")]
    status: Option<Box<str>>,
}

fn json_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<str>>, D::Error> {
    Ok(Option::<Box<RawValue>>::deserialize(deserializer)?.map(Into::into))
}

/// The spec of a managed resource.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Spec {
    /// The arguments that are enforced.
    pub for_provider: Json,
    /// The arguments that apply at creation only.
    pub init_provider: Json,
    /// What the controller may do; everything by default.
    pub management_policies: Option<Vec<String>>,
    /// `Orphan` keeps the resource when a cluster-scoped object is deleted.
    pub deletion_policy: Option<String>,
    /// The provider config.
    pub provider_config_ref: ConfigRef,
    /// The connection Secret.
    pub write_connection_secret_to_ref: Option<SecretRef>,
}

/// The provider config that an object names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ConfigRef {
    /// `ProviderConfig` or `ClusterProviderConfig`. Only namespaced objects give it.
    pub kind: String,
    /// The config's name.
    pub name: String,
}

impl Default for ConfigRef {
    fn default() -> Self {
        Self {
            kind: "ClusterProviderConfig".into(),
            name: "default".into(),
        }
    }
}

impl Managed {
    /// The value of an annotation.
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata.annotations.get(name)
    }

    /// Whether an annotation is exactly `true`.
    pub fn is_marked(&self, name: &str) -> bool {
        self.annotation(name) == Some("true")
    }

    /// The time in an annotation. One that does not parse counts as absent.
    pub fn time(&self, name: &str) -> Option<jiff::Timestamp> {
        self.annotation(name)?.parse().ok()
    }

    /// The external name, unless it is absent or empty.
    pub fn external_name(&self) -> Option<&str> {
        self.annotation(annotation::EXTERNAL_NAME)
            .filter(|name| !name.is_empty())
    }

    /// Whether deletion has begun.
    pub fn is_deleting(&self) -> bool {
        self.metadata.deleted.is_some()
    }

    /// What the create annotations say.
    pub fn origin(&self) -> Origin {
        // An absent annotation is `None`, which compares as earlier than any time.
        let pending = self.time(annotation::CREATE_PENDING);
        let succeeded = self.time(annotation::CREATE_SUCCEEDED);
        let failed = self.time(annotation::CREATE_FAILED);
        let ended = succeeded.max(failed);
        if pending > ended {
            Origin::Interrupted
        } else if ended.is_none() {
            Origin::Untried
        } else if ended == succeeded {
            Origin::Created
        } else {
            Origin::Failed
        }
    }

    /// The spec as JSON text.
    pub fn spec_json(&self) -> &str {
        self.spec.as_deref().unwrap_or("{}")
    }

    /// The status as JSON text.
    pub fn status_json(&self) -> &str {
        self.status.as_deref().unwrap_or("{}")
    }

    /// Parses the spec.
    pub fn spec(&self) -> Result<Spec> {
        Ok(serde_json::from_str(self.spec_json())?)
    }

    /// Parses the status. A malformed one counts as empty, because the controller rewrites it.
    pub fn status(&self) -> Status {
        serde_json::from_str(self.status_json()).unwrap_or_default()
    }
}
