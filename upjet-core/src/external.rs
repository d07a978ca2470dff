//! The Crossplane-shaped seam between the reconciler and whatever talks to the outside.

use std::{collections::BTreeMap, fmt, sync::Arc};

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use crate::{
    Change, ConnectionDetails, Credentials, Error, Managed, Path, Result, Value, Warning, json,
};

/// Makes a client for one reconcile of one object.
#[async_trait]
pub trait Connecter: Send + Sync {
    /// A client that acts with `desired.credentials`.
    async fn connect(&self, desired: &Desired) -> Result<Box<dyn ExternalClient>>;

    /// Drops what is remembered about the object with this UID, which is gone or now another
    /// replica's.
    fn forget(&self, _uid: &str) {}

    /// Drops what was built for `credentials`, which were rotated or deleted. An object that is
    /// being deleted may still connect with them later.
    fn retire(&self, _credentials: &Credentials) {}
}

/// Acts on one external resource.
///
/// Each create, update or delete follows an observe on the same client, and is never cancelled. The
/// reconciler observes again afterwards.
#[async_trait]
pub trait ExternalClient: Send + Sync {
    /// Looks at the resource and compares it with what is desired. It must change nothing.
    async fn observe(&mut self, desired: &Desired) -> Result<Observation>;

    /// Does the part of a create that changes nothing, such as checking the arguments. It runs
    /// before the create is recorded as begun, so an error here is simply retried.
    async fn prepare_create(&mut self, _desired: &Desired) -> Result<()> {
        Ok(())
    }

    /// Creates the resource. After an error the resource may exist, so the create is not repeated
    /// blindly, unless the error is marked [`Error::nothing_created`].
    async fn create(&mut self, desired: &Desired) -> Result<Outcome>;

    /// Brings the resource in line.
    async fn update(&mut self, desired: &Desired) -> Result<Outcome>;

    /// Deletes the resource.
    async fn delete(&mut self, desired: &Desired) -> Result<()>;

    /// Hears that `observe` or `prepare_create` failed. Returning true says that the client has
    /// made a fresh start, as by logging in again, and has that call tried once more.
    fn renew(&mut self, _failure: &Error) -> bool {
        false
    }

    /// The warnings since this was last asked. Each becomes an event, once, and a note in `plan`.
    fn take_warnings(&mut self) -> Vec<Warning> {
        Vec::new()
    }
}

/// What an object asks for, with references and Secrets resolved.
#[derive(Clone)]
#[non_exhaustive]
pub struct Desired {
    /// The object.
    pub object: Arc<Managed>,
    /// Its external name, once it has one.
    pub external_name: Option<String>,
    /// The resource's ID, once it has a name: what the kind's template or `id` hook makes of that,
    /// or else the name itself. It is filled in for an author's own client.
    pub id: Option<String>,
    /// `spec.forProvider` in Terraform's names, with only the fields that are set.
    ///
    /// For an author's own client it also has the kind's defaults, the external-name field,
    /// `spec.initProvider` and the edits of hooks. In an update, a field that applies only at
    /// creation has its observed value.
    pub for_provider: Value,
    /// `spec.initProvider` in Terraform's names, with only the fields that are set.
    pub init_provider: Value,
    /// Fields that the user or the author leaves to others.
    pub ignored: Vec<crate::Pattern>,
    /// The provider config.
    pub credentials: Arc<Credentials>,
    /// What the reconciler may do with the observation.
    pub purpose: Purpose,
    /// How the resource came to be this object's.
    pub origin: Origin,
    /// The last [`Checkpoint`].
    pub stored: Stored,
    /// Whether the reconciler wants [`Observation::late_init`].
    pub late_init: bool,
    /// How a Terraform resource is looked for when no state of it is at hand.
    pub search: Search,
    /// Whether to take the secret arguments as applied already, because Go upjet managed the
    /// resource until now and stored no state.
    pub secrets_are_applied: bool,
    /// The top-level arguments that say where a resource of this kind is, such as its region.
    pub locator_fields: Arc<[String]>,
    /// Their values when the object was bound to its resource. The resource is still there, even
    /// if the spec has been edited since.
    pub bound_locators: BTreeMap<String, String>,
    /// Whether a field that has left the spec was removed by the user. If not, the CRD lost it.
    pub removals_are_edits: bool,
    /// Whether the object's policies allow an update, also as part of a deletion.
    pub may_update: bool,
    /// Whether the user has said that a resource which cannot be found is gone.
    pub allows_create: bool,
    /// Whether the credentials have changed, and may lead to another account.
    pub place_is_in_doubt: bool,
}

