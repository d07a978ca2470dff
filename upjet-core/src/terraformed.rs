//! The trait that makes a Rust type a kind.

use std::sync::Arc;

use crate::{Block, Change, ConnectionDetails, Managed, Path, Result, Session, Settings, Value};

/// A kind of managed resource that stands for a Terraform resource type.
///
/// Only [`TYPE`](Self::TYPE) is required. Values are in Terraform's names. A hook that fails or
/// panics fails the object it was called for, and no other. A hook that needs state, such as a flag
/// or a client, is a [`Hook`](crate::Hook).
pub trait Terraformed: Send + Sync + 'static {
    /// The Terraform type name, such as `aws_iam_role`.
    const TYPE: &'static str;

    /// Names, references, timeouts and all else that `provider.yaml` can say.
    fn settings() -> Settings {
        Settings::new()
    }

    /// The fields of a resource that no plugin describes.
    fn schema() -> Option<Block> {
        None
    }

    /// The ID of the resource with this external name, when the settings cannot express it.
    fn id(_external_name: &str, _config: &Value) -> Result<Option<String>> {
        Ok(None)
    }

    /// The external name of the resource with this state, when the settings cannot express it.
    fn external_name(_state: &Value) -> Result<Option<String>> {
        Ok(None)
    }

    /// Edits the configuration before the provider sees it.
    fn inject_config(_config: &mut Value, _object: &Managed) -> Result<()> {
        Ok(())
    }

    /// Drops the changes that should not cause an update. An update made for another reason still
    /// sends them.
    fn custom_diff(_changes: &mut Vec<Change>, _prior: &Value, _config: &Value) -> Result<()> {
        Ok(())
    }

    /// Whether this observed value may be copied into the spec.
    fn late_init(_path: &Path, _observed: &Value) -> bool {
        true
    }

    /// Adds the fields declared with [`Settings::observation`] to the copy of the state that
    /// becomes the status.
    fn observe(_state: &mut Value) -> Result<()> {
        Ok(())
    }

    /// More keys for the connection Secret.
    fn connection_details(_state: &Value) -> Result<ConnectionDetails> {
        Ok(ConnectionDetails::new())
    }

    /// The external name of what an interrupted create made. Answer only with proof that it is this
    /// object's.
    fn lookup(_interrupted: Lookup) -> impl Future<Output = Result<Option<String>>> + Send {
        async { Ok(None) }
    }
}

/// What [`Terraformed::lookup`] has to go on.
#[derive(Clone)]
#[non_exhaustive]
pub struct Lookup {
    /// The object whose create was interrupted.
    pub object: Arc<Managed>,
    /// The configuration it is created with.
    pub config: Value,
    /// The configured provider. For a kind with its own client, every call to it fails.
    pub session: Arc<dyn Session>,
}

impl Lookup {
    /// A lookup for `object`.
    pub fn new(object: Arc<Managed>, config: Value, session: Arc<dyn Session>) -> Self {
        Self {
            object,
            config,
            session,
        }
    }
}
