//! The Terraform-shaped seam, behind which sits a plugin or native code.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use async_trait::async_trait;

use crate::{Block, Credentials, Digest, Error, Kind, Path, Result, Schema, Value, Warning};

/// A source of resource types: a Terraform plugin, or native resources.
#[async_trait]
pub trait Provider: Send + Sync {
    /// The schemas of the selected types. Those that the provider lacks are left out.
    async fn schema(&self, wanted: &Selection) -> Result<ProviderSchema>;

    /// The provider as configured by `credentials`. This is called on every reconcile, so it must
    /// be cheap when they are unchanged. Whatever serves the session stays alive while it is held.
    async fn configure(&self, credentials: &Arc<Credentials>) -> Result<Arc<dyn Session>>;

    /// Like [`configure`](Self::configure), for the calls of one reconcile of `caller`. It lets a
    /// provider keep an object that does harm apart from the others.
    async fn configure_for(
        &self,
        credentials: &Arc<Credentials>,
        _caller: Caller,
    ) -> Result<Arc<dyn Session>> {
        self.configure(credentials).await
    }

    /// A session that needs no provider config, and can only [validate](Session::validate) and
    /// [upgrade](Session::upgrade_state). `None` if the provider has no such thing.
    async fn unconfigured(&self) -> Result<Option<Arc<dyn Session>>> {
        Ok(None)
    }

    /// Whether serving a provider config costs much even when it has nothing to do. The polls of a
    /// small config then come together, so that it can rest in between.
    fn has_costly_sessions(&self) -> bool {
        false
    }

    /// Tells that `credentials` were rotated or deleted, so that what serves them can go once its
    /// sessions end. They may still be passed to [`configure`](Self::configure) later.
    fn retire(&self, _credentials: &Credentials) {}

    /// Current figures for metrics, each under a snake_case name. A name that ends in `_total` only
    /// ever grows.
    fn gauges(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }

    /// Asks running Applies to end now and return what they have. It is the last resort of a
    /// shutdown.
    async fn interrupt(&self) {}

    /// Releases what the provider holds, once no call is running.
    async fn shutdown(&self) {}
}

/// A configured provider. Calls about one resource never overlap.
#[async_trait]
pub trait Session: Send + Sync {
    /// Checks a resource's configuration.
    async fn validate(&self, schema: &Schema, config: &Value) -> Result<()>;

    /// Brings a state stored under an earlier schema `version` up to `schema`.
    async fn upgrade_state(
        &self,
        schema: &Schema,
        version: i64,
        state: &serde_json::Value,
    ) -> Result<Value>;

    /// Whether [`upgrade_state`](Self::upgrade_state) must also run for a resource whose state was
    /// not stored whole. It then gets the ID and what the object's status still holds.
    ///
    /// A Terraform plugin's upgrades expect a whole state, so the default is no.
    fn upgrades_partial_state(&self) -> bool {
        false
    }

    /// Reads the resource again. A null state means that it is gone; an error never does.
    async fn read(&self, schema: &Schema, current: &Instance) -> Result<Instance>;

    /// Plans the way from `prior` to `config`. A null prior state plans a create, and a null
    /// `config` a destroy.
    async fn plan(
        &self,
        schema: &Schema,
        prior: &Instance,
        proposed: &Value,
        config: &Value,
    ) -> Result<Plan>;

    /// Carries out a plan. Never drop this future or repeat the call: the resource's ID would be
    /// lost.
    ///
    /// A create that returns an error and no state has made nothing, unless the error is
    /// [uncertain](Error::uncertain).
    async fn apply(
        &self,
        schema: &Schema,
        prior: &Value,
        planned: &Instance,
        config: &Value,
    ) -> Applied;

    /// A stub of the resource with this import ID, which proves nothing until it is read.
    async fn import(&self, schema: &Schema, _id: &str) -> Result<Instance> {
        Err(Error::new(format!("{} cannot be imported", schema.name())))
    }

    /// The resources of a type that exist. `filter` holds the arguments of the provider's list
    /// resource, in Terraform's names.
    async fn list(&self, schema: &Schema, _filter: &serde_json::Value) -> Result<Vec<Listed>> {
        Err(Error::new(format!("{} cannot be listed", schema.name())))
    }

    /// Validates and reads a data source.
    async fn read_data_source(&self, schema: &Schema, _config: &Value) -> Result<Value> {
        Err(Error::new(format!(
            "there is no data source {}",
            schema.name()
        )))
    }