/// How a Terraform resource is looked for when no state of it is at hand.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Search {
    /// By the object's status, or else by the ID that its external name gives.
    #[default]
    ById,
    /// By the object's status alone. The ID that its name gives is known to be wrong, and the
    /// provider might retry it for minutes.
    ByStatus,
    /// By importing its external name. The resource exists only in its state.
    Import,
    /// Not at all. The resource exists only in its state, and so does not exist.
    Skip,
    /// It cannot be found without its stored state, which is lost for this reason.
    StateLost(String),
}

/// What the reconciler may do with an observation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Purpose {
    /// Create or update.
    Manage,
    /// Only report. The spec may lack required arguments.
    Report,
    /// Delete. Differences do not matter, and secret inputs may be missing.
    Delete,
}

/// How a resource came to be an object's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// No create was tried, so whatever exists is adopted.
    Untried,
    /// A create began and its result is unknown.
    Interrupted,
    /// The last create failed.
    Failed,
    /// The last create succeeded.
    Created,
}

/// The last [`Checkpoint`] of an object.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Stored {
    /// There is none.
    #[default]
    Nothing,
    /// Its JSON.
    Found(Arc<str>),
    /// There was one, but it is missing or damaged, for this reason.
    Lost(String),
}

/// JSON that a client needs back after a restart or a restore from backup.
#[derive(Clone)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The JSON text.
    pub json: Box<serde_json::value::RawValue>,
    /// Whether it must be kept in a Secret.
    pub secret: bool,
}

/// What a client saw.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Observation {
    /// The resource in Terraform's names; null if it does not exist. Sensitive fields stay out of
    /// the status.
    pub state: Value,
    /// What an update would change.
    pub changes: Vec<Change>,
    /// Set when an update cannot make those changes.
    pub replacement: Option<Replacement>,
    /// The resource's external name, which is recorded if the object has none.
    pub external_name: Option<String>,
    /// More keys for the connection Secret. Sensitive fields of the state get there by themselves.
    pub connection_details: ConnectionDetails,
    /// Values to copy into `spec.forProvider`, when asked for. `changes` is what remains with them
    /// in place.
    pub late_init: Option<Vec<(Path, Value)>>,
    /// A checkpoint to store in place of the last one.
    pub checkpoint: Option<Checkpoint>,
    /// The required arguments that force replacement, if the schema does not mark them. They tell
    /// two resources with one ID apart.
    pub forcing_arguments: Option<Arc<[String]>>,
    /// Arguments that force replacement and that no read returns. `state` has the spec's values
    /// there, so the controller does not adopt a resource that it sees for the first time.
    pub unverified: Vec<Path>,
    /// The read may only have repeated the ID or ARN that it was given, and so does not show which
    /// account the resource is in. It matters while [`Desired::place_is_in_doubt`].
    pub may_be_echo: bool,
    /// The resource's create never finished, so it is not ready.
    pub incomplete: bool,
    /// The resource may be gone, and `upjet.rs/allow-create` would have it made again. The
    /// controller ends the sentence in `error` with the command for that.
    pub awaits_allow_create: bool,
    /// Why the resource could be read but not compared, or, with a null state, not even read.
    pub error: Option<Error>,
}

