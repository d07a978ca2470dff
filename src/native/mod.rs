//! Resources implemented in Rust.

mod adapter;
mod decode;
mod plan;

pub(crate) use adapter::Adapter;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Result, Terraformed};

/// Create, read, update and delete, on a struct that is both what the user asks for and what exists.
///
/// The controller compares the two, so these methods only act. A field that has no value yet, such as a computed one
/// before the create, is `None`, empty or zero. Calls about one resource never overlap.
pub trait Native: Terraformed + Serialize + DeserializeOwned {
    /// The provider config's provider block; [`NoConfig`] if you need none.
    type Config: DeserializeOwned + Send + Sync + 'static;

    /// Refuses arguments that can never work. [`Error::at`] names the field.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Creates the resource and fills in its computed fields.
    ///
    /// Set an assigned ID as soon as you have it: if a later step fails, the ID is kept and an update finishes the
    /// job. If you cannot tell whether anything was created, return an [uncertain](Error::uncertain) error.
    fn create(&mut self, config: &Self::Config) -> impl Future<Output = Result<()>> + Send;

    /// The resource as it is now, or `None` if it does not exist. An error never means that it is gone.
    ///
    /// Overwrite every field that can be read back. For an imported resource, only the name or ID is set.
    fn read(self, config: &Self::Config) -> impl Future<Output = Result<Option<Self>>> + Send;

    /// Changes the resource from `prior` to `self`. It can be left out if every argument is marked `replace`.
    fn update(
        &mut self,
        _prior: &Self,
        _config: &Self::Config,
    ) -> impl Future<Output = Result<()>> + Send {
        async { Err(Error::new(format!("{} cannot be updated", Self::TYPE))) }
    }

    /// Deletes the resource.
    fn delete(&self, config: &Self::Config) -> impl Future<Output = Result<()>> + Send;
}

/// The [`Native::Config`] of a resource that needs nothing from its provider config.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[non_exhaustive]
pub struct NoConfig {}