    /// Hears of a failure that is about to be shown. Returns true if the calls that follow go to a
    /// fresh session, in which case the work is tried once more.
    fn renew(&self, _failure: &Error) -> bool {
        false
    }

    /// Hears that a Read has just missed a resource that was there before. Some providers say that
    /// whenever their call fails, as after their login has expired. Returns true if the calls that
    /// follow go to a fresh session, in which case it is read once more.
    fn doubt_absence(&self) -> bool {
        false
    }

    /// Why the resource with this last known state may have vanished with the session that made it.
    /// A new one would go the same way, so none is made.
    fn why_short_lived(&self, _schema: &Schema, _state: &Value) -> Option<String> {
        None
    }

    /// The warnings that calls have returned since this was last asked.
    fn take_warnings(&self) -> Vec<Warning> {
        Vec::new()
    }
}

/// The object that a session's calls are about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Caller {
    /// Its kind.
    pub kind: Arc<Kind>,
    /// The same for as long as the object exists.
    pub object: Digest,
    /// Changes when the user edits or deletes it, or asks for a reconcile.
    pub version: Digest,
}

impl Caller {
    /// The given `version` of an `object` of this kind.
    pub fn new(kind: Arc<Kind>, object: Digest, version: Digest) -> Self {
        Self {
            kind,
            object,
            version,
        }
    }
}

/// Which schemas to keep. A large provider's take hundreds of megabytes.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Keep them all.
    pub everything: bool,
    /// Resource types.
    pub resources: BTreeSet<String>,
    /// Data sources.
    pub data_sources: BTreeSet<String>,
}

/// A provider's schemas.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProviderSchema {
    /// The provider block.
    pub provider: Block,
    /// The selected resource types.
    pub resources: BTreeMap<String, Arc<Schema>>,
    /// The selected data sources.
    pub data_sources: BTreeMap<String, Arc<Schema>>,
    /// The name of every resource type and data source, selected or not, for suggestions.
    pub type_names: Vec<String>,
    /// For each selected resource type that has an identity, the attributes that an import needs.
    pub identities: BTreeMap<String, Vec<String>>,
}

/// One resource that [`Session::list`] has found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listed {
    /// What the provider calls it in front of people.
    pub label: String,
    /// The resource, which may need a Read to be complete.
    pub instance: Instance,
}

/// Everything that a provider needs back about one resource.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Instance {
    /// The state; null if there is no resource.
    pub state: Value,
    /// The provider's own notes.
    pub private: Vec<u8>,
    /// The provider's own name for the resource, if its type has one.
    pub identity: Option<Identity>,
}

/// A resource identity, opaque to all but its provider.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Identity {
    /// The version of the identity's schema.
    pub version: i64,
    /// The identity as MessagePack.
    pub packed: Vec<u8>,
}

/// What a provider intends to do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    /// The expected result, to be handed to Apply unedited.
    pub planned: Instance,
    /// Paths that force a replacement if their value changes.
    pub requires_replace: Vec<Path>,
}

/// What Apply did. A failed Apply can still return a state, which must be kept.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Applied {
    /// The resource now; its state is null if the provider returned none.
    pub instance: Instance,
    /// Why it failed, if it did.
    pub error: Option<Error>,
}

impl Selection {
    /// Every resource type and data source.
    pub fn everything() -> Self {
        Self {
            everything: true,
            ..Self::default()
        }
    }

    /// These resource types.
    pub fn resources<S: Into<String>>(names: impl IntoIterator<Item = S>) -> Self {
        Self {
            resources: names.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }
}

impl Instance {
    /// An instance with only a state.
    pub fn new(state: Value) -> Self {
        Self {
            state,
            ..Self::default()
        }
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instance")
            .field("exists", &!self.state.is_null())
            .finish_non_exhaustive()
    }
}

impl Identity {
    /// An identity under this version of its schema.
    pub fn new(version: i64, packed: Vec<u8>) -> Self {
        Self { version, packed }
    }
}

impl Plan {
    /// A plan that ends in `planned`.
    pub fn new(planned: Instance, requires_replace: Vec<Path>) -> Self {
        Self {
            planned,
            requires_replace,
        }
    }
}

impl Applied {
    /// An Apply that returned `instance`, and perhaps an error with it.
    pub fn new(instance: Instance, error: Option<Error>) -> Self {
        Self { instance, error }
    }
}

impl From<Result<Instance>> for Applied {
    fn from(result: Result<Instance>) -> Self {
        match result {
            Ok(instance) => Self::new(instance, None),
            Err(error) => Self::new(Instance::default(), Some(error)),
        }
    }
}
