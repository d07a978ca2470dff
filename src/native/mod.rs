//! Resources implemented in Rust.

mod adapter;
mod decode;
mod plan;

pub(crate) use adapter::Adapter;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, FromConfig, Json, Result, Terraformed};

/// Create, read, update and delete, on a struct that is both what the user asks for and what
/// exists.
///
/// The controller compares the two, so these methods only act. A field that has no value yet, such
/// as a computed one before the create, is `None`, empty or zero. Calls about one resource never
/// overlap.
pub trait Native: Terraformed + Serialize + DeserializeOwned {
    /// What the methods need from the provider config. It is built once for each config.
    ///
    /// Use any type that implements `Deserialize`, [`NoConfig`] if you need nothing, or a type
    /// that implements [`FromConfig`], such as an SDK client.
    type Config: FromConfig;

    /// The version of the struct's fields. Raise it by one when stored states need to be
    /// [migrated](Self::migrate).
    const STATE_VERSION: u32 = 0;

    /// Turns a state that was stored under the version `from` into one of `from + 1`.
    ///
    /// `state` is an object with the struct's serialized field names. Unless the kind is marked
    /// `persist_state`, any member but `id` and the name may be missing. An error fails the object,
    /// and nothing is done to its resource.
    fn migrate(_from: u32, _state: &mut Json) -> Result<()> {
        Ok(())
    }

    /// Refuses arguments that can never work. [`Error::at`] names the field.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Creates the resource and fills in its computed fields.
    ///
    /// An error leaves open whether the resource was made, so the create is repeated only when
    /// `read` can prove that it was not. Mark an error [`nothing_created`](Error::nothing_created)
    /// if you know that, as when the backend refused the request.
    ///
    /// Set an assigned ID as soon as you have it. If a later step fails, the ID is kept and an
    /// update finishes the job.
    fn create(&mut self, config: &Self::Config) -> impl Future<Output = Result<()>> + Send;

    /// The resource as it is now, or `None` if it does not exist. An error never means that it is
    /// gone.
    ///
    /// Overwrite every field that can be read back. For an imported resource, only the name or ID
    /// is set.
    fn read(self, config: &Self::Config) -> impl Future<Output = Result<Option<Self>>> + Send;

    /// Changes the resource from `prior` to `self`. It can be left out if every argument is marked
    /// `replace`.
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
