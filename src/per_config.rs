//! State that is built once for each provider config, such as an SDK client.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use serde::{Deserialize, de::DeserializeOwned};
use tokio::sync::OnceCell;
use upjet_core::{Credentials, Digest};

use crate::{Error, Hook, Result, async_trait};

/// Something that is built from a provider config, such as an SDK client.
///
/// Every type that implements `Deserialize` has this already, and is the config itself.
///
/// ```
/// # use upjet::{FromConfig, Result};
/// # async fn log_in(_: &str) -> Result<String> { Ok(String::new()) }
/// #[derive(serde::Deserialize)]
/// struct Account {
///     password: String,
/// }
///
/// struct Client {
///     token: String,
/// }
///
/// impl FromConfig for Client {
///     type Config = Account;
///     type Context = ();
///
///     async fn from_config(account: Account, _: &()) -> Result<Self> {
///         let token = log_in(&account.password).await?;
///         Ok(Self { token })
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be built from a provider config",
    note = "derive `serde::Deserialize` for it, or implement `upjet::FromConfig`"
)]
pub trait FromConfig: Sized + Send + Sync + 'static {
    /// What a provider config holds: the JSON in its credentials, and its `configuration`.
    type Config: DeserializeOwned + Send;

    /// Your own values, such as flags, as given to [`PerConfig::new`]. Use `()` for none.
    type Context: Default + Send + Sync + 'static;

    /// Builds it. An error fails the objects that use the config, and the next reconcile tries
    /// again. The future may be dropped before it ends.
    fn from_config(
        config: Self::Config,
        context: &Self::Context,
    ) -> impl Future<Output = Result<Self>> + Send;
}

impl<T: DeserializeOwned + Send + Sync + 'static> FromConfig for T {
    type Config = Self;
    type Context = ();

    async fn from_config(config: Self, _context: &()) -> Result<Self> {
        Ok(config)
    }
}

/// One `T` for each provider config in use. Clones share them.
///
/// A `T` is built when an object first needs it, and all reconciles that use the config share it.
/// It is dropped when the config or its credentials change or are deleted, once the calls that use
/// it have ended. Configs with equal content count as one.
///
/// If `T` is a [`Hook`], so is this, and each object gets the hook of its own provider config.
pub struct PerConfig<T: FromConfig> {
    context: Arc<T::Context>,
    slots: Arc<Mutex<BTreeMap<Digest, Slot<T>>>>,
}

struct Slot<T> {
    /// When nobody holds these any more, nobody can ask for the value or retire it.
    credentials: Weak<Credentials>,
    value: Arc<OnceCell<Arc<T>>>,
}

impl<T: FromConfig> PerConfig<T> {
    /// Holds nothing yet. Each `T` will be built with `context`.
    pub fn new(context: T::Context) -> Self {
        Self {
            context: Arc::new(context),
            slots: Arc::default(),
        }
    }

    /// The `T` of `credentials`. If it has to be built, concurrent callers wait for one build.
    pub async fn get(&self, credentials: &Arc<Credentials>) -> Result<Arc<T>> {
        let build = async || {
            let config = T::Config::deserialize(credentials.expose()).map_err(|error| {
                Error::new(format!("the provider config is not valid: {error}"))
            })?;
            T::from_config(config, &self.context).await.map(Arc::new)
        };
        let cell = self.cell(credentials);
        cell.get_or_try_init(build).await.cloned()
    }

    /// Lets go of the `T` of `credentials`. A [`Connecter`](crate::Connecter) that holds a
    /// `PerConfig` calls this from its own `retire`.
    pub fn retire(&self, credentials: &Credentials) {
        let retired = self.slots().remove(&credentials.digest());
        // The author's destructor runs here, with the lock released.
        drop(retired);
    }

    fn cell(&self, credentials: &Arc<Credentials>) -> Arc<OnceCell<Arc<T>>> {
        let mut slots = self.slots();
        if let Some(slot) = slots.get_mut(&credentials.digest()) {
            slot.credentials = Arc::downgrade(credentials);
            return slot.value.clone();
        }
        // A reconcile that began before a rotation can bring back a slot that was retired.
        let abandoned: Vec<_> = slots
            .extract_if(.., |_, slot| slot.credentials.strong_count() == 0)
            .collect();
        let value = Arc::new(OnceCell::new());
        let slot = Slot {
            credentials: Arc::downgrade(credentials),
            value: value.clone(),
        };
        slots.insert(credentials.digest(), slot);
        drop(slots);
        drop(abandoned);
        value
    }

    fn slots(&self) -> MutexGuard<'_, BTreeMap<Digest, Slot<T>>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl<T: FromConfig + Hook> Hook for PerConfig<T> {
    async fn for_config(&self, credentials: &Arc<Credentials>) -> Result<Option<Arc<dyn Hook>>> {
        Ok(Some(self.get(credentials).await?))
    }

    fn retire(&self, credentials: &Credentials) {
        PerConfig::retire(self, credentials);
    }
}

impl<T: FromConfig> Default for PerConfig<T> {
    fn default() -> Self {
        Self::new(T::Context::default())
    }
}

impl<T: FromConfig> Clone for PerConfig<T> {
    fn clone(&self) -> Self {
        Self {
            context: self.context.clone(),
            slots: self.slots.clone(),
        }
    }
}

impl<T: FromConfig> fmt::Debug for PerConfig<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerConfig").finish_non_exhaustive()
    }
}