/// Why a resource would have to be replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replacement {
    /// The fields that force it.
    pub paths: Vec<Path>,
    /// Whether the user changed one of them since the last successful apply. Only that or a
    /// renewal leads to a replacement.
    pub requested: bool,
    /// Whether the backend itself asks for a new resource, as for a certificate that is about to
    /// expire. None of the fields is then one that a spec can set.
    pub renewal: bool,
}

/// What a create or update left behind.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The name that the new resource got.
    pub external_name: Option<String>,
    /// Keys for the connection Secret that a later observe cannot return.
    pub connection_details: ConnectionDetails,
    /// A checkpoint to store before the operation counts as done.
    pub checkpoint: Option<Checkpoint>,
    /// The resource as the operation left it, if the client knows.
    pub state: Value,
    /// As [`Observation::forcing_arguments`].
    pub forcing_arguments: Option<Arc<[String]>>,
    /// Set when the operation failed half way.
    pub error: Option<Error>,
}

impl Desired {
    /// An untried object that sets nothing and is to be managed.
    pub fn new(object: Arc<Managed>, credentials: Arc<Credentials>) -> Self {
        Self {
            external_name: object.external_name().map(str::to_owned),
            id: None,
            object,
            for_provider: Value::Object(crate::Map::new()),
            init_provider: Value::Null,
            ignored: Vec::new(),
            credentials,
            purpose: Purpose::Manage,
            origin: Origin::Untried,
            stored: Stored::Nothing,
            late_init: false,
            search: Search::ById,
            secrets_are_applied: false,
            locator_fields: Arc::default(),
            bound_locators: BTreeMap::new(),
            removals_are_edits: true,
            may_update: true,
            allows_create: false,
            place_is_in_doubt: false,
        }
    }

    /// [`for_provider`](Self::for_provider) as the author's own type.
    pub fn parameters<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_value(json::to_plain(&self.for_provider))?)
    }
}

impl Checkpoint {
    /// A checkpoint of `content`, kept in a Secret if `secret` is true and in an annotation if it
    /// fits otherwise.
    pub fn new(content: &impl serde::Serialize, secret: bool) -> Result<Self> {
        Ok(Self {
            json: serde_json::value::to_raw_value(content)?,
            secret,
        })
    }
}

impl Observation {
    /// The resource does not exist.
    pub fn absent() -> Self {
        Self::default()
    }

    /// The resource exists, with this state in Terraform's names.
    pub fn found(state: Value) -> Self {
        Self {
            state,
            ..Self::default()
        }
    }

    /// Notes a change unless the observed and the wanted value of the attribute `name` are equal.
    #[must_use]
    pub fn compare(mut self, name: &str, wanted: impl Into<Value>) -> Self {
        let (observed, wanted) = (self.state.get(name), wanted.into());
        if *observed != wanted {
            self.changes
                .push(Change::new(Path::attribute(name), observed.clone(), wanted));
        }
        self
    }

    /// Whether the resource exists.
    pub fn exists(&self) -> bool {
        !self.state.is_null()
    }
}

impl Replacement {
    /// A replacement forced by `paths`.
    pub fn new(paths: Vec<Path>, requested: bool) -> Self {
        Self {
            paths,
            requested,
            renewal: false,
        }
    }
}

impl Outcome {
    /// The operation succeeded, and there is nothing to record.
    pub fn done() -> Self {
        Self::default()
    }

    /// The create succeeded, and the resource got this name.
    pub fn named(external_name: impl Into<String>) -> Self {
        Self {
            external_name: Some(external_name.into()),
            ..Self::default()
        }
    }

    /// Marks that the operation failed half way. What the outcome holds is still recorded.
    #[must_use]
    pub fn failed(self, error: Error) -> Self {
        Self {
            error: Some(error),
            ..self
        }
    }
}

macro_rules! opaque_debug {
    ($($ty:ident),*) => {$(
        impl fmt::Debug for $ty {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($ty)).finish_non_exhaustive()
            }
        }
    )*};
}
// These hold secrets.
opaque_debug!(Desired, Stored, Checkpoint, Observation, Outcome);
